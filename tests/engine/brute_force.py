"""Nearest-region distances in float64 NumPy, straight from their definition."""

import numpy as np

from one_jax.core.pq import Quantizer
from one_jax.engine.index import build_index

IMAGES, REGIONS, DIM = 150, 5, 16
QUERIES, QUERY_REGIONS, CLASSES = 3, 4, 12


def region_distances(gallery, queries, mask=True):
    """`[queries, images, query regions, regions]`."""
    gaps = np.float64(queries)[:, None, :, None] - np.float64(gallery)[None, :, None]
    kept = np.broadcast_to(mask, gallery.shape[:2])
    return np.where(kept[None, :, None], np.square(gaps).sum(axis=-1), np.inf)


def group_distances(
    gallery, queries, *, labels=None, mask=True, weights=1.0, candidates=None, leave_out=-1
):
    """`[queries, groups]`. Without labels, each image is a group."""
    ids = np.arange(len(gallery))
    labels = ids if labels is None else labels
    minima = region_distances(gallery, queries, mask).min(axis=3)
    minima[:, ~np.isin(ids, ids if candidates is None else candidates)] = np.inf
    minima[np.broadcast_to(leave_out, len(queries))[:, None] == ids] = np.inf
    groups = [minima[:, labels == g].min(axis=1, initial=np.inf) for g in range(labels.max() + 1)]
    shares = np.broadcast_to(weights, queries.shape[:2])[:, None]
    return (np.where(shares > 0, np.stack(groups, axis=1), 0) * shares).sum(2) / shares.sum(2)


def assert_ranks(ranking, distances, top_k):
    order = np.argsort(distances, axis=1, kind="stable")[:, :top_k]
    np.testing.assert_array_equal(ranking.ids, order)
    expected = np.take_along_axis(distances, order, axis=1)
    np.testing.assert_allclose(ranking.distances, expected, rtol=1e-4, atol=1e-4)


def database(seed, *, coded, images=IMAGES, segments=4, codewords=20, interleave=True, **options):
    """An index, the vectors that it stands for, and queries."""
    rng = np.random.default_rng(seed)
    queries = rng.normal(size=(QUERIES, QUERY_REGIONS, DIM)).astype(np.float32)
    if not coded:
        gallery = rng.normal(size=(images, REGIONS, DIM)).astype(np.float32)
        return build_index(gallery, **options), gallery, queries
    codebooks = rng.normal(size=(segments, codewords, DIM // segments)).astype(np.float32)
    parts = codebooks[
        np.arange(segments), rng.integers(codewords, size=(images, REGIONS, segments))
    ]
    gallery = (parts.swapaxes(2, 3) if interleave else parts).reshape(images, REGIONS, DIM)
    index = build_index(gallery, quantizer=Quantizer(codebooks, interleave), **options)
    return index, gallery, queries


# Every way of scanning: whether the rows are codes, and the arguments that choose it.
FORMS = {
    "float32": (False, {"precision": "float32"}),
    "bfloat16": (False, {"precision": "bfloat16"}),
    "decode": (True, {"adc": "decode", "precision": "float32"}),
    "decode-bfloat16": (True, {"adc": "decode", "precision": "bfloat16"}),
    "tables": (True, {"adc": "tables"}),
    "bytes": (True, {"adc": "bytes"}),
}
