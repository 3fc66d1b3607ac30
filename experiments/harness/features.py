"""One unit vector an image: the base features of the SLEM slides, and GeM."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from experiments.harness.feature_file import FeatureFile
from experiments.harness.words import fisher_vectors, vocabulary_of
from experiments.harness.workspace import Workspace
from one_jax.backbone_specs import VGG16_TRUNK
from one_jax.backbones.backbone import Backbone
from one_jax.baselines.gem import with_gem
from one_jax.baselines.netvlad import encode_netvlad, load_trunk, read_netvlad, untrained_netvlad
from one_jax.baselines.spoc import with_spoc
from one_jax.baselines.vlad import VLAD_WORDS, encode_vlad
from one_jax.core.linalg import unit_length
from one_jax.errors import InputError
from one_jax.io.images import ImageSource
from one_jax.io.weights import load_backbone
from one_jax.settings import adjusted

BUILT_IN = ("global", "spoc", "gem", "vlad", "fisher", "netvlad")
WITH_WEIGHTS = ("alexnet=FILE", "netvlad=FILE")

_NETVLAD_IMAGES, _NETVLAD_CELLS = 500, 100
# SLEM factorises a square matrix of this side.
_MAX_DIM = 8192


class Named(NamedTuple):
    images: Sequence[ImageSource]
    names: Sequence[str]


def feature_title(kind: str) -> str:
    return "netvlad (untrained)" if kind == "netvlad" else kind


def check_feature(kind: str) -> None:
    """Refuse a bad file now, and not after other columns have been described."""
    name, _, weights = kind.partition("=")
    if name == "alexnet" and not weights:
        raise InputError("AlexNet has no weights to download; give torchvision's as alexnet=FILE")
    if name == "alexnet":
        load_backbone(name, weights=weights)
    elif name == "netvlad" and weights:
        read_netvlad(weights)
    elif kind not in BUILT_IN:
        if not Path(kind).exists():
            known = ", ".join((*BUILT_IN, *WITH_WEIGHTS))
            raise InputError(f"cannot read features from {kind}; use {known}, or FILE.npz")
        FeatureFile(Path(kind))


def base_features(kind: str, workspace: Workspace, *groups: Named) -> list[np.ndarray]:
    """Features of each group. Anything that they need fitted is fitted to the first."""
    name, _, weights = kind.partition("=")
    if kind in ("vlad", "fisher"):
        sifts = [workspace.sift(group.images) for group in groups]
        if kind == "fisher":
            return fisher_vectors(workspace, sifts[0], *sifts)
        vocabulary = vocabulary_of(workspace, sifts[0], VLAD_WORDS)
        return [np.array([encode_vlad(vocabulary, sift) for sift in some]) for some in sifts]
    if kind == "global":
        return [workspace.describe(*group).global_vectors() for group in groups]
    if name == "netvlad":
        return _netvlad(workspace, weights or None, groups)
    if name == "alexnet":
        return _embedded(workspace, load_backbone(name, weights=weights), groups)
    if kind in ("spoc", "gem"):
        last_layer = dataclasses.replace(workspace, recipe=adjusted(workspace.recipe, taps=()))
        pooled = with_spoc if kind == "spoc" else with_gem
        return _embedded(workspace, pooled(last_layer.backbone), groups)
    stored = FeatureFile(Path(kind))
    return [_unit([stored[name][0] for name in group.names]) for group in groups]


def compacted(negatives: np.ndarray, database: np.ndarray, queries: np.ndarray) -> list[np.ndarray]:
    """Long vectors in a basis of their own span, which changes no inner product.

    With more than 8,192 of them, the span is that of a sample without the queries.
    """
    groups = [negatives, database, queries]
    if negatives.shape[1] <= min(_MAX_DIM, count := sum(map(len, groups))):
        return groups
    spanning = np.vstack(groups if count <= _MAX_DIM else groups[:2])
    basis = np.linalg.qr(np.random.default_rng(0).permutation(spanning)[:_MAX_DIM].T)[0]
    return [_unit(vectors @ basis) for vectors in groups]


def _netvlad(
    workspace: Workspace, weights: str | None, groups: Sequence[Named]
) -> list[np.ndarray]:
    trunk, cells = load_trunk(weights), (-1, VGG16_TRUNK.map_width)
    maps = [workspace.embed(trunk, group.images) for group in groups]
    if weights:
        layer = read_netvlad(weights)
    else:
        rng = np.random.default_rng(workspace.seed)
        images = rng.permutation(len(maps[0]))[:_NETVLAD_IMAGES]
        sample = [rng.permutation(maps[0][n].reshape(cells))[:_NETVLAD_CELLS] for n in images]
        layer = untrained_netvlad(jax.random.key(workspace.seed), np.vstack(sample, dtype="f4"))
    return [
        np.array([encode_netvlad(layer, own[n].reshape(cells)) for n in range(len(own))])
        for own in maps
    ]


def _embedded(
    workspace: Workspace, backbone: Backbone, groups: Sequence[Named]
) -> list[np.ndarray]:
    return [_unit(workspace.embed(backbone, group.images)[:][:, 0]) for group in groups]


def _unit(vectors: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    return np.asarray(unit_length(np.array(vectors, np.float32)))
