"""The engine's tuned code gives the core's answers, and the core gives brute force's."""

import jax
import numpy as np
import pytest

import one_jax as oj
from one_jax.core import kmeans, pq
from tests.engine.brute_force import FORMS, IMAGES, REGIONS, assert_ranks, database, group_distances


@pytest.mark.parametrize(("coded", "form"), FORMS.values(), ids=FORMS)
def test_every_scan_ranks_as_the_cores_distance_does(coded, form):
    rng = np.random.default_rng(1)
    mask, weights = rng.random((IMAGES, REGIONS)) < 0.7, np.float32([1, 0, 2, 3])
    index, gallery, queries = database(3, coded=coded, mask=mask)

    def distances(query):
        if coded:
            return oj.adc_distances(query, index.rows, index.quantizer, weights=weights, mask=mask)
        return oj.nbnn_distances(query, gallery, weights=weights, mask=mask)

    expected = np.asarray(jax.vmap(distances)(queries))
    brute = group_distances(gallery, queries, weights=weights, mask=mask)
    np.testing.assert_allclose(expected, brute, rtol=1e-4)
    assert_ranks(oj.search(index, queries, top_k=7, weights=weights, **form), expected, 7)


def test_tuned_training_and_encoding():
    key, vectors = jax.random.key(0), np.random.default_rng(0).normal(size=(300, 8)).astype("f4")
    expected = kmeans.fit_kmeans(key, vectors, clusters=20)
    np.testing.assert_allclose(oj.fit_kmeans(key, vectors, clusters=20), expected, atol=1e-5)
    quantizer = oj.fit_pq(key, vectors, segments=2, codewords=20)
    np.testing.assert_array_equal(
        oj.encode_pq(quantizer, vectors), pq.encode_pq(quantizer, vectors)
    )


def test_shapes_that_would_broadcast_are_refused():
    index, gallery, queries = database(0, coded=True)
    with pytest.raises(oj.InputError, match="vmap"):
        oj.nbnn_distances(queries, gallery)
    with pytest.raises(oj.InputError, match=r"\[regions, 16\]"):
        oj.adc_distances(queries[0, :, :8], index.rows, index.quantizer)
