"""Pictures and words in one space, SigLIP 2's. A picture's vector there is called its meaning."""

import functools
import os
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from one_jax.arrays import Tensor
from one_jax.backbone_specs import SIGLIP
from one_jax.backbones.backbone import Backbone
from one_jax.engine.grid import grid_regions
from one_jax.errors import InputError
from one_jax.io.images import ImageSource
from one_jax.io.weights import load_backbone
from one_jax.model.describe import describe
from one_jax.model.describe_cached import describe_cached
from one_jax.settings import NetworkPrecision

if TYPE_CHECKING:
    from one_jax.io.text import TextEncoder

# A folder's number, as in `001.Albatross`, `07 - gull` or `n01440764-tench`; but not `747 jet`.
_NUMBERING = re.compile(r"(^|(?<=/))(n?\d+\s*[._)-]|0\d+\s)\s*(?=[^\W\d_])")
_WORD_BREAKS = re.compile(r"[_/\\]+|(?<=[a-z])(?=[A-Z])")


class WordEncoder:
    """Gives unit vectors for pictures, texts and the names of classes. Each tower loads when used.

    Args:
        weights: a folder with `model.safetensors` and `tokenizer.json`, or `hf:OWNER/NAME`. By
            default, 1.5 GB are downloaded once.
        precision: of the network for pictures, as `load_backbone` takes it.
    """

    def __init__(
        self, weights: str | os.PathLike[str] | None = None, *, precision: NetworkPrecision = "int8"
    ) -> None:
        self._weights, self._precision, self._names = weights, precision, dict[str, np.ndarray]()

    @functools.cached_property
    def backbone(self) -> Backbone:
        weights = self._weights or f"hf:{SIGLIP.repository}"
        return load_backbone(SIGLIP.name, weights=weights, precision=self._precision)

    def pictures(
        self,
        images: Sequence[ImageSource],
        *,
        checkpoints: str | os.PathLike[str] | None = None,
        progress: bool = False,
    ) -> Float[np.ndarray, "images dim"]:
        """With `checkpoints`, they are kept there and never described twice."""
        arguments = self.backbone, images, grid_regions(layers=1, pooled=True)
        if checkpoints is None:
            return unit_vectors(describe(*arguments, progress=progress)[:, 0])
        kept = describe_cached(*arguments, checkpoints=checkpoints, progress=progress)
        return unit_vectors(kept[:, 0])

    def texts(self, texts: Sequence[str]) -> Float[np.ndarray, "texts dim"]:
        """In any of many languages. Only the first 64 tokens of each count."""
        if isinstance(texts, str) or not len(texts):
            raise InputError("give a list of one or more texts")
        return self._text_encoder(texts)

    def names(self, names: Sequence[object]) -> Float[np.ndarray, "classes dim"]:
        """Of classes, which may be written as folders are named."""
        # A caption around a name, such as "a photo of a", does no better than the name alone.
        readable = [readable_name(str(name)) for name in names]
        if new := [name for name in dict.fromkeys(readable) if name not in self._names]:
            self._names |= zip(new, self.texts(new), strict=True)
        return np.array([self._names[name] for name in readable])

    @functools.cached_property
    def _text_encoder(self) -> "TextEncoder":
        from one_jax.io.text import TextEncoder

        return TextEncoder(self._weights)


def readable_name(name: str) -> str:
    """
    >>> [readable_name(name) for name in ("001.Black_footed_Albatross", "dogs/GreatDane", "747")]
    ['Black footed Albatross', 'dogs Great Dane', '747']
    """
    name = unicodedata.normalize("NFC", name)
    return " ".join(_WORD_BREAKS.sub(" ", _NUMBERING.sub("", name)).split()) or name


def unit_vectors(vectors: Tensor) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
