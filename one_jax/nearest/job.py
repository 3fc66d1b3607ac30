"""Checks the arguments of a search, and cuts its queries into batches of a fixed size."""

import math
from collections.abc import Callable
from typing import Any, Literal, get_args

import jax
import numpy as np

from one_jax.arrays import (
    Rows,
    Tensor,
    is_traced,
    namespace,
    next_power_of_two,
    on_host,
    require_finite,
)
from one_jax.compress.pca import project
from one_jax.devices import Devices, choose_devices, on_cpu
from one_jax.errors import InputError
from one_jax.nearest.index import UNLABELLED, Index
from one_jax.nearest.probes import Form
from one_jax.nearest.scan import Batch, Scan
from one_jax.settings import check_choice

Adc = Literal["auto", "decode", "tables", "bytes"]

# Query regions scanned together. Tables must stay in cache; products like to be large.
_PRODUCT_REGIONS, _TABLE_REGIONS = 1024, 128
# With fewer stored regions for each codeword, making tables costs more than it saves.
_TABLES_PAY_FROM = 32
_NOBODY = -1


class Job:
    """The checked arguments of one call, and the batches into which it falls."""

    def __init__(
        self,
        index: Index,
        queries: Rows,
        weights: Tensor | None,
        candidates: Tensor | None,
        leave_out: Tensor | None,
        adc: Adc,
    ) -> None:
        check_choice("adc", adc, get_args(Adc))
        _check_queries(index, queries)
        self.index, self.single = index, len(queries.shape) == 2
        self.queries = on_host(queries)[None] if self.single else on_host(queries)
        self.traced = is_traced(index, queries, weights, candidates, leave_out)
        self.xp = xp = namespace(index, queries, weights, candidates, leave_out)
        self.devices: Devices = choose_devices(index.devices)[: 1 if self.traced else None]
        self.weights = _checked_weights(weights, self.queries.shape[:2], xp)
        self.candidates = _checked_candidates(candidates, len(index))
        self.size = len(index if self.candidates is None else self.candidates)
        hidden = xp.asarray(_NOBODY if leave_out is None else leave_out, np.int32)
        self.leave_out = _broadcast(hidden, self.queries.shape[:1], "leave_out", xp)
        if adc == "auto":
            adc = "bytes" if self._tables_pay() else "decode"
        self.form: Form = "decode" if adc == "decode" or index.quantizer is None else "tables"
        # A shortlist's length depends on values, which a trace does not have.
        self.rounds = adc == "bytes" and self.form == "tables" and not self.traced

    def scan(self, batch: Batch, candidates: Tensor | None, form: Form | None = None) -> Scan:
        return Scan(self.index, batch, candidates, form or self.form, self.devices)

    def run(self, rank: Callable[[Batch], Any]) -> Any:
        count, regions = self.queries.shape[:2]
        budget = _PRODUCT_REGIONS if self.form == "decode" else _TABLE_REGIONS
        size = min(next_power_of_two(count), next_power_of_two(budget // regions + 1) // 2 or 1)
        results = [rank(self._batch(start, size)) for start in range(0, count, size)]
        wanted = 0 if self.single else slice(count)
        return jax.tree.map(lambda *parts: self.xp.concatenate(parts)[wanted], *results)

    def searchable(self) -> np.ndarray:
        present = np.asarray(self.index.mask).any(axis=1)
        if self.candidates is not None:
            present &= np.isin(np.arange(len(present)), self.candidates)
        return present

    def searchable_images(self) -> int:
        return self.size if self._hidden_by_trace() else int(self.searchable().sum())

    def searchable_classes(self) -> int:
        if self._hidden_by_trace():
            return self.index.classes
        labels = np.asarray(self.index.labels)[self.searchable()]
        return len(np.unique(labels[labels != UNLABELLED]))

    def _hidden_by_trace(self) -> bool:
        needed = self.index.mask, self.index.labels, self.candidates
        return any(isinstance(array, jax.core.Tracer) for array in needed)

    def _tables_pay(self) -> bool:
        if self.index.quantizer is None or not on_cpu(self.devices) or self.traced:
            return False
        codewords = self.index.quantizer.codebooks.shape[1]
        return self.size * self.index.rows.shape[1] >= _TABLES_PAY_FROM * codewords

    def _batch(self, start: int, size: int) -> Batch:
        # The last query fills the batch, so that padding adds nothing to a shortlist.
        rows = np.arange(start, start + size).clip(max=len(self.queries) - 1)
        weights = self.weights[rows]
        vectors = self.xp.asarray(self.queries[start : start + size])[rows - start]
        vectors = self.xp.where(weights[..., None] > 0, vectors, 0).astype(np.float32)
        require_finite(vectors, "the queries' descriptors")
        if self.index.projection is not None:
            vectors = project(self.index.projection, vectors)
        return Batch(vectors, weights, self.leave_out[rows])


def _check_queries(index: Index, queries: Rows) -> None:
    if len(queries.shape) not in (2, 3) or not math.prod(queries.shape):
        raise InputError(
            f"queries have shape {queries.shape}; give [queries, regions, dim] or [regions, dim]"
        )
    dim = index.rows.shape[-1] if index.quantizer is None else index.quantizer.dim
    if index.projection is None and queries.shape[-1] != dim:
        raise InputError(
            f"queries have {queries.shape[-1]} dimensions, but the database has {dim}; "
            "describe both with the same backbone and mode"
        )


def _broadcast(values: Tensor, shape: tuple[int, ...], name: str, xp: Any) -> Tensor:
    try:
        return xp.broadcast_to(values, shape)
    except ValueError as error:
        raise InputError(f"{name} has shape {values.shape}; give {shape}") from error


def _checked_weights(weights: Tensor | None, shape: tuple[int, ...], xp: Any) -> Tensor:
    given = xp.asarray(1 if weights is None else weights, np.float32)
    spread = _broadcast(given, shape, "weights", xp)
    totals = spread.sum(axis=1, keepdims=True)
    if xp is np and not ((spread >= 0).all() and ((totals > 0) & (totals < np.inf)).all()):
        raise InputError("weights must be finite and not negative, and not all 0 for any query")
    return spread / totals


def _checked_candidates(candidates: Tensor | None, count: int) -> Tensor | None:
    if candidates is None:
        return None
    if isinstance(candidates, jax.core.Tracer):
        return candidates.sort()
    ids = np.unique(candidates)
    if np.ndim(candidates) != 1 or ids.dtype.kind not in "iu" or not ids.size:
        raise InputError("candidates must be a list of one or more image ids")
    if ids[0] < 0 or ids[-1] >= count:
        raise InputError(f"candidates are out of range; use ids from 0 to {count - 1}")
    return ids.astype(np.int32)
