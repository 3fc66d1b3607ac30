"""The eleven rows of the SLEM slides' table, for one base feature."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from experiments.harness.retrieval import GAMMAS, REGULARIZATIONS
from one_jax.exemplar.exemplar_svm import encode_exemplar_svm
from one_jax.exemplar.kernel_slem import (
    LowRank,
    encode_kernel_slem,
    fit_kernel_slem,
    kernel_slem_similarity,
    retune_kernel_slem,
)
from one_jax.exemplar.kernels import KERNELS
from one_jax.exemplar.linear_slem import encode_linear_slem, fit_linear_slem, retune_linear_slem

Setting = dict[str, float]
# From a setting and some query vectors to their similarities with the database.
Similarity = Callable[[Setting, np.ndarray], np.ndarray]

_RANKS = 16, 32, None
# The hinge loss stops changing once the exemplar is separated, at about the last of these.
_SVM_REGULARIZATIONS = 1e-2, 1e-1, 1e-3


class Rows:
    """Each row's name, the settings that it may choose from, and its similarity."""

    def __init__(self, negatives: np.ndarray, database: np.ndarray, low_rank: LowRank) -> None:
        self.negatives, self.database, self.low_rank = negatives, database, low_rank
        self._linear = fit_linear_slem(negatives)
        # Settings come in order of gamma, so one factorisation at a time is enough.
        self._factorised = functools.lru_cache(1)(self._factorise)

    def __iter__(self) -> Iterator[tuple[str, Sequence[Setting], Similarity]]:
        ridges = [{"regularization": value} for value in REGULARIZATIONS]
        yield "Baseline", [{}], lambda _, queries: queries @ self.database.T
        yield "PCAW", ridges, functools.partial(self._whitened, 0.5)
        yield "LDA", [{"regularization": 0.0}], functools.partial(self._whitened, 1.0)
        yield "ESVM", [{"regularization": value} for value in _SVM_REGULARIZATIONS], self._svm
        yield "Linear SLEM", ridges, functools.partial(self._whitened, 1.0)
        settings = [{"gamma": gamma, **ridge} for gamma, ridge in itertools.product(GAMMAS, ridges)]
        for (kernel, title), rank in itertools.product(
            (("gaussian", "Gaussian"), ("polynomial", "Poly")), _RANKS
        ):
            name = f"{title} SLEM ({rank or 'fr'})"
            yield name, settings, functools.partial(self._kernel, kernel, rank)

    def _whitened(self, power: float, setting: Setting, queries: np.ndarray) -> np.ndarray:
        model = retune_linear_slem(self._linear, power=power, **setting)
        return self._compared(functools.partial(encode_linear_slem, model), queries)

    def _svm(self, setting: Setting, queries: np.ndarray) -> np.ndarray:
        ridge = setting["regularization"]
        return self._compared(
            functools.partial(encode_exemplar_svm, self.negatives, regularization=ridge), queries
        )

    def _compared(self, encode: Callable[[np.ndarray], Any], queries: np.ndarray) -> np.ndarray:
        return encode(queries) @ encode(self.database).T

    def _factorise(self, kernel: str, gamma: float, rank: int | None) -> Any:
        method: LowRank = self.low_rank if rank else "kpca"
        return fit_kernel_slem(self.negatives, KERNELS[kernel](gamma), rank=rank, low_rank=method)

    def _kernel(
        self, kernel: str, rank: int | None, setting: Setting, queries: np.ndarray
    ) -> np.ndarray:
        model = self._factorised(kernel, setting["gamma"], rank)
        model = retune_kernel_slem(model, regularization=setting["regularization"])
        features = (encode_kernel_slem(model, side) for side in (queries, self.database))
        return np.asarray(kernel_slem_similarity(model, *features))
