"""Classifies by class SLEM on each image's gist: its global descriptor and its central regions.

A gist is not projected, since whitening magnifies what tells images apart within a class too.
"""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Rows, unit_length
from one_jax.exemplar.class_slem import (
    ClassSlem,
    class_slem_scores,
    fit_class_slem,
    left_out_scores,
)
from one_jax.exemplar.kernels import GaussianKernel
from one_jax.regions.grid import FIRST_FINE_TILE, GLOBAL_LAYER, Regions
from one_jax.settings import Recipe

# Beyond these, examples are sampled evenly from the classes. Time grows by the landmarks' square.
MAX_EXAMPLES, MAX_LANDMARKS = 2**15, 2**12
MAX_CLASSES = MAX_LANDMARKS // 2

_CENTRE_DEVIATION = 0.1
_CENTRE_SHARE = 0.3
_KERNEL = GaussianKernel(0.5)
_REGULARIZATION, _ONE_SHOT_REGULARIZATION = 0.05, 0.3
# Few examples cover little of a class, so its scores fall short by about this power of their count.
_SHORTFALL_POWER, _AMPLE_EXAMPLES = 0.3, 64
_IMAGES_PER_READ = 128


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GistClassifier:
    """What was fitted to some labelled gists.

    Attributes:
        mean: of the examples' centres.
        scales: standardise a centre.
        share: the centre's part in the similarity of two images.
        slem: its leverages are in the order of the labels that were given.
        sizes: how many examples each class has.
    """

    mean: Float[np.ndarray, " width"]
    scales: Float[np.ndarray, " width"]
    share: Float[np.ndarray, ""]
    slem: ClassSlem
    sizes: Int[np.ndarray, " classes"]


def make_gists(
    recipe: Recipe, regions: Regions, descriptors: Rows
) -> Float[np.ndarray, "images gist"]:
    """The mean of the passes' global descriptors, then a mean of small, central regions."""
    near, far = regions.boxes[..., :2], regions.boxes[..., 2:]
    off_centre = np.square((near + far - 1) / 2).sum(axis=-1) / _CENTRE_DEVIATION**2
    central = np.exp(-off_centre / 2) / np.square((far - near).prod(axis=-1))
    wholes = regions.layers == regions.layers[..., :1]
    weights = np.stack([wholes, central * (regions.layers > GLOBAL_LAYER)], axis=-2, dtype="f4")
    # Most fine tiles miss the subject.
    weights *= (regions.tiles < FIRST_FINE_TILE)[..., None, :]
    weights /= weights.sum(axis=-1, keepdims=True)
    weights = np.broadcast_to(weights, (len(descriptors), *weights.shape[-2:]))
    reads = (slice(n, n + _IMAGES_PER_READ) for n in range(0, len(descriptors), _IMAGES_PER_READ))
    means = np.concatenate([weights[r] @ np.asarray(descriptors[r], np.float32) for r in reads])
    last_layer = descriptors.shape[-1] // (1 + len(recipe.taps))
    return np.hstack([means[:, 0, :last_layer], means[:, 1]]).astype(np.float16)


def fit_gist_classifier(
    recipe: Recipe, gists: Rows, labels: Int[np.ndarray, " images"]
) -> GistClassifier:
    """Images with the label -1 are passed over."""
    chosen = spread_over_classes(labels, MAX_EXAMPLES)
    examples = gists[np.sort(chosen)][chosen.argsort().argsort()]
    sizes = np.bincount(labels[chosen], minlength=labels.max() + 1)
    width = examples.shape[1] - examples.shape[1] // (2 + len(recipe.taps))
    centres = examples[:, -width:].astype(np.float32)
    variances = centres.var(axis=0)
    scales = (variances + 1e-3 * variances.mean() + 1e-12) ** -0.5
    # It takes several examples of a class to show what in the centre is only background.
    typical = np.median(sizes[sizes > 0])
    share = np.array(_CENTRE_SHARE * (1 - 1 / typical) ** 2, np.float32)
    mean = centres.mean(axis=0)
    slem = fit_class_slem(
        _vectors(examples, mean, scales, share),
        labels[chosen],
        _KERNEL,
        regularization=max(_REGULARIZATION, _ONE_SHOT_REGULARIZATION / typical),
        landmarks=MAX_LANDMARKS,
    )
    leverages = np.zeros(len(labels), np.float32)
    leverages[chosen] = slem.leverages
    slem = ClassSlem(slem.kernel, slem.landmarks, slem.coefficients, leverages)
    return GistClassifier(mean, scales, share, slem, sizes)


def gist_distances(
    model: GistClassifier, gists: Float[np.ndarray, "queries gist"]
) -> Float[np.ndarray, "queries classes"]:
    """About 0 to the class of a typical member, and about 1 to any other."""
    return _distances(_scores(model, gists), model.sizes, model.sizes)


def left_out_distances(
    model: GistClassifier, gists: Rows, labels: np.ndarray, images: Int[np.ndarray, " queries"]
) -> Float[np.ndarray, "queries classes"]:
    """The same for some of the images that were fitted to, each without its own label."""
    own, leverages = labels[images], np.asarray(model.slem.leverages)[images]
    scores = left_out_scores(_scores(model, gists[images]), own, leverages)
    fitted = (own[:, None] == np.arange(len(model.sizes))) & (leverages[:, None] > 0)
    return _distances(scores, model.sizes - fitted, model.sizes)


def spread_over_classes(labels: Int[np.ndarray, " images"], count: int) -> np.ndarray:
    """Up to `count` labelled images, taken at random from each class in turn."""
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    by_class = labelled[np.argsort(labels[labelled], kind="stable")]
    turns = np.arange(len(by_class)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[np.argsort(turns, kind="stable")][:count]


def _vectors(
    gists: np.ndarray, mean: np.ndarray, scales: np.ndarray, share: np.ndarray
) -> np.ndarray:
    whole, centre = np.split(gists.astype(np.float32), [-len(mean)], axis=1)
    whole, centre = unit_length(whole), unit_length((centre - mean) * scales)
    return np.hstack([whole * np.sqrt(1 - share), centre * np.sqrt(share)])


def _scores(model: GistClassifier, gists: np.ndarray) -> np.ndarray:
    vectors = _vectors(gists, model.mean, model.scales, model.share)
    return np.asarray(class_slem_scores(model.slem, vectors))


def _distances(scores: np.ndarray, sizes: np.ndarray, all_sizes: np.ndarray) -> np.ndarray:
    usual = min(np.median(all_sizes[all_sizes > 0]), _AMPLE_EXAMPLES)
    gains = (usual / sizes.clip(1, _AMPLE_EXAMPLES)) ** _SHORTFALL_POWER
    return np.where(sizes > 0, 1 - gains * scores, np.inf).astype(np.float32)
