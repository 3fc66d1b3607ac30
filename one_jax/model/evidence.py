"""Shows where a picture has what sets a class apart from the others."""

import functools
import math

import numpy as np
from jaxtyping import Float

from one_jax.core.patches import PatchSlem, fit_patch_slem, patch_heat
from one_jax.model.locating import patches_of
from one_jax.model.model import Model
from one_jax.model.patches import projected, sampled_images, stored_patches
from one_jax.pixels.heat import Spots, hot_spots

_MEMBERS, _OTHERS = 32, 64
_EDGE, _FURTHER_PEAKS, _REGULARIZATION = 0.35, 0.7, 3.0


class ClassEvidence:
    """A linear SLEM of each class's patches, with the other classes' as negatives."""

    def __init__(self, model: Model) -> None:
        self._index, self._labels = patches_of(model), np.asarray(model.index.labels)
        self._slem = functools.lru_cache(1024)(self._fit)

    def in_picture(
        self, label: int, patches: Float[np.ndarray, "rows columns width"]
    ) -> Spots | None:
        """None unless both this class and another have stored patches."""
        return self._spots(label, projected(self._index, patches))

    def in_stored(self, label: int, image: int) -> Spots | None:
        if not self._index.mask[image, 0]:
            return None
        return self._spots(label, stored_patches(self._index, np.array([image]))[0])

    def _spots(self, label: int, patches: np.ndarray) -> Spots | None:
        if (slem := self._slem(label)) is None:
            return None
        heat = np.asarray(patch_heat(slem, patches))
        return hot_spots(heat.reshape(math.isqrt(len(heat)), -1), _EDGE, _FURTHER_PEAKS)

    def _fit(self, label: int) -> PatchSlem | None:
        examples = (self._labels >= 0) & np.asarray(self._index.mask[:, 0])
        members = sampled_images(examples & (self._labels == label), _MEMBERS)
        others = sampled_images(examples & (self._labels != label), _OTHERS)
        if not (len(members) and len(others)):
            return None
        mean = stored_patches(self._index, members).mean(axis=(0, 1))
        # Repeated, so that every class takes the same program.
        negatives = stored_patches(self._index, np.resize(others, _OTHERS)).reshape(-1, len(mean))
        return fit_patch_slem(mean[None], negatives, regularization=_REGULARIZATION)
