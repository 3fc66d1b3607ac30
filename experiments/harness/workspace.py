"""A run's recipe, and the cached descriptors and models that follow from it."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from PIL import Image

from experiments.harness.boxes import read_boxes
from experiments.harness.costs import Costs
from experiments.harness.feature_file import FeatureFile
from experiments.harness.own_backbone import import_backbone, names_a_function
from one_jax.backbones.backbone import Backbone
from one_jax.baselines.selective_search import propose_boxes
from one_jax.baselines.sift import MAX_SIDE, extract_sift
from one_jax.core.linalg import unit_length
from one_jax.core.pca import Projection
from one_jax.core.pq import Quantizer
from one_jax.core.regions import Regions
from one_jax.engine.grid import box_regions, grid_regions, stack_regions, unplaced_regions
from one_jax.errors import InputError, TooLittleDataError, option
from one_jax.io.cache import CachedDescriptors, cache_key, entry_path, has_entry, write_entry
from one_jax.io.checkpoints import has_checkpoint, load_checkpoint, save_checkpoint
from one_jax.io.images import ImageSource, pixels_key, read_image
from one_jax.lazy import LazySequence, prefetched
from one_jax.model.compression import fit_projection, fit_quantizer, fitted_recipe
from one_jax.model.describe_cached import describe_cached
from one_jax.model.fit import fit_model
from one_jax.model.model import Model
from one_jax.model.recipes import network_recipe, query_weights, recipe_backbone, recipe_regions
from one_jax.progress import track
from one_jax.settings import DESCRIPTOR_VERSION, Recipe, check_divisible, checkpoint_folder

log = logging.getLogger(__name__)

GRID, SELECTIVE_SEARCH = "grid", "selective-search"

_load_backbone = functools.lru_cache(1)(recipe_backbone)


class Described(NamedTuple):
    descriptors: CachedDescriptors
    regions: Regions
    recipe: Recipe

    def subset(self, images: np.ndarray) -> "Described":
        return Described(
            self.descriptors.subset(images), self.regions.of_images(images), self.recipe
        )

    def weights(self, global_weight: float) -> np.ndarray:
        weights = query_weights(self.recipe, self.regions, global_weight)
        return np.broadcast_to(weights, self.descriptors.shape[:2])

    def global_vectors(self) -> np.ndarray:
        """The backbone's plain embedding: the last layer's, of the whole image."""
        width = self.descriptors.shape[-1] // (1 + len(self.recipe.taps))
        firsts = [self.descriptors[n][0, :width].copy() for n in range(len(self.descriptors))]
        return np.asarray(unit_length(np.array(firsts, np.float32)))


@dataclass
class Workspace:
    """Describes and fits by one recipe, and does nothing that a checkpoint already holds.

    Attributes:
        recipe: the settings.
        fixed: those of them that the user set, which must not shrink to fit the data.
        quantized: whether to use PQ.
        proposals: `grid`, `selective-search`, or the path of a JSON file of boxes.
        weights: a file for the backbone, in place of the published one.
        checkpoints: where caches and models go.
        seed: of PQ's training.
        own_backbone: in place of the one that the recipe names.
        descriptors: from elsewhere, in place of any backbone's.
        costs: what the run has spent.
        fingerprints: of the weights that have described anything, by their network's name.
        fitted: the recipe with the sizes of the latest models.
        region_count: the most regions that an image has had, once any is described.
    """

    recipe: Recipe
    fixed: Collection[str] = ()
    quantized: bool = False
    proposals: str = GRID
    weights: str | None = None
    checkpoints: Path = field(default_factory=checkpoint_folder)
    seed: int = 0
    own_backbone: Backbone | None = None
    descriptors: FeatureFile | None = None
    costs: Costs = field(default_factory=Costs)
    fingerprints: dict[str, str] = field(default_factory=dict)
    fitted: Recipe | None = None
    region_count: int | None = None

    def check(self) -> None:
        """Refuse now what would otherwise fail only after the images are described."""
        if self.proposals not in (GRID, SELECTIVE_SEARCH) and not Path(self.proposals).is_file():
            raise InputError(
                f"proposals={self.proposals!r} is unknown; "
                f"use {GRID}, {SELECTIVE_SEARCH} or a JSON file of boxes"
            )
        dim, segments = self.recipe.dim, self.recipe.segments
        if self.quantized and dim and "dim" in self.fixed:
            check_divisible(dim, segments if "segments" in self.fixed else min(segments, dim))

    @property
    def backbone(self) -> Backbone:
        if self.descriptors:
            raise InputError(f"this needs a backbone; leave {option('descriptors')} out")
        name = self.recipe.backbone
        own = import_backbone(name) if names_a_function(name) else self.own_backbone
        if own and (names_a_function(name) or own.name == name):
            size = self.recipe.image_size if "image_size" in self.fixed else own.size
            return dataclasses.replace(own, size=size)
        return _load_backbone(network_recipe(self.recipe), self.weights)

    def describe(self, images: Sequence[ImageSource], names: Sequence[str]) -> Described:
        if self.descriptors:
            cached = self._imported(self.descriptors, names)
            regions = unplaced_regions(np.ones(cached.shape[1], bool))
        else:
            with self.costs.stage("describe"):
                backbone, regions = self.backbone, self._regions(images, names)
            cached = self._described(backbone, images, regions)
        self.region_count = max(len(regions), self.region_count or 0)
        return Described(cached, regions, self.recipe)

    def embed(self, backbone: Backbone, images: Sequence[ImageSource]) -> CachedDescriptors:
        """`[images, 1, dim]`: some other network's descriptor of each whole image."""
        return self._described(backbone, images, grid_regions(layers=1))

    def sift(self, images: Sequence[ImageSource]) -> Sequence[np.ndarray]:
        with self.costs.stage("describe"):
            return self._per_image("SIFT", images, extract_sift)

    def fit(self, training: Described) -> tuple[Projection, Quantizer | None]:
        recipe, (descriptors, regions, _) = self.recipe, training
        options: dict[str, Any] = {"mask": regions.mask, "fixed": self.fixed}
        sized = recipe.dim, "dim" in self.fixed, self.quantized and recipe.segments
        scaled = recipe.standardize, recipe.whitening, recipe.shrinkage, recipe.root
        pca = cache_key(*descriptors.keys, *sized, *scaled)
        shape = recipe.segments, recipe.codewords, recipe.interleave
        pq = cache_key(pca, *shape, "segments" in self.fixed, "codewords" in self.fixed, self.seed)
        quantizer = None
        with self.costs.stage("fit"):
            projection = self.remembered(
                f"pca-{pca}",
                lambda: fit_projection(recipe, descriptors, quantized=self.quantized, **options),
            )
            if self.quantized:
                if "segments" in self.fixed and recipe.segments > projection.dim:
                    raise TooLittleDataError(
                        f"segments={recipe.segments} is more than the data's {projection.dim} "
                        f"dimensions; use at most {projection.dim}"
                    )
                quantizer = self.remembered(
                    f"pq-{pq}",
                    lambda: fit_quantizer(
                        recipe, projection, descriptors, seed=self.seed, progress=True, **options
                    ),
                )
        self._note_sizes(fitted_recipe(recipe, projection, quantizer))
        return projection, quantizer

    def model(self, gallery: Described, training: Described) -> Model:
        """Without labels. Its projection and quantizer are fitted to `training`."""
        projection, quantizer = self.fit(training)
        with self.costs.stage("quantise"):
            model = fit_model(
                gallery.descriptors,
                recipe=self.recipe,
                regions=gallery.regions,
                projection=projection,
                quantizer=quantizer,
                quantize=self.quantized,
            )
        self.costs.index_bytes = model.index.rows.nbytes
        return model

    def remembered(self, name: str, fit: Callable[[], Any]) -> Any:
        """The model of that name, fitted and stored if there is no such checkpoint."""
        path = self.checkpoints / "models" / name
        if not has_checkpoint(path):
            save_checkpoint(path, fit())
        return load_checkpoint(path)

    def shrunk(self) -> dict[str, tuple[int, int]]:
        """Each size that there was too little data for: as it was asked for, and as fitted."""
        asked, used = (
            dataclasses.asdict(self.recipe),
            dataclasses.asdict(self.fitted or self.recipe),
        )
        return {
            key: (asked[key], used[key]) for key in asked if asked[key] not in (used[key], None)
        }

    def _described(
        self, backbone: Backbone, images: Sequence[ImageSource], regions: Regions
    ) -> CachedDescriptors:
        self.fingerprints[backbone.name] = backbone.fingerprint
        with self.costs.stage("describe"):
            return describe_cached(
                backbone, images, regions, checkpoints=self.checkpoints, progress=True
            )

    def _imported(self, file: FeatureFile, names: Sequence[str]) -> CachedDescriptors:
        """In the cache, their contents name the models that are fitted to them."""
        paths, folder = [], self.checkpoints / "descriptors" / "imported"
        for own in map(file.__getitem__, names):
            paths.append([path := entry_path(folder, cache_key(own, own.shape))])
            if not has_entry(path):
                write_entry(path, own)
        self.fingerprints.setdefault(file.path.name, cache_key(*(path.stem for (path,) in paths)))
        return CachedDescriptors(paths)

    def _note_sizes(self, fitted: Recipe) -> None:
        if fitted != self.fitted:
            self.fitted = fitted
            for name, (asked, used) in self.shrunk().items():
                log.info("%s shrinks from %d to %d to fit the data", name, asked, used)

    def _regions(self, images: Sequence[ImageSource], names: Sequence[str]) -> Regions:
        grid = recipe_regions(self.recipe)
        if self.proposals == GRID:
            return grid
        # As many boxes as the grid has, and as many of them turned.
        count, rotated = (int(((grid.passes == turn) & (grid.layers > 0)).sum()) for turn in (0, 1))
        boxes: Sequence[np.ndarray]
        if self.proposals == SELECTIVE_SEARCH:
            propose = functools.partial(propose_boxes, count=count)
            boxes = self._per_image(f"{count} proposals", images, propose)
        else:
            boxes = read_boxes(Path(self.proposals), images, names)
        own = stack_regions([box_regions(b, rotated=rotated, pooled=grid.pooled) for b in boxes])
        # Proposals take the place of the whole image's grid. Tiles keep theirs.
        tiled = np.flatnonzero(grid.tiles)
        tiles = jax.tree.map(lambda leaf: leaf[np.tile(tiled, (len(boxes), 1))], grid)
        return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), own, tiles)

    def _per_image(
        self, kind: str, images: Sequence[ImageSource], extract: Callable[[Image.Image], np.ndarray]
    ) -> LazySequence:
        folder = self.checkpoints / "descriptors" / cache_key(DESCRIPTOR_VERSION, kind)

        def ensure(image: ImageSource) -> Path:
            path = entry_path(folder, pixels_key(image))
            if not has_entry(path):
                write_entry(path, extract(read_image(image, at_least=MAX_SIDE).image))
            return path

        workers = os.cpu_count() or 1
        made = prefetched(ensure, images, workers=workers, ahead=2 * workers)
        paths = list(track(made, len(images), f"finding {kind} in", show=True))
        return LazySequence(len(paths), lambda image: np.load(paths[image]))
