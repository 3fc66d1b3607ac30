"""The scan under `jit` and `vmap`, and what makes it compile."""

import functools

import jax
import numpy as np
import pytest

from one_jax.engine.index import build_index, restrict_index
from one_jax.engine.search import classify, match_regions, search
from tests.engine.brute_force import (
    CLASSES,
    FORMS,
    QUERIES,
    QUERY_REGIONS,
    REGIONS,
    assert_ranks,
    database,
    group_distances,
    region_distances,
)

IMAGES = 20
LABELS = np.arange(IMAGES) % CLASSES


@pytest.mark.parametrize("name", ["float32", "decode", "tables", "bytes"])
def test_jit_with_every_argument_traced(name):
    coded, form = FORMS[name]
    index, gallery, queries = database(0, coded=coded, images=IMAGES, labels=LABELS)
    options = {
        "weights": np.arange(QUERY_REGIONS, dtype=np.float32),
        "candidates": np.array([19, 2, 5, 7, 11, 0, 14]),
        "leave_out": np.array([2, -1, 19]),
    }
    for rank, labels in (search, None), (classify, LABELS):
        found = jax.jit(functools.partial(rank, top_k=3, **form))(index, queries, **options)
        assert_ranks(found, group_distances(gallery, queries, labels=labels, **options), 3)


def test_jit_of_building_and_matching():
    _, gallery, queries = database(0, coded=False, images=IMAGES)
    found = jax.jit(lambda *pair: match_regions(build_index(pair[0]), pair[1]))(gallery, queries)
    np.testing.assert_array_equal(found.regions, region_distances(gallery, queries).argmin(axis=3))


@pytest.mark.parametrize("coded", [False, True])
def test_vmap_over_queries_with_the_index_closed_over(coded):
    index, gallery, queries = database(0, coded=coded, images=IMAGES, labels=LABELS)
    for rank, labels in (search, None), (classify, LABELS):
        found = jax.vmap(functools.partial(rank, index, top_k=3))(queries)
        assert_ranks(found, group_distances(gallery, queries, labels=labels), 3)


def test_vmap_over_masks():
    index, gallery, queries = database(0, coded=False, images=IMAGES)
    masks = np.tri(REGIONS, dtype=bool)
    found = jax.vmap(lambda mask: search(restrict_index(index, mask), queries, top_k=3))(masks)
    for number, mask in enumerate(masks):
        one = jax.tree.map(lambda part, number=number: part[number], found)
        assert_ranks(one, group_distances(gallery, queries, mask=mask), 3)


@pytest.mark.parametrize(("coded", "form"), FORMS.values(), ids=FORMS)
def test_new_sizes_compile_nothing(coded, form, compilations):
    def run(images, queries, top_k):
        labels = np.arange(images) % (CLASSES + images % 3)
        index, _, every = database(0, coded=coded, images=images, labels=labels)
        for candidates in None, np.arange(images - 7):
            search(
                index,
                every[np.arange(queries) % QUERIES],
                top_k=top_k,
                candidates=candidates,
                **form,
            )
            classify(index, every[np.arange(queries) % QUERIES], candidates=candidates, **form)

    run(150, 3, 5)
    with compilations() as compiled:
        run(131, 4, 2)
        run(301, 3, 7)
    assert compiled == []
