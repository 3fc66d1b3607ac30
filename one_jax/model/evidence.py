"""Shows where a picture has what sets a class apart from the others."""

import functools
import math

import numpy as np
from jaxtyping import Float

from one_jax.core.patches import patch_distances
from one_jax.model.locating import patches_of
from one_jax.model.model import Model
from one_jax.model.patches import projected, sampled_images, stored_patches
from one_jax.pixels.heat import Spots, hot_spots

_MEMBERS, _OTHERS, _KEPT_CLASSES = 16, 48, 8
# The nearest of the other classes' examples count against a patch: this share of them, by half.
# In full, they would cancel a bird, since the others have birds too.
_RIVAL_SHARE, _RIVAL_WEIGHT = 1 / 8, 0.5
_EDGE, _FURTHER_PEAKS, _BLUR = 0.5, 0.7, 0.7


class ClassEvidence:
    """ONE for each patch: how near it is to a class's examples, less how near to the others'."""

    def __init__(self, model: Model) -> None:
        self._index, self._labels = patches_of(model), np.asarray(model.index.labels)
        self._examples = functools.lru_cache(_KEPT_CLASSES)(self._read)

    def in_picture(
        self, label: int, patches: Float[np.ndarray, "rows columns width"]
    ) -> Spots | None:
        """None unless both this class and another have stored patches."""
        return self._spots(label, projected(self._index, patches))

    def in_stored(self, label: int, image: int) -> Spots | None:
        if not self._index.mask[image, 0]:
            return None
        return self._spots(label, stored_patches(self._index, np.array([image]))[0], image)

    def _spots(self, label: int, patches: np.ndarray, itself: int = -1) -> Spots | None:
        images, stored = self._examples(label)
        if not len(images):
            return None
        distances = np.asarray(patch_distances(patches, stored))[images != itself]
        is_member = self._labels[images[images != itself]] == label
        if is_member.all() or not is_member.any():
            return None
        others = np.sort(distances[~is_member], axis=0)
        rivals = others[: math.ceil(_RIVAL_SHARE * len(others))].mean(axis=0)
        heat = _RIVAL_WEIGHT * rivals - distances[is_member].mean(axis=0)
        from scipy.ndimage import gaussian_filter  # A search need not wait for this import.

        heat = gaussian_filter(heat.reshape(math.isqrt(len(heat)), -1), _BLUR)
        return hot_spots(heat, _EDGE, _FURTHER_PEAKS)

    def _read(self, label: int) -> tuple[np.ndarray, np.ndarray]:
        examples = (self._labels >= 0) & np.asarray(self._index.mask[:, 0])
        members = sampled_images(examples & (self._labels == label), _MEMBERS)
        images = np.r_[members, sampled_images(examples & (self._labels != label), _OTHERS)]
        return images, stored_patches(self._index, images)
