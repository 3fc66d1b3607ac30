"""Ranks a batch of queries, and words the ranking in paths, labels and pixels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from one_jax.collection.queries import Batch
from one_jax.collection.snapshot import Snapshot
from one_jax.collection.teaching import Teacher
from one_jax.errors import InputError
from one_jax.io.images import Box
from one_jax.nearest.rank import match_regions, search
from one_jax.nearest.scan import Ranking
from one_jax.pipeline.build import query_weights, recipe_regions, search_recipe
from one_jax.regions.grid import GLOBAL_LAYER
from one_jax.report.results import Classification, ClassMatch, Match, Query, SearchResult

_NEGATIVES = 2000
_EXAMPLES_COMPARED = 256


class Searcher:
    def __init__(
        self, snapshot: Snapshot, top_k: int, rerank: str | None, exhaustive: bool
    ) -> None:
        self.snapshot, self.top_k, self.exhaustive = snapshot, top_k, exhaustive
        recipe = snapshot.recipe
        self.regions = recipe_regions(search_recipe(recipe))
        self.weights = query_weights(recipe, self.regions, recipe.search_global_weight)
        self.slem = rerank and self._fit_slem(rerank)

    def answer(self, batch: Batch) -> Iterator[SearchResult]:
        if batch.leave_out[0] >= 0 and self.snapshot.live.sum() == 1:
            yield from (SearchResult(query, []) for query in batch.queries)
            return
        for number, (ids, distances) in enumerate(zip(*self._rank(batch), strict=True)):
            query, found = batch.queries[number], np.flatnonzero(np.isfinite(distances))
            shown = ids[found[: self.top_k]], distances[found[: self.top_k]]
            yield SearchResult(
                query, matches(self.snapshot, query, batch.descriptors[number], *shown)
            )

    def _rank(self, batch: Batch) -> Ranking:
        options: dict[str, Any] = {"leave_out": batch.leave_out, "exhaustive": self.exhaustive}
        index, options["weights"] = self.snapshot.index, self.weights
        if not self.slem:
            return search(index, batch.descriptors, top_k=self.top_k, **options)
        from one_jax.pipeline.rerank import RERANK_DEPTH, image_vectors, rerank

        depth = max(self.top_k, RERANK_DEPTH)
        ranking = search(index, batch.descriptors, top_k=depth, **options)
        vectors = image_vectors(index, batch.descriptors)
        return rerank(ranking, self.slem, index, vectors, depth=depth)

    def _fit_slem(self, kind: str) -> Any:
        from one_jax.pipeline.rerank import fit_slem, stored_vectors

        live = np.flatnonzero(self.snapshot.live)
        if len(live) < 2:
            raise InputError("SLEM needs two or more indexed photos; leave --rerank out")
        sample = np.sort(np.random.default_rng(0).permutation(live)[:_NEGATIVES])
        return fit_slem(kind, stored_vectors(self.snapshot.index, sample))


def classifications(
    teacher: Teacher, batch: Batch, top_k: int, examples: bool, exhaustive: bool
) -> Iterator[Classification]:
    ranking, confidence, unknown = teacher.judge(
        batch.descriptors, batch.leave_out, top_k, exhaustive
    )
    for number, query in enumerate(batch.queries):
        classes = []
        for label, distance in zip(ranking.ids[number], ranking.distances[number], strict=True):
            if np.isfinite(distance):
                example = _example(teacher, batch, number, label) if examples else None
                classes.append(ClassMatch(teacher.names[label], float(distance), example))
        yield Classification(query, classes, confidence[number], unknown[number])


def matches(
    snapshot: Snapshot, query: Query, descriptors: np.ndarray, ids: Any, distances: Any
) -> list[Match]:
    """Each image, with the pair of its regions and the query's that are the most alike."""
    if not len(ids):
        return []
    regions = snapshot.models.regions
    paired = match_regions(snapshot.index, descriptors, candidates=np.asarray(ids))
    # A global descriptor says nothing about where.
    whole = regions.layers[: len(descriptors)] == GLOBAL_LAYER
    closest = np.where(whole, np.inf, paired.distances).argmin(axis=1)
    found = []
    for rank, entry in enumerate(map(snapshot.entry, ids)):
        assert paired.regions is not None
        box = _pixels(regions.boxes[paired.regions[rank, closest[rank]]], (0, 0, *entry.size))
        query_box = _pixels(regions.boxes[closest[rank]], query.box or (0, 0, *query.size))
        path = snapshot.printed(entry.path)
        found.append(Match(path, float(distances[rank]), entry.label, box, query_box))
    return found


def _example(teacher: Teacher, batch: Batch, number: int, label: int) -> Match:
    members = np.flatnonzero(teacher.index.labels == label)
    members = members[members != batch.leave_out[number]]
    members = members[:: -(-len(members) // _EXAMPLES_COMPARED)]
    descriptors = batch.descriptors[number]
    distances = match_regions(teacher.index, descriptors, candidates=members).distances.mean(axis=1)
    best = [distances.argmin()]
    query = batch.queries[number]
    return matches(teacher.snapshot, query, descriptors, members[best], distances[best])[0]


def _pixels(fractions: Any, frame: Box) -> tuple[int, int, int, int]:
    origin, size = np.tile(frame[:2], 2), np.tile(np.subtract(frame[2:], frame[:2]), 2)
    x0, y0, x1, y1 = np.rint(origin + fractions * size).astype(int).tolist()
    return x0, y0, x1, y1
