"""Checks the arguments of a search, and cuts its queries into batches of a fixed size."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np

from one_jax.arrays import (
    Rows,
    Tensor,
    broadcast,
    is_traced,
    namespace,
    next_power_of_two,
    on_host,
    require_finite,
)
from one_jax.compress.pca import project
from one_jax.devices import Devices, Precision, choose_devices, choose_precision
from one_jax.errors import InputError
from one_jax.nearest.cascade import shortlist
from one_jax.nearest.index import UNLABELLED, Index
from one_jax.nearest.probes import Form
from one_jax.nearest.scan import Batch, Scan
from one_jax.settings import check_choice

Adc = Literal["auto", "decode", "tables", "bytes"]

# Query regions scanned together. Tables must stay in cache; products like to be large.
_PRODUCT_REGIONS, _TABLE_REGIONS = 1024, 128
# With fewer stored regions for each codeword, making tables costs more than it saves.
_TABLES_PAY_FROM = 8
# Likewise for rescoring and for the cascade, in multiples of the shortlist.
_BFLOAT16_PAYS_FROM = 8
_CASCADE_PAYS_FROM = 8
_COUNTED_IMAGES = 2**10
_NOBODY = -1


class Job:
    """The checked arguments of one call, and the batches into which it falls.

    `shortlist` is how many images the cascade may cut the database to; None for no cascade.
    """

    def __init__(
        self,
        index: Index,
        queries: Rows,
        weights: Tensor | None,
        candidates: Tensor | None,
        leave_out: Tensor | None,
        adc: Adc,
        precision: Precision,
        shortlist: int | None = None,
    ) -> None:
        check_choice("adc", adc, get_args(Adc))
        check_choice("precision", precision, get_args(Precision))
        _check_queries(index, queries)
        self.index, self.single = index, len(queries.shape) == 2
        self.queries = on_host(queries)[None] if self.single else on_host(queries)
        self.traced = is_traced(index, queries, weights, candidates, leave_out)
        self.xp = xp = namespace(index, queries, weights, candidates, leave_out)
        self.devices: Devices = choose_devices(index.devices)[: 1 if self.traced else None]
        self.weights = _checked_weights(weights, self.queries.shape[:2], xp)
        # A region that counts for no query is not scanned.
        self._asking = self.weights.any(axis=0) if xp is np else slice(None)
        self.weights = self.weights[:, self._asking]
        self.candidates = _checked_candidates(candidates, len(index))
        self.size = len(index if self.candidates is None else self.candidates)
        cascades = index.signatures is not None and candidates is None and not self.traced
        worthwhile = shortlist and _CASCADE_PAYS_FROM * shortlist <= self.size
        self.shortlist = shortlist if cascades and worthwhile else None
        self.scanned = self.shortlist or self.size
        self.leaves_out = leave_out is not None
        hidden = _checked_leave_out(leave_out, len(index))
        self.leave_out = broadcast(
            hidden,
            self.queries.shape[:1],
            "leave_out",
            jnp if isinstance(hidden, jax.core.Tracer) else np,
        )
        self.adc, self.precision = adc, precision
        quantised = index.quantizer is not None
        self.form: Form = "tables" if adc == "tables" and quantised else "float32"
        self._tables = quantised and (adc in ("tables", "bytes") or self._tables_pay())

    def candidates_for(self, batch: Batch, classes: int = 0) -> Tensor | None:
        if self.shortlist is None:
            return self.candidates
        return shortlist(self.index, batch, self.shortlist, self.devices, classes)

    def scan(self, batch: Batch, candidates: Tensor | None, form: Form | None = None) -> Scan:
        return Scan(self.index, batch, candidates, form or self.form, self.devices)

    def rough_form(self, shortlist: int, total: int) -> Form | None:
        """How to scan first, if rescoring `shortlist` of `total` for each query is worth it."""
        # A shortlist's length depends on values, which a trace does not have.
        if self.traced or self.form == "tables" or shortlist >= total:
            return None
        if self._tables:
            return "bytes"
        rescored = shortlist * self._batch_size("bfloat16")
        if self.precision == "auto" and total < _BFLOAT16_PAYS_FROM * rescored:
            return None
        return "bfloat16" if choose_precision(self.precision, self.devices) == "bfloat16" else None

    def run(self, rank: Callable[[Batch], Any], rough: Form | None = None) -> Any:
        count, size = len(self.queries), self._batch_size(rough or self.form)
        results = [rank(self._batch(start, size)) for start in range(0, count, size)]
        wanted = 0 if self.single else slice(count)
        return jax.tree.map(lambda *parts: self.xp.concatenate(parts)[wanted], *results)

    def searchable_images(self, enough: int) -> int:
        """How many images every query can find. Counting stops once there are `enough`."""
        if self._hidden_by_trace():
            return self.size - self.leaves_out
        found = np.empty(0, np.int32)
        for ids in self._searchable():
            if len(found := np.concatenate([found, ids])) > enough:
                break
        if isinstance(self.leave_out, jax.core.Tracer):
            return len(found) - self.leaves_out
        return len(found) - int(np.isin(self.leave_out, found).any())

    def searchable_classes(self, enough: int) -> int:
        if self._hidden_by_trace():
            return self.index.classes
        labels, found = np.asarray(self.index.labels), set()
        for ids in self._searchable():
            found |= set(labels[ids].tolist()) - {UNLABELLED}
            if len(found) >= enough:
                break
        return len(found)

    def members(self, classes: np.ndarray, candidates: Tensor | None) -> np.ndarray:
        ids = np.arange(self.size, dtype=np.int32) if candidates is None else candidates
        return np.asarray(ids)[np.isin(np.asarray(self.index.labels)[ids], classes)]

    def _searchable(self) -> Iterator[np.ndarray]:
        mask = on_host(self.index.mask)
        for start in range(0, self.size, _COUNTED_IMAGES):
            positions = np.arange(start, min(start + _COUNTED_IMAGES, self.size))
            ids = positions if self.candidates is None else np.asarray(self.candidates)[positions]
            yield ids[mask[ids].any(axis=1)]

    def _hidden_by_trace(self) -> bool:
        needed = self.index.mask, self.index.labels, self.candidates
        return any(isinstance(array, jax.core.Tracer) for array in needed)

    def _tables_pay(self) -> bool:
        if self.index.quantizer is None or self.adc != "auto" or self.traced:
            return False
        enough = _TABLES_PAY_FROM * self.index.quantizer.codebooks.shape[1]
        return self.scanned * self.index.rows.shape[1] >= enough

    def _batch_size(self, form: Form) -> int:
        count, regions = self.weights.shape
        fitting = (_TABLE_REGIONS if form in ("tables", "bytes") else _PRODUCT_REGIONS) // regions
        # Each query has a shortlist of its own.
        fitting = 1 if self.shortlist else fitting
        return min(next_power_of_two(count), next_power_of_two(fitting + 1) // 2 or 1)

    def _batch(self, start: int, size: int) -> Batch:
        # The last query fills the batch, so that padding adds nothing to a shortlist.
        rows = np.arange(start, start + size).clip(max=len(self.queries) - 1)
        weights = self.weights[rows]
        vectors = self.xp.asarray(self.queries[start : start + size])[rows - start][:, self._asking]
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


def _checked_weights(weights: Tensor | None, shape: tuple[int, ...], xp: Any) -> Tensor:
    given = xp.asarray(1 if weights is None else weights, np.float32)
    spread = broadcast(given, shape, "weights", xp)
    totals = spread.sum(axis=1, keepdims=True)
    if xp is np and not ((spread >= 0).all() and ((totals > 0) & (totals < np.inf)).all()):
        raise InputError("weights must be finite and not negative, and not all 0 for any query")
    return spread / totals


def _checked_leave_out(leave_out: Tensor | None, count: int) -> Tensor:
    if isinstance(leave_out, jax.core.Tracer):
        return leave_out.astype(np.int32)
    ids = np.asarray(_NOBODY if leave_out is None else leave_out)
    if ids.dtype.kind not in "iu" or ((ids < _NOBODY) | (ids >= count)).any():
        raise InputError(
            f"leave_out is out of range; use ids from 0 to {count - 1}, or -1 for none"
        )
    return ids.astype(np.int32)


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
