"""The same search by Faiss: an index of a few vectors an image, and then ONE's distance in NumPy.

An index of every region would be fifteen times as large, and a query would search it 120 times. So
an image is its weighted mean, or eight summaries: its global descriptor, and seven groups of boxes.
"""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from one_jax.core.pq import decode_pq, unpack_codes
from one_jax.engine.cells import nearest_cells
from one_jax.engine.kmeans import fit_kmeans
from one_jax.lazy import cores
from one_jax.model.model import Model
from one_jax.model.recipes import query_weights
from one_jax.progress import track

# After a search, its threads would spin on the cores that re-ranking needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import faiss

_GROUPS, _TRAINED_EVERY = 7, 25
_READ_IMAGES, _ADDED_IMAGES, _TRAINING_IMAGES = 16, 2**13, 2**12
# Building a graph of more takes two cores too long.
MAX_GRAPH_VECTORS = 100_000
_PROBES, _GRAPH_EFFORTS = (4, 16, 64, 256), (1, 4)


class Setting(NamedTuple):
    """`effort` is the cells to probe, or a graph's `efSearch` as a multiple of what is asked."""

    kind: str
    effort: int
    candidates: int


class FaissSearch:
    def __init__(self, model: Model, folder: Path) -> None:
        self.rows, self.quantizer = model.index.rows, jax.device_get(model.index.quantizer)
        self.projection = jax.device_get(model.index.projection)
        weights = query_weights(model.recipe, model.regions, model.recipe.search_global_weight)
        self.weights, boxes = np.asarray(weights / weights.sum()), np.asarray(model.regions.boxes)
        groups = nearest_cells(fit_kmeans(jax.random.key(0), boxes, clusters=_GROUPS), boxes, 1)
        groups[0] = _GROUPS
        self.pooling = np.float32(np.arange(_GROUPS + 1)[:, None] == groups.T) * self.weights
        self.indexes, self.pool = self._indexes(folder), ThreadPoolExecutor(cores())
        # All the regions, or else all the codewords, ready in float32.
        if self.quantizer is None:
            self.vectors = np.asarray(self.rows[:], np.float32)
        else:
            self.vectors = np.concatenate(self.quantizer.codebooks)
        self.lengths = np.einsum("...d,...d->...", self.vectors, self.vectors)

    def efforts(self) -> Iterator[tuple[str, int]]:
        for name in self.indexes:
            yield from ((name, e) for e in (_GRAPH_EFFORTS if "HNSW" in name else _PROBES))

    def project(self, descriptors: np.ndarray) -> np.ndarray:
        pca = self.projection
        return _unit((descriptors.astype(np.float32) - pca.mean) @ pca.components * pca.scales)

    def shortlist(self, query: np.ndarray, setting: Setting, leave_out: int) -> np.ndarray:
        """A summary that does not reach an image counts it as its own worst result."""
        index, sums = self.indexes[setting.kind], self.pooling @ query
        if setting.kind.startswith("mean"):
            sums, wanted = sums.sum(axis=0, keepdims=True), setting.candidates + 1
        else:
            wanted = 2 * setting.candidates
        if "HNSW" in setting.kind:
            index.hnsw.efSearch = setting.effort * wanted
        else:
            index.nprobe = setting.effort
        faiss.omp_set_num_threads(cores())
        similarities, found = index.search(_unit(sums), wanted)
        real = found >= 0
        images, places = np.unique(found[real] // len(sums), return_inverse=True)
        floors = np.where(real, similarities, 1).min(axis=1, keepdims=True)
        gains = np.zeros((len(sums), len(images)), np.float32)
        np.maximum.at(gains, (real.nonzero()[0], places), (similarities - floors)[real])
        ranked = images[np.argsort(-np.linalg.norm(sums, axis=1) @ gains)]
        return np.sort(ranked[ranked != leave_out][: setting.candidates])

    def rerank(self, query: np.ndarray, candidates: np.ndarray, top_k: int) -> np.ndarray:
        """Each core takes a share of the candidates, so BLAS should be held to one thread."""
        if self.quantizer is not None:
            # Reordering the query spares interleaving every decoded row.
            segments = len(self.quantizer.codebooks)
            query = query.reshape(len(query), -1, segments).swapaxes(1, 2).reshape(query.shape)
        scan = functools.partial(self._distances, np.ascontiguousarray(-2 * query.T))
        distances = np.concatenate(list(self.pool.map(scan, np.array_split(candidates, cores()))))
        return candidates[np.argsort(distances, stable=True)[:top_k]]

    def _distances(self, doubled: np.ndarray, images: np.ndarray) -> np.ndarray:
        minima = np.empty((len(images), doubled.shape[1]), np.float32)
        for place, (vectors, lengths) in enumerate(self._vectors(images)):
            costs = vectors @ doubled
            costs += lengths[:, None]
            costs.min(axis=0, out=minima[place])
        return minima @ self.weights

    def _vectors(self, images: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self.quantizer is None:
            return ((self.vectors[image], self.lengths[image]) for image in images)
        segments, codewords, _ = self.quantizer.codebooks.shape
        places = unpack_codes(self.rows[images], segments) + np.arange(segments) * codewords
        decoded = (self.vectors.take(own, 0, mode="clip").reshape(len(own), -1) for own in places)
        return zip(decoded, self.lengths.take(places).sum(axis=2), strict=True)

    def _indexes(self, folder: Path) -> dict[str, Any]:
        factories = {}
        for kind, each in ("mean", 1), ("summaries", _GROUPS + 1):
            count = each * len(self.rows)
            factories[f"{kind} IVF"] = f"IVF{2 ** (count.bit_length() // 2)},PQ128x4fs"
            factories |= {f"{kind} HNSW": "HNSW32"} if count <= MAX_GRAPH_VECTORS else {}
        paths = {name: folder / f"{name}.faiss" for name in factories}
        if all(map(Path.exists, paths.values())):
            return {name: faiss.read_index(str(path)) for name, path in paths.items()}
        dim, metric = self.projection.components.shape[1], faiss.METRIC_INNER_PRODUCT
        indexes = {name: faiss.index_factory(dim, f, metric) for name, f in factories.items()}
        count = max(_TRAINING_IMAGES, len(self.rows) // _TRAINED_EVERY)
        sample = self._summaries(np.linspace(0, len(self.rows) - 1, count).astype(int))
        for name, index in indexes.items():
            if "IVF" in name:
                index.cp.niter = index.pq.cp.niter = 8
            index.train(sample[name.split()[0]])
        starts = range(0, len(self.rows), _ADDED_IMAGES)
        for start in track(starts, len(starts), "building Faiss's", show=True, unit="batch"):
            vectors = self._summaries(np.arange(start, min(start + _ADDED_IMAGES, len(self.rows))))
            for name, index in indexes.items():
                index.add(vectors[name.split()[0]])
        folder.mkdir(exist_ok=True)
        for name, index in indexes.items():
            faiss.write_index(index, str(paths[name]))
        return indexes

    def _summaries(self, images: np.ndarray) -> dict[str, np.ndarray]:
        pool = functools.partial(_pooled, *jax.device_put((self.pooling, self.quantizer)))
        reads = np.split(images, range(_READ_IMAGES, len(images), _READ_IMAGES))
        sums = np.concatenate([pool(self.rows[some]) for some in reads])
        return {
            "mean": _unit(sums.sum(axis=1)),
            "summaries": _unit(sums).reshape(-1, sums.shape[2]),
        }


@jax.jit
def _pooled(pooling: jax.Array, quantizer: Any, rows: jax.Array) -> jax.Array:
    return pooling @ (rows.astype("f4") if quantizer is None else decode_pq(quantizer, rows))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
