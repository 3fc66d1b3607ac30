"""The rows of the paper's Table 3: ONE, a bag of words, their fusion, and SLEM re-ranking."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from experiments.harness.datasets import Query, RetrievalSet
from experiments.harness.features import Named, base_features
from experiments.harness.intervals import margin, query_groups
from experiments.harness.negatives import read_negatives
from experiments.harness.outcome import Outcome
from experiments.harness.scoring import first_is_right, hard_scores, query_scores, ranking_depth
from experiments.harness.splits import (
    fits_on_queries,
    non_queries,
    query_images,
    query_names,
    validation_set,
)
from experiments.harness.words import vocabulary_of, word_counts
from experiments.harness.workspace import Described, Workspace
from one_jax.baselines.bovw import Idf, bovw_similarity, build_inverted_file
from one_jax.baselines.fusion import FUSION_WEIGHTS, fuse
from one_jax.baselines.global_vectors import EXPANSIONS, expanded_queries
from one_jax.core.ranking import Ranking
from one_jax.engine.scan import best
from one_jax.io.images import read_image
from one_jax.lazy import select
from one_jax.model.ask import join_rankings, reranked, search_model
from one_jax.model.describe_cached import describe_cached
from one_jax.model.fit import plain_model
from one_jax.model.model import Model
from one_jax.model.recipes import search_recipe
from one_jax.model.rerank import SlemReranker, fit_slem, image_vectors, retune_slem
from one_jax.progress import track

log = logging.getLogger(__name__)

Setting = TypeVar("Setting")

# The first of each is used where there is nothing to choose on.
REGULARIZATIONS = (1e-3, 1e-2, 1e-4, 1e-1, 1e-5)
GAMMAS = (0.1, 0.3, 0.03, 1.0, 0.01, 3.0)
_RERANK_WEIGHTS = (0.5, 0.25, 0.75)
_QUERIES_PER_STEP = 32
QUERIES = "the queries"
BASELINES = "nearest", "gem", "query-expansion"


@dataclass
class Retriever:
    """Runs one method on a retrieval set. The images from `genuine` on are distractors."""

    workspace: Workspace
    data: RetrievalSet
    genuine: int
    metric: str
    words: int
    idf: Idf
    details: bool = False
    fit_on: Path | None = None

    def run(
        self,
        method: str,
        slem: str | None,
        negatives: Path | None,
        verify: bool = False,
        baselines: Sequence[str] = (),
    ) -> Outcome:
        self._chosen: dict[str, Any] = {}
        queries, rows = self.data.queries, {}
        for name in (*(name for name in baselines if name != method), method):
            if name == "nearest":
                rows[name] = self._nearest(self._embeddings, self._query_embeddings(queries))
            elif name == "query-expansion":
                rows["query_expansion"] = self._expanded()
            elif name in ("gem", "fisher"):
                rows[name] = self._by_feature(name)
        if method in ("one", "fused"):
            rows["one"] = self._one(queries)
        if method in ("bovw", "fused"):
            rows["bovw"] = self._bovw(queries)
        if method == "fused":
            rows["fused"] = self._fused(rows["one"])
        if verify:
            rows["verified"] = self._verified()
        if slem:
            rows["reranked"] = self._reranked(rows["one"], slem, negatives)
        answers = {row: query_scores(self.metric, rows[row].ids, queries) for row in rows}
        scores = {row: self._measures(rows[row], answers[row]) for row in rows}
        return Outcome(scores, self._chosen, answers, query_groups(queries))

    @property
    def fitted_on(self) -> str:
        """Which images the PCA, the codes and any vocabulary are fitted to."""
        if self.fit_on:
            return "other images"
        return (
            QUERIES if fits_on_queries(self.data, self.genuine) else "the database without queries"
        )

    def _measures(self, ranking: Ranking, scores: np.ndarray) -> dict[str, float]:
        queries, groups = self.data.queries, query_groups(self.data.queries)
        measures = {self.metric: float(scores.mean()), "margin": margin(scores, groups)}
        measures["top1"] = float(first_is_right(ranking.ids, queries).mean())
        if len(hard := hard_scores(ranking.ids, queries)):
            measures |= {"map_medium": measures["map"], "map_hard": float(hard.mean())}
            measures["map_hard_margin"] = margin(hard)
        if self.details:
            first = (ranking.ids[:, 0] == np.array([q.image for q in self.data.queries])) * 1.0
            measures |= {"source_first": float(first.mean()), "source_first_margin": margin(first)}
        return measures

    @functools.cached_property
    def _training(self) -> np.ndarray:
        return non_queries(self.data, self.genuine)

    @functools.cached_property
    def _validation(self) -> Sequence[Query]:
        return validation_set(self.data).queries

    @functools.cached_property
    def _described(self) -> Described:
        return self.workspace.describe(self.data.images, self.data.names)

    @functools.cached_property
    def _model(self) -> Model:
        if self.fit_on:
            return self.workspace.model(self._described, self.workspace.describe(*self._fitted_to))
        return self.workspace.model(self._described, self._described.subset(self._training))

    @functools.cached_property
    def _fitted_to(self) -> Named:
        if self.fit_on:
            return Named(*read_negatives(self.fit_on, self.data.images, flag="fit_on"))
        return Named(
            *(select(part, self._training) for part in (self.data.images, self.data.names))
        )

    def _describe_queries(self, queries: Sequence[Query]) -> Described:
        asking = replace(self.workspace, recipe=search_recipe(self.workspace.recipe))
        return describe_queries(asking, self.data, queries, self._described)

    def _one(self, queries: Sequence[Query]) -> Ranking:
        model, (descriptors, regions, _) = self._model, self._describe_queries(queries)
        ask = functools.partial(search_model, model, top_k=ranking_depth(self.metric))
        return self._in_steps(
            len(queries), lambda step: ask(descriptors[step], regions=regions.of_images(step))
        )

    def _verified(self) -> Ranking:
        """As `one-jax search` does it, with a query that is an image of the set left out."""
        from one_jax.model.details import describe_details
        from one_jax.model.pictures import QUERY_SIDE, PictureSearch, gallery_photos

        workspace, queries, depth = self.workspace, self.data.queries, ranking_depth(self.metric)
        describe = functools.partial(
            describe_cached,
            workspace.backbone,
            checkpoints=workspace.checkpoints,
        )
        photos = gallery_photos(self._model, self.data.images)
        with workspace.costs.stage("describe"):
            details = describe_details(self.data.images, progress=True)
        model = dataclasses.replace(self._model, details=details)
        searcher = PictureSearch(model, describe, photos, depth)
        pictures, ranked = query_images(self.data, queries), []
        with workspace.costs.stage("query"):
            for number in track(range(len(queries)), len(queries), "verifying", show=True):
                picture, own = (
                    read_image(pictures[number], at_least=QUERY_SIDE),
                    queries[number].image,
                )
                itself = [] if queries[number].apart else [own]
                ranked.append([*itself, *searcher.find(picture.image, *itself).finding.ids][:depth])
        # Only the order is scored.
        return Ranking(ids := np.array(ranked), np.zeros(ids.shape))

    @functools.cached_property
    def _embeddings(self) -> np.ndarray:
        return self._described.global_vectors()

    def _query_embeddings(self, queries: Sequence[Query]) -> np.ndarray:
        return self._describe_queries(queries).global_vectors()

    def _nearest(self, database: np.ndarray, asked: np.ndarray) -> Ranking:
        model, top_k = plain_model(database), ranking_depth(self.metric)
        return self._in_steps(
            len(asked), lambda step: search_model(model, asked[step, None], top_k=top_k)
        )

    def _by_feature(self, kind: str) -> Ranking:
        data = self.data
        asked = Named(query_images(data, data.queries), query_names(data, data.queries))
        groups = self._fitted_to, Named(data.images, data.names), asked
        return self._nearest(*base_features(kind, self.workspace, *groups)[1:])

    def _expanded(self) -> Ranking:
        model = plain_model(self._embeddings)

        def expanding(queries: Sequence[Query]) -> Callable[[int], Ranking]:
            asked, own = (
                self._query_embeddings(queries),
                [-1 if q.apart else q.image for q in queries],
            )

            def rank(count: int) -> Ranking:
                near = search_model(model, asked[:, None], top_k=count, leave_out=np.array(own))
                return self._nearest(
                    self._embeddings, expanded_queries(asked, self._embeddings, near)
                )

            return rank

        count = self._chosen["expansion"] = self._choose(EXPANSIONS, expanding)
        return expanding(self.data.queries)(count)

    @functools.cached_property
    def _word_similarity(self) -> Callable[[Sequence[Query]], Callable[[slice], np.ndarray]]:
        sifts = self.workspace.sift(self.data.images)
        training = self.workspace.sift(self._fitted_to.images)
        vocabulary = vocabulary_of(self.workspace, training, self.words)
        self._chosen["words"] = len(vocabulary)
        counts = word_counts(self.workspace, vocabulary, sifts)
        with self.workspace.costs.stage("fit"):
            inverted = build_inverted_file(counts, idf=self.idf)
        self.workspace.costs.index_bytes += inverted.postings.data.nbytes * 2

        def of(queries: Sequence[Query]) -> Callable[[slice], np.ndarray]:
            asked = counts[[query.image for query in queries]]
            if any(query.apart for query in queries):
                cut = self.workspace.sift(query_images(self.data, queries))
                asked = word_counts(self.workspace, vocabulary, cut)
            return lambda step: bovw_similarity(inverted, asked[step])

        return of

    def _bovw(self, queries: Sequence[Query]) -> Ranking:
        similarity, top_k = self._word_similarity(queries), ranking_depth(self.metric)
        return self._in_steps(len(queries), lambda step: best(-similarity(step), top_k))

    def _fusion(self, queries: Sequence[Query], one: Ranking) -> Callable[[float], Ranking]:
        similarity, ids = self._word_similarity(queries), np.asarray(one.ids)
        steps = _steps(len(queries))
        words = np.vstack([np.take_along_axis(similarity(step), ids[step], 1) for step in steps])
        distances = np.asarray(one.distances)
        return lambda weight: best(fuse(distances, words, weight), ids.shape[1], ids)

    def _fused(self, one: Ranking) -> Ranking:
        weight = self._choose(FUSION_WEIGHTS, lambda some: self._fusion(some, self._one(some)))
        self._chosen["fusion_weight"] = weight
        return self._fusion(self.data.queries, one)(weight)

    def _reranked(self, one: Ranking, kind: str, folder: Path | None) -> Ranking:
        outside = self.workspace.describe(
            *read_negatives(folder, select(self.data.images, range(self.genuine)))
        )
        negatives = image_vectors(self._model.index, outside.descriptors, outside.regions.mask)
        fitted = functools.lru_cache(1)(lambda gamma: fit_slem(kind, negatives, gamma=gamma))

        def reranker(queries: Sequence[Query], ranking: Ranking) -> Callable[[Any], Ranking]:
            descriptors, regions, _ = self._describe_queries(queries)

            def apply(setting: tuple[float, float, float]) -> Ranking:
                gamma, regularization, weight = setting
                stage = SlemReranker(retune_slem(fitted(gamma), regularization), weight)
                model = replace(self._model, rerankers=(stage,))
                return reranked(model, ranking, descriptors, regions)

            return apply

        gammas = GAMMAS[: 1 if kind == "linear" else None]
        settings = list(itertools.product(gammas, REGULARIZATIONS, _RERANK_WEIGHTS))
        setting = self._choose(settings, lambda some: reranker(some, self._one(some)))
        self._chosen |= dict(zip(("gamma", "regularization", "slem_weight"), setting, strict=True))
        if kind == "linear":
            del self._chosen["gamma"]
        with self.workspace.costs.stage("query"):
            return reranker(self.data.queries, one)(setting)

    def _choose(
        self,
        settings: Sequence[Setting],
        prepare: Callable[[Sequence[Query]], Callable[[Setting], Ranking]],
    ) -> Setting:
        """The setting that does best on images that are not test queries."""
        if not self._validation:
            log.info("there are only test queries, so default settings are used, not chosen ones")
            return settings[0]
        spent = self.workspace.costs.seconds["query"]
        rank = prepare(self._validation)
        # Searching for a setting is part of fitting.
        self.workspace.costs.seconds["fit"] += self.workspace.costs.seconds["query"] - spent
        with self.workspace.costs.stage("fit"):
            chosen = max(
                settings, key=lambda s: query_scores("map", rank(s).ids, self._validation).mean()
            )
        self.workspace.costs.seconds["query"] = spent
        return chosen

    def _in_steps(self, count: int, rank: Callable[[slice], Ranking]) -> Ranking:
        steps = _steps(count)
        with self.workspace.costs.stage("query"):
            parts = track(map(rank, steps), len(steps), "searching", show=True, unit="batch")
            return join_rankings(parts)


def describe_queries(
    workspace: Workspace, data: RetrievalSet, queries: Sequence[Query], database: Described
) -> Described:
    """Queries are described anew only if they are not images of the database."""
    ids = np.array([query.image for query in queries])
    if not any(query.apart for query in queries):
        return database.subset(ids)
    return workspace.describe(query_images(data, queries), query_names(data, queries))


def _steps(count: int) -> list[slice]:
    return [slice(start, start + _QUERIES_PER_STEP) for start in range(0, count, _QUERIES_PER_STEP)]
