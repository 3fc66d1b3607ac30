"""Votes for one geometry: the turn, scale and shift that most pairs of local features agree on.

Places are complex, x + iy. So is a feature's frame, its scale times e^(i angle), and the `change`
from one frame to its partner's. A similarity is then end = change * start + shift.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Complex, Float, Int

from one_jax.arrays import Tensor

# By how much two pairs that agree may differ in log scale and angle, and in place for each unit
# of their distance. A pair's own change is rough, and one that is fitted to several is not.
_FRAME_SLACK, _ROUGH_SLACK, _FITTED_SLACK = 0.55, 0.3, 0.12


class Pairs(NamedTuple):
    """Between a query and one image, the heaviest first. Padding has the weight 0.

    `slacks` say how far each end may be from its true place.
    """

    starts: Complex[Tensor, " pairs"]
    ends: Complex[Tensor, " pairs"]
    changes: Complex[Tensor, " pairs"]
    slacks: Float[Tensor, " pairs"]
    weights: Float[Tensor, " pairs"]


class Geometry(NamedTuple):
    """A similarity, with the weight and the number of the pairs that it explains."""

    change: Complex[Tensor, ""]
    shift: Complex[Tensor, ""]
    votes: Float[Tensor, ""]
    inliers: Int[Tensor, ""]


def vote(pairs: Pairs) -> Geometry:
    """Each pair proposes its own similarity. The best supported is fitted to its supporters."""
    starts, ends, changes, _, weights = pairs = Pairs(*map(jnp.asarray, pairs))
    # In a repeated texture one feature has many partners, and it should count once.
    repeats = (starts == starts[:, None]) | (ends == ends[:, None])

    def counted(agree: Bool[Array, "*seeds pairs"]) -> Float[Array, "*seeds pairs"]:
        earlier = agree.astype(weights.dtype) @ jnp.triu(repeats, 1).astype(weights.dtype)
        return jnp.where(agree & (earlier == 0), weights, 0)

    seeds = changes[:, None], starts[:, None], ends[:, None]
    support = counted(_agree(pairs, *seeds, _ROUGH_SLACK))
    seed = support.sum(axis=1).argmax()
    shares, change = support[seed], changes[seed]
    for _ in range(2):
        start, end = ((shares * own).sum() / shares.sum().clip(1e-9) for own in (starts, ends))
        # The pairs' own changes count too, which settles it where they lie close together.
        near = shares * jnp.square(3 * pairs.slacks / jnp.abs(changes))
        moved = (shares * (ends - end) * (starts - start).conj() + near * changes).sum()
        spread = (shares * jnp.square(jnp.abs(starts - start)) + near).sum()
        change = jnp.where(spread > 0, moved / spread, change)
        shares = counted(_agree(pairs, change, start, end, _FITTED_SLACK))
    return Geometry(change, end - change * start, shares.sum(), (shares > 0).sum())


def _agree(pairs: Pairs, change: Tensor, start: Tensor, end: Tensor, slack: float) -> Array:
    expected = change * (pairs.starts - start)
    placed = jnp.abs(pairs.ends - end - expected) < slack * jnp.abs(expected) + pairs.slacks
    # Near 1, this is the size of the ratio's logarithm.
    gaps = jnp.abs(pairs.changes - change) / jnp.sqrt(jnp.abs(pairs.changes * change))
    return placed & (gaps < _FRAME_SLACK)
