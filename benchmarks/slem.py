"""Time linear SLEM beside an exemplar SVM by scikit-learn, on the same 10,000 negatives.

    python -m benchmarks.slem [--data DIR] [--kernel] [--json]

The negatives and exemplars are region descriptors of 512 dimensions.
"""

import argparse
import functools
from typing import Any

import jax
import numpy as np
from sklearn.svm import LinearSVC

from benchmarks import timing
from benchmarks.photographs import add_source_flags, chosen_backbone, many_regions, photographs
from experiments.harness.costs import Costs
from one_jax.core.kernels import GaussianKernel
from one_jax.core.linalg import unit_length
from one_jax.engine.kernel_slem import encode_kernel_slem, fit_kernel_slem
from one_jax.engine.linear_slem import encode_linear_slem, fit_linear_slem
from one_jax.engine.pca import fit_pca, project
from one_jax.model.describe_cached import describe_cached
from one_jax.settings import preset

_IMAGES, _NEGATIVES, _EXEMPLARS, _SVMS = 264, 10_000, 4096, 4
_REGULARIZATION = 1e-3


def measure(options: argparse.Namespace) -> dict[str, Any]:
    pictures, backbone = photographs(options, _IMAGES), chosen_backbone(preset("fast"), options)
    described = describe_cached(backbone, pictures.images, many_regions(), progress=True)
    vectors = np.asarray(project(fit_pca(described, dim=512, root="none"), described))
    rng = np.random.default_rng(0)
    negatives, exemplars = (rng.permutation(vectors[half::2].reshape(-1, 512)) for half in (0, 1))
    negatives, exemplars = negatives[:_NEGATIVES], exemplars[:_EXEMPLARS]

    fit = functools.partial(fit_linear_slem, negatives, regularization=_REGULARIZATION)
    model = fit()
    contenders: dict[str, Any] = {"one_jax": lambda: encode_linear_slem(model, exemplars)}
    for name, dual in (("sklearn_primal", False), ("sklearn_dual", True)):
        contenders[name] = functools.partial(_svms, negatives, exemplars[:_SVMS], dual)
    seconds = timing.interleaved(contenders | {"fit": fit}, rounds=2)
    each = {n: seconds[n] / (_EXEMPLARS if n == "one_jax" else _SVMS) for n in contenders}
    agreement = contenders["sklearn_primal"]() * encode_linear_slem(model, exemplars[:_SVMS])
    result = {
        "ratios": {"linear_slem": min(list(each.values())[1:]) / each["one_jax"]},
        "seconds_an_exemplar": each,
        "fit_seconds": seconds["fit"],
        "cosine_to_svm": agreement.sum(axis=1).mean(),
        "data": pictures.description,
    }
    return result | _kernel(negatives, exemplars) if options.kernel else result


def _svms(negatives: np.ndarray, exemplars: np.ndarray, dual: bool) -> np.ndarray:
    """The exemplar weighs as much as all the negatives, as in SLEM."""
    examples = np.vstack([exemplars[:1], negatives]).astype(float)
    svm = LinearSVC(C=0.5 / _REGULARIZATION, class_weight={0: 1 / len(negatives), 1: 1}, dual=dual)
    weights = []
    for examples[0] in exemplars:
        weights.append(svm.fit(examples, (np.arange(len(examples)) == 0) * 1).coef_[0])
    return unit_length(np.array(weights))


def _kernel(negatives: np.ndarray, exemplars: np.ndarray) -> dict[str, Any]:
    with (costs := Costs()).stage("fit"):
        model = jax.block_until_ready(fit_kernel_slem(negatives, GaussianKernel()))
    with costs.stage("query"):
        encode_kernel_slem(model, exemplars)
    spent = {
        "fit_seconds": costs.seconds["fit"],
        "seconds_an_exemplar": costs.seconds["query"] / len(exemplars),
        "peak_bytes": max(costs.peak_bytes.values()),
    }
    return {"full_rank_kernel": spent}


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_source_flags(parser)
    parser.add_argument("--kernel", action="store_true", help="also fit full-rank kernel SLEM")
    timing.run_benchmark(measure, parser.parse_args())
