import dataclasses

import jax
import numpy as np
import pytest

import one_jax as oj
from one_jax.engine import cascade, pages, scan, search, signatures
from one_jax.engine.native import calls as native
from one_jax.engine.nearest import nearest_images
from one_jax.engine.neighbours import Neighbourhood, Views
from one_jax.engine.signatures import pack_signs, random_planes, sign_quantizer
from tests.engine.brute_force import assert_ranks, group_distances

IMAGES, DIM = 1200, 32
LABELS = np.arange(IMAGES) // 20


@pytest.fixture(autouse=True)
def small_cascade(monkeypatch):
    monkeypatch.setattr(search, "_CLASS_CASCADE_IMAGES", 1000)
    monkeypatch.setattr(search, "KEPT_FOR_CLASSES", 60)
    monkeypatch.setattr(pages, "SMALL_PAGE_IMAGES", 256)
    monkeypatch.setattr(cascade, "LEAST_KEPT", 64)
    monkeypatch.setattr(signatures, "CPU_COMPARED", 128)


@pytest.fixture(scope="module")
def scenes():
    """Each image shows its class's three things, four regions of each."""
    rng = np.random.default_rng(0)
    things = rng.normal(size=(60, 3, DIM))[LABELS] + rng.normal(0, 0.5, (IMAGES, 3, DIM))
    gallery = things.repeat(4, axis=1) + rng.normal(0, 0.3, (IMAGES, 12, DIM))
    queries = gallery[::200] + rng.normal(0, 0.3, (6, 12, DIM))
    # Half of the queries are details: they show one thing.
    queries[::2] = queries[::2, np.arange(12) % 4 + 4]
    return gallery, queries, oj.fit_pca(gallery, root="none")


@pytest.mark.parametrize("coded", [False, True])
def test_it_scans_few_images_and_finds_the_exhaustive_answer(scenes, coded, monkeypatch):
    gallery, queries, pca = scenes
    vectors, asked = oj.project(pca, gallery), oj.project(pca, queries)
    pq = oj.fit_pq(jax.random.key(0), vectors, segments=8, codewords=64) if coded else None
    stored = np.asarray(oj.decode_pq(pq, oj.encode_pq(pq, vectors))) if coded else vectors
    built, scanned = oj.build_index(gallery, projection=pca, quantizer=pq, labels=LABELS), []

    def noted_pages(read, candidates, devices):
        scanned.extend([len(read if candidates is None else candidates)] * (read is built))
        return pages.pages(read, candidates, devices)

    def noted_scan(read, batch, candidates, *rest):
        scanned.append(len(read if candidates is None else candidates))
        return nearest_images(read, batch, candidates, *rest)

    monkeypatch.setattr(scan, "pages", noted_pages)
    monkeypatch.setattr(search, "nearest_images", noted_scan)
    own = np.arange(0, IMAGES, 200)
    expected = group_distances(stored, asked, leave_out=own)
    assert_ranks(oj.search(built, queries, top_k=5, leave_out=own), expected, 5)
    assert_ranks(oj.classify(built, queries), group_distances(stored, asked, labels=LABELS), 1)
    mask = np.random.default_rng(0).random(IMAGES) < 0.6
    among = np.where(mask, expected, np.inf)
    for candidates in mask, np.flatnonzero(mask):
        assert_ranks(
            oj.search(built, queries, top_k=5, leave_out=own, candidates=candidates), among, 5
        )
    assert max(scanned) < IMAGES / 10
    assert_ranks(oj.search(built, queries, top_k=5, leave_out=own, exhaustive=True), expected, 5)
    assert max(scanned) == IMAGES


@pytest.mark.parametrize("structured", [True, False])
def test_finalists_spare_the_scan_of_a_shortlist_unless_summaries_say_little(
    scenes, structured, monkeypatch
):
    if not native.multiplies():
        pytest.skip("needs the native kernels")
    rng, scanned = np.random.default_rng(1), []
    gallery, queries = (
        own.repeat(5, axis=1) * structured + rng.normal(0, 0.3, (len(own), 60, DIM))
        for own in scenes[:2]
    )
    pca = oj.fit_pca(gallery, root="none")

    def noted_scan(read, batch, candidates, *rest):
        scanned.append(len(candidates))
        return nearest_images(read, batch, candidates, *rest)

    monkeypatch.setattr(search, "nearest_images", noted_scan)
    found = oj.search(oj.build_index(gallery, projection=pca), queries)
    expected = group_distances(oj.project(pca, gallery), oj.project(pca, queries))
    if structured:
        assert_ranks(found, expected, 10)
        assert set(scanned) == {32}
    else:
        assert np.mean(list(map(np.isin, np.argsort(expected)[:, :10], found.ids))) >= 0.95
        assert max(scanned) > 128


def test_a_shortlist_grows_where_signatures_say_little():
    rng = np.random.default_rng(0)
    gallery, queries = rng.normal(size=(1000, 40, DIM)), rng.normal(size=(4, 40, DIM))
    pca = oj.fit_pca(gallery, root="none")
    built = oj.build_index(gallery, projection=pca)
    assert built.signatures is not None
    expected = oj.search(built, queries, top_k=5, exhaustive=True).ids
    np.testing.assert_array_equal(oj.search(built, queries, top_k=5).ids, expected)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cascade, "_GROWTH", (1,))
        assert (oj.search(built, queries, top_k=5).ids != expected).any()


@pytest.mark.parametrize("images", [1, 3, 512, 515, 1200])
def test_every_image_gets_its_own_first_cost(images):
    rng, devices = np.random.default_rng(0), tuple(jax.devices())
    bits, signs = (rng.integers(256, size=s, dtype="u1") for s in ((images, 8, 64), (4, 64)))
    expected = np.bitwise_count(bits[:, :, None] ^ signs).sum(axis=3).min(axis=1).sum(axis=1)
    words = signatures.word_pages(bits, devices)
    costs = cascade._first_costs(words, signs, np.ones(4, "f4"), devices, images)
    np.testing.assert_array_equal(costs, expected)
    costs[::3] = np.inf
    for count in 1, 100, 2000:
        order = np.argsort(costs, stable=True)[: min(count, np.isfinite(costs).sum())]
        np.testing.assert_array_equal(cascade._cheapest(costs, count), order)


def test_what_is_left_out_takes_no_place_in_the_shortlist(scenes):
    gallery, queries, pca = scenes
    kept = (np.arange(IMAGES) % 100 == 99)[:, None]
    few = oj.restrict_index(oj.build_index(gallery, projection=pca), kept)
    expected = group_distances(oj.project(pca, gallery), oj.project(pca, queries), mask=kept)
    assert_ranks(oj.search(few, queries, top_k=5), expected, 5)


def test_small_classes_are_ranked_behind_one_that_fills_the_shortlist(scenes):
    gallery, queries, pca = scenes
    labels = np.r_[np.zeros(IMAGES - 4, int), -1, 1, 2, 3]
    found = oj.classify(oj.build_index(gallery, projection=pca, labels=labels), queries, top_k=4)
    assert np.isfinite(found.distances).all()
    assert (found.ids[:, 0] == 0).all()


def test_devices_and_checkpoints_change_nothing(scenes):
    gallery, queries, pca = scenes
    built = oj.build_index(gallery, projection=pca)
    oj.save_checkpoint("large", built)
    restored = dataclasses.replace(oj.load_checkpoint("large"), devices=tuple(jax.devices()[:3]))
    np.testing.assert_array_equal(restored.signatures.bits, built.signatures.bits)
    np.testing.assert_array_equal(*(oj.search(i, queries, top_k=5).ids for i in (built, restored)))


def test_sharding_leaves_the_signatures_on_the_devices(scenes, monkeypatch):
    gallery, queries, pca = scenes
    built = oj.build_index(gallery, projection=pca)
    expected, sharded = oj.search(built, queries, top_k=5), oj.shard_index(built)
    oj.save_checkpoint("sharded", sharded)
    assert oj.load_checkpoint("sharded").signatures.resident == ()
    monkeypatch.delattr(cascade, "word_pages")
    np.testing.assert_array_equal(oj.search(sharded, queries, top_k=5).ids, expected.ids)


@pytest.mark.parametrize("dim", [16, 512, 700])
def test_signs_are_codes_and_measure_angles(dim):
    first, other = np.linalg.qr(np.random.default_rng(1).normal(size=(dim, 2)))[0].T
    sides = np.array([first, first + other]) @ random_planes(dim)
    decoded = oj.decode_pq(sign_quantizer(), pack_signs(sides))
    np.testing.assert_array_equal(np.sign(decoded), np.sign(sides))
    assert np.not_equal(*decoded).mean() == pytest.approx(1 / 4, abs=0.05)


@pytest.mark.parametrize("count", [300, 6000])
def test_a_neighbourhood_finds_twins_with_or_without_cells(count):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(count // 2, 24)).repeat(2, axis=0) + rng.normal(0, 0.05, (count, 24))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f4")
    views = Views(vectors, np.arange(count))
    nearest, cosines = Neighbourhood(views, count).nearest(views, 2)
    # A pair is found if either of the two finds the other.
    assert (nearest[:, 0] == np.arange(count) ^ 1).reshape(-1, 2).any(axis=1).all()
    np.testing.assert_allclose(
        cosines, np.einsum("nd,nkd->nk", vectors, vectors[nearest]), atol=1e-5
    )
