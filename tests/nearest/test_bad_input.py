import numpy as np
import pytest

from one_jax.errors import InputError
from one_jax.nearest.index import build_index, restrict_index
from one_jax.nearest.rank import classify, match_regions, search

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
