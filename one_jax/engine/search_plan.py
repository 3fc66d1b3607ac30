"""Decides how a search runs: whether it shortlists, in what form it scans, and in what batches."""

from typing import Literal, NamedTuple, get_args

from one_jax.engine.blocks import next_power_of_two, previous_power_of_two
from one_jax.engine.cascade import FINALISTS_FROM
from one_jax.engine.devices import Devices, Precision, choose_devices, choose_precision, on_cpu
from one_jax.engine.index import Index
from one_jax.engine.kernels import Form, runs_natively
from one_jax.engine.native import calls as native
from one_jax.engine.queries import Request
from one_jax.settings import check_choice

Adc = Literal["auto", "decode", "tables", "bytes"]

# Query regions scanned together. Tables must stay in cache; products like to be large.
_PRODUCT_REGIONS, _TABLE_REGIONS = 1024, 128
# With fewer stored regions for each codeword, making tables costs more than it saves.
_TABLES_PAY_FROM, _TABLES_PAY_WITH_AVX512 = 8, 16
# Likewise for rescoring and for the cascade, in multiples of the shortlist.
_BFLOAT16_PAYS_FROM, _INT8_PAYS_FROM = 8, 3
_CASCADE_PAYS_FROM = 4
_AVX512_LANES = 16


class SearchPlan(NamedTuple):
    """How one call runs.

    Attributes:
        devices: that share the database.
        shortlist: how many images the cascade keeps for each query; None for no cascade.
        rough: a quicker, rounded scan that comes first, if one is worth it.
        exact: the scan whose distances are returned.
        batch_size: queries that are scanned together.
        finalists: whether the best of a shortlist are tried before all of it.
    """

    devices: Devices
    shortlist: int | None
    rough: Form | None
    exact: Form
    batch_size: int
    finalists: bool

    def for_finalists(self, count: int, rescored: int) -> "SearchPlan":
        return self._replace(rough="int8" if count >= _INT8_PAYS_FROM * rescored else None)


def check_forms(adc: Adc, precision: Precision) -> None:
    check_choice("adc", adc, get_args(Adc))
    check_choice("precision", precision, get_args(Precision))


def plan_search(
    index: Index,
    request: Request,
    adc: Adc = "decode",
    precision: Precision = "float32",
    *,
    shortlist: int | None = None,
    rescored: int = 0,
    groups: int | None = None,
) -> SearchPlan:
    """Plan to rescore `rescored` of the `groups`, which by default are the scanned images."""
    devices, queries = choose_devices(index.devices), len(request.queries)
    size = len(index if request.candidates is None else request.candidates)
    if not (index.signatures and shortlist and _CASCADE_PAYS_FROM * shortlist <= size):
        shortlist = None
    scanned, regions = shortlist or size, int(request.weights.any(axis=0).sum())
    groups = scanned if groups is None else groups

    def batch_size(form: Form) -> int:
        fitting = (_TABLE_REGIONS if form in ("tables", "bytes") else _PRODUCT_REGIONS) // regions
        # Each query has a shortlist of its own.
        fitting = 1 if shortlist else fitting
        return min(next_power_of_two(queries), previous_power_of_two(fitting))

    exact: Form = "tables" if adc == "tables" and index.quantizer is not None else "float32"
    rough: Form | None = None
    int8 = precision == "auto" and on_cpu(devices) and runs_natively("int8", index.quantizer)
    if exact != "tables" and 0 < rescored < groups:
        pays = groups >= _BFLOAT16_PAYS_FROM * rescored * batch_size("bfloat16")
        wide = int8 and native.lanes() >= _AVX512_LANES
        if _looks_up(index, adc, scanned, _TABLES_PAY_WITH_AVX512 if wide else _TABLES_PAY_FROM):
            rough = "bytes"
        elif int8:
            rough = "int8" if groups >= _INT8_PAYS_FROM * rescored * batch_size("int8") else None
        elif (pays or precision != "auto") and choose_precision(precision, devices) == "bfloat16":
            rough = "bfloat16"
    finalists = int8 and adc == "auto" and regions >= FINALISTS_FROM
    return SearchPlan(devices, shortlist, rough, exact, batch_size(rough or exact), finalists)


def _looks_up(index: Index, adc: Adc, scanned: int, pays_from: int) -> bool:
    if index.quantizer is None or adc == "decode":
        return False
    enough = pays_from * index.quantizer.codebooks.shape[1]
    return adc == "bytes" or scanned * index.rows.shape[1] >= enough
