import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import one_jax as oj
from one_jax.model import describe as module
from tests import tiny

SIZES = (96, 80), (40, 90), (33, 33), (64, 20), (90, 95), (7, 5), (50, 60)
PHOTOS = [tiny.photo(scene, size=size) for scene, size in enumerate(SIZES)]
BICUBIC = Image.Resampling.BICUBIC


def grid(pooled):
    return oj.grid_regions(layers=2, rotated_layers=1, pooled=pooled)


def features(backbone, pixels):
    normalised = (np.asarray(pixels) / 255 - backbone.mean) / backbone.std
    return [np.asarray(part[0]) for part in backbone.apply(backbone.params, normalised[None])]


@pytest.fixture
def described(monkeypatch):
    """The images that reach the decoder, and so the backbone."""
    seen, read = [], module.read_image
    monkeypatch.setattr(
        module, "read_image", lambda source, **how: seen.append(source) or read(source, **how)
    )
    return seen


@pytest.fixture
def files(tmp_path):
    return [tiny.save_photo(tmp_path / f"{scene}.png", scene) for scene in range(6)]


def test_cropped_regions_are_pillows_crops_passed_one_by_one(tiny_backbone):
    regions = grid(pooled=False)
    for image, found in zip(PHOTOS, oj.describe(tiny_backbone, PHOTOS, regions), strict=True):
        boxes = regions.boxes.astype(float) * np.tile(image.size, 2)
        crops = [image.resize((tiny.SIZE,) * 2, BICUBIC, box=tuple(box)) for box in boxes]
        expected = [features(tiny_backbone, c)[0] for c in map(np.rot90, crops, regions.turns)]
        np.testing.assert_allclose(found, expected, atol=0.01)


def test_pooled_regions_stay_on_the_same_part_of_a_turned_picture(tiny_backbone):
    regions = oj.box_regions([(0, 0, 0.5, 0.25)], rotated=1, pooled=True)
    (found,) = oj.describe(tiny_backbone, PHOTOS[:1], regions)
    inside = np.zeros((tiny.GRID, tiny.GRID), bool)
    inside[:2, :4] = True
    for turn in range(4):
        turned = np.rot90(PHOTOS[0].resize((tiny.SIZE,) * 2, BICUBIC), turn)
        whole, feature_map = features(tiny_backbone, turned)
        expected = [whole, feature_map[np.rot90(inside, turn)].mean(axis=0)]
        np.testing.assert_allclose(found[regions.turns == turn], expected, atol=1e-4)


@pytest.mark.parametrize("pooled", [False, True])
def test_one_three_and_four_devices_agree(tiny_backbone, pooled):
    one, three, four = (
        oj.describe(tiny_backbone, PHOTOS, grid(pooled), devices=jax.devices()[:count])
        for count in (1, 3, 4)
    )
    np.testing.assert_allclose(three, one, atol=1e-5)
    np.testing.assert_allclose(four, one, atol=1e-5)


@pytest.mark.parametrize("pooled", [False, True])
def test_a_new_image_size_or_count_compiles_nothing(tiny_backbone, compilations, pooled):
    oj.describe(tiny_backbone, PHOTOS[:1], grid(pooled))
    with compilations() as compiled:
        oj.describe(tiny_backbone, [*PHOTOS, tiny.photo(0, size=(700, 300))], grid(pooled))
    assert not compiled


@pytest.mark.parametrize("pooled", [False, True])
def test_each_image_may_have_its_own_regions(tiny_backbone, pooled):
    boxes = [(0, 0, 0.5, 1), (0.2, 0.3, 0.9, 0.8), (0.5, 0.5, 1, 1)]
    sets = [oj.box_regions(some, pooled=pooled) for some in (boxes, boxes[::-1], boxes[:1])]
    first, flipped, short = oj.describe(tiny_backbone, PHOTOS[:1] * 3, oj.stack_regions(sets))
    np.testing.assert_allclose(flipped[-3:][::-1], first[-3:], atol=1e-5)
    np.testing.assert_allclose(short[-3], first[-3], atol=1e-5)
    assert np.abs(first[-1] - first[-3]).max() > 0.01


def test_images_of_few_crops_share_a_batch(tiny_backbone):
    photos, regions = PHOTOS, oj.grid_regions(layers=2)
    batches, one = [], jax.devices("cpu")[:1]

    def noted(params, pixels):
        batches.append(len(pixels))
        return tiny_backbone.apply(params, pixels)

    wide = dataclasses.replace(tiny_backbone, apply=noted, cpu_batch=16)
    found = oj.describe(wide, photos, regions, devices=one)
    np.testing.assert_allclose(found, oj.describe(tiny_backbone, photos, regions), atol=1e-5)
    assert set(batches) == {15}  # Two calls in flight may each trace it.


def test_a_second_run_describes_only_what_is_new_or_damaged(tiny_backbone, files, described):
    first = oj.describe_cached(tiny_backbone, files[:4], grid(True))
    first.paths[1][0].write_bytes(b"")
    files[0] = files[0].rename(files[0].with_name("renamed.png"))
    tiny.save_photo(files[2], scene=9)
    described.clear()
    second = oj.describe_cached(tiny_backbone, [*files, files[5]], grid(True))
    assert sorted(described) == [files[1], files[2], files[4], files[5]]
    expected = oj.describe(tiny_backbone, [*files, files[5]], grid(True))
    np.testing.assert_allclose(second, expected, atol=2e-3)


def test_an_interrupted_run_resumes(tiny_backbone, files, described):
    whole = files[4].read_bytes()
    files[4].write_bytes(whole[:100])
    with pytest.raises(oj.InputError, match=r"cannot read .*4\.png"):
        oj.describe_cached(tiny_backbone, files, grid(True))
    files[4].write_bytes(whole)
    described.clear()
    oj.describe_cached(tiny_backbone, files, grid(True))
    assert sorted(described) == files[4:]


def test_other_weights_preprocessing_or_regions_have_their_own_cache(tiny_backbone, files):
    settings = [
        (tiny_backbone, grid(True)),
        (tiny_backbone, grid(False)),
        (tiny.backbone(seed=1), grid(True)),
        (dataclasses.replace(tiny_backbone, mean=(0.0, 0.0, 0.0)), grid(True)),
    ]
    for backbone, regions in settings:
        expected = oj.describe(backbone, files[:1], regions)
        cached = oj.describe_cached(backbone, files[:1], regions)
        np.testing.assert_allclose(cached, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("images", "regions", "cause"),
    [
        ("photo.jpg", grid(True), "put it in a list"),
        (PHOTOS[0], grid(True), "put it in a list"),
        ([], grid(True), "no images"),
        (PHOTOS, oj.stack_regions([grid(True)] * 2), "2 images but 7"),
    ],
)
def test_bad_images(tiny_backbone, images, regions, cause):
    with pytest.raises(oj.InputError, match=cause):
        oj.describe(tiny_backbone, images, regions)


@pytest.mark.parametrize(
    ("value", "fingerprint", "cause"),
    [(np.nan, "a", "NaN"), (1e6, "a", "float16"), (1, "", "finger")],
)
def test_bad_backbones(value, fingerprint, cause):
    def apply(_, pixels):
        return oj.Features(jnp.full((len(pixels), 3), value * 1.0), pixels)

    backbone = oj.Backbone(apply=apply, fingerprint=fingerprint, size=8)
    with pytest.raises(oj.InputError, match=cause):
        oj.describe_cached(backbone, PHOTOS[:1], grid(True))


@pytest.mark.parametrize(
    ("tiles", "tile", "box"),
    [
        ({"tiled_layers": 2}, 2, (40, 0, 100, 48)),
        ({"fine_layers": 2}, 12, (30, 48, 70, 80)),
        ({"tiled_layers": 1, "fine_layers": 2}, 5, (0, 0, 40, 32)),
    ],
)
def test_a_tile_is_described_as_that_part_of_the_picture_would_be(tiny_backbone, tiles, tile, box):
    image, regions = tiny.photo(0, size=(100, 80)), oj.grid_regions(layers=1, pooled=True, **tiles)
    found = oj.describe(tiny_backbone, [image], regions)[0]
    corner = image.resize((32, 32), Image.Resampling.BICUBIC, box)
    expected = oj.describe(tiny_backbone, [corner], oj.grid_regions(layers=2, pooled=True))[0]
    np.testing.assert_allclose(found[regions.tiles == tile], expected, atol=2e-3)
    np.testing.assert_allclose(
        regions.boxes[regions.tiles == tile][0] * (100, 80, 100, 80), box, atol=1e-4
    )


def test_grids_share_their_cached_crops(tiny_backbone, files, checkpoints):
    small, large = (oj.grid_regions(layers=n, rotated_layers=n - 1) for n in (2, 3))
    oj.describe_cached(tiny_backbone, files[:3], small)
    written = {path: path.stat().st_mtime_ns for path in checkpoints.rglob("*.npy")}
    found = oj.describe_cached(tiny_backbone, files, large)
    np.testing.assert_allclose(found[:], oj.describe(tiny_backbone, files, large), atol=2e-3)
    assert written.keys() <= {path for own in found.paths for path in own}
    assert written == {path: path.stat().st_mtime_ns for path in written}
