"""The eleven rows of the SLEM slides' table, for one base feature."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from experiments.harness.retrieval import GAMMAS, REGULARIZATIONS
from one_jax.arrays import Rows, Tensor
from one_jax.core.kernels import KERNELS
from one_jax.core.ranking import Ranking
from one_jax.engine.exemplar_svm import encode_exemplar_svm
from one_jax.engine.index import Index
from one_jax.engine.kernel_slem import LowRank, fit_kernel_slem, retune_kernel_slem
from one_jax.engine.linear_slem import fit_linear_slem, retune_linear_slem
from one_jax.engine.scan import best
from one_jax.model.ask import reranked, search_model
from one_jax.model.fit import plain_model
from one_jax.model.rerank import Reranker, SlemReranker

Setting = dict[str, float]
# From a setting to the stages that rank by it.
Stages = Callable[[Setting], tuple[Reranker, ...]]

# The slides' own mAP, in the order of the rows.
SLIDES = {
    "holidays": {
        "VLAD": (72.7, 75.5, 54.7, 77.5, 78.0, 76.8, 77.4, 78.1, 76.9, 77.3, 78.1),
        "SPoC": (76.5, 81.7, 82.2, 84.0, 82.3, 80.3, 81.7, 86.2, 82.3, 82.4, 86.3),
        "AlexNet": (68.2, 69.2, 64.1, 71.3, 72.1, 71.2, 72.0, 72.9, 71.4, 72.1, 72.9),
        "NetVLAD": (85.4, 88.3, 74.3, 91.4, 91.3, 91.4, 91.4, 91.7, 91.3, 91.7, 91.7),
    },
    "oxford5k": {
        "VLAD": (46.3, 50.9, 29.6, 57.2, 59.3, 52.8, 54.9, 59.0, 53.0, 54.9, 59.3),
        "SPoC": (54.4, 63.7, 62.2, 62.1, 64.1, 63.0, 63.1, 64.9, 63.6, 63.6, 64.8),
        "AlexNet": (40.6, 45.0, 42.5, 43.9, 46.2, 43.5, 44.0, 47.0, 43.6, 44.1, 47.3),
        "NetVLAD": (67.5, 69.1, 72.7, 72.5, 72.9, 71.9, 71.1, 74.4, 71.4, 71.6, 74.1),
    },
}

_RANKS = 16, 32, None
# The hinge loss stops changing once the exemplar is separated, at about the last of these.
_SVM_REGULARIZATIONS = 1e-2, 1e-1, 1e-3


class SvmReranker(NamedTuple):
    """Ranks a whole gallery of one vector an image by the cosine between exemplar SVMs."""

    negatives: np.ndarray
    regularization: float
    depth: int

    def __call__(self, ranking: Ranking, index: Index, queries: Rows, mask: Tensor) -> Ranking:
        asked, stored = (
            encode_exemplar_svm(self.negatives, side[:][:, 0], regularization=self.regularization)
            for side in (queries, index.rows)
        )
        return best(2 - 2 * asked @ stored.T, ranking.ids.shape[1])


class Family(NamedTuple):
    """Rows that share a fit. Settings come in order of gamma, which alone needs a new one."""

    settings: Sequence[Setting]
    rows: dict[str, Stages]


class Table:
    """The rows, by family. `fit_seconds` is what the latest stages' factorisation took."""

    def __init__(self, negatives: np.ndarray, database: np.ndarray, low_rank: LowRank) -> None:
        self.negatives, self.model, self.low_rank = negatives, plain_model(database), low_rank
        self.fit_seconds, self._fits = 0.0, dict[tuple[Any, ...], tuple[Any, float]]()

    def __iter__(self) -> Iterator[Family]:
        ridges = [{"regularization": value} for value in REGULARIZATIONS]
        yield Family([{}], {"Baseline": lambda _: ()})
        yield Family(ridges, {"PCAW": functools.partial(self._whitened, 0.5)})
        yield Family([{"regularization": 0.0}], {"LDA": functools.partial(self._whitened, 1.0)})
        yield Family([{"regularization": own} for own in _SVM_REGULARIZATIONS], {"ESVM": self._svm})
        yield Family(ridges, {"Linear SLEM": functools.partial(self._whitened, 1.0)})
        settings = [{"gamma": gamma, **ridge} for gamma, ridge in itertools.product(GAMMAS, ridges)]
        for kernel, title in ("gaussian", "Gaussian"), ("polynomial", "Poly"):
            rows: dict[str, Stages] = {
                f"{title} SLEM ({rank or 'fr'})": functools.partial(self._kernel, kernel, rank)
                for rank in _RANKS
            }
            yield Family(settings, rows)

    def ranker(self, queries: np.ndarray) -> Callable[[tuple[Reranker, ...]], Ranking]:
        """The plain ranking is made once, and any stages then reorder all of it."""
        plain = search_model(self.model, queries[:, None], top_k=len(self.model))
        return lambda stages: reranked(
            dataclasses.replace(self.model, rerankers=stages),
            plain,
            queries[:, None],
            self.model.regions,
        )

    def _alone(self, slem: Any) -> tuple[Reranker]:
        return (SlemReranker(slem, weight=1.0, depth=len(self.model)),)

    def _whitened(self, power: float, setting: Setting) -> tuple[Reranker]:
        slem = self._fitted(("linear", None), lambda: fit_linear_slem(self.negatives))
        return self._alone(retune_linear_slem(slem, power=power, **setting))

    def _svm(self, setting: Setting) -> tuple[Reranker]:
        self.fit_seconds = 0.0
        return (SvmReranker(self.negatives, setting["regularization"], len(self.model)),)

    def _kernel(self, name: str, rank: int | None, setting: Setting) -> tuple[Reranker]:
        # Kernel PCA finds every axis, whatever the rank.
        apart = rank and self.low_rank == "cholesky"
        options: Any = {"rank": rank, "low_rank": self.low_rank} if apart else {}
        slem = self._fitted(
            (name, setting["gamma"], options.get("rank")),
            lambda: fit_kernel_slem(self.negatives, KERNELS[name](setting["gamma"]), **options),
        )
        ridge = setting["regularization"]
        return self._alone(retune_kernel_slem(slem, regularization=ridge, rank=rank))

    def _fitted(self, key: tuple[Any, ...], fit: Callable[[], Any]) -> Any:
        """Only one kernel's factorisations are kept, since a full one takes gigabytes."""
        if key not in self._fits:
            self._fits = {old: own for old, own in self._fits.items() if old[:2] == key[:2]}
            started = time.perf_counter()
            self._fits[key] = fit(), time.perf_counter() - started
        slem, self.fit_seconds = self._fits[key]
        return slem
