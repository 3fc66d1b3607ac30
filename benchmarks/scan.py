"""Time one query of 120 regions against images of 120 regions and 512 dimensions.

    python -m benchmarks.scan [--data DIR] [--seeded-weights] [--json]

NumPy does the whole job. Faiss only finds each query region's nearest regions in the whole
database, which is less, so its times are lower bounds. Ours include tables and rescoring.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import faiss
import jax
import numpy as np

from benchmarks import timing
from benchmarks.photographs import (
    SAMPLE_IMAGES,
    add_source_flags,
    chosen_backbone,
    many_regions,
    photographs,
)
from one_jax.engine.index import Index, build_index
from one_jax.engine.pages import shard_index
from one_jax.engine.pca import project
from one_jax.engine.pq import encode_pq, fit_pq
from one_jax.engine.search import search
from one_jax.model.compression import fit_projection
from one_jax.model.describe_cached import describe_cached
from one_jax.settings import preset

_TOP = 10
_QUERIES = 32
_TRAINING_VECTORS = 2**15
_NUMPY_BLOCKS = 4, 16, 64
# Ours, from the fastest: the first that reaches FastScan's recall is timed against it.
_SHAPES = (16, 256), (32, 256), (64, 64), (64, 128), (64, 256), (128, 256)
_FASTSCAN_SEGMENTS = 128


class Bench:
    """Real projected regions, some images held out as queries, and their exact answers."""

    def __init__(self, options: argparse.Namespace) -> None:
        recipe, pictures = preset("fast"), photographs(options, SAMPLE_IMAGES)
        backbone = chosen_backbone(recipe, options)
        described = describe_cached(backbone, pictures.images, many_regions(), progress=True)
        vectors = np.asarray(project(fit_projection(recipe, described, quantized=True), described))
        asks = np.linspace(0, len(vectors) - 1, _QUERIES).astype(int)
        self.gallery, self.queries = np.delete(vectors, asks, axis=0), vectors[asks]
        self.flat, self.description = self.gallery.reshape(-1, 512), pictures.description
        self.training = np.random.default_rng(0).permutation(self.flat)[:_TRAINING_VECTORS]
        self.truth = [_top(_numpy_scan(self.gallery, query, 16)) for query in self.queries]
        self.images = options.images

    def recall(self, database: Index | np.ndarray) -> float:
        """Of the exact top 10, by an index of the real images or by their decoded vectors."""
        if isinstance(database, Index):
            found = list(search(database, self.queries, top_k=_TOP).ids)
        else:
            found = [_top(_numpy_scan(database, query, 16)) for query in self.queries]
        return float(np.mean(list(map(np.isin, self.truth, found))))

    def quantised(self, segments: int, codewords: int) -> tuple[Index, Index]:
        """The real images' index, and one that repeats its codes in new combinations."""
        timing.note(f"training {segments} x {codewords}")
        shape: dict[str, Any] = {"segments": segments, "codewords": codewords, "iterations": 9}
        quantizer = fit_pq(jax.random.key(0), self.training, **shape)
        codes = self.repeated(np.asarray(encode_pq(quantizer, self.flat)))
        rows = codes.reshape(self.images, -1, segments)
        mask, labels = np.broadcast_to(True, rows.shape[:2]), np.full(len(rows), -1, np.int32)
        large = shard_index(Index(rows, mask, labels, None, quantizer))
        return build_index(self.gallery, quantizer=quantizer), large

    def repeated(self, codes: np.ndarray) -> np.ndarray:
        count = self.images * self.gallery.shape[1]
        return codes[np.random.default_rng(0).integers(len(codes), size=count)]


def measure(options: argparse.Namespace) -> dict[str, Any]:
    bench = Bench(options)
    parts = {"exact": _exact(bench), "adc": _adc(bench), "adc_fastscan": _fastscan(bench)}
    ratios = {}
    for name, part in parts.items():
        times = part["microseconds_an_image"]
        peers = (time for who, time in times.items() if not who.startswith("one_jax"))
        ratios[name] = min(peers) / times["one_jax"]
    return {"ratios": ratios, **parts, "data": bench.description}


def _exact(bench: Bench) -> dict[str, Any]:
    gallery, query = (
        np.concatenate([bench.gallery, bench.gallery[:, ::-1] * 0.99]),
        bench.queries[0],
    )
    index, flat = shard_index(build_index(gallery)), faiss.IndexFlatL2(512)
    flat.add(gallery.reshape(-1, 512))
    lengths = np.square(gallery).sum(axis=2)
    contenders: dict[str, Callable[[], Any]] = {
        "one_jax": lambda: search(index, query, top_k=_TOP),
        "one_jax_float32": lambda: search(index, query, top_k=_TOP, precision="float32"),
        "faiss": lambda: flat.search(query, 1),
    }
    for block in _NUMPY_BLOCKS:
        contenders[f"numpy_{block}"] = functools.partial(
            _numpy_scan, gallery, query, block, lengths
        )
    # Below some size, Faiss prefers loops to BLAS. Which is faster here is measured.
    contenders["faiss_blas"] = functools.partial(_with_blas, contenders["faiss"])
    times, real = _per_image(contenders, len(gallery), rounds=7), build_index(bench.gallery)
    gflops = 2 * query.size * gallery.shape[1] / times["one_jax"] / 1e3
    return {
        "images": len(gallery),
        "microseconds_an_image": times,
        "recall": bench.recall(real),
        "share_of_ceiling": gflops / timing.best_ceiling(),
    }


def _adc(bench: Bench) -> dict[str, Any]:
    (real, large), query = bench.quantised(32, 4096), bench.queries[0]
    assert large.quantizer is not None
    peer = faiss.IndexPQ(512, 32, 12)
    faiss.copy_array_to_vector(np.ravel(large.quantizer.codebooks), peer.pq.centroids)
    peer.is_trained = True
    peer.add_sa_codes(faiss.pack_bitstrings(large.rows.reshape(-1, 32).astype(np.int32), 12))
    # Faiss's segments are runs of neighbouring dimensions.
    in_runs = np.ascontiguousarray(query.reshape(len(query), -1, 32).swapaxes(1, 2))
    contenders = {
        "one_jax": lambda: search(large, query, top_k=_TOP),
        "one_jax_decode": lambda: search(large, query, top_k=_TOP, adc="decode"),
        "faiss": lambda: peer.search(in_runs.reshape(query.shape), 1),
    }
    for name in ("one_jax", "one_jax_decode"):
        contenders[name]()
    return {
        "images": bench.images,
        "microseconds_an_image": _per_image(contenders, bench.images, rounds=2, warm_up=False),
        "recall": bench.recall(real),
    }


def _fastscan(bench: Bench) -> dict[str, Any]:
    # Interleaving shares out PCA's energy, which helps Faiss as it helps us.
    order = np.arange(512).reshape(-1, _FASTSCAN_SEGMENTS).T.ravel()
    plain = faiss.IndexPQ(512, _FASTSCAN_SEGMENTS, 4)
    plain.train(bench.training[:, order])
    codes = plain.sa_encode(bench.flat[:, order])
    plain.add_sa_codes(bench.repeated(codes))
    peers = {f"faiss_{block}": faiss.IndexPQFastScan(plain, block) for block in (32, 64)}
    # The recall that its codes allow, were it to do the whole job without rounding.
    decoded = plain.sa_decode(codes).reshape(bench.gallery.shape)
    wanted = bench.recall(decoded[..., order.argsort()])
    for shape in _SHAPES:
        real, large = bench.quantised(*shape)
        recall = bench.recall(real)
        if recall >= wanted:
            break
    query = bench.queries[0]
    contenders = {"one_jax": lambda: search(large, query, top_k=_TOP)} | {
        name: functools.partial(peer.search, query[:, order], 1) for name, peer in peers.items()
    }
    return {
        "images": bench.images,
        "shapes": {"one_jax": shape, "faiss": (_FASTSCAN_SEGMENTS, 16)},
        "microseconds_an_image": _per_image(contenders, bench.images, rounds=5),
        "recall": {"one_jax": recall, "faiss": wanted},
    }


def _per_image(contenders: Any, images: int, **options: Any) -> dict[str, float]:
    times = timing.interleaved(contenders, **options)
    return {name: seconds / images * 1e6 for name, seconds in times.items()}


def _numpy_scan(
    gallery: np.ndarray, query: np.ndarray, block: int, lengths: np.ndarray | None = None
) -> np.ndarray:
    """Each image's distance, less a constant of the query."""
    lengths = np.square(gallery).sum(axis=2) if lengths is None else lengths
    doubled, distances = -2 * query.T, []
    for start in range(0, len(gallery), block):
        some = gallery[start : start + block]
        costs = (some.reshape(-1, some.shape[2]) @ doubled).reshape(*some.shape[:2], -1)
        costs += lengths[start : start + block, :, None]
        distances.append(costs.min(axis=1).mean(axis=1))
    return np.concatenate(distances)


def _with_blas(run: Callable[[], Any]) -> None:
    usual, faiss.cvar.distance_compute_blas_threshold = (
        faiss.cvar.distance_compute_blas_threshold,
        1,
    )
    run()
    faiss.cvar.distance_compute_blas_threshold = usual


def _top(distances: np.ndarray) -> np.ndarray:
    return np.argsort(distances)[:_TOP]


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_source_flags(parser)
    parser.add_argument("--images", type=timing.positive, default=20_000, help="searched as codes")
    timing.run_benchmark(measure, parser.parse_args())
