import faiss
import jax
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

import one_jax as oj
from one_jax.core.pq import unpack_codes
from one_jax.engine.kmeans import nearest_centroids
from one_jax.engine.pq import pack_codes

KEY = jax.random.key(0)


def vectors(count, dim, seed=0):
    noise = np.random.default_rng(seed).normal(size=(count, dim))
    return (noise * np.geomspace(1, 0.2, dim)).astype(np.float32)


@pytest.mark.parametrize(("count", "clusters"), [(1, 1), (700, 37), (5000, 300)])
def test_assignment_equals_scikit_learns(count, clusters):
    points, centroids = vectors(count, 6), vectors(clusters, 6, seed=1)
    expected = pairwise_distances_argmin(points, centroids)
    np.testing.assert_array_equal(nearest_centroids(centroids, points), expected)


def test_each_iteration_is_lloyds():
    points = vectors(500, 4)
    start, found = (oj.fit_kmeans(KEY, points, clusters=7, iterations=n) for n in (0, 5))
    peer = KMeans(7, init=np.asarray(start), n_init=1, max_iter=5, tol=0).fit(points)
    np.testing.assert_allclose(found, peer.cluster_centers_, atol=1e-5)


def test_an_empty_cluster_restarts_at_an_outlier():
    points = np.vstack([np.zeros((200, 3)), np.eye(3)])
    centroids = np.asarray(oj.fit_kmeans(KEY, points, clusters=4))
    np.testing.assert_allclose(centroids[nearest_centroids(centroids, points)], points, atol=1e-6)


@pytest.mark.parametrize("interleave", [True, False])
def test_codes_are_the_nearest_codewords_of_their_segments(interleave):
    points = vectors(300, 12)
    quantizer = oj.fit_pq(KEY, points, segments=3, codewords=8, interleave=interleave)
    codes = oj.encode_pq(quantizer, points)
    decoded = np.asarray(oj.decode_pq(quantizer, codes))
    for segment, codebook in enumerate(np.asarray(quantizer.codebooks)):
        own = slice(segment, None, 3) if interleave else slice(4 * segment, 4 * segment + 4)
        expected = pairwise_distances_argmin(points[:, own], codebook)
        np.testing.assert_array_equal(codes[:, segment], expected)
        np.testing.assert_array_equal(decoded[:, own], codebook[expected])


def test_the_error_is_within_two_percent_of_faiss():
    training, unseen = vectors(4000, 16), vectors(4000, 16, seed=1)
    quantizer = oj.fit_pq(KEY, training, segments=4, codewords=64, interleave=False)
    peer = faiss.ProductQuantizer(16, 4, 6)
    peer.train(training)
    ours = oj.decode_pq(quantizer, oj.encode_pq(quantizer, unseen))
    theirs = peer.decode(peer.compute_codes(unseen))
    assert np.square(ours - unseen).sum() < 1.02 * np.square(theirs - unseen).sum()


def test_fitting_and_encoding_work_under_jit_and_vmap():
    def round_trip(points):
        quantizer = oj.fit_pq(KEY, points, segments=2, codewords=4)
        return oj.decode_pq(quantizer, oj.encode_pq(quantizer, points))

    sets = vectors(120, 4).reshape(2, 60, 4)
    expected = list(map(round_trip, sets))
    np.testing.assert_allclose(jax.jit(jax.vmap(round_trip))(sets), expected, atol=1e-5)


@pytest.mark.parametrize("segments", [1, 5, 32])
@pytest.mark.parametrize(("codewords", "bits"), [(256, 8), (257, 12), (4096, 12)])
def test_packing_loses_nothing(segments, codewords, bits):
    codes = np.random.default_rng(0).integers(codewords, size=(9, 7, segments))
    packed = pack_codes(codes, codewords)
    assert packed.shape[-1] == -(-segments * bits // 8)
    np.testing.assert_array_equal(unpack_codes(packed, segments), codes)


@pytest.mark.parametrize(
    ("points", "options", "cause"),
    [
        (vectors(20, 10), {"segments": 4}, "use 8 or 12"),
        (vectors(20, 8), {"codewords": 21}, "at most 20"),
        (vectors(20, 8), {"codewords": 5000}, "1 to 4096"),
        (vectors(20, 8) * np.nan, {}, "NaN"),
        (vectors(20, 8), {"mask": np.arange(20) < 3}, "at most 3"),
        (vectors(20, 8), {"mask": np.ones(7, bool)}, "mask has shape"),
    ],
)
def test_bad_input(points, options, cause):
    with pytest.raises(oj.InputError, match=cause):
        oj.fit_pq(KEY, points, **{"segments": 2, "codewords": 4} | options)


def test_sharing_searches_among_many_centroids_costs_under_a_percent():
    points = vectors(8000, 8)
    start, found = (
        np.asarray(oj.fit_kmeans(KEY, points, clusters=1030, iterations=n)) for n in (0, 25)
    )
    peer = KMeans(1030, init=start, n_init=1, max_iter=25, tol=0).fit(points)
    assert np.square(points - found[nearest_centroids(found, points)]).sum() < 1.01 * peer.inertia_


@pytest.mark.parametrize("images", [20, 400])  # The second is more than two codewords train on.
def test_masked_vectors_are_left_out(images):
    points = vectors(images * 3, 4).reshape(images, 3, 4)
    mask = np.random.default_rng(0).random((images, 3)) < 0.3
    spoilt = np.where(mask[..., None], points, np.nan)

    def fit(points, mask, codewords=2):
        return oj.fit_pq(KEY, points, segments=2, codewords=codewords, mask=mask).codebooks

    mean = fit(spoilt, mask, codewords=1)[:, 0].T.ravel()
    np.testing.assert_allclose(mean, points[mask].mean(axis=0), atol=1e-5 if images == 20 else 0.1)
    expected = fit(spoilt, mask)
    for traced in jax.jit(fit)(spoilt, mask), jax.jit(lambda x: fit(x, mask))(spoilt):
        np.testing.assert_allclose(traced, expected, atol=1e-5)
    np.testing.assert_array_equal(fit(points, np.ones(3, bool)), fit(points, None))
    if images == 20:
        np.testing.assert_array_equal(expected, fit(points[mask], None))
