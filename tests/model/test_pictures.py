"""Query windows and geometric verification."""

import dataclasses

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import one_jax as oj
from benchmarks import lookalikes
from benchmarks.edits import EDITS
from benchmarks.source_cases import wall
from one_jax.pixels.keypoints import Look, Sift
from tests.tiny import scenery

PHOTOS = [scenery(seed) for seed in range(8)]
VERIFIER = oj.Verification()


def evidence(query, photo):
    return VERIFIER.compare(next(VERIFIER.looks(query)), VERIFIER.prepare(photo))


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_verified_in_its_source_alone_and_outlined(edit):
    for seed in range(2):
        query, box = EDITS[edit](PHOTOS[seed], PHOTOS[6:], np.random.default_rng(seed))
        found = evidence(query, PHOTOS[seed])
        corners = found.outline * PHOTOS[seed].size
        np.testing.assert_allclose(np.r_[corners.min(axis=0), corners.max(axis=0)], box, atol=16)
        assert not any(evidence(query, other) for other in PHOTOS[2:6])


def test_mirrored_keypoints_are_those_of_the_mirror_image():
    derived, found = (
        VERIFIER.prepare(PHOTOS[0]).keypoints.mirrored,
        VERIFIER.prepare(ImageOps.mirror(PHOTOS[0])).keypoints,
    )
    products = derived.descriptors @ found.descriptors.T
    twins = products.argmax(axis=1)
    assert np.median(products.max(axis=1)) > 0.97
    assert np.median(np.abs(derived.places - found.places[twins])) < 1
    assert np.median(np.abs(derived.frames / found.frames[twins] - 1)) < 0.05


def test_a_crop_without_keypoints_is_found_as_a_template():
    query = Look(PHOTOS[0].crop((200, 60, 340, 170)), Sift(min_contrast=999))
    assert not len(query.keypoints.places)
    found, other = (VERIFIER.compare(query, VERIFIER.prepare(p)) for p in PHOTOS[:2])
    np.testing.assert_allclose(found.outline[0] * (400, 300), (200, 60), atol=4)
    assert other is None


def test_shared_text_and_a_shared_layout_are_not_a_match():
    def captioned(photo):
        framed = ImageOps.expand(photo, (0, 60, 0, 0), "white")
        ImageDraw.Draw(framed).text((8, 10), "WHEN YOU SEE IT, 2024", "black", font_size=34)
        return framed

    chats = [EDITS["screenshot"](photo, [], np.random.default_rng(0)).image for photo in PHOTOS[:2]]
    bills = [lookalikes.bill(0, variant)[0].convert("RGB") for variant in (0, 2)]
    blanks = [Image.new("RGB", (300, 200), "grey")] * 2
    texts = [lookalikes.chat(seed, 0)[0] for seed in (2, 3)]
    walls = [wall(1007, variant) for variant in (0, 1)]
    for first, second in map(captioned, PHOTOS[:2]), chats, bills, blanks, texts, walls:
        assert evidence(first, second) is None
    assert evidence(chats[0], chats[0].reduce(2))
    assert evidence(bills[0].reduce(2), bills[0])
    assert evidence(walls[0].crop((90, 50, 500, 400)), walls[0])


@pytest.fixture(scope="module")
def search(tiny_backbone):
    recipe = oj.preset("fast", backbone="tiny")
    model = oj.fit_model(
        oj.describe(tiny_backbone, PHOTOS[:6], oj.recipe_regions(recipe)), recipe=recipe
    )

    def run(query, gallery=PHOTOS[:6], **stages):
        return oj.search_pictures(
            dataclasses.replace(model, **stages), tiny_backbone, [query], gallery
        )[0]

    return run


@pytest.mark.parametrize("edit", ["turned", "screenshot", "printed"])
def test_verified_matches_come_first_and_the_rest_keep_their_order(search, edit):
    query = EDITS[edit](PHOTOS[3], PHOTOS[6:], np.random.default_rng(1)).image
    found, quick = search(query, windows=None), search(query, windows=None, verification=None)
    assert (found.found, quick.found) == (True, False)
    assert found.ids.tolist() == [3, *quick.ids[quick.ids != 3]]
    assert found.verified.tolist() == [True] + [False] * 5
    assert dict(zip(*found[:2], strict=True)) == dict(zip(*quick[:2], strict=True))


def test_a_window_finds_the_photo_in_a_screenshot(search):
    def firsts(**stages):
        edits = (EDITS["screenshot"](p, [], np.random.default_rng(2)) for p in PHOTOS[:6])
        return [search(query, verification=None, **stages).ids[0] for query, _ in edits]

    assert firsts() == list(range(6)) != firsts(windows=None)


def test_an_absent_or_unreadable_source_is_not_found(search, tmp_path):
    assert not search(PHOTOS[7]).found
    offline = search(PHOTOS[2], [*PHOTOS[:2], tmp_path / "gone.jpg", *PHOTOS[3:6]])
    assert (offline.ids[0], offline.found) == (2, False)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (5, 900)])
def test_a_query_of_any_shape_is_answered(search, size):
    assert len(search(PHOTOS[0].resize(size)).ids) == 6


def test_queries_are_described_with_the_gallerys_regions_or_their_own(tiny_backbone):
    recipe, boxes = oj.preset(backbone="tiny"), np.array([[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9]])
    shared = oj.box_regions(boxes, pooled=True)
    each = oj.stack_regions([oj.box_regions(boxes * (1 - n / 20), pooled=True) for n in range(4)])

    def search(stored, **options):
        gallery = oj.describe(tiny_backbone, PHOTOS[:4], stored)
        model = oj.fit_model(gallery, recipe=recipe, regions=stored)
        return oj.search_pictures(model, tiny_backbone, PHOTOS[:4], PHOTOS[:4], **options)

    for findings in search(shared), search(each, regions=each):
        assert [(f.ids[0], f.found) for f in findings] == [(n, True) for n in range(4)]
        assert max(f.distances[0] for f in findings) < 1e-3
    with pytest.raises(oj.InputError, match="give the queries' as regions="):
        search(each)
