"""Time a filtered search beside an unfiltered one, and check its recall and its memory.

    python -m benchmarks.filters --data DIR [--images N] [--queries N] [--json]

The index is that of `synthetic_index.py`, with folders, labels and dates dealt at random. A search
goes from a picture to its unverified results, which leaves the filter its largest share. Each one
has another filter than the last, so none is answered from a kept mask.
"""

import argparse
import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.filler import gather_source
from benchmarks.large_gallery import TOP, alone
from benchmarks.photographs import SAMPLE_IMAGES, add_data_flag, details, required_data
from benchmarks.synthetic_index import store_synthetic_index
from one_jax.collection.photos import Collection
from one_jax.collection.snapshot import Snapshot
from one_jax.model.ask import search_model
from one_jax.settings import preset
from one_jax.store.locking import locked_catalog
from one_jax.store.selection import Selection
from one_jax.store.writer import Writer

# Each is a year, a folder and a label.
_SHARES = {2001: 0.001, 2002: 0.099, 2003: 0.9}
_TIMED = 20


def measure(options: argparse.Namespace) -> dict[str, Any]:
    required_data(options)
    source = gather_source(options, preset(), queries=options.queries, limit=SAMPLE_IMAGES)
    cuts = list(details(source.uncropped(), 0))[:_TIMED]
    filters: dict[str, dict[str, Any]] = {"none": {}}
    for year, share in _SHARES.items():
        filters[f"under, {share:.1%}"] = {"under": str(year)}
        filters[f"label, {share:.1%}"] = {"label": str(year)}
        filters[f"dates, {share:.1%}"] = {"after": str(year), "before": str(year + 1)}
    with tempfile.TemporaryDirectory() as scratch:
        store_synthetic_index(source, index := Path(scratch, "index"), options.images, usable=True)
        _deal(index)
        search = functools.partial(Collection(index, progress=False).search, verify=False)
        runs = [[functools.partial(search, cut, **f) for f in filters.values()] for cut in cuts]
        times = [[list(map(timing.seconds, own)) for own in runs] for _ in range(2)][1]
        seconds = dict(zip(filters, np.mean(times, axis=0), strict=True))
        some = {
            name: own for name, own in filters.items() if not name.startswith(("under", "label"))
        }
        return {
            "ratios": {name: seconds["none"] / own for name, own in seconds.items()},
            "seconds": seconds,
            "recall": {n: _recall(index, own, source.queries) for n, own in some.items()},
            "peak_bytes": {
                n: alone(_ask, index, cuts, own)["peak_bytes"] for n, own in some.items()
            },
        }


def _deal(index: Path) -> None:
    with locked_catalog(index) as catalog:
        entries, state = catalog.entries().values(), catalog.state()
        assert state
        years = np.random.default_rng(0).choice(list(_SHARES), len(entries), p=[*_SHARES.values()])
        dealt = [
            e._replace(path=f"1/{y}/{e.path[2:]}", given=str(y), taken=f"{y}-06-01 12:00:00")
            for e, y in zip(entries, years, strict=True)
        ]
        Writer(catalog, state).edit(edited=dealt)


def _recall(index: Path, filters: dict[str, Any], queries: Any) -> float:
    snapshot = Snapshot.open(index)
    mask = snapshot.mask(Selection(**filters))
    ask = functools.partial(search_model, snapshot.model, top_k=TOP, candidates=mask)
    quick, full = (
        ask(queries.descriptors, leave_out=queries.leave_out, exhaustive=every).ids
        for every in (False, True)
    )
    return float(np.mean([np.isin(a, b).mean() for a, b in zip(full, quick, strict=True)]))


def _ask(index: Path, pictures: list[Any], filters: dict[str, Any]) -> None:
    Collection(index, progress=False).search(pictures, verify=False, **filters)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--images", type=timing.positive, default=100_000)
    parser.add_argument("--queries", type=timing.positive, default=100, help="checked for recall")
    timing.run_benchmark(measure, parser.parse_args())
