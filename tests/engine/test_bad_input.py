import dataclasses

import jax
import numpy as np
import pytest

import one_jax as oj
from one_jax.engine.index import build_index, restrict_index
from one_jax.engine.search import classify, match_regions, search
from one_jax.errors import InputError

GALLERY = np.random.default_rng(0).normal(size=(6, 5, 16))
QUERIES = GALLERY[:2, :3]


@pytest.mark.parametrize("rank", [search, classify])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": QUERIES[0, 0]}, r"give \[queries, regions, dim\]"),
        ({"queries": QUERIES[:0]}, r"give \[queries, regions, dim\]"),
        ({"queries": QUERIES[..., :8]}, "8 dimensions, but the database has 16"),
        ({"queries": QUERIES * np.nan}, "NaN"),
        ({"top_k": 0}, "top_k=0"),
        ({"weights": np.ones(4)}, r"weights has shape \(4,\)"),
        ({"weights": np.zeros(3)}, "not all 0"),
        ({"weights": [1, -1, 1]}, "not negative"),
        ({"weights": [1, np.nan, 1]}, "finite"),
        ({"candidates": []}, "one or more image ids"),
        ({"candidates": [0.5]}, "one or more image ids"),
        ({"candidates": [6]}, "0 to 5"),
        ({"candidates": [-1]}, "0 to 5"),
        ({"leave_out": [0, 6]}, "0 to 5"),
        ({"leave_out": [0, 1, 2]}, r"leave_out has shape \(3,\)"),
        ({"adc": "fast"}, "use one of auto, decode"),
        ({"precision": "half"}, "use one of auto, float32"),
    ],
)
def test_bad_arguments_name_cause_and_remedy(rank, options, message):
    with pytest.raises(InputError, match=message):
        rank(build_index(GALLERY, labels=np.arange(6)), **{"queries": QUERIES} | options)


def test_matching_checks_its_candidates():
    with pytest.raises(InputError, match="0 to 5"):
        match_regions(build_index(GALLERY), QUERIES, candidates=[6])


def test_nothing_to_find():
    index = build_index(GALLERY)
    with pytest.raises(InputError, match="no images to find"):
        search(restrict_index(index, np.zeros(5, bool)), QUERIES)
    with pytest.raises(InputError, match="no images to find"):
        search(index, QUERIES, candidates=[3], leave_out=3)
    with pytest.raises(InputError, match="no labelled images"):
        classify(index, QUERIES)


@pytest.mark.parametrize(
    ("descriptors", "options", "message"),
    [
        (GALLERY[:0], {}, "the database is empty"),
        (GALLERY[0], {}, r"give \[images, regions, dim\]"),
        (GALLERY * np.inf, {}, "NaN or infinity"),
        (GALLERY, {"labels": [0, 1]}, "each of the 6 images"),
        (GALLERY, {"labels": [0, 1, 2, 3, 4, -2]}, "out of range"),
        (GALLERY, {"mask": np.ones(4, bool)}, r"mask has shape \(4,\)"),
    ],
)
def test_bad_databases(descriptors, options, message):
    with pytest.raises(InputError, match=message):
        build_index(descriptors, **options)


def test_an_error_names_the_row_that_is_not_finite():
    gallery = np.random.default_rng(0).normal(size=(4000, 5, 4))
    gallery[3500, 2, 1] = np.nan
    calls = (
        build_index,
        oj.fit_pca,
        lambda spoilt: search(build_index(gallery[:6]), spoilt),
        lambda spoilt: oj.fit_pq(jax.random.key(0), spoilt, segments=2, codewords=2),
        lambda spoilt: oj.fit_linear_slem(spoilt[:, 2]),
    )
    for call in calls:
        with pytest.raises(InputError, match="row 3500"):
            call(gallery)


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["host", "jit"])
def test_labels_may_have_large_gaps(transform):
    labels = np.array([7, 2_000_000_000, -1, 7, 123_456_789, 2_000_000_000])
    dense = classify(build_index(GALLERY, labels=[0, 2, -1, 0, 1, 2]), QUERIES, top_k=3)
    rank = transform(lambda index: classify(index, QUERIES, top_k=3))
    found = rank(build_index(GALLERY, labels=labels))
    np.testing.assert_array_equal(found.ids, np.unique(labels)[1:][dense.ids])
    np.testing.assert_allclose(found.distances, dense.distances, atol=1e-4)


@pytest.mark.parametrize("label", [np.int64(2**32), np.uint64(2**63 + 1), 2**70])
def test_labels_beyond_32_bits_are_refused(label):
    with pytest.raises(InputError, match=r"np\.unique"):
        build_index(GALLERY, labels=np.array([label] * 6))


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(oj.Recipe)][2:])
@pytest.mark.parametrize("value", [2.5, np.inf, np.nan, "2", -1])
def test_a_setting_of_the_wrong_kind_is_refused_by_name(name, value):
    if (name, value) != ("shrinkage", 2.5):
        with pytest.raises(InputError, match=name):
            oj.preset("fast", **{name: [value] if name == "taps" else value})
