"""Pairs the files that have gone with the identical ones that have come."""

import itertools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple


class Sighting(NamedTuple):
    path: str
    content: str
    modified_ns: int


def paired(gone: Sequence[Sighting], come: Sequence[Sighting]) -> dict[int, int]:
    """By their places in the two lists. Identical files are told apart by their dates and paths."""
    counts = Counter(own.content for own in (*gone, *come))
    pairs, moves = dict[int, int](), defaultdict[str, Counter[str]](Counter)

    def pair(key: Callable[[Sighting, bool], Hashable], dated: bool = False) -> None:
        free, taken = defaultdict(list), set(pairs.values())
        for number in sorted(set(range(len(come))) - taken, key=come.__getitem__, reverse=True):
            own = come[number]
            free[own.content, dated and own.modified_ns, key(own, False)].append(number)
        for number in sorted(set(range(len(gone))) - pairs.keys(), key=gone.__getitem__):
            own = gone[number]
            if alike := free[own.content, dated and own.modified_ns, key(own, True)]:
                pairs[number] = alike.pop()

    def folder(own: Sighting, has_gone: bool) -> str:
        """Where the other files of its folder went."""
        name = posixpath.dirname(own.path)
        return moves[name].most_common(1)[0][0] if has_gone and moves.get(name) else name

    pair(lambda own, has_gone: counts[own.content] == 2 or (has_gone, "one of several"))
    if len(pairs) == min(len(gone), len(come)):
        return pairs
    for old, new in pairs.items():
        moves[posixpath.dirname(gone[old].path)][posixpath.dirname(come[new].path)] += 1
    # A rename keeps a file's date, and a copy may.
    for dated, key in itertools.product((True, False), _keys(folder)):
        pair(key, dated)
    return pairs


def _keys(folder: Callable[[Sighting, bool], str]) -> Iterator[Callable[..., Hashable]]:
    """From the most telling on."""
    yield lambda own, has_gone: (folder(own, has_gone), posixpath.basename(own.path))
    for depth in 4, 3, 2, 1:
        yield lambda own, _, depth=depth: tuple(own.path.split("/")[-depth:])
    yield folder
    yield lambda *_: True
