"""Runs a verifier over proposed images: on threads, with a cache, and no further than needed."""

import functools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from one_jax.errors import InputError
from one_jax.io.images import Box, UnreadableImageError
from one_jax.model.proposers import Proposal
from one_jax.pixels.verifier import Evidence, Verifier
from one_jax.pixels.warps import Warp, corners, mapped, onto_box

_CACHED_PHOTOS, _CHECKED_TOGETHER = 256, 2
# After so many matches in a row, more copies are likely.
_RUN = 4
# A copy seldom has less than this share of a match's votes.
_COPYS_VOTES = 0.6
# A guess that spans less of a photo than this is cut out of it, with this much on each side.
_SMALL_PART, _MARGIN = 0.45, 0.25


class Prepared(NamedTuple):
    """What the verifier made of a `box` of a photo, in fractions, and that photo's shape."""

    made: Any
    box: Box
    shape: tuple[float, float]


def prepared_photos(verifier: Verifier | None, read: Callable[..., Any]) -> Callable[..., Prepared]:
    """Prepares `read(key, at_least=side).image`, or a `part` of it. The latest are kept.

    A part is in units of the longer side, and is read as finely as its size calls for.
    """

    def prepare(key: Any, part: Box | None = None) -> Prepared:
        assert verifier
        span = max(part[2] - part[0], part[3] - part[1]) if part else 1
        side = max(verifier.photo_side, round(verifier.part_side / span))
        image = read(key, at_least=side).image
        size, longer = np.array(image.size * 2), max(image.size)
        box = (np.multiply(part or (0, 0, 1, 1), longer)).clip(0, size).round()
        box[:2] = np.minimum(box[:2], size[:2] - 1)
        box[2:] = np.maximum(box[2:], box[:2] + 1)
        made = verifier.prepare(image.crop(tuple(box)) if part else image)
        return Prepared(made, tuple(box / size), tuple(size[:2] / longer))

    return functools.lru_cache(_CACHED_PHOTOS)(prepare)


@dataclass
class Checks:
    """One prepared query against the images that `photos` prepares. None is checked twice.

    `part` prepares a box of the query.
    """

    verifier: Verifier
    query: Any
    part: Callable[[Box], Any]
    photos: Callable[..., Prepared]
    pool: Executor
    done: dict[int, Evidence | None] = field(default_factory=dict)
    unreadable: set[int] = field(default_factory=set)

    @property
    def matches(self) -> dict[int, Evidence]:
        return {row: found for row, found in self.done.items() if found}

    def run(self, proposal: Proposal, wanted: int) -> None:
        rows, checked = proposal.rows, 0
        while checked < len(rows) and not self._is_enough(proposal, checked, wanted):
            # Those that are sure come by themselves, since a match may make the rest needless.
            stop = checked + _CHECKED_TOGETHER
            stop = min(stop, proposal.sure) if checked < proposal.sure else stop
            some, checked = [row for row in rows[checked:stop] if row not in self.done], stop
            found = self.pool.map(functools.partial(self._verify, proposal), some)
            self.done |= zip(some, found, strict=True)

    def _is_enough(self, proposal: Proposal, checked: int, wanted: int) -> bool:
        verifier, matches = self.verifier, self.matches
        hits = [row in matches for row in proposal.rows]
        seen = [row in matches for row in proposal.rows[:checked] if row not in self.unreadable]

        def missed(count: int) -> bool:
            return len(seen) >= count and not any(seen[len(seen) - count :])

        if checked < proposal.sure:
            # Every form, or every screen of one program, votes for all the others.
            return missed(verifier.patience) and checked >= proposal.tried
        if not matches:
            return checked >= proposal.tried
        if checked and len(matches) >= wanted:
            return True
        votes = proposal.votes or {}
        weakest = min((votes[row] for row in matches if row in votes), default=np.inf)
        if votes.get(proposal.rows[checked], 0) >= _COPYS_VOTES * weakest:
            return missed(verifier.patience_after_source) and not any(hits[checked:])
        if not proposal.patient:
            return not (any(hits[checked:]) or (checked >= _RUN and all(hits[:checked][-_RUN:])))
        source = any(found.closeness >= verifier.source_closeness for found in matches.values())
        return missed(verifier.patience_after_source if source else verifier.patience)

    def _verify(self, proposal: Proposal, row: int) -> Evidence | None:
        guess, box = (proposal.guesses or {}).get(row), (proposal.boxes or {}).get(row)
        if (found := self._compare(self.query, row, guess)) or box is None:
            return found
        # Where a screenshot shows a part, the rest of it lies over the photo too.
        to_query = onto_box(box)
        found = self._compare(self.part(box), row, None if guess is None else guess @ to_query)
        return found and found._replace(
            query_outline=mapped(to_query, np.asarray(found.query_outline))
        )

    def _compare(self, query: Any, row: int, guess: Warp | None) -> Evidence | None:
        try:
            photo = self.photos(row, None if guess is None else _part(guess))
        except UnreadableImageError:
            self.unreadable.add(row)
            return None
        to_photo = onto_box(photo.box)
        if guess is None:
            found = self.verifier.compare(query, photo.made)
        else:
            within = np.linalg.inv(np.diag([*photo.shape, 1]) @ to_photo) @ guess
            found = self.verifier.confirm(query, photo.made, within)
        if not isinstance(found, Evidence | None):
            raise InputError(f"the verifier returned {found!r:.40}; return Evidence or None")
        return found and found._replace(outline=mapped(to_photo, np.asarray(found.outline)))


def _part(guess: Warp) -> Box | None:
    outline = mapped(guess, corners((1, 1)) + 0.5)
    if (span := np.ptp(outline, axis=0).max()) >= _SMALL_PART:
        return None
    return tuple(np.r_[outline.min(axis=0) - _MARGIN * span, outline.max(axis=0) + _MARGIN * span])
