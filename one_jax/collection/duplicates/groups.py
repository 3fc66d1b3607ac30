"""Groups the copies in a collection, looking ever more closely at ever fewer pairs.

Each file of a group is confirmed against the one to keep, so look-alikes cannot form a chain.
A threshold above the default asks for looser groups, and lifts that rule.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from one_jax.collection.duplicates.candidates import Candidates
from one_jax.collection.duplicates.files_on_disk import FilesOnDisk
from one_jax.collection.duplicates.keeper import better_copy, plainest_name
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.collection.snapshot import Snapshot
from one_jax.progress import track
from one_jax.report.results import COPY, IDENTICAL, KEEP, Copies
from one_jax.store.records import Entry

PREFERRED = "in a preferred folder"


class Group(NamedTuple):
    """Photos of distinct content, the one to keep first."""

    rows: list[int]
    reason: str
    distance: float


class CopyFinder:
    """Among some photos. Each content is stood for by one of the files that have it."""

    def __init__(
        self, snapshot: Snapshot, entries: Mapping[int, Entry], threshold: float, progress: bool
    ) -> None:
        self.snapshot, self.threshold, self.progress = snapshot, threshold, progress
        self._loose = threshold > DUPLICATE_THRESHOLD
        online = {i: e for i, e in entries.items() if not snapshot.roots.is_offline(e.path)}
        self.disk, by_content = FilesOnDisk(snapshot, online), defaultdict(list)
        for row, entry in online.items():
            by_content[entry.content].append(row)
        self.twins: dict[int, list[int]] = {}
        for same in by_content.values():
            # A file that has no twin is checked only if it turns out to have a copy.
            real = self.disk.real_files(same) if len(same) > 1 else same
            if real := sorted(real, key=lambda i: len(real) > 1 and plainest_name(self.disk, i)):
                self.twins[real[0]] = real

    def groups(self, preferred: Collection[int] = ()) -> Iterator[Group]:
        """Every content is in exactly one."""
        for linked in self.linked():
            while linked:
                yield (group := self._best_group(sorted(linked), preferred))
                linked -= set(group.rows)

    def linked(self) -> list[set[int]]:
        """Sets of contents that a chain of copies joins."""
        sets, among = DisjointSet(self.twins), list(self.twins)
        if len(among) < 2:
            return sets.subsets()
        candidates = Candidates(
            self.snapshot, {r: self.disk.entries[r] for r in among}, self.progress
        )
        while True:
            pairs = candidates.pairs(among, self.threshold)
            show = self.progress and len(pairs) > 50
            for pair in track(pairs, len(pairs), "checking", show=show, unit="pair"):
                if not sets.connected(*pair) and self._is_copy(*pair):
                    sets.merge(*pair)
            # Many copies fill each other's lists of neighbours, so one of each set asks again.
            sizes = [sets.subset_size(row) for row in among]
            if sets.n_subsets == len(among) or max(sizes) < 3 or sets.n_subsets < 2:
                return sets.subsets()
            among = [min(members) for members in sets.subsets()]

    def _is_copy(self, first: int, second: int) -> bool:
        found = self.disk.compare(first, second) if self._readable(first, second) else None
        leniency = max(1, self.threshold / DUPLICATE_THRESHOLD) ** 2
        if not found or not (found.nested or self._loose):
            return False
        return found.distance <= self.threshold and found.spot <= leniency

    def _readable(self, *rows: int) -> bool:
        return all(map(self.disk.is_intact, rows))

    def _best_group(self, rows: list[int], preferred: Collection[int]) -> Group:
        favoured = [row for row in rows if any(t in preferred for t in self.twins[row])]
        keeper, *rivals = favoured or rows
        for rival in rivals:
            if self._is_copy(keeper, rival):
                keeper = self._better(keeper, rival)[0]
        copies = [row for row in rows if row != keeper and self._is_copy(keeper, row)]
        found = [one for row in copies if (one := self.disk.compare(keeper, row))]
        verdicts = [self._better(keeper, row) for row in copies]
        reasons = dict.fromkeys(why for best, why in verdicts if best == keeper)
        if favoured and any(best != keeper for best, _ in verdicts):
            reasons = {PREFERRED: None} | reasons
        distance = max((one.distance for one in found), default=0.0)
        members = [row for row in rows if row != keeper] if self._loose else copies
        return Group([keeper, *members], "; ".join(reasons), distance)

    def _better(self, first: int, second: int) -> tuple[int, str]:
        found = self.disk.compare(first, second)
        assert found
        return better_copy(self.disk, first, second, found)


def group_copies(finder: CopyFinder, preferred: Collection[int]) -> tuple[list[Copies], list[int]]:
    """The groups of copies, and the photo that is kept of each picture."""
    found, kept = [], []
    for group in finder.groups(preferred):
        (keeper, *same), *others = (finder.twins[row] for row in group.rows)
        tie = "no clear difference in quality" if others else "identical, with the plainest name"
        reason = group.reason or tie
        if keeper not in preferred and (chosen := [row for row in same if row in preferred]):
            same = [keeper, *(row for row in same if row != chosen[0])]
            keeper, reason = chosen[0], PREFERRED
        rest = sorted(chain(*others), key=lambda row: _largest_first(finder.disk.entries[row]))
        kept.append(keeper)
        if same or rest:
            kinds = [IDENTICAL] * len(same) + [COPY] * len(rest)
            found.append(as_copies(finder, [keeper, *same, *rest], kinds, reason, group.distance))
    return found, kept


def as_copies(
    finder: CopyFinder, rows: Sequence[int], kinds: list[str], reason: str, distance: float
) -> Copies:
    """Without the files that a person has told apart from the first, which may then be alone."""
    snapshot, (first, *others) = finder.snapshot, (finder.disk.entries[row] for row in rows)
    kept = [True, *(not snapshot.catalog.told_apart(first.content, e.content) for e in others)]
    entries = list(compress([first, *others], kept))
    return Copies(
        [snapshot.roots.printed(entry.path) for entry in entries],
        [entry.size for entry in entries],
        distance,
        list(compress([KEEP, *kinds], kept)),
        reason,
        [entry.id for entry in entries],
        [entry.stamp.size for entry in entries],
    )


def _largest_first(entry: Entry) -> tuple[int, int, str]:
    return -entry.size[0] * entry.size[1], -entry.stamp.size, entry.path
