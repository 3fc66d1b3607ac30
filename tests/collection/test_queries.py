import datetime
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from one_jax import InputError
from tests.tiny import photo


def test_paths_pillow_images_and_arrays_give_one_answer(indexed, tmp_path):
    (picture := photo(1, 9)).save(path := tmp_path / "query.png")
    forms = [path, str(path), picture, np.asarray(picture), np.asarray(picture) / 255]
    results = indexed.open().search(forms)
    assert indexed.relative(results[0].matches[0].path).startswith("scene1/")
    assert all(result.matches == results[0].matches for result in results)


def test_an_indexed_file_is_left_out_but_its_copy_is_not(indexed, tmp_path):
    original = indexed.path(0, 0)
    (link := tmp_path / "link.png").symlink_to(original)
    copy = shutil.copy(original, tmp_path / "copy.png")
    itself, linked, copied = indexed.open().search([original, link, copy])
    assert {indexed.relative(m.path) for m in itself.matches} == indexed.files() - {"scene0/0.png"}
    assert linked.matches == itself.matches
    assert [len(copied.matches), copied.matches[0].path] == [6, str(original)]


def test_a_box_is_in_upright_pixels(indexed, tmp_path):
    canvas = Image.new("RGB", (300, 200))
    canvas.paste(photo(2, 0), (150, 30))
    exif = Image.Exif()
    exif[0x0112] = 6
    canvas.rotate(90, expand=True).save(path := tmp_path / "sideways.png", exif=exif)
    assert indexed.ranking(path, box=(150, 30, 246, 110)) == indexed.ranking(photo(2, 0))
    with pytest.raises(InputError, match="does not fit the 300 x 200"):
        indexed.ranking(path, box=(0, 0, 100, 250))


def test_a_match_says_where(indexed):
    match = indexed.open().search(photo(1, 0))[0].matches[0]
    assert match.box == match.query_box
    assert 0 <= match.box[0] < match.box[2] <= 96


def test_a_bad_file_in_a_folder_is_skipped_but_a_named_one_is_an_error(indexed):
    (bad := indexed.photos / "scene0" / "bad.jpg").write_bytes(b"not a picture")
    assert len(indexed.open().search(bad.parent)) == 2
    with pytest.raises(InputError, match=r"bad\.jpg: it is not an image"):
        indexed.open().search(bad)
    with pytest.raises(InputError, match="no file or folder"):
        indexed.open().search(bad.with_name("absent.jpg"))


@pytest.mark.parametrize("kind", ["linear", "gaussian", "polynomial"])
def test_slem_reorders_the_same_photos(indexed, kind):
    plain, reranked = indexed.ranking(photo(2, 9)), indexed.ranking(photo(2, 9), rerank=kind)
    assert reranked.keys() == plain.keys()
    assert reranked != plain
    unverified = list(indexed.ranking(photo(2, 9), rerank=kind, verify=False).values())
    assert unverified == sorted(unverified)
    assert next(iter(reranked)).startswith("scene2/")


def test_classifying_without_labels_says_how_to_add_them(indexed):
    with pytest.raises(InputError, match="labels="):
        indexed.open().classify(photo(0))


def test_a_query_may_be_a_files_bytes(indexed, tmp_path):
    photo(1, 7).save(file := tmp_path / "query.png")
    assert indexed.ranking(file.read_bytes()) == pytest.approx(indexed.ranking(file))
    with pytest.raises(InputError, match="not an image"):
        indexed.ranking(b"plain text")


def test_ids_last_through_an_update_that_refresh_takes_in(indexed):
    photos = indexed.open()
    before = dict(zip(photos.paths(), photos.ids(), strict=True))
    indexed.path(0, 0).unlink()
    indexed.add(5, range(2))
    indexed.update()
    assert len(photos) == 6
    after = dict(zip(photos.refresh().paths(), photos.ids(), strict=True))
    assert len(photos) == len(set(after.values())) == 7
    assert all(after[path] == before[path] for path in before.keys() & after.keys())
    vectors, scenes = photos.vectors(), np.array([Path(path).parent.name for path in after])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    nearest = (vectors @ vectors.T - 2 * np.eye(7)).argmax(axis=1)
    assert (scenes[nearest] == scenes)[scenes != "scene0"].all()


def test_filters_give_the_true_best_of_what_passes(album):
    (exif := Image.Exif()).get_ifd(0x8769)[36867] = "2019:07:06 23:59:00"
    photo(1, 3).save(album.photos / "scene1" / "dated.jpg", exif=exif)
    os.utime(album.path(2, 0), (10**9, 10**9))
    album.update(labels="folders")
    every = album.ranking()
    for options, passes in [
        ({"under": album.photos / "scene2"}, "scene2/"),
        ({"label": ["scene1", "scene2"], "under": "scene1"}, "scene1/"),
        ({"after": "2019-07-06", "before": "2019-07-07"}, "scene1/dated"),
        ({"before": datetime.date(2002, 1, 1)}, "scene2/0"),
        ({"after": "2999"}, "nothing"),
    ]:
        expected = [path for path in every if path.startswith(passes)][:2]
        assert list(album.ranking(top_k=2, **options)) == expected
    for options, cause in [
        ({"after": "01/02/2024"}, "year first"),
        ({"label": "scene9"}, "no photo has"),
        ({"under": "scene"}, "no indexed photo"),
    ]:
        with pytest.raises(InputError, match=cause):
            album.ranking(**options)
