"""Joins identical files and confirmed copies into sets, on several threads."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from one_jax.collection.duplicates.candidates import candidate_pairs, components
from one_jax.collection.duplicates.comparisons import Comparisons
from one_jax.collection.duplicates.files import File
from one_jax.collection.duplicates.videos import VideoComparisons, video_pairs
from one_jax.lazy import DECODERS, prefetched
from one_jax.progress import Progress

Result = TypeVar("Result")

# Each holds several whole pictures.
_WORKERS = min(DECODERS, 8)
_QUICK_PAIRS = 20


def linked_sets(
    twins: Sequence[list[File]],
    then: Callable[[list[File], Comparisons], Result],
    threshold: float,
    progress: bool,
    of_videos: bool = False,
) -> list[Result]:
    """Calls `then` on each set of files that a chain of copies joins, while they are decoded."""

    def confirm(pairs: list[list[int]]) -> list[Result]:
        pixels = (VideoComparisons if of_videos else Comparisons)(threshold, progress)
        sets = {number: [number] for number in itertools.chain(*pairs)}
        for first, second in bar.over(pairs):
            pair = twins[first][0], twins[second][0]
            if sets[first] is not sets[second] and pixels.likeness(*pair):
                joined, added = sorted((sets[first], sets[second]), key=len, reverse=True)
                joined += added
                sets |= dict.fromkeys(added, joined)
        members = (own for number, own in sets.items() if number == own[0])
        files = ([f for n in own for f in twins[n] if not f.has_changed] for own in members)
        return [then(own, pixels) for own in files if len(own) > 1]

    # The matrices are small, and the library's own threads would only wait for each other.
    with threadpool_limits(1):
        pairs = (video_pairs if of_videos else candidate_pairs)(
            [own[0] for own in twins], threshold, progress
        )
        for first, *others in twins:
            for file in others:
                file.size = first.size
        tasks = list(_tasks(twins, pairs))
        count = sum(map(len, tasks))
        with Progress(
            count,
            "comparing",
            show=progress and count > (1 if of_videos else _QUICK_PAIRS),
            unit="pair",
        ) as bar:
            done = prefetched(confirm, tasks, workers=_WORKERS, ahead=len(tasks))
            return list(itertools.chain.from_iterable(done))


def _tasks(twins: Sequence[list[File]], pairs: np.ndarray) -> Iterator[list[list[int]]]:
    """The pairs of each set that may be linked, the largest first. Twins pair with themselves."""
    sets, tasks = components(pairs, len(twins)), defaultdict(list)
    for pair in (*pairs.tolist(), *([n, n] for n, own in enumerate(twins) if len(own) > 1)):
        tasks[sets[pair[0]]].append(pair)
    against = any(file.is_reference for own in twins for file in own)
    for task in sorted(tasks.values(), key=len, reverse=True):
        sides = {
            file.is_reference for number in set(itertools.chain(*task)) for file in twins[number]
        }
        if not against or len(sides) == 2:
            yield task
