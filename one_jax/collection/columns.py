"""What an index stores of each picture. An update makes every column from one decode.

An update with nothing to do reads this too, so JAX is imported only once a column is made.
"""

import logging
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from one_jax.backbone_specs import SIGLIP
from one_jax.errors import InputError, option, spelt
from one_jax.store.state import State

log = logging.getLogger(__name__)

# More than a query has, so that a network takes full batches.
_MANY_IMAGES = 10**6


class Column:
    """Give a subclass a `name` and a `make`, and list it in `COLUMNS`.

    Attributes:
        name: of its files.
        version: raise it when `make` changes, and the next update makes the column again.
        inverted: whether `make` gives codes and frames, to be stored as an inverted file.
        side: a picture may be decoded at a reduced size that keeps this many pixels a side.
        batch: how many pictures `finish` likes at once.
        calls: how many of those may be under way.
        weights: what the index is to remember of the weights that were used, as parts of its state.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    inverted: ClassVar[bool] = False
    side, batch, calls = 224, 1, 1

    def __init__(self, state: State) -> None:
        self.weights: dict[str, Any] = {}

    @classmethod
    def family(cls) -> str:
        return f"{cls.name}-{cls.version}"

    @staticmethod
    def is_kept(state: State) -> bool:
        return True

    def make(self, picture: Image.Image) -> Any:
        """An array of one shape for all pictures, or an input for `finish`. It runs on threads."""
        raise NotImplementedError

    def finish(self, made: list[Any]) -> Iterable[np.ndarray]:
        return made


class Descriptors(Column):
    """As the backbone gives them. They are stored through a generation's encoder."""

    name = "descriptors"

    def __init__(self, state: State) -> None:
        from one_jax.collection.generations import stored_backbone
        from one_jax.model.recipes import recipe_regions

        backbone = stored_backbone(state)
        self.weights = {"weights_hash": backbone.fingerprint}
        self._describe_with(backbone, recipe_regions(state.recipe))

    def make(self, picture: Image.Image) -> Any:
        return self._describer.prepare(picture)

    def finish(self, made: list[Any]) -> Iterable[np.ndarray]:
        from one_jax.model.describe import half_precision

        return map(half_precision, self._describer(made))

    def _describe_with(self, backbone: Any, regions: Any) -> None:
        from one_jax.model.describe import RegionDescriber

        self.backbone, self.regions = backbone, regions
        self._describer = own = RegionDescriber(backbone, regions, _MANY_IMAGES)
        self.side, self.batch, self.calls = own.side, own.batch, own.calls


class Meanings(Descriptors):
    """SigLIP 2's unit vector, which words can be compared with."""

    name = "meanings"

    def __init__(self, state: State) -> None:
        from one_jax.engine.grid import grid_regions
        from one_jax.model.words import WordEncoder

        announce_download(state.text_weights)
        backbone = WordEncoder(state.text_weights, precision=state.text_precision).backbone
        if state.text_hash not in (None, backbone.fingerprint):
            remedy = spelt("text=False", "--no-text")
            raise InputError(
                "this index's words were made with other weights; give those with "
                f"{option('text_weights')}, or drop them first with {remedy}"
            )
        self.weights = {"text_hash": backbone.fingerprint}
        self._describe_with(backbone, grid_regions(layers=1, pooled=True))

    @staticmethod
    def is_kept(state: State) -> bool:
        return state.text

    def finish(self, made: list[Any]) -> Iterable[np.ndarray]:
        from one_jax.model.words import unit_vectors

        return (unit_vectors(own[0]).astype(np.float16) for own in self._describer(made))


class Patches(Descriptors):
    """The backbone's whole map, by which a thing is located. A `PatchCoder` codes it."""

    name = "patches"

    def __init__(self, beside: Descriptors) -> None:
        from one_jax.model.patches import patch_regions

        self.weights = beside.weights
        self._describe_with(beside.backbone, patch_regions(beside.backbone))

    @staticmethod
    def is_kept(state: State) -> bool:
        return bool(state.patches)


class SharedPass(Descriptors):
    """The rows of two columns of pooled regions, end to end, for the price of the first."""

    def __init__(self, first: Descriptors, second: Descriptors) -> None:
        import jax

        both = jax.tree.map(lambda *own: np.concatenate(own), first.regions, second.regions)
        self._describe_with(first.backbone, both)
        self.parts = {
            first.name: slice(len(first.regions)),
            second.name: slice(len(first.regions), None),
        }


class Sketches(Column):
    """Tiny grey pictures, by which `duplicates` chooses the pairs to look at closely."""

    name, side = "sketches", 128

    def make(self, picture: Image.Image) -> np.ndarray:
        from one_jax.pixels.sketches import sketch

        return sketch(picture)


class LocalFeatures(Column):
    """By which a small part is found."""

    name, inverted = "details", True

    def __init__(self, state: State) -> None:
        from one_jax.pixels import details

        self.weights, self.side, self._details = {}, details.SIDE, details

    @staticmethod
    def is_kept(state: State) -> bool:
        return bool(state.details)

    def make(self, picture: Image.Image) -> np.ndarray:
        return self._details.packed_details(self._details.stored_features(picture))


COLUMNS: list[type[Column]] = [Descriptors, Patches, Sketches, LocalFeatures, Meanings]


def kept_columns(state: State) -> list[type[Column]]:
    """Those that have a family of their own, which the descriptors have not."""
    return [column for column in COLUMNS if column.is_kept(state) and column is not Descriptors]


def inverted_families() -> list[str]:
    return [column.family() for column in COLUMNS if column.inverted]


def announce_download(weights: str | None) -> None:
    from one_jax.io.weights import cached_file

    if weights is None and not cached_file(str(SIGLIP.repository)):
        log.warning("words need %s from Hugging Face: 1.5 GB, downloaded once", SIGLIP.repository)
