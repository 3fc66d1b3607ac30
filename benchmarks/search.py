"""Time a whole search, from descriptors to the best ten, beside Faiss at the same recall.

    python -m benchmarks.search --data DIR [--sizes N ...] [--seeded-weights] [--json]

The galleries are those of `benchmarks.million`, and are shared with it. Faiss gets whichever index,
effort and number of candidates is the fastest to reach our recall on these very queries, or else
the one that comes nearest. Ours runs as it does for a user.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import timing
from benchmarks.faiss_search import FaissSearch, Setting
from benchmarks.large_gallery import TOP, Gallery, add_gallery_flags, large_source, stored_gallery

# Each is 1.4 times the last.
_CANDIDATES = np.geomspace(32, 2**11, 13).round().astype(int).tolist()
_SURPLUS, _TIMED_QUERIES, _FINALISTS = 2.1, 30, 3


def measure(options: argparse.Namespace) -> dict[str, Any]:
    source, sizes = large_source(options), {}
    for size in sorted(options.sizes):
        gallery = Gallery(stored_gallery(source, size)[0], source.queries)
        timing.note(f"comparing at {size:,} images")
        peer = FaissSearch(gallery.model, gallery.folder.with_suffix(".faiss"))
        with threadpool_limits(1, "blas"):
            sizes[size] = _compare(gallery, peer, gallery.answers(options))
    ratios = {f"faiss_{_short(size)}": own.pop("ratio") for size, own in sizes.items()}
    return {"ratios": ratios, "sizes": sizes, "data": source.description}


def _compare(gallery: Gallery, peer: FaissSearch, answers: list[np.ndarray]) -> dict[str, Any]:
    descriptors, leave_out = gallery.queries
    wanted = np.mean([np.isin(right, gallery.ask(n)) for n, right in enumerate(answers)])
    projected = peer.project(descriptors[: len(answers)])

    @functools.cache
    def recall(setting: Setting) -> float:
        """Re-ranking is exact, so it finds every right answer that is a candidate."""
        found = (peer.shortlist(q, setting, leave_out[n]) for n, q in enumerate(projected))
        return float(np.mean(list(map(np.isin, answers, found))))

    def theirs(setting: Setting, own_reranking: bool, number: int) -> np.ndarray:
        query = peer.project(descriptors[number])
        candidates = peer.shortlist(query, setting, leave_out[number])
        if own_reranking:
            return peer.rerank(query, candidates, TOP)
        return gallery.ask(number, candidates=candidates)

    settings = _sufficient(list(peer.efforts()), recall, float(wanted))
    timed = range(min(_TIMED_QUERIES, len(answers)))

    def each(search: Any, *arguments: Any) -> Any:
        return lambda: [search(*arguments, number) for number in timed]

    trials = {s: timing.seconds(functools.partial(theirs, s, True, 0)) for s in settings}
    finalists = sorted(trials, key=trials.__getitem__)[:_FINALISTS]
    contenders = {"one_jax": each(gallery.ask), "mixed": each(theirs, finalists[0], False)}
    contenders |= {str(setting): each(theirs, setting, True) for setting in finalists}
    seconds = {k: time / len(timed) for k, time in timing.interleaved(contenders, rounds=3).items()}
    best = min(finalists, key=lambda setting: seconds[str(setting)])
    reached = np.mean([np.isin(right, theirs(best, True, n)) for n, right in enumerate(answers)])
    return {
        "ratio": seconds[str(best)] / seconds["one_jax"],
        "seconds": {
            "one_jax": seconds["one_jax"],
            "faiss": seconds[str(best)],
            "faiss_with_our_reranking": seconds["mixed"],
        },
        "recall": {"one_jax": wanted, "faiss": reached},
        "recall_queries": len(answers),
        "faiss_setting": best._asdict(),
    }


def _sufficient(
    efforts: list[tuple[str, int]], recall: Callable[[Setting], float], wanted: float
) -> list[Setting]:
    """Those that reach the recall with about the fewest candidates, or else the nearest to it."""
    found: dict[tuple[str, int], Setting] = {}
    for count in _CANDIDATES:
        if any(count > _SURPLUS * setting.candidates for setting in found.values()):
            break
        settings = [Setting(*effort, count) for effort in efforts if effort not in found]
        found |= {setting[:2]: setting for setting in settings if recall(setting) >= wanted}
    return list(found.values()) or _sufficient(efforts, recall, max(map(recall, settings)))


def _short(size: int) -> str:
    return f"{size / 1e6:g}m" if size >= 1e6 else f"{size / 1e3:g}k"


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_gallery_flags(parser)
    timing.run_benchmark(measure, parser.parse_args())
