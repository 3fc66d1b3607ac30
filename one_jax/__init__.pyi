from .backbones.backbone import Backbone, Features
from .compress.kmeans import fit_kmeans
from .compress.pca import Projection, fit_pca, project
from .compress.pq import Quantizer, decode_pq, encode_pq, fit_pq
from .errors import InputError
from .evaluate.metrics import average_precision, mean_class_accuracy
from .io.checkpoints import load_checkpoint, save_checkpoint
from .io.weights import load_backbone
from .nearest.index import Index, build_index, restrict_index, shard_index
from .nearest.rank import Matches, classify, match_regions, search
from .nearest.scan import Ranking
from .pipeline.describe import describe, describe_cached
from .regions.crop import crop_regions
from .regions.grid import Regions, box_regions, grid_regions, region_weights, stack_regions
from .regions.pool import pool_regions
from .settings import Recipe, preset

__all__ = [
    "Backbone",
    "Features",
    "Index",
    "InputError",
    "Matches",
    "Projection",
    "Quantizer",
    "Ranking",
    "Recipe",
    "Regions",
    "average_precision",
    "box_regions",
    "build_index",
    "classify",
    "crop_regions",
    "decode_pq",
    "describe",
    "describe_cached",
    "encode_pq",
    "fit_kmeans",
    "fit_pca",
    "fit_pq",
    "grid_regions",
    "load_backbone",
    "load_checkpoint",
    "match_regions",
    "mean_class_accuracy",
    "pool_regions",
    "preset",
    "project",
    "region_weights",
    "restrict_index",
    "save_checkpoint",
    "search",
    "shard_index",
    "stack_regions",
]
