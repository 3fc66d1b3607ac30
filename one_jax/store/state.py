"""What an index remembers besides its images: its settings, its photos' folders and its models."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from one_jax.io.kinds import DOCUMENTS, VIDEOS
from one_jax.settings import DESCRIPTOR_VERSION, MAX_PIXELS, NetworkPrecision, Recipe


@dataclass(frozen=True)
class StoredModel:
    """A pytree in the index.

    Attributes:
        folder: holds its arrays; relative to the index.
        structure: as `flatten_model` gives it; None once its files are found damaged.
        covers: the value of `State.changes` up to which the fit took the photos into account.
    """

    folder: str
    structure: Any
    covers: int

    @property
    def quantized(self) -> bool:
        return bool(self.structure and self.structure["dict"]["quantizer"])


class Root(NamedTuple):
    """A folder of photos. It is sought relative to the index first, and then where it last was."""

    number: int
    relative: str
    absolute: str


@dataclass(frozen=True, kw_only=True)
class State:
    """One JSON object in the catalog, replaced in the same transactions as the images.

    Attributes:
        preset: the name that the recipe was asked for by. The recipe itself is what counts.
        recipe: the settings.
        descriptor_version: of the release that described the images.
        weights: where the user's own weights were last found; None for the published ones.
        weights_hash: SHA-256 of the weights file.
        roots: the photos' folders.
        labels: their source: `folders`, `xmp`, the path of a CSV file, or None.
        max_pixels: larger pictures are skipped.
        exclude: globs of what is not indexed.
        details: whether it keeps local features; None until its first update says.
        patches: the same for the codes of patches.
        videos: whether it takes videos.
        documents: whether it takes PDFs, and the further pages of TIFFs.
        text: whether the index keeps a column for words.
        text_weights: where the user's own weights for that were last found.
        text_hash: SHA-256 of those weights.
        text_precision: of the network that made that column.
        columns: the family of each column that is kept beside the generation's.
        changes: how many pictures have ever been added or dropped.
        sought: the value of `changes` up to which new images were compared with waiting labels.
        generation: the models that searches use, and with them the segments.
        next_generation: newer models, while the images are being carried over to them.
        label_model: what was fitted to the labels; None once an update has changed them.
        patch_coder: what made the codes of patches. It `covers` so many images.
        label_revision: the revision of the typed labels that it was fitted to.
    """

    preset: str
    recipe: Recipe
    descriptor_version: int = DESCRIPTOR_VERSION
    weights: str | None = None
    weights_hash: str | None = None
    roots: list[Root] = field(default_factory=list)
    labels: str | None = None
    max_pixels: int = MAX_PIXELS
    exclude: list[str] = field(default_factory=list)
    details: bool | None = None
    patches: bool | None = None
    videos: bool = False
    documents: bool = False
    text: bool = False
    text_weights: str | None = None
    text_hash: str | None = None
    text_precision: NetworkPrecision = "auto"
    columns: list[str] = field(default_factory=list)
    changes: int = 0
    sought: int = 0
    generation: StoredModel | None = None
    next_generation: StoredModel | None = None
    label_model: StoredModel | None = None
    patch_coder: StoredModel | None = None
    label_revision: int = 0

    @property
    def switches(self) -> list[str]:
        """Those of the kinds of file that it takes besides photos."""
        return [name for name in (VIDEOS, DOCUMENTS) if getattr(self, name)]

    @property
    def models(self) -> dict[str, StoredModel]:
        """The stored models, by the name of their attribute."""
        return {key: value for key, value in vars(self).items() if isinstance(value, StoredModel)}

    @property
    def families(self) -> list[str]:
        """Of the segments that are kept. A generation's are named by its folder."""
        return [m.folder for m in (self.generation, self.next_generation) if m] + self.columns

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "State":
        fields = json.loads(text)
        fields["recipe"] = Recipe(**fields["recipe"])
        fields["roots"] = [Root(*root) for root in fields["roots"]]
        for name in ("generation", "next_generation", "label_model", "patch_coder"):
            fields[name] = fields.get(name) and StoredModel(**fields[name])
        return cls(**fields)
