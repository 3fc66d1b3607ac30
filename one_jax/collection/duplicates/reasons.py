"""Says why a file is the one to keep."""

import math
from collections.abc import Sequence

from one_jax.collection.duplicates.files import File
from one_jax.collection.duplicates.holdings import Holdings
from one_jax.pixels.losses import DETAIL

PREFERRED = "preferred"
# Sizes within this ratio count as equal.
_SAME_SIZE = 1.03


def reason_to_keep(
    holdings: Holdings, keeper: File, spares: Sequence[File], variants: Sequence[File]
) -> str:
    if keeper.is_reference:
        return "in the folder compared against"
    if keeper.is_preferred and not all(file.is_preferred for file in (*spares, *variants)):
        return PREFERRED
    if not spares:
        return "camera RAW" if holdings.pixels.format(keeper) == "RAW" else "none here is a spare"
    reasons = [_of_pixels(holdings, keeper, f) for f in spares if f.content != keeper.content]
    if more := {what for file in spares for what in holdings.lost_besides_pixels(keeper, file)}:
        reasons.append(f"has {', '.join(sorted(more))}")
    identical = all(file.content == keeper.content for file in spares)
    tie = "identical, with the plainest name" if identical else "of equal quality"
    return "; ".join(dict.fromkeys(filter(None, reasons))) or tie


def _of_pixels(holdings: Holdings, keeper: File, spare: File) -> str:
    like = holdings.pixels.likeness(keeper, spare)
    assert like
    shared, padded = like.found.shared, like.found.padded
    own, other = (
        math.prod(file.size) * (share if pad else 1)
        for file, share, pad in zip((keeper, spare), shared, padded, strict=True)
    )
    if own > _SAME_SIZE * other:
        return "highest resolution"
    if padded[1]:
        return "not padded"
    if shared[0] < 1 and not padded[0]:
        return "not cropped"
    if other > _SAME_SIZE * own:
        return "the larger were enlarged from it"
    if DETAIL not in holdings.pixels.losses(keeper, spare)[0]:
        return ""
    fine, coarse = (holdings.pixels.compression(file) for file in (keeper, spare))
    coarser = (
        coarse.steps is not None
        and fine.steps is not None
        and coarse.steps.sum() > fine.steps.sum()
    )
    return "least compressed" if coarser or fine.is_lossless else "the others were saved from it"
