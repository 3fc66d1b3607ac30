"""Settles which of some linked copies are kept, and which are spares of which.

Each file of a group is confirmed against the first, so look-alikes cannot form a chain.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from one_jax.collection.duplicates.files import File
from one_jax.collection.duplicates.holdings import Holdings
from one_jax.collection.duplicates.reasons import reason_to_keep
from one_jax.collection.roots import printed
from one_jax.pixels.losses import DETAIL, EDGES
from one_jax.report.results import COPY, IDENTICAL, KEEP, VARIANT, Copies

# A file is compared with at most this many that are kept, and its pixels with those of this many.
_TRIED, _RIVALS = 256, 8


@dataclass
class Group:
    """A kept file, the spares that it holds, and the other kept files that are like it."""

    keeper: File
    spares: list[File] = field(default_factory=list)
    variants: list[File] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.marks, self.typed = dict(self.keeper.marks), self.keeper.typed

    def admits(self, file: File, as_spare: bool) -> bool:
        """A kept file takes over one typed label, and only if it has none."""
        clash = as_spare and any(file.typed) and self.typed not in ((), file.typed)
        return not clash and not file.is_told_from(self.marks)

    def add(self, file: File, as_spare: bool) -> None:
        (self.spares if as_spare else self.variants).append(file)
        self.marks |= file.marks
        self.typed = file.typed if as_spare and any(file.typed) else self.typed


class Grouping:
    """With `against`, only a reference is kept in another's place. Labels may be `passed` on."""

    def __init__(self, holdings: Holdings, against: bool, passed: bool) -> None:
        self._holdings, self._pixels = holdings, holdings.pixels
        self._against, self._passed = against, passed

    def groups(self, files: Iterable[File]) -> list[Group]:
        """Every file that is no spare is the keeper of one."""
        # A link is no copy, and can keep nothing.
        files = sorted(
            (f for f in files if f.is_reference or not f.path.is_symlink()), key=self._merit
        )
        keepers: list[File] = []
        for file in files:
            if self._stays(file):
                keepers.append(file)
            elif not any(self._holds(own, file) for own in self._rivals(keepers, file)):
                fewer = (own for own in keepers[:_TRIED] if self._may_hold(file, own))
                held = {own for own in itertools.islice(fewer, _RIVALS) if self._holds(file, own)}
                keepers[:_TRIED] = [own for own in keepers[:_TRIED] if own not in held]
                keepers.append(file)
        # Holding is not passed along, so each spare is confirmed against a file that is kept.
        groups = {keeper: Group(keeper) for keeper in keepers}
        for file in (file for file in files if file not in groups):
            admitting = (
                own for own in self._rivals(groups, file) if groups[own].admits(file, True)
            )
            holders = (own for own in admitting if self._holds(own, file))
            if keeper := next(holders, None):
                groups[keeper].add(file, as_spare=True)
            else:
                groups[file] = Group(file)
        return self._with_variants([groups[file] for file in files if file in groups])

    def as_copies(self, group: Group) -> Copies:
        keeper, holdings = group.keeper, self._holdings
        spares = sorted(group.spares, key=lambda file: file.content != keeper.content)
        files = [keeper, *spares, *group.variants]
        kinds = [IDENTICAL if file.content == keeper.content else COPY for file in spares]
        others = (file for file in files if file.content != keeper.content)
        likenesses = filter(None, (self._pixels.likeness(keeper, file) for file in others))
        has = [self._why_kept(file, keeper) for file in group.variants]
        return Copies(
            [printed(file.path) for file in files],
            [file.size for file in files],
            max((like.found.distance for like in likenesses), default=0.0),
            [KEEP, *kinds, *[VARIANT] * len(group.variants)],
            reason_to_keep(holdings, keeper, spares, group.variants),
            [file.id for file in files],
            [file.stamp.size for file in files],
            [[] for _ in range(1 + len(spares))] + has,
            [holdings.lost(keeper, file) for file in files],
        )

    def _with_variants(self, groups: list[Group]) -> list[Group]:
        for number in range(1, min(len(groups), _RIVALS)):
            if self._leads(groups[number].keeper, groups[0].keeper):
                groups.insert(0, groups.pop(number))
        waiting = [own.keeper for own in groups if not self._stays(own.keeper)]
        for group in groups:
            if not waiting or (self._against and not group.keeper.is_reference):
                break
            waiting, misses = [file for file in waiting if file is not group.keeper], 0
            for file in (file for file in waiting if group.admits(file, as_spare=False)):
                if self._is_like(group.keeper, file):
                    group.add(file, as_spare=False)
                elif (misses := misses + 1) > _RIVALS:
                    break
            shown = set(group.variants)
            waiting = [file for file in waiting if file not in shown]
        return groups

    def _rivals(self, keepers: Collection[File], file: File) -> Iterator[File]:
        """Its twins first."""
        twins = (own for own in keepers if own.content == file.content)
        others = (own for own in keepers if own.content != file.content)
        tried = itertools.islice(itertools.chain(twins, others), _TRIED)
        able = (own for own in tried if self._may_hold(own, file))
        return itertools.islice(able, _RIVALS)

    def _stays(self, file: File) -> bool:
        return file.is_reference or self._holdings.is_bound(file)

    def _may_hold(self, kept: File, file: File) -> bool:
        """By everything but their pixels, which take longer to compare."""
        ranked = kept.is_reference if self._against else kept.is_preferred >= file.is_preferred
        if not ranked or self._stays(file) or file.is_told_from(kept.marks):
            return False
        inherits = self._passed and not kept.typed and kept.id is not None
        if any(file.typed) and file.typed != kept.typed and not inherits:
            return False
        # A camera's own rendering of its RAW is no substitute for anyone else's.
        if self._pixels.format(kept) == "RAW" and kept.content != file.content:
            return False
        return not self._holdings.lost_besides_pixels(file, kept)

    def _holds(self, kept: File, file: File) -> bool:
        return not self._holdings.lost_of_pixels(file, kept)

    def _is_like(self, first: File, second: File) -> bool:
        return first.content == second.content or bool(self._pixels.likeness(first, second))

    def _leads(self, file: File, first: File) -> bool:
        """Whether it is nearer the original, though neither is a spare."""
        pixels = self._pixels
        if file.content == first.content or self._standing(file) != self._standing(first):
            return False
        if pixels.seems_enlarged(first, file):
            return True
        if pixels.is_grey(file) != pixels.is_grey(first):
            return pixels.is_grey(first)
        own, other = ({DETAIL, EDGES} & lost for lost in pixels.losses(file, first))
        lossless = [pixels.compression(one).is_lossless for one in (file, first)]
        return own > other or (own == other and lossless == [True, False])

    def _why_kept(self, file: File, first: File) -> list[str]:
        lost = self._holdings.lost(file, first)
        if self._pixels.format(first) == "RAW" and file.content != first.content:
            lost.append("a developed picture")
        return lost or ["no proof that it is a spare"]

    def _standing(self, file: File) -> tuple[bool, ...]:
        """What puts a file first whatever its quality. The lower is the better."""
        raw, bound = self._pixels.format(file) == "RAW", self._holdings.is_bound(file)
        return not file.is_reference, not file.is_preferred, not bound, not raw

    def _merit(self, file: File) -> tuple[object, ...]:
        """Copying adds to a name, as in `IMG (1).jpg`, and renews a date."""
        # A file and its companions must agree on the folder that they are kept in.
        alone = not self._holdings.has_companions(file)
        return (
            self._standing(file),
            -math.prod(file.size),
            self._pixels.compression(file).is_lossless,
            len(file.path.name.partition(".")[0]),
            file.stamp.modified_ns * alone,
            str(file.path),
        )
