"""Scores the cells of a sweep, sharing all the work that they have in common."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from experiments.ablation.axes import (
    DESCRIBING,
    FITTING,
    QUANTISING,
    RERANKING,
    RUNNING,
    Cell,
    grouped,
    read_taps,
)
from experiments.ablation.masks import region_mask
from experiments.harness.classification import Classifier
from experiments.harness.datasets import LabelledImages, RetrievalSet, Split
from experiments.harness.negatives import read_negatives
from experiments.harness.options import check_method
from experiments.harness.retrieval import GAMMAS, REGULARIZATIONS, Retriever, describe_queries
from experiments.harness.scoring import query_scores, ranking_depth
from experiments.harness.splits import non_queries
from experiments.harness.words import DEFAULT_WORDS
from experiments.harness.workspace import Described, Workspace
from one_jax.core.kernel_slem import KernelSlem
from one_jax.core.ranking import Ranking
from one_jax.engine.checks import check_parameter
from one_jax.engine.kernel_slem import retune_kernel_slem
from one_jax.engine.scan import best
from one_jax.errors import InputError, TooLittleDataError, option
from one_jax.io.cache import cache_key, entry_path, has_entry, write_entry
from one_jax.lazy import select
from one_jax.model.ask import reranked
from one_jax.model.fit import fit_labels
from one_jax.model.model import Model
from one_jax.model.rerank import SlemReranker, fit_slem, image_vectors, retune_slem
from one_jax.model.subsets import subset_distances
from one_jax.settings import SLEM_KINDS, adjusted, check_choice, check_count, check_positive

log = logging.getLogger(__name__)

# Draws of each random subset in retrieval; classification draws one for each split.
_SUBSET_DRAWS = 3
_MASKED_ONLY = {"subset", *RERANKING}
_OUTSIDE_RECIPE = {*_MASKED_ONLY, "global_weight", "method", "train_per_class"}


@dataclass
class Scorer:
    """Gives each cell one score for each query or, with several splits, for each split.

    Attributes:
        splits_of: a cell's splits; none in retrieval.
        method: that of the cells that name none.
    """

    workspace: Workspace
    data: LabelledImages | RetrievalSet
    splits_of: Callable[[Cell], Sequence[Split]]
    metric: str
    negatives: Path | None
    method: str | None = None

    def runs_alone(self, cell: Cell) -> bool:
        return self.method not in (None, "one") or bool(RUNNING.keys() & cell.keys())

    def method_of(self, cell: Cell) -> str:
        """A cell that runs alone and names no method has the recipe's classifier."""
        method = cell.get("method", self.method)
        if method not in (None, "one"):
            return str(method)
        by_recipe = not method and self.runs_alone(cell) and isinstance(self.data, LabelledImages)
        class_slem = cell.get("class_slem", by_recipe and self.workspace.recipe.class_slem)
        return "class-slem" if class_slem else "one"

    def scores(self, cells: Sequence[Cell]) -> Iterator[tuple[Cell, np.ndarray | None]]:
        """None stands for a cell that the data is too small for."""
        self._check(cells)
        if self.runs_alone(cells[0]):
            for cell in cells:
                self.splits, workspace = self.splits_of(cell), self._workspace_of(cell)
                yield from self._resumed(workspace, self._describe(workspace), [cell])
            return
        self.splits = self.splits_of({})
        # The grid that holds every cell's, so that images are described once.
        recipe = self.workspace.recipe
        layers = max(cell.get("layers", recipe.layers) for cell in cells)
        turned = max(cell.get("rotated_layers", recipe.rotated_layers) for cell in cells)
        widest = {"layers": layers, "rotated_layers": min(layers, turned)}
        for describing, alike in grouped(cells, DESCRIBING):
            workspace = _varied(self.workspace, describing | widest)
            described = self._describe(workspace)
            for fitting, members in grouped(alike, FITTING):
                yield from self._resumed(_varied(workspace, fitting), described, members)

    def _workspace_of(self, cell: Cell) -> Workspace:
        settings = {name: cell[name] for name in cell.keys() - _OUTSIDE_RECIPE}
        if "global_weight" in cell:
            shares = "classify_global_weight", "search_global_weight"
            settings |= dict.fromkeys(shares, cell["global_weight"])
        if "taps" in cell:
            settings["taps"] = read_taps(cell["taps"])
        settings["class_slem"] = self.method_of(cell) == "class-slem"
        return _varied(self.workspace, settings)

    def _check(self, cells: Sequence[Cell]) -> None:
        """Bad values are refused before any image is described."""
        axes = cells[0].keys()
        if self.runs_alone(cells[0]) and (masked := sorted(axes & _MASKED_ONLY)):
            raise InputError(
                f"{masked[0]} varies only for ONE, and not together with {', '.join(RUNNING)}; "
                "sweep it by itself"
            )
        by_class = sorted(axes & {"class_slem", "train_per_class"})
        if by_class and isinstance(self.data, RetrievalSet):
            raise InputError(f"{by_class[0]} is only for classification; take another axis")
        if "taps" in axes and self.workspace.own_backbone:
            raise InputError("a backbone of your own has no taps to vary; take another axis")
        for cell in cells:
            self._workspace_of({"rotated_layers": 0, "layers": 6} | cell).check()
            check_method(self.method_of(cell), self.data)
            check_count("train_per_class", cell.get("train_per_class", 1))
            self.splits_of(cell)
            check_positive("subset", cell.get("subset", 1))
            check_choice("slem", cell.get("slem", "linear"), SLEM_KINDS)
            check_parameter("regularization", cell.get("regularization", 1))
            check_parameter("gamma", cell.get("gamma", 1), allow_zero=True)
            if cell.get("rank", "full") != "full":
                check_positive("rank", cell["rank"])
        if not self.workspace.descriptors:
            for describing, _ in grouped(cells, {"backbone": None, "image_size": None}):
                _ = _varied(self.workspace, describing).backbone
        elif needless := sorted(axes & {*DESCRIBING, "layers", "rotated_layers", "taps"}):
            raise InputError(f"given descriptors have no {needless[0]} to vary; take another axis")
        if RERANKING.keys() & axes:
            if isinstance(self.data, LabelledImages):
                raise InputError(f"SLEM re-ranks retrieved images; add {option('retrieval', True)}")
            self._outside = read_negatives(self.negatives, self.data.images)

    def _describe(self, workspace: Workspace) -> Described:
        used = np.arange(len(self.data.images))
        if self.splits:
            used = np.unique(np.concatenate([part for split in self.splits for part in split]))
        self._used = used
        return workspace.describe(select(self.data.images, used), select(self.data.names, used))

    def _resumed(
        self, workspace: Workspace, described: Described, cells: list[Cell]
    ) -> Iterator[tuple[Cell, np.ndarray | None]]:
        protocol: list[Any] = [part for split in self.splits for part in split]
        if isinstance(self.data, LabelledImages):
            protocol.append(self.data.labels)
        else:
            protocol += [part for query in self.data.queries for part in query]
        if RERANKING.keys() & cells[0].keys():
            protocol += workspace.describe(*self._outside).descriptors.keys
        if self.runs_alone(cells[0]):
            protocol += [self.method_of(cells[0]), *getattr(self.data, "class_names", ())]
        settings = workspace.recipe, sorted(workspace.fixed), workspace.quantized, workspace.seed
        run = cache_key(*described.descriptors.keys, *protocol, *settings, self.metric)
        folder = workspace.checkpoints / "sweeps"
        paths = [entry_path(folder, cache_key(run, sorted(cell.items()))) for cell in cells]
        missing = {
            path: cell for path, cell in zip(paths, cells, strict=True) if not has_entry(path)
        }
        try:
            score = self._classify if self.splits else self._retrieve
            score = self._run if self.runs_alone(cells[0]) else score
            found = score(workspace, described, list(missing.values())) if missing else []
        except TooLittleDataError as error:
            log.warning("left out: %s", error)
            yield from ((cell, None) for cell in cells)
            return
        for path, values in zip(missing, found, strict=True):
            write_entry(path, values)
        yield from zip(cells, map(np.load, paths), strict=True)

    def _run(self, workspace: Workspace, described: Described, cells: list[Cell]) -> Any:
        method, data = self.method_of(cells[0]), self.data
        if isinstance(data, LabelledImages):
            outcome = Classifier(workspace, data, DEFAULT_WORDS, "lp").run(method, self.splits)
        else:
            retriever = Retriever(
                workspace, data, len(data.images), self.metric, DEFAULT_WORDS, "lp"
            )
            outcome = retriever.run(method, None, None)
        row = method.replace("-", "_")
        if len(self.splits) > 1:
            return [np.array(outcome.scores[row]["accuracy_by_split"])]
        return [outcome.answers[row]]

    def _distances(
        self, workspace: Workspace, model: Model, queries: Described, cells: list[Cell], draw: int
    ) -> Iterator[np.ndarray]:
        recipe, seed = workspace.recipe, workspace.seed + draw
        share = recipe.classify_global_weight if self.splits else recipe.search_global_weight
        masks = [region_mask(cell, queries.regions, recipe, seed) for cell in cells]
        shares = [cell.get("global_weight", share) for cell in cells]
        return subset_distances(model, queries.descriptors, queries.regions, masks, shares)

    def _classify(self, workspace: Workspace, described: Described, cells: list[Cell]) -> Any:
        assert isinstance(self.data, LabelledImages)
        right = []
        for draw, split in enumerate(self.splits):
            train, test = (described.subset(np.searchsorted(self._used, part)) for part in split)
            # Cells are scored by ONE, so class SLEM is not fitted.
            model = dataclasses.replace(workspace.model(train, train), gists=None)
            model = fit_labels(model, self.data.labels[split.train], calibrate=False)
            batches = self._distances(workspace, model, test, cells, draw)
            predicted = np.hstack([distances.argmin(axis=2) for distances in batches])
            right.append(predicted == self.data.labels[split.test])
        return right[0] * 1.0 if len(right) == 1 else np.transpose([r.mean(axis=1) for r in right])

    def _retrieve(self, workspace: Workspace, described: Described, cells: list[Cell]) -> Any:
        assert isinstance(self.data, RetrievalSet)
        model = workspace.model(described, described.subset(non_queries(self.data)))
        queries = describe_queries(workspace, self.data, self.data.queries, described)
        # Cells that differ only in their re-ranking share one ranking.
        groups = grouped(cells, {name: None for name in cells[0] if name not in RERANKING})
        totals = np.zeros((len(cells), len(self.data.queries)))
        draws = _SUBSET_DRAWS if "subset" in cells[0] else 1
        for draw in range(draws):
            batches = self._distances(workspace, model, queries, [g[0] for g in groups], draw)
            ranked = [best(distances, ranking_depth(self.metric)) for distances in batches]
            ids, distances = (np.concatenate(part, axis=1) for part in zip(*ranked, strict=True))
            for (_, members), *ranking in zip(groups, ids, distances, strict=True):
                for cell, order in self._reranked(
                    workspace, model, queries, Ranking(*ranking), members
                ):
                    totals[cells.index(cell)] += query_scores(self.metric, order, self.data.queries)
        return totals / draws

    def _reranked(
        self,
        workspace: Workspace,
        model: Model,
        queries: Described,
        ranking: Ranking,
        cells: list[Cell],
    ) -> Iterator[tuple[Cell, Any]]:
        if not RERANKING.keys() & cells[0].keys():
            yield cells[0], ranking.ids
            return
        outside = workspace.describe(*self._outside)
        negatives = image_vectors(model.index, outside.descriptors, outside.regions.mask)
        default = "gaussian" if {"gamma", "rank"} & cells[0].keys() else "linear"
        for kernel, alike in grouped(cells, {"slem": None, "gamma": None}):
            gamma = kernel.get("gamma", GAMMAS[0])
            full = fit_slem(kernel.get("slem", default), negatives, gamma=gamma)
            for low, members in grouped(alike, {"rank": None}):
                slem = full
                if isinstance(full, KernelSlem) and low.get("rank", "full") != "full":
                    slem = retune_kernel_slem(full, regularization=1, rank=low["rank"])
                for cell in members:
                    ridge = cell.get("regularization", REGULARIZATIONS[0])
                    staged = dataclasses.replace(
                        model, rerankers=(SlemReranker(retune_slem(slem, ridge)),)
                    )
                    yield cell, reranked(staged, ranking, queries.descriptors, queries.regions).ids


def _varied(workspace: Workspace, changes: Cell) -> Workspace:
    settings = {name: value for name, value in changes.items() if name != "proposals"}
    return dataclasses.replace(
        workspace,
        recipe=adjusted(workspace.recipe, **settings),
        fixed={*workspace.fixed, *({*FITTING, "image_size"} & changes.keys())},
        quantized=workspace.quantized or bool(QUANTISING.keys() & changes.keys()),
        proposals=changes.get("proposals", workspace.proposals),
    )
