import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import one_jax as oj
from benchmarks.detail_axes import fit_axes
from one_jax.model import pictures
from one_jax.pixels import details
from one_jax.pixels.blobs import ScaleSpace
from tests.tiny import scenery


def test_blobs_are_where_and_as_large_as_opencv_finds_them():
    y, x = np.mgrid[:200, :300]
    truth = [(50.3, 60.6, 3), (150.8, 120.2, 6), (230.5, 70.5, 10)]
    bumps = [150 * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * s**2)) for a, b, s in truth]
    grey = np.rint(50 + sum(bumps)).astype(np.uint8)
    blobs, _ = ScaleSpace(min_contrast=8).detect(grey)
    points = cv2.SIFT.create().detect(grey)
    for a, b, _ in truth:
        own = np.abs(blobs.places - (a + 1j * b)).argmin()
        theirs = min(points, key=lambda point: np.hypot(*np.subtract(point.pt, (a, b))))
        assert abs(blobs.places[own] - (a + 1j * b)) < 0.4
        assert blobs.scales[own] == pytest.approx(theirs.size / 2, rel=0.12)


def test_features_follow_a_turn_and_a_mirror():
    picture = scenery(0, (321, 321))
    own = details.stored_features(picture)
    turned = own._replace(places=1j - 1j * own.places, frames=-1j * own.frames)
    mirrored = (derived := own.mirrored())._replace(places=1 + derived.places)
    for expected, changed in (turned, picture.rotate(90)), (mirrored, ImageOps.mirror(picture)):
        found = details.stored_features(changed)
        twins = np.abs(expected.places[:, None] - found.places).argmin(axis=1)
        assert np.median(np.abs(expected.places - found.places[twins])) < 0.1 / 321
        assert np.median(np.abs(expected.frames / found.frames[twins] - 1)) < 0.01
        assert np.median((expected.descriptors * found.descriptors[twins]).sum(axis=1)) > 0.99


def test_frames_are_packed_to_within_half_a_step():
    found = details.stored_features(scenery(1, (1200, 900)))
    packed = details.packed_details(found)[: len(found.places), 1]
    places, frames = details.unpacked_frames(packed.astype(np.uint32))
    assert np.abs(places - found.places).max() < 0.75 / 1024
    assert np.abs(frames / found.frames - 1).max() < 0.09


def test_the_shipped_axes_are_the_principal_ones():
    shipped, fitted = details._axes(), fit_axes().astype(np.float32)
    assert np.linalg.svd(shipped[:, 1:21].T @ fitted[:, 1:41])[1].min() > 0.97


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (17, 900), (9000, 400), (36_000, 22)])
def test_a_picture_of_any_shape_has_details(size):
    assert oj.describe_details([scenery(0).resize(size), Image.new("RGB", size)]).present.all()


def test_details_are_fitted_saved_and_searched(tiny_backbone):
    photos, recipe = [scenery(seed, (1200, 900)) for seed in range(3)], oj.preset(backbone="tiny")
    described = oj.describe(tiny_backbone, photos, oj.recipe_regions(recipe))
    with pytest.raises(oj.InputError, match="all 3 images"):
        oj.fit_model(described, recipe=recipe, details=oj.describe_details(photos[:2]))
    fitted = oj.fit_model(described, recipe=recipe, details=oj.describe_details(photos))
    oj.save_checkpoint("details", fitted)
    for model in oj.load_checkpoint("details"), oj.fit_model(described, recipe=recipe):
        part = photos[2].crop((600, 450, 780, 585)).rotate(90, expand=True)
        [found] = oj.search_pictures(model, tiny_backbone, [part], photos)
        assert found.ids[found.verified].tolist() == [2]
        np.testing.assert_allclose(found.outlines[0].mean(axis=0), 0.575, atol=0.005)


def test_a_gallery_is_read_again_only_when_it_has_changed(tiny_backbone, tmp_path, monkeypatch):
    photos, recipe = [scenery(seed) for seed in range(2)], oj.preset(backbone="tiny")
    model = oj.fit_model(
        oj.describe(tiny_backbone, photos, oj.recipe_regions(recipe)), recipe=recipe
    )
    paths, read = [tmp_path / "0.png", tmp_path / "1.png"], []
    monkeypatch.setattr(
        pictures,
        "describe_details",
        lambda some: read.append(len(some)) or oj.describe_details(some),
    )

    def is_read(gallery):
        read.clear()
        oj.search_pictures(model, tiny_backbone, [], gallery)
        return 2 in read

    photos[0].save(paths[0])
    assert [is_read(own) for own in (photos, photos[:], paths, paths[:])] == [True, False] * 2
    photos[1].save(paths[1])
    assert [is_read(paths), is_read(paths)] == [True, False]
    paths.reverse()
    assert is_read(paths)
