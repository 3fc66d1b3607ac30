"""Everything that is fitted to a gallery, as one frozen pytree."""

from dataclasses import dataclass, field

import jax

from one_jax.arrays import Rows
from one_jax.core.calibration import Calibration
from one_jax.core.regions import Regions
from one_jax.engine.index import Index
from one_jax.model.classifier import GistClassifier
from one_jax.model.details import Details
from one_jax.model.ordering import Ordering
from one_jax.model.proposers import NearestImages, Proposer, QueryWindows, Votes
from one_jax.model.rerank import Reranker
from one_jax.pixels.verification import Verification
from one_jax.pixels.verifier import Verifier
from one_jax.settings import Recipe


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """What `fit_model` makes, and `search_model` and `classify_model` ask.

    It holds no file names and no names of classes, which would become keys of compiled programs.

    Attributes:
        recipe: the settings.
        regions: where the gallery's regions lie: one set for all images, or a set for each.
        index: the projection, any quantizer, and the gallery's rows and labels.
        gists: what class SLEM reads of each image; None if the recipe classifies by ONE.
        classifier: class SLEM; None to classify by ONE.
        calibration: None where the labels are too few to give a confidence.
        rerankers: stages that reorder a search's best results, each in turn.
        windows: for `search_pictures`; None to ask with the whole query alone.
        verification: likewise; None to verify nothing.
        meanings: each image's vector in the space of words; None if there are none.
        proposers: bring images to the verifier, each in turn.
        ordering: of the verified images.
        details: the gallery's local features; None if it has none.
        patches: the codes of its patch maps, for `locate_model`; None if it has none.
    """

    recipe: Recipe = field(metadata={"static": True})
    regions: Regions
    index: Index
    gists: Rows | None = None
    classifier: GistClassifier | None = None
    calibration: Calibration | None = None
    rerankers: tuple[Reranker, ...] = ()
    windows: QueryWindows | None = field(default_factory=QueryWindows)
    verification: Verifier | None = field(default_factory=Verification)
    meanings: Rows | None = None
    proposers: tuple[Proposer, ...] = Votes(), NearestImages()
    ordering: Ordering = field(default_factory=Ordering)
    details: Details | None = None
    patches: Index | None = None

    def __len__(self) -> int:
        return len(self.index)
