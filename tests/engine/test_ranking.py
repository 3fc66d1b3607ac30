"""Every form of the scan ranks as the brute force does."""

import dataclasses

import jax
import numpy as np
import pytest

from one_jax.core.pq import Quantizer
from one_jax.engine.index import build_index, restrict_index
from one_jax.engine.nearest import nearest_images
from one_jax.engine.pages import shard_index
from one_jax.engine.pca import fit_pca, project
from one_jax.engine.search import classify, match_regions, search
from one_jax.store.columns import StoredColumn
from tests.engine.brute_force import (
    CLASSES,
    DIM,
    FORMS,
    IMAGES,
    QUERIES,
    QUERY_REGIONS,
    REGIONS,
    assert_ranks,
    database,
    group_distances,
    region_distances,
)

every_form = pytest.mark.parametrize(("coded", "form"), FORMS.values(), ids=FORMS)
exact_and_coded = pytest.mark.parametrize("coded", [False, True])


def draw_options(seed):
    rng = np.random.default_rng([seed, 1])
    mask = (rng.random((IMAGES, REGIONS)) < 0.7) & (rng.random((IMAGES, 1)) < 0.9)
    weights = rng.random((QUERIES, QUERY_REGIONS))
    weights[:, seed % QUERY_REGIONS] = 0
    candidates = rng.integers(IMAGES, size=2 * IMAGES) if seed % 2 else None
    return rng.integers(-1, CLASSES, IMAGES), mask, {"weights": weights, "candidates": candidates}


@every_form
def test_images_and_classes_with_every_option(coded, form):
    for seed in range(4):
        labels, mask, options = draw_options(seed)
        index, gallery, queries = database(seed, coded=coded, labels=labels, mask=mask)
        options["leave_out"] = group_distances(gallery, queries, mask=mask, **options).argmin(1)
        images = group_distances(gallery, queries, mask=mask, **options)
        assert_ranks(search(index, queries, top_k=5, **options, **form), images, 5)
        classes = group_distances(gallery, queries, mask=mask, labels=labels, **options)
        assert_ranks(classify(index, queries, top_k=2, **options, **form), classes, 2)


@every_form
@pytest.mark.parametrize("layout", ["segments", "strided", "reversed", "wide"])
def test_one_device_reads_rows_of_any_layout(coded, form, layout, monkeypatch):
    monkeypatch.setattr("one_jax.engine.nearest._STEP_MINIMA", 500)
    for seed in range(2):
        _, mask, options = draw_options(seed)
        index, gallery, queries = database(seed, coded=coded, mask=mask)
        rows = np.asarray(index.rows)
        parts = [part.copy for part in np.split(rows, [1, 20])]
        laid_out = {
            "segments": StoredColumn(parts, np.array([0, 1, 20, IMAGES])),
            "strided": np.asfortranarray(rows),
            "reversed": rows[::-1].copy()[::-1],
            "wide": rows.astype("i4" if coded else "f8"),
        }
        alone = dataclasses.replace(index, rows=laid_out[layout], devices=tuple(jax.devices()[:1]))
        options["leave_out"] = group_distances(gallery, queries, mask=mask, **options).argmin(1)
        images = group_distances(gallery, queries, mask=mask, **options)
        assert_ranks(search(alone, queries, top_k=5, **options, **form), images, 5)


@every_form
def test_ties_go_to_the_lower_id(coded, form):
    # Small whole numbers make every distance exact, and many of them equal.
    rng = np.random.default_rng(0)
    gallery = np.float32(rng.integers(2, size=(3, REGIONS, DIM)))[rng.integers(3, size=IMAGES)]
    queries = np.float32(rng.integers(2, size=(QUERIES, QUERY_REGIONS, DIM)))
    corners = np.float32(np.indices((2,) * 4).reshape(4, -1).T)
    quantizer = Quantizer(np.tile(corners, (4, 1, 1))) if coded else None
    labels = rng.permutation(IMAGES) % CLASSES
    index = build_index(gallery, quantizer=quantizer, labels=labels)
    for among in None, np.arange(IMAGES):
        found = search(index, queries, top_k=5, candidates=among, **form)
        assert_ranks(found, group_distances(gallery, queries), 5)
    classes = group_distances(gallery, queries, labels=labels)
    assert_ranks(classify(index, queries, top_k=2, **form), classes, 2)


@pytest.mark.parametrize("name", ["bfloat16", "decode-bfloat16", "bytes"])
@pytest.mark.parametrize("spread", [1e-1, 1e-2])
def test_rounding_does_not_reorder_near_duplicates(name, spread):
    coded, form = FORMS[name]
    rng = np.random.default_rng(0)
    codebooks = np.float32(rng.normal(size=(4, 1, 4)) + spread * rng.normal(size=(4, 20, 4)))
    parts = codebooks[np.arange(4), rng.integers(19, size=(IMAGES, REGIONS, 4))]
    codebooks[:, 19] = 3  # An unused outlier coarsens the byte tables.
    gallery = parts.swapaxes(2, 3).reshape(IMAGES, REGIONS, DIM)
    queries = np.float32(rng.normal(size=(QUERIES, QUERY_REGIONS, DIM)))
    index = build_index(gallery, quantizer=Quantizer(codebooks) if coded else None)
    assert_ranks(search(index, queries, top_k=5, **form), group_distances(gallery, queries), 5)


@pytest.mark.parametrize("adc", ["decode", "tables", "bytes"])
def test_twelve_bit_codes_in_contiguous_segments(adc):
    index, gallery, queries = database(0, coded=True, segments=2, codewords=4096, interleave=False)
    assert index.rows.max() > 4000
    assert_ranks(search(index, queries, adc=adc), group_distances(gallery, queries), 10)


@pytest.mark.parametrize("adc", ["tables", "bytes"])
def test_a_query_with_more_regions_than_one_table_holds(adc):
    index, gallery, _ = database(0, coded=True)
    queries = np.random.default_rng(1).normal(size=(1, 130, DIM))
    assert_ranks(search(index, queries, adc=adc), group_distances(gallery, queries), 10)


@pytest.mark.parametrize("count", [1, 3, 4])
@pytest.mark.parametrize("name", ["float32", "bytes"])
def test_resident_shards_give_the_same_answer_on_any_number_of_devices(name, count):
    coded, form = FORMS[name]
    labels, mask, _ = draw_options(0)
    index, gallery, queries = database(0, coded=coded, labels=labels, mask=mask)
    sharded = shard_index(index, jax.devices("cpu")[:count])
    assert {len(page.rows.devices()) for page in sharded.resident} == {count}
    images = group_distances(gallery, queries, mask=mask)
    assert_ranks(search(sharded, queries, top_k=5, **form), images, 5)
    classes = group_distances(gallery, queries, mask=mask, labels=labels)
    assert_ranks(classify(sharded, queries, top_k=2, **form), classes, 2)


def test_a_page_longer_than_the_list_that_leaves_it(monkeypatch):
    monkeypatch.setattr("one_jax.engine.scan._MIN_KEPT", 4)
    _, gallery, queries = database(0, coded=False)
    gallery[[20, 22, 23, 25, 26, 30]] = queries[0, [0, 1, 2, 3, 3]].round()
    found = search(build_index(gallery), queries.round(), top_k=4, precision="float32")
    assert_ranks(found, group_distances(gallery, queries.round()), 4)


def test_resident_shards_are_searched_without_the_host_copy():
    index, gallery, queries = database(0, coded=False)
    wiped = dataclasses.replace(shard_index(index), rows=np.zeros_like(gallery))
    found = search(wiped, queries, top_k=5, precision="float32")
    assert_ranks(found, group_distances(gallery, queries), 5)


def test_restricting_a_sharded_index_takes_effect():
    index, gallery, queries = database(0, coded=False)
    mask = np.arange(REGIONS) < 2
    found = search(restrict_index(shard_index(index), mask), queries, top_k=5)
    assert_ranks(found, group_distances(gallery, queries, mask=mask), 5)


@exact_and_coded
@pytest.mark.parametrize("candidates", [None, [149, 3, 77, 3]])
def test_matches_say_which_region_is_nearest(coded, candidates):
    mask = np.arange(REGIONS) <= np.arange(IMAGES)[:, None] % REGIONS
    index, gallery, queries = database(0, coded=coded, mask=mask)
    expected = region_distances(gallery, queries, mask)[:, candidates or slice(None)]
    found = match_regions(index, queries, candidates=candidates)
    np.testing.assert_allclose(found.distances, expected.min(axis=3), rtol=1e-4)
    np.testing.assert_array_equal(found.regions, expected.argmin(axis=3))


def test_queries_pass_through_the_projection_of_the_index():
    _, gallery, queries = database(0, coded=False)
    pca = fit_pca(gallery, dim=8)
    expected = group_distances(project(pca, gallery), project(pca, queries))
    assert_ranks(search(build_index(gallery, projection=pca), queries), expected, 10)


def test_more_queries_than_one_batch_and_a_single_one():
    index, gallery, _ = database(0, coded=True)
    queries = np.random.default_rng(1).normal(size=(37, QUERY_REGIONS, DIM))
    options = {"leave_out": group_distances(gallery, queries).argmin(axis=1)}
    expected = group_distances(gallery, queries, **options)
    assert_ranks(search(index, queries, top_k=5, adc="bytes", **options), expected, 5)
    single = search(index, queries[0], top_k=5, leave_out=options["leave_out"][0])
    np.testing.assert_array_equal(single.ids, np.argsort(expected[0])[:5])


@exact_and_coded
def test_a_large_top_k_returns_all_that_there_is(coded):
    labels, mask, _ = draw_options(0)
    labels[labels == 4] = -1
    index, gallery, queries = database(0, coded=coded, labels=labels, mask=mask)
    present = np.flatnonzero(mask.any(axis=1))
    images = group_distances(gallery, queries, mask=mask, leave_out=present[0])
    assert_ranks(search(index, queries, top_k=999, leave_out=present[0]), images, len(present) - 1)
    classes = group_distances(gallery, queries, mask=mask, labels=labels)
    assert_ranks(classify(index, queries, top_k=999), classes, CLASSES - 1)


def test_nan_in_a_region_of_no_weight_is_ignored():
    index, gallery, queries = database(0, coded=False)
    weights = np.arange(QUERY_REGIONS)
    expected = group_distances(gallery, queries, weights=weights)
    queries[:, 0] = np.nan
    assert_ranks(search(index, queries, top_k=5, weights=weights), expected, 5)


class OnDisk:
    """Rows that can only be sliced, and that remember how many were asked for at once."""

    def __init__(self, rows):
        self._rows, self.shape, self.dtype, self.longest = rows, rows.shape, rows.dtype, 0

    def __len__(self):
        return len(self._rows)

    def __getitem__(self, key):
        self.longest = max(self.longest, len(self._rows[key]))
        return self._rows[key]


@every_form
def test_rows_on_disk_are_read_a_page_at_a_time(coded, form):
    index, gallery, queries = database(0, coded=coded)
    lazy = dataclasses.replace(index, rows=OnDisk(index.rows))
    assert_ranks(search(lazy, queries, top_k=5, **form), group_distances(gallery, queries), 5)
    assert 0 < lazy.rows.longest < IMAGES / 2


def test_ranking_every_coded_image_decodes_once_for_many_queries(monkeypatch):
    rng = np.random.default_rng(0)
    gallery, codebooks = rng.normal(size=(8, 64, 4)), rng.normal(size=(2, 4, 2)).astype("f4")
    index, scans = build_index(gallery, quantizer=Quantizer(codebooks)), []
    counted = "one_jax.engine.search.nearest_images"
    monkeypatch.setattr(counted, lambda *given: scans.append(1) or nearest_images(*given))
    search(index, gallery, top_k=8)
    assert len(scans) == 1
