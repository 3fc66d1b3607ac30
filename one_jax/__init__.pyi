from .backbones.backbone import Backbone, Features
from .collection.photos import Collection
from .collection.typed_labels import label_photos
from .collection.update import index_folder
from .core.adc import adc_distances
from .core.crop import crop_regions
from .core.kernel_slem import KernelSlem
from .core.kernels import GaussianKernel, PolynomialKernel
from .core.linear_slem import LinearSlem
from .core.nbnn import nbnn_distances
from .core.pca import Projection
from .core.pool import pool_regions
from .core.pq import Quantizer, decode_pq
from .core.ranking import Matches, Ranking
from .core.regions import Regions
from .engine.exemplar_svm import encode_exemplar_svm
from .engine.grid import box_regions, grid_regions, region_weights, stack_regions
from .engine.index import Index, build_index, restrict_index
from .engine.kernel_slem import (
    encode_kernel_slem,
    fit_kernel_slem,
    kernel_slem_similarity,
    retune_kernel_slem,
)
from .engine.kmeans import fit_kmeans
from .engine.linear_slem import (
    encode_linear_slem,
    fit_linear_slem,
    linear_slem_classifiers,
    retune_linear_slem,
)
from .engine.metrics import average_precision, mean_class_accuracy
from .engine.pages import shard_index
from .engine.pca import fit_pca, project
from .engine.pq import encode_pq, fit_pq
from .engine.search import classify, match_regions, search
from .engine.shares import classify_shares, gather_shares, own_share, search_shares
from .errors import InputError
from .io.checkpoints import load_checkpoint, save_checkpoint
from .io.weights import load_backbone
from .model.ask import Prediction, classify_model, search_model
from .model.ask_words import classify_by_names, search_words
from .model.describe import describe
from .model.describe_cached import describe_cached
from .model.fit import fit_labels, fit_model
from .model.model import Model
from .model.pictures import Finding, search_pictures
from .model.recipes import recipe_backbone, recipe_regions
from .model.rerank import SlemReranker, image_vectors, rerank
from .model.stages import QueryWindows, Verification
from .model.words import WordEncoder
from .settings import Recipe, preset

__all__ = [
    "Backbone",
    "Collection",
    "Features",
    "Finding",
    "GaussianKernel",
    "Index",
    "InputError",
    "KernelSlem",
    "LinearSlem",
    "Matches",
    "Model",
    "PolynomialKernel",
    "Prediction",
    "Projection",
    "Quantizer",
    "QueryWindows",
    "Ranking",
    "Recipe",
    "Regions",
    "SlemReranker",
    "Verification",
    "WordEncoder",
    "adc_distances",
    "average_precision",
    "box_regions",
    "build_index",
    "classify",
    "classify_by_names",
    "classify_model",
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
    "fit_labels",
    "fit_linear_slem",
    "fit_model",
    "fit_pca",
    "fit_pq",
    "gather_shares",
    "grid_regions",
    "image_vectors",
    "index_folder",
    "kernel_slem_similarity",
    "label_photos",
    "linear_slem_classifiers",
    "load_backbone",
    "load_checkpoint",
    "match_regions",
    "mean_class_accuracy",
    "nbnn_distances",
    "own_share",
    "pool_regions",
    "preset",
    "project",
    "recipe_backbone",
    "recipe_regions",
    "region_weights",
    "rerank",
    "restrict_index",
    "retune_kernel_slem",
    "retune_linear_slem",
    "save_checkpoint",
    "search",
    "search_model",
    "search_pictures",
    "search_shares",
    "search_words",
    "shard_index",
    "stack_regions",
]
