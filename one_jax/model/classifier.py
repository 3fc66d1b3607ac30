"""What class SLEM fits to some labelled gists, and how it reads an image."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.core.class_slem import ClassSlem
from one_jax.core.cues import WordCue, gist_cues, meaning_cue, mixed, name_priors
from one_jax.core.gists import pool_gists
from one_jax.core.neighbourhood import Neighbourhood, Neighbours, find_neighbours, smoothed
from one_jax.core.regions import Regions
from one_jax.engine.blocks import map_rows, on_host
from one_jax.engine.checks import require_finite
from one_jax.errors import InputError
from one_jax.settings import Recipe

_POOLED_IMAGES, READ_IMAGES = 8, 64


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class UnlabelledEvidence:
    """What the gallery's unlabelled images add.

    Attributes:
        graph: of some of those, and of some examples.
        images: which they are.
        share: how far a vector is drawn towards its neighbours.
        walks_to_classes: from each node to each class's examples.
    """

    graph: Neighbourhood
    images: Int[Tensor, " images"]
    share: Float[Tensor, ""]
    walks_to_classes: Float[Tensor, "nodes classes"] | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GistClassifier:
    """What was fitted to some labelled gists.

    Attributes:
        mean: of the examples' centres.
        scales: standardise a centre.
        share: the centre's part in the similarity of two images.
        slem: it has a leverage for each image of the gallery, and 0 for one that is no example.
        sizes: how many examples each class has.
        words: None if it does not read meanings.
        looseness: raises the scores of a class whose examples are less alike than is usual.
        sums: of each class's vectors.
        evidence: None if the gallery has too few unlabelled images.
        regularization: class SLEM's.
    """

    mean: Float[Tensor, " width"]
    scales: Float[Tensor, " width"]
    share: Float[Tensor, ""]
    slem: ClassSlem
    sizes: Int[Tensor, " classes"]
    words: WordCue | None = None
    looseness: Float[Tensor, " classes"] | None = None
    sums: Float[Tensor, "classes dim"] | None = None
    evidence: UnlabelledEvidence | None = None
    regularization: Float[Tensor, ""] | None = None

    @property
    def cues(self) -> "Cues":
        return Cues(self.mean, self.scales, self.share, self.words, self.evidence)


class Cues(NamedTuple):
    """The part of a classifier that a few more labels leave as it is."""

    mean: Tensor
    scales: Tensor
    share: Tensor
    words: WordCue | None
    evidence: UnlabelledEvidence | None = None


class Reading(NamedTuple):
    """Of some images. `vectors` are what class SLEM sees: the `plain` ones, perhaps smoothed."""

    plain: Float[Tensor, "images dim"]
    vectors: Float[Tensor, "images dim"]
    priors: Float[Tensor, "images classes"] | None
    neighbours: Neighbours | None


@jax.jit
def read_cues(cues: Cues, images: tuple[Array, Array | None]) -> Reading:
    """From their gists, and any meanings."""
    (gists, meanings), priors = images, None
    whole, centre = gist_cues(cues.mean, cues.scales, gists)
    plain = mixed(whole, centre, cues.share)
    if cues.words is not None and meanings is not None:
        plain = mixed(plain, meaning_cue(cues.words, meanings), cues.words.share)
        priors = name_priors(cues.words, meanings)
    if cues.evidence is None:
        return Reading(plain, plain, priors, None)
    neighbours = find_neighbours(cues.evidence.graph, plain)
    return Reading(plain, smoothed(plain, neighbours, cues.evidence.share), priors, neighbours)


def read_stored(cues: Cues, gists: Rows, meanings: Rows | None, images: np.ndarray) -> Reading:
    order = images.argsort()  # A stored column is read fastest in its own order.
    own = on_host(gists)[images[order]][order.argsort()]
    meant = None if meanings is None else on_host(meanings)[images].astype(np.float32)
    reading: Reading = map_rows(read_cues, cues, (own, meant), READ_IMAGES)
    return reading


def make_gists(recipe: Recipe, regions: Regions, descriptors: Rows) -> Float[Tensor, "images gist"]:
    """In float16, as an index stores them."""
    own = jax.tree.map(lambda leaf: leaf if regions.turns.ndim > 1 else None, regions)

    def pool(shared: Regions, block: tuple[Tensor, Regions]) -> Array:
        where = block[1] if regions.turns.ndim > 1 else shared
        return pool_gists(block[0], where, taps=len(recipe.taps))

    return map_rows(pool, regions, (descriptors, own), _POOLED_IMAGES).astype(np.float16)


def checked_meanings(meanings: Tensor | None, count: int) -> Float[Tensor, "images dim"]:
    """In float16, as an index stores them."""
    if (
        meanings is None
        or np.ndim(meanings) not in (1, 2)
        or len(jnp.atleast_2d(meanings)) != count
    ):
        raise InputError(
            f"give meanings= a vector from WordEncoder.pictures for all {count} images"
        )
    require_finite(meanings, "the meanings")
    return on_host(meanings).reshape(count, -1).astype(np.float16)
