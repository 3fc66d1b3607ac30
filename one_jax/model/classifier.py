"""Classifies by class SLEM on each image's gist."""

import dataclasses
import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.core.class_slem import ClassSlem, class_slem_scores, fit_class_slem, left_out_scores
from one_jax.core.gists import pool_gists
from one_jax.core.kernels import GaussianKernel
from one_jax.core.linalg import unit_length
from one_jax.core.ranking import Ranking, rank
from one_jax.core.regions import Regions
from one_jax.engine.blocks import map_rows, next_power_of_two, on_host, pad_rows, round_up
from one_jax.errors import InputError
from one_jax.settings import Recipe

# Beyond these, examples are sampled evenly from the classes. Time grows by the landmarks' square.
MAX_EXAMPLES, MAX_LANDMARKS = 2**15, 2**12
MAX_CLASSES = MAX_LANDMARKS // 2

_CENTRE_SHARE = 0.3
_KERNEL = GaussianKernel(0.5)
_REGULARIZATION, _ONE_SHOT_REGULARIZATION = 0.05, 0.3
# Few examples cover little of a class, so its scores fall short by about this power of their count.
_SHORTFALL_POWER, _AMPLE_EXAMPLES = 0.3, 64
_POOLED_IMAGES, _RANKED_IMAGES, _FITTED_IMAGES = 8, 64, 512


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
    """

    mean: Float[Tensor, " width"]
    scales: Float[Tensor, " width"]
    share: Float[Tensor, ""]
    slem: ClassSlem
    sizes: Int[Tensor, " classes"]


def make_gists(recipe: Recipe, regions: Regions, descriptors: Rows) -> Float[Tensor, "images gist"]:
    """In float16, as an index stores them."""
    own = jax.tree.map(lambda leaf: leaf if regions.turns.ndim > 1 else None, regions)

    def pool(shared: Regions, block: tuple[Tensor, Regions]) -> Array:
        where = block[1] if regions.turns.ndim > 1 else shared
        return pool_gists(block[0], where, taps=len(recipe.taps))

    return map_rows(pool, regions, (descriptors, own), _POOLED_IMAGES).astype(np.float16)


def fit_gist_classifier(
    recipe: Recipe, gists: Rows, labels: Int[np.ndarray, " images"]
) -> GistClassifier:
    """Images with the label -1 are passed over."""
    chosen = spread_over_classes(labels, MAX_EXAMPLES)
    examples = on_host(gists)[np.sort(chosen)][chosen.argsort().argsort()]
    # A file that is there twice is one example, or it would vouch for itself when left out.
    keys = [
        (example.tobytes(), label) for example, label in zip(examples, labels[chosen], strict=True)
    ]
    distinct = sorted({key: n for n, key in reversed(list(enumerate(keys)))}.values())
    chosen, examples = chosen[distinct], examples[distinct]
    sizes = np.bincount(labels[chosen], minlength=labels.max() + 1)
    width = examples.shape[1] - examples.shape[1] // (2 + len(recipe.taps))
    centres = examples[:, -width:].astype(np.float32)
    variances = centres.var(axis=0)
    scales = (variances + 1e-3 * variances.mean() + 1e-12) ** -0.5
    # It takes several examples of a class to show what in the centre is only background.
    typical = np.median(sizes[sizes > 0])
    cues = centres.mean(axis=0), scales, np.array(_CENTRE_SHARE * (1 - 1 / typical) ** 2, "f4")
    block = min(_FITTED_IMAGES, next_power_of_two(len(chosen)))
    padded = round_up(len(chosen), block)
    vectors = pad_rows(map_rows(_vectors, cues, examples, _RANKED_IMAGES), padded)
    fitted = fit_class_slem(
        _KERNEL,
        vectors.reshape(-1, block, vectors.shape[1]),
        pad_rows(labels[chosen], padded, -1).reshape(-1, block),
        max(_REGULARIZATION, _ONE_SHOT_REGULARIZATION / float(typical)),
        classes=len(sizes),
        landmarks=min(MAX_LANDMARKS, len(chosen)),
    )
    leverages = np.zeros(len(labels), np.float32)
    leverages[chosen] = np.asarray(fitted.leverages)[: len(chosen)]
    slem = dataclasses.replace(jax.device_get(fitted), kernel=_KERNEL, leverages=leverages)
    return GistClassifier(*cues, slem, sizes)


def rank_by_gists(
    classifier: GistClassifier,
    gists: Float[Tensor, "queries gist"],
    labels: Int[Tensor, " images"],
    leave_out: Int[Tensor, " queries"],
    top_k: int,
) -> Ranking:
    """A query with an image to `leave_out` is that image, and loses what its label gave it."""
    if gists.shape[1] != classifier.slem.landmarks.shape[1]:
        raise InputError("the queries are not as wide as the gallery; describe both in one way")
    rank_block = functools.partial(_rank, top_k=top_k)
    return map_rows(rank_block, (classifier, labels), (gists, leave_out), _RANKED_IMAGES)


def spread_over_classes(labels: Int[np.ndarray, " images"], count: int) -> np.ndarray:
    """Up to `count` labelled images, taken at random from each class in turn."""
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    by_class = labelled[np.argsort(labels[labelled], kind="stable")]
    turns = np.arange(len(by_class)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[np.argsort(turns, kind="stable")][:count]


@jax.jit
def _vectors(cues: tuple[Array, Array, Array], gists: Array) -> Array:
    mean, scales, share = cues
    whole, centre = jnp.split(gists.astype(jnp.float32), [gists.shape[1] - len(mean)], axis=1)
    whole, centre = unit_length(whole), unit_length((centre - mean) * scales)
    return jnp.hstack([whole * jnp.sqrt(1 - share), centre * jnp.sqrt(share)])


@functools.partial(jax.jit, static_argnames="top_k")
def _rank(gallery: tuple[GistClassifier, Array], block: tuple[Array, Array], top_k: int) -> Ranking:
    (model, labels), (gists, leave_out) = gallery, block
    scores = class_slem_scores(model.slem, _vectors((model.mean, model.scales, model.share), gists))
    leverages = jnp.where(leave_out >= 0, model.slem.leverages[leave_out], 0)
    own = jnp.where(leverages > 0, labels[leave_out], -1)
    scores = left_out_scores(scores, own, leverages)
    sizes = model.sizes - jax.nn.one_hot(own, len(model.sizes))
    usual = jnp.nanmedian(jnp.where(model.sizes > 0, model.sizes, jnp.nan)).clip(1, _AMPLE_EXAMPLES)
    gains = (usual / sizes.clip(1, _AMPLE_EXAMPLES)) ** _SHORTFALL_POWER
    return rank(jnp.where(sizes > 0, 1 - gains * scores, jnp.inf), top_k=top_k)
