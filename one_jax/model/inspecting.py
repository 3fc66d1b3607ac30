"""Finds where a picture is unlike some sound examples."""

import functools
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor
from one_jax.backbones.backbone import Backbone
from one_jax.core.linalg import unit_length
from one_jax.core.patches import patch_distances
from one_jax.engine.queries import chosen_images
from one_jax.errors import InputError
from one_jax.io.images import ImageSource, UnreadableImageError, is_picture
from one_jax.model.describe import describe
from one_jax.model.model import Model
from one_jax.model.patches import at_size, describe_patches, sampled_images
from one_jax.model.rerank import image_vectors, stored_vectors
from one_jax.pixels.heat import hot_spots
from one_jax.progress import track

log = logging.getLogger(__name__)

# A picture is compared with this many examples, the nearest; a patch, with its best few of those.
_COMPARED, _AVERAGED = 16, 3
MIN_EXAMPLES, _CALIBRATED = 8, 24
# The share of the patches that make the score.
_WORST_SHARE = 0.005
# Light and texture move all of a picture's distances, so their median is taken off: up to this many
# times that of the examples, since a picture that is unlike them all over is unusual too.
_MOST_MEDIANS = 2
_DEVIATIONS = 1.4
_EDGE, _FURTHER_PEAKS = 0.6, 0.7
# Of more examples, this many are described: a sample. Above the cosine, two are copies.
_REFERENCES, _COPY_COSINE = 64, 0.999
_STEP = 4096


class Flaws(NamedTuple):
    """Of one picture.

    Attributes:
        score: how far its worst patches are from the examples', beyond its usual patch.
        unusual: whether few examples would score as high; None if they are too few to say.
        boxes: fractions (x0, y0, x1, y1), the worst first.
        box_scores: the first is `score`.
        heat: each patch's distance, on the scale of `score`.
    """

    score: float
    unusual: bool | None
    boxes: Float[np.ndarray, "boxes 4"]
    box_scores: Float[np.ndarray, " boxes"]
    heat: Float[np.ndarray, "rows columns"]


class Inspector:
    """Compares pictures with a gallery's. It describes both at twice the usual size.

    Args:
        model: from `fit_model`.
        backbone: the one that described the gallery.
        images: the gallery's, in its order.
        candidates: the sound examples, as ids or as a mask; by default all. Up to 64 are used.
        progress: whether to show progress on standard error.

    Attributes:
        examples: their ids.
    """

    def __init__(
        self,
        model: Model,
        backbone: Backbone,
        images: Sequence[ImageSource],
        *,
        candidates: Int[Tensor, " candidates"] | None = None,
        progress: bool = False,
    ) -> None:
        if len(images) != len(model):
            raise InputError(f"give all {len(model)} images of the gallery, in its order")
        self.examples = chosen_images(model.index, candidates)
        if not len(self.examples):
            raise InputError("there is no example to compare with; widen the filters")
        self._model, self._backbone, self._fine = model, backbone, at_size(backbone, 2)
        self._images, self._references = images, dict[int, tuple[np.ndarray, Array]]()
        order = np.random.default_rng(0).permutation(self.examples).tolist()
        count = min(len(order), _REFERENCES)
        found = itertools.islice(filter(self._takes, order), count)
        if not list(track(found, count, "describing examples", show=progress)):
            raise InputError("no example can be read; check their files")

    def inspect(self, images: Sequence[ImageSource]) -> list[Flaws]:
        if is_picture(images):
            raise InputError("images is a single image; put it in a list")
        return [self.of_picture(image) for image in images]

    def of_picture(self, image: ImageSource, itself: int = -1) -> Flaws:
        """`itself` is its id, if it is one of the gallery's."""
        described = describe(self._backbone, [image], self._model.regions)
        vector = np.asarray(image_vectors(self._model.index, described))[0]
        others = self._nearest(vector, self._vector(itself) if itself >= 0 else None)
        return self._flaws(self._distances(self._patches(image), others))

    def of_example(self, image: int) -> Flaws:
        """By the others, without its copies."""
        return self._flaws(self._left_out(image))

    def oddest(self, count: int) -> Int[np.ndarray, " count"]:
        """The examples whose nearest other is the farthest, by one vector an image."""
        if len(self.examples) <= count:
            return self.examples
        others = sampled_images(np.ones(len(self.examples), bool), 8 * _STEP)

        def nearest() -> Iterator[np.ndarray]:
            known = self._vectors[others].T
            for start in range(0, len(self.examples), _STEP // 4):
                cosines = self._vectors[start : start + _STEP // 4] @ known
                own = np.arange(start, start + len(cosines))[:, None] == others
                yield np.where(own, -1, cosines).max(axis=1)

        return self.examples[np.argsort(np.hstack(list(nearest())), kind="stable")[:count]]

    @functools.cached_property
    def _vectors(self) -> np.ndarray:
        return np.asarray(stored_vectors(self._model.index, self.examples))

    @functools.cached_property
    def _calibration(self) -> tuple[float, float | None]:
        """The most of a median that is taken off, and the highest score that is usual."""
        tested = list(self._references)[:_CALIBRATED]
        maps = [self._left_out(image) for image in tested] if len(tested) > 1 else []
        if len(tested) < MIN_EXAMPLES:
            log.warning("it takes %d different examples to say what is unusual", MIN_EXAMPLES)
            return (_MOST_MEDIANS * float(np.median(maps)) if maps else 0), None
        most = _MOST_MEDIANS * float(np.median(maps))
        scores = np.array([_scored(own, most)[0] for own in maps])
        return most, float(scores.mean() + _DEVIATIONS * scores.std(ddof=1))

    def _takes(self, image: int) -> bool:
        """As a reference, unless it is a copy of one or cannot be read."""
        vector = self._vector(image)
        if any(vector @ own > _COPY_COSINE for own, _ in self._references.values()):
            return False
        try:
            self._references[image] = vector, self._patches(self._images[image])
        except UnreadableImageError as error:
            log.warning("left out an example: %s", error)
        return image in self._references

    def _vector(self, image: int) -> np.ndarray:
        return np.asarray(stored_vectors(self._model.index, np.array([image]))[0])

    def _left_out(self, image: int) -> np.ndarray:
        known = self._references.get(image)
        vector, patches = known or (self._vector(image), self._patches(self._images[image]))
        return self._distances(patches, self._nearest(vector, vector))

    def _nearest(self, vector: np.ndarray, itself: np.ndarray | None) -> list[Array]:
        others = [
            own
            for own in self._references.values()
            if itself is None or own[0] @ itself <= _COPY_COSINE
        ]
        if not others:
            raise InputError("there is no other example to compare with; index more of them")
        return [own for _, own in sorted(others, key=lambda own: -own[0] @ vector)[:_COMPARED]]

    def _patches(self, image: ImageSource) -> Array:
        return _balanced(describe_patches(self._fine, [image])[0], 1 + len(self._fine.taps))

    def _distances(self, patches: Array, examples: list[Array]) -> np.ndarray:
        each = np.array([_distances(patches, own) for own in examples])
        return np.sort(each, axis=0)[:_AVERAGED].mean(axis=0).reshape(patches.shape[:2])

    def _flaws(self, distances: np.ndarray) -> Flaws:
        most, limit = self._calibration
        score, heat = _scored(distances, most)
        boxes, heights = hot_spots(heat, _EDGE, _FURTHER_PEAKS)
        unusual = None if limit is None else score > limit
        return Flaws(score, unusual, boxes, score * heights / heights[0], heat)


def _scored(distances: np.ndarray, most: float) -> tuple[float, np.ndarray]:
    heat = distances - min(float(np.median(distances)), most)
    return float(np.sort(heat, axis=None)[-max(1, round(_WORST_SHARE * heat.size)) :].mean()), heat


@functools.partial(jax.jit, static_argnums=1)
def _balanced(patches: Array, layers: int) -> Array:
    """Unit vectors, in which each of the backbone's layers counts alike."""
    parts = unit_length(patches.astype(np.float32).reshape(*patches.shape[:2], layers, -1))
    return parts.reshape(patches.shape) / layers**0.5


@jax.jit
def _distances(patches: Array, example: Array) -> Array:
    return patch_distances(*(own.reshape(-1, own.shape[-1]) for own in (patches, example)))
