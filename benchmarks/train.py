"""Time PQ training beside Faiss's, on the same real descriptors.

    python -m benchmarks.train [--data DIR] [--json]

Both run 25 iterations on the same segments, though ours searches all the codewords only in every
eighth. Errors are measured on vectors that neither has seen.
"""

import argparse
from typing import Any

import faiss
import jax
import numpy as np

from benchmarks import timing
from benchmarks.photographs import (
    REGIONS,
    SAMPLE_IMAGES,
    add_source_flags,
    chosen_backbone,
    many_regions,
    photographs,
)
from one_jax.core.pq import decode_pq
from one_jax.engine.pca import project
from one_jax.engine.pq import encode_pq, fit_pq
from one_jax.model.compression import MAX_TRAINING_VECTORS, fit_projection
from one_jax.model.describe_cached import describe_cached
from one_jax.settings import preset

_HELD_OUT, _ITERATIONS = 2**13, 25


def measure(options: argparse.Namespace) -> dict[str, Any]:
    """The first size's figures, with every size's under `sizes`."""
    sizes = {str(count): _measure(options, count) for count in options.vectors}
    first, *others = sizes.values()
    ratios = {f"pq_{own['shape']['vectors']}": own["ratios"]["pq"] for own in others}
    return first | {"ratios": first["ratios"] | ratios, "sizes": sizes}


def _measure(options: argparse.Namespace, count: int) -> dict[str, Any]:
    images = max(SAMPLE_IMAGES, -(-(count + _HELD_OUT) // REGIONS))
    recipe, pictures = preset("fast"), photographs(options, images)
    backbone = chosen_backbone(recipe, options)
    described = describe_cached(backbone, pictures.images, many_regions(), progress=True)
    vectors = project(fit_projection(recipe, described, quantized=True), described)
    vectors = np.random.default_rng(0).permutation(np.reshape(vectors, (-1, vectors.shape[-1])))
    held_out, training = vectors[:_HELD_OUT], vectors[_HELD_OUT:][:count]
    segments, codewords, dim = options.segments, 2**options.bits, vectors.shape[1]
    order = np.arange(dim).reshape(-1, segments).T.ravel()
    in_runs, fitted = np.ascontiguousarray(training[:, order]), dict[str, Any]()

    def ours() -> Any:
        shape = {"segments": segments, "codewords": codewords, "iterations": _ITERATIONS}
        fitted["one_jax"] = fit_pq(jax.random.key(0), training, **shape)
        return fitted["one_jax"]

    def theirs() -> None:
        fitted["faiss"] = peer = faiss.ProductQuantizer(dim, segments, options.bits)
        peer.cp.niter, peer.cp.min_points_per_centroid = _ITERATIONS, 1
        peer.train(in_runs)

    seconds = timing.interleaved({"one_jax": ours, "faiss": theirs}, rounds=1, warm_up=False)
    quantizer, peer, unseen = fitted["one_jax"], fitted["faiss"], held_out[:, order].copy()
    errors = {
        "one_jax": _error(held_out, decode_pq(quantizer, encode_pq(quantizer, held_out))),
        "faiss": _error(unseen, peer.decode(peer.compute_codes(unseen))),
    }
    gflops = 2 * training.size * codewords * _ITERATIONS / seconds["one_jax"] / 1e9
    return {
        "ratios": {"pq": seconds["faiss"] / seconds["one_jax"]},
        "seconds": seconds,
        "error": errors,
        "error_ratio": errors["one_jax"] / errors["faiss"],
        "share_of_ceiling_as_plain_lloyd": gflops / timing.ceiling("float32"),
        "shape": {"vectors": len(training), "segments": segments, "codewords": codewords},
        "data": pictures.description,
    }


def _error(vectors: np.ndarray, decoded: Any) -> float:
    return float(np.square(vectors - decoded).sum(axis=1).mean())


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_source_flags(parser)
    sizes, about = (2**15, MAX_TRAINING_VECTORS), "to train on; an index takes up to 2^18"
    parser.add_argument("--vectors", type=timing.positive, nargs="+", default=sizes, help=about)
    parser.add_argument("--segments", type=timing.positive, default=32)
    parser.add_argument("--bits", type=timing.positive, default=12, help="of each code")
    timing.run_benchmark(measure, parser.parse_args())
