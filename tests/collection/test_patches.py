"""The column of patches, and what asks it, on a backbone that is quick."""

import json
import shutil

import numpy as np
import pytest

import one_jax as oj
from one_jax.cli.main import main
from one_jax.collection.updating.describer import Describer
from one_jax.model import locating
from tests.collection.albums import Album
from tests.tiny import photo


def scores(album, **options):
    [found] = album.open().locate(photo(1, 50), box=(10, 10, 70, 60), **{"top_k": 99} | options)
    return {album.relative(match.path): match.score for match in found.matches}


def test_patches_from_the_shared_pass_are_those_that_are_added_later(indexed, tmp_path):
    later = Album(indexed.photos, tmp_path / "later")
    later.update(patches=False)
    with pytest.raises(oj.InputError, match="no patches"):
        scores(later)
    update = later.update(patches=True)
    assert (update.described, update.given_patches, later.info()["patches"]) == (0, 6, 6)
    assert scores(later) == pytest.approx(scores(indexed), abs=0.01)
    assert later.ranking() == pytest.approx(indexed.ranking(), abs=2e-3)
    later.update(patches=False)
    assert not list(later.index.rglob("patches.npy"))


def test_a_collection_answers_as_its_model_does(indexed, tiny_backbone):
    files, recipe = sorted(indexed.photos.rglob("*.png")), oj.preset(backbone="tiny")
    described = oj.describe(tiny_backbone, files, oj.recipe_regions(recipe))
    model = oj.fit_model(described, patches=oj.describe_patches(tiny_backbone, files))
    model = oj.load_checkpoint(oj.save_checkpoint("patches", model))
    example = oj.describe_example(tiny_backbone, photo(1, 50), (10, 10, 70, 60))
    found = oj.locate_model(model, [example], closer=oj.closer_looks(tiny_backbone, files))
    expected = {indexed.relative(files[n]): own for n, own in zip(*found[:2], strict=True)}
    assert scores(indexed) == pytest.approx(expected, abs=0.01)


def test_the_coder_is_fitted_to_photos_that_are_decoded_once(album, monkeypatch):
    read, files = Describer.pictures, []

    def counted(self, file, *places, **options):
        files.append(file)
        return read(self, file, *places, **options)

    monkeypatch.setattr(Describer, "pictures", counted)
    monkeypatch.setattr("one_jax.model.patches.FITTED_IMAGES", 4)
    assert album.update().described == len(files) == 6
    assert album.info()["patches"] == 6


def test_the_coder_is_fitted_again_as_a_small_index_grows_or_is_damaged(indexed):
    indexed.add(7, range(18))
    assert indexed.update().given_patches == 6
    before = scores(indexed)
    next(indexed.index.rglob("*codebooks.npy")).write_bytes(b"damaged")
    assert indexed.update().given_patches == 24
    assert scores(indexed) == pytest.approx(before, abs=0.01)


def test_a_shortlist_keeps_the_best_and_filters_hold(tmp_path, monkeypatch):
    (album := Album.under(tmp_path, scenes=12, views=3)).update(details=False)
    every = scores(album, top_k=2)
    monkeypatch.setattr(locating, "_SHORTLIST", 12)
    assert scores(album, top_k=2) == every
    assert {path[:6] for path in scores(album, under=album.photos / "scene3")} == {"scene3"}


@pytest.fixture
def coco(indexed, tmp_path):
    images = [
        {"id": 5 + n, "file_name": f"scene{n}/0.png", "width": 48, "height": 40} for n in (0, 1)
    ]
    boxes = [
        {"image_id": 5 + n, "category_id": 7 + n, "bbox": [5, 5, 30, 25], "iscrowd": "0"}
        for n in (0, 1)
    ]
    fields = {"images": images, "annotations": boxes, "categories": [{"id": 7, "name": "=a"}]}
    (file := tmp_path / "boxes.json").write_text(json.dumps(fields))
    return file


def test_coco_goes_in_and_out(indexed, coco, capsys):
    found = coco.with_name("found.json")
    arguments = ["locate", str(indexed.index), "--examples", str(coco), "--json", "--coco"]
    for _ in range(2):
        assert main([*arguments, str(found)]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))[:2]
    assert [(own["thing"], len(own["matches"])) for own in lines] == [("=a", 5), ("8", 5)]
    detections = json.loads(found.read_text())
    ids = {indexed.relative(own["file_name"]): own["image_id"] for own in detections}
    assert (ids["scene0/0.png"], ids["scene1/0.png"], len(set(ids.values()))) == (5, 6, 6)
    x, y, width, height = next(own["bbox"] for own in detections if own["image_id"] == 6)
    [listed] = [own for own in lines[0]["matches"] if own["path"].endswith("scene1/0.png")]
    assert [2 * x, 2 * y, 2 * (x + width), 2 * (y + height)] == listed["boxes"][0]["box"]
    assert indexed.open().locate(examples=coco)[0].examples[0].box == (10, 10, 70, 60)
    found.write_text(json.dumps(json.loads(coco.read_text())["annotations"]))
    for file in coco, found:
        drawn = file.read_bytes()
        assert (main([*arguments, str(file)]), file.read_bytes()) == (1, drawn)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("scene0/0.png", "absent.png", "neither beside it"),
        ("scene0/0.png", "trip/scene0/0.png", "neither beside it"),
        ("scene0/0.png", "0.png", "neither beside it nor one"),
        ('"width": 48', '"width": 20', "another shape"),
        ("[5, 5, 30", "[500, 5, 30", "lies outside"),
        ("[5, 5, 30, 25]", "[5, 5]", "not in COCO's format"),
        ('"image_id": 5', '"image_id": 9', "no such image"),
        ("{", "", "not JSON"),
    ],
)
def test_bad_boxes_get_their_cause(indexed, coco, old, new, cause):
    coco.write_text(coco.read_text().replace(old, new))
    with pytest.raises(oj.InputError, match=cause):
        indexed.open().locate(examples=coco)


def test_a_changed_file_is_never_likely_and_a_short_list_says_so(indexed, monkeypatch):
    monkeypatch.setattr(locating, "_LIKELY_SCORES", [-1] * 4)
    photo(9).save(indexed.path(1, 0))
    [found] = indexed.open().locate((photo(1, 50), np.array([10, 10, 70, 60])), top_k=2)
    marks = {indexed.relative(own.path): (own.likely, own.changed) for own in found.matches}
    assert marks == {"scene1/0.png": (False, True), "scene1/1.png": (True, False)}
    assert found.verdict == "likely in 1 and more, among 6 photos"


def test_too_few_examples_give_no_verdict_and_an_example_is_not_its_own(indexed):
    [found] = indexed.open().inspect(indexed.path(0, 0))
    assert (found.unusual, found.id is None, np.max(found.heat) > 0.001) == (None, False, True)
    ranked = indexed.open().inspect(top_k=4)
    each = sorted((own.score for own in indexed.open().inspect(indexed.photos)), reverse=True)
    assert [own.score for own in ranked] == pytest.approx(each[:4], abs=1e-4)


def test_copies_and_changed_files_are_no_examples(tmp_path, caplog):
    (album := Album.under(tmp_path, scenes=1, views=10)).add(5, [0])
    shutil.copytree(album.photos / "scene0", album.photos / "again")
    album.update()
    queries, photos = [photo(0, 50 + n) for n in range(5)] + [photo(9)], album.open()
    once = photos.inspect(queries, under=album.photos / "scene0")
    photo(9).save(album.path(5, 0))
    twice = photos.inspect(queries)
    assert [(own.score, own.unusual) for own in twice] == [(own.score, own.unusual) for own in once]
    assert False in [own.unusual for own in once]
    assert "has changed since it was indexed" in caplog.text


def test_files_that_cannot_be_read_do_not_outgrow_the_coder(album):
    for number in range(20):
        (album.photos / f"{number}.png").write_bytes(b"?")
    assert [album.update().given_patches for _ in range(2)] == [0, 0]
