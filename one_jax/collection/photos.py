"""A stored index, opened for questions."""

import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from one_jax.backbones.backbone import Backbone
from one_jax.collection.answers import search_results
from one_jax.collection.classes import classifications, labelled_model, warn_if_uncalibrated
from one_jax.collection.generations import stored_backbone
from one_jax.collection.limits import DUPLICATE_THRESHOLD, EVALUATED_IMAGES
from one_jax.collection.queries import Batch, describe_queries, list_sources
from one_jax.collection.snapshot import Snapshot
from one_jax.core.regions import Regions
from one_jax.errors import InputError
from one_jax.io.images import Box
from one_jax.model.model import Model
from one_jax.model.recipes import recipe_regions, search_recipe
from one_jax.model.rerank import SlemReranker, fit_slem, gallery_negatives, stored_vectors
from one_jax.report.results import Classification, Copies, Evaluation, Results, SearchResult
from one_jax.settings import SLEM_KINDS, check_choice, check_count


class Collection:
    """The photos that `index_folder` has indexed, as they were when this was opened or refreshed.

    A query is a path to a photo or a folder, a file's bytes, a Pillow image, an array, or a list
    of these. An indexed file is left out of its own results. Results draw themselves in a notebook.

    Args:
        index: the index's folder. It is only read.
        weights: the backbone's weights, if they are no longer where the index found them.
        progress: whether long jobs show progress on standard error.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", labels="folders", progress=False)
    >>> Collection("photos.index").search("detail.jpg")[0].matches[0].label
    'cat'
    """

    def __init__(
        self,
        index: str | os.PathLike[str],
        *,
        weights: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        self._snapshot = Snapshot.open(Path(index).expanduser())
        self._weights, self._progress = weights, progress

    def __len__(self) -> int:
        return int(self._snapshot.live.sum())

    def __repr__(self) -> str:
        return f"<Collection of {len(self):,} images in {self._snapshot.catalog.folder}>"

    def refresh(self) -> Self:
        """Take in what has been indexed since. The backbone stays loaded."""
        fresh = Snapshot.open(self._snapshot.catalog.folder)
        old, self._snapshot = self._snapshot.state, fresh
        vars(self).pop("_labelled", None)
        if (old.recipe, old.weights_hash) != (fresh.recipe, fresh.state.weights_hash):
            vars(self).pop("_backbone", None)
        return self

    def ids(self) -> Int[np.ndarray, " images"]:
        """Each photo's id, rising. A photo keeps its id through updates and renames."""
        return np.array(list(self._snapshot.ids().values()))

    def paths(self) -> list[str]:
        """Each photo's path, in the order of `ids`."""
        entries = self._snapshot.entries()
        return [self._snapshot.printed(entries[image].path) for image in self._snapshot.ids()]

    def vectors(self) -> Float[np.ndarray, "images dim"]:
        """One unit vector for each photo, in the order of `ids`. An update may change them all."""
        images = np.array(list(self._snapshot.ids()))
        return np.asarray(stored_vectors(self._snapshot.model.index, images))

    def search(self, queries: Any, **options: Any) -> Results[SearchResult]:
        """The nearest photos to each query. The options are those of `search_each`."""
        return Results(self.search_each(queries, **options))

    def search_each(
        self,
        queries: Any,
        *,
        top_k: int = 10,
        box: Box | None = None,
        rerank: str | None = None,
        exhaustive: bool = False,
    ) -> Iterator[SearchResult]:
        """Yield each query's result as soon as it is known.

        Args:
            queries: what to look for.
            top_k: how many photos to return for each.
            box: look only for this part, (x0, y0, x1, y1) in pixels of the upright picture.
            rerank: `linear`, `gaussian` or `polynomial` SLEM, with the collection as negatives.
            exhaustive: scan every image, even in a collection that is large enough to shortlist.
        """
        check_count("top_k", top_k)
        if rerank is not None:
            check_choice("rerank", rerank, SLEM_KINDS)
        snapshot, model = self._snapshot, self._snapshot.model
        if rerank is not None:
            stage = SlemReranker(fit_slem(rerank, gallery_negatives(model.index)))
            model = dataclasses.replace(model, rerankers=(stage,))
        for batch in self._described(queries, recipe_regions(search_recipe(model.recipe)), box):
            yield from search_results(snapshot, model, batch, top_k=top_k, exhaustive=exhaustive)

    def classify(self, queries: Any, **options: Any) -> Results[Classification]:
        """The nearest classes to each query. The options are those of `classify_each`."""
        return Results(self.classify_each(queries, **options))

    def classify_each(
        self, queries: Any, *, top_k: int = 3, examples: bool = True, exhaustive: bool = False
    ) -> Iterator[Classification]:
        """Yield each query's classes. With `examples`, each comes with a photo like the query."""
        check_count("top_k", top_k)
        snapshot, (model, names) = self._snapshot, self._labelled
        warn_if_uncalibrated(model)
        for batch in self._described(queries, model.regions, None):
            yield from classifications(
                snapshot, model, names, batch, top_k=top_k, examples=examples, exhaustive=exhaustive
            )

    def duplicates(self, *, threshold: float = DUPLICATE_THRESHOLD) -> Results[Copies]:
        """Groups of resized, recompressed, turned or lightly cropped copies.

        `threshold` is how much two pictures may differ once they are laid over each other,
        from 0 for not at all to 1 for entirely.
        """
        from one_jax.collection.duplicates import find_duplicates

        if not 0 <= threshold <= 1:
            raise InputError(f"threshold={threshold} is out of range; use 0 to 1")
        return Results(find_duplicates(self._snapshot, threshold, self._progress))

    def evaluate(self, *, sample: int = EVALUATED_IMAGES) -> Evaluation:
        """Classify up to `sample` labelled photos, each by all the others."""
        from one_jax.collection.evaluation import evaluate

        check_count("sample", sample)
        return evaluate(self._snapshot, *self._labelled, sample, self._progress)

    @functools.cached_property
    def _backbone(self) -> Backbone:
        return stored_backbone(self._snapshot.state, self._weights)

    @functools.cached_property
    def _labelled(self) -> tuple[Model, list[str]]:
        return labelled_model(self._snapshot, self._progress)

    def _described(self, queries: Any, regions: Regions, box: Box | None) -> Iterator[Batch]:
        sources = list_sources(queries, avoid=self._snapshot.catalog.folder)
        return describe_queries(
            self._snapshot, self._backbone, regions, sources, box, self._progress
        )
