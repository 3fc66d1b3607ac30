"""Guesses how a copy lies on its original, from tiny pictures and for many pairs at once.

A backbone is built to ignore what tells a copy from another view. A copy is its original turned,
cut along the axes and resampled, so after finding the turn and the cut nothing is left to explain.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Real, UInt8
from PIL import Image

from one_jax.arrays import Tensor
from one_jax.core.crop import crop_regions
from one_jax.core.linalg import HIGHEST, unit_length
from one_jax.core.regions import Regions

SKETCH_SIDE, CLOSE_UP_SIDE = 16, 192
_GLANCE_SIDE = 8
# Shares of the width or height that may have been cut from each edge, as starting points.
_CUTS = (0.0, 0.08, 0.17)
_MAX_CUT = 0.35
_STEPS = 4
# Differences below about one grey level are noise, which is all that a blank picture has.
_NOISE = 1 / 255
_COLOUR_WEIGHT = 10


class Placement(NamedTuple):
    """How a copy lies on its original: turned by `symmetry`, it covers `box` there."""

    symmetry: Int[Tensor, "*pairs"]
    box: Float[Tensor, "*pairs 4"]
    distance: Float[Tensor, "*pairs"]


def sketch(image: Image.Image) -> UInt8[np.ndarray, "16 16"]:
    small = image.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX, reducing_gap=4)
    return np.asarray(small.convert("L"))


def glances(sketches: Real[Tensor, "*images 16 16"]) -> Float[Tensor, "*images 8 64"]:
    """A unit vector for each of a sketch's turns and mirror images; the first is upright."""
    xp, leading = sketches.__array_namespace__(), sketches.shape[:-2]
    halved = sketches.astype(np.float32).reshape(*leading, _GLANCE_SIDE, 2, -1, 2).mean((-1, -3))
    return _standardised(xp.stack(_symmetries(halved, (-2, -1)), -3).reshape(*leading, 8, -1))


@jax.jit
@jax.vmap
def rough_placements(original: Real[Array, "16 16"], copy: Real[Array, "16 16"]) -> Placement:
    """The best of some cuts of each original for each copy, by the correlation of sketches."""
    spans = np.array([(near, 1 - far) for near, far in itertools.product(_CUTS, _CUTS)], "f4")
    edges = np.linspace(spans[:, 0], spans[:, 1], _GLANCE_SIDE + 1, axis=1) * SKETCH_SIDE
    covered = (edges[..., None] - np.arange(SKETCH_SIDE, dtype="f4")).clip(0, 1)
    shrink = np.diff(covered, axis=1)
    with jax.default_matmul_precision("highest"):
        cuts = jnp.einsum("aih,hw,bjw->abij", shrink, original.astype(jnp.float32), shrink)
        fits = _standardised(cuts.reshape(len(spans) ** 2, -1)) @ glances(copy).T
    rows, columns, symmetry = jnp.unravel_index(fits.argmax(), (len(spans), len(spans), 8))
    box = jnp.column_stack([jnp.asarray(spans)[columns], jnp.asarray(spans)[rows]]).ravel()
    return Placement(symmetry, box, 1 - fits.max())


@functools.partial(jax.jit, static_argnames=("sides", "steps"))
def refined_placements(
    originals: Real[Tensor, "pairs side side channels"],
    copies: Real[Tensor, "pairs side side channels"],
    placements: Placement,
    *,
    sides: tuple[int, ...],
    steps: int = _STEPS,
) -> Placement:
    """Slide each box into place at each of `sides` pixels, and measure what still differs.

    The distance is 0 for equal pictures, and about 1 where their edges have nothing in common.
    """

    def refine(original: Array, copy: Array, placement: Placement) -> Placement:
        original = original / 255
        copy = jax.lax.select_n(placement.symmetry, *_symmetries(copy / 255, (0, 1)))
        first, second = (side.mean(axis=-1, keepdims=True) for side in (original, copy))
        box = jnp.asarray(placement.box)
        for side in sides:
            step = functools.partial(_gauss_newton, first, second, side)
            box = jax.lax.fori_loop(0, steps, lambda _, box, step=step: step(box), box)
        distance = _difference(*_shared(original, copy, sides[-1], box))
        return Placement(placement.symmetry, box, distance)

    return jax.vmap(refine)(jnp.asarray(originals), jnp.asarray(copies), placements)


def _symmetries(pictures: Tensor, axes: tuple[int, int]) -> list[Tensor]:
    xp = pictures.__array_namespace__()
    sides = pictures, xp.flip(pictures, axes[1])
    return [xp.rot90(side, turn, axes) for side in sides for turn in range(4)]


def _standardised(vectors: Tensor) -> Tensor:
    # A slight bias makes blank pictures alike, where they would have no direction.
    centred = vectors - vectors.mean(axis=-1, keepdims=True)
    return unit_length(centred + (np.arange(vectors.shape[-1]) == 0) * np.float32(4))


def _shared(original: Array, copy: Array, side: int, box: Array) -> tuple[Array, Array]:
    """What both pictures show. Each may have been cut where the other was not."""
    within = box.clip(0, 1)
    own = (within - jnp.tile(box[:2], 2)) / jnp.tile(box[2:] - box[:2], 2)

    def cut(picture: Array, corners: Array) -> Array:
        zero = jnp.zeros(1, jnp.int32)
        return crop_regions(picture, Regions(corners[None], zero, zero, zero), size=side)[0]

    return cut(original, within), cut(copy, own)


def _gauss_newton(original: Array, copy: Array, side: int, box: Array) -> Array:
    def residuals(box: Array) -> Array:
        return jnp.subtract(*_shared(original, copy, side, box)).ravel()

    slopes = jax.jacfwd(residuals)(box)
    normal = jnp.matmul(slopes.T, slopes, precision=HIGHEST) + jnp.eye(4) * side**2 * _NOISE**2
    pull = jnp.matmul(slopes.T, residuals(box), precision=HIGHEST)
    whole = jnp.array([0.0, 0.0, 1.0, 1.0])
    return (box - jnp.linalg.solve(normal, pull)).clip(whole - _MAX_CUT, whole + _MAX_CUT)


def _difference(first: Array, second: Array) -> Array:
    def edge_energy(picture: Array) -> Array:
        return jnp.add(*(jnp.square(jnp.diff(picture, axis=axis)).mean() for axis in (0, 1)))

    edges = edge_energy(first - second) / (edge_energy(first) + edge_energy(second) + _NOISE**2)
    return edges + _COLOUR_WEIGHT * jnp.square(first - second).mean()
