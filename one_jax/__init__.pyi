from .backbones.backbone import Backbone, Features
from .collection.photos import Collection
from .collection.update import index_folder
from .compress.kmeans import fit_kmeans
from .compress.pca import Projection, fit_pca, project
from .compress.pq import Quantizer, decode_pq, encode_pq, fit_pq
from .errors import InputError
from .evaluate.metrics import average_precision, mean_class_accuracy
from .exemplar.exemplar_svm import encode_exemplar_svm
from .exemplar.kernel_slem import (
    KernelSlem,
    encode_kernel_slem,
    fit_kernel_slem,
    kernel_slem_similarity,
    retune_kernel_slem,
)
from .exemplar.kernels import GaussianKernel, PolynomialKernel
from .exemplar.linear_slem import (
    LinearSlem,
    encode_linear_slem,
    fit_linear_slem,
    linear_slem_classifiers,
    retune_linear_slem,
)
from .io.checkpoints import load_checkpoint, save_checkpoint
from .io.weights import load_backbone
from .nearest.index import Index, build_index, restrict_index, shard_index
from .nearest.rank import Matches, classify, match_regions, search
from .nearest.scan import Ranking
from .nearest.shares import classify_shares, gather_shares, own_share, search_shares
from .pipeline.describe import describe, describe_cached
from .pipeline.rerank import image_vectors, rerank
from .regions.crop import crop_regions
from .regions.grid import Regions, box_regions, grid_regions, region_weights, stack_regions
from .regions.pool import pool_regions
from .settings import Recipe, preset

__all__ = [
    "Backbone",
    "Collection",
    "Features",
    "GaussianKernel",
    "Index",
    "InputError",
    "KernelSlem",
    "LinearSlem",
    "Matches",
    "PolynomialKernel",
    "Projection",
    "Quantizer",
    "Ranking",
    "Recipe",
    "Regions",
    "average_precision",
    "box_regions",
    "build_index",
    "classify",
    "classify_shares",
    "crop_regions",
    "decode_pq",
    "describe",
    "describe_cached",
    "encode_exemplar_svm",
    "encode_kernel_slem",
    "encode_linear_slem",
    "encode_pq",
    "fit_kernel_slem",
    "fit_kmeans",
    "fit_linear_slem",
    "fit_pca",
    "fit_pq",
    "gather_shares",
    "grid_regions",
    "image_vectors",
    "index_folder",
    "kernel_slem_similarity",
    "linear_slem_classifiers",
    "load_backbone",
    "load_checkpoint",
    "match_regions",
    "mean_class_accuracy",
    "own_share",
    "pool_regions",
    "preset",
    "project",
    "region_weights",
    "rerank",
    "restrict_index",
    "retune_kernel_slem",
    "retune_linear_slem",
    "save_checkpoint",
    "search",
    "search_shares",
    "shard_index",
    "stack_regions",
]
