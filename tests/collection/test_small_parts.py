"""A stored index finds small parts and every copy, and says what it looked at."""

import dataclasses
import functools
import io
import os

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.edits import screenshot
from benchmarks.source_cases import wall
from one_jax.cli.main import main
from one_jax.collection.generations import stored_backbone
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError
from one_jax.io.images import UnreadableImageError
from one_jax.io.pictures import PictureFile
from one_jax.model.pictures import _checked_depth, search_pictures
from one_jax.model.proposers import NearestImages, PictureQuery, QueryWindows, Votes
from tests.collection.albums import Album
from tests.tiny import scenery


@functools.cache
def large(seed):
    """Three megapixels, with as much in every part as a small picture has."""
    whole = Image.new("RGB", (2000, 1500))
    for x, y in np.ndindex(2, 2):
        whole.paste(
            scenery(seed + 10 * x + 20 * y, (500, 375)).resize((1000, 750)), (1000 * x, 750 * y)
        )
    return whole


@pytest.fixture
def album(tmp_path):
    album = Album.under(tmp_path, scenes=0)
    for name, seed in ("a", 1), ("b", 2), ("old/c", 3):
        (path := album.photos / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
        large(seed).save(path, quality=90)
    return album


def search(album, query, **options):
    [result] = album.open().search(query, **options)
    return result, [album.relative(match.path) for match in result.matches if match.verified]


def test_a_tenth_is_found_and_boxed_however_it_lies(album, lower):
    lower(CHUNK_BYTES=1)
    album.add(5, range(7))
    album.update()
    album.path(5, 0).unlink()
    album.update()
    part = large(2).crop((1300, 900, 1500, 1050))
    ImageOps.mirror(part).rotate(90, expand=True).save(abused := io.BytesIO(), "JPEG", quality=50)
    for query in part, abused.getvalue(), part.resize((800, 600)):
        result, found = search(album, query)
        assert (found, result.verdict) == (["b.jpg"], "found")
        np.testing.assert_allclose(result.matches[0].box, (1300, 900, 1500, 1050), atol=8)
    assert max(file.stat().st_size for file in album.index.rglob("details.npy")) < 3 * 32_000


def test_an_index_gains_its_details_and_says_when_it_has_none(album, capfd):
    part = large(2).crop((1300, 900, 1500, 1050)).rotate(90, expand=True)
    album.update(preset="quick")
    result, _ = search(album, part)
    assert result.verdict == "not found, but 3 photos were searched only coarsely"
    assert main(["index", str(album.photos), "--index", str(album.index), "--details"]) == 0
    assert "3 given details" in capfd.readouterr().out
    assert (search(album, part)[1], album.info()["details"]) == (["b.jpg"], 3)
    album.update(details=False)
    assert (album.update().given_details, list(album.index.rglob("details.npy"))) == (0, [])


def test_every_copy_and_crop_is_verified_and_the_picture_itself_is_first(tmp_path, monkeypatch):
    album, picture = Album.under(tmp_path, scenes=3), scenery(0)
    picture.save(album.photos / "itself.png")
    picture.rotate(90, expand=True).save(album.photos / "a sideways.png")
    ImageOps.mirror(picture).save(album.photos / "a mirrored.png")
    for quality in range(40, 66):
        picture.save(album.photos / f"{quality}.jpg", quality=quality)
    for x in 0, 100, 220:
        picture.crop((x, x // 2, x + 170, x // 2 + 130)).save(album.photos / f"crop{x}.png")
    album.update()
    result, found = search(album, picture, top_k=50, found_only=True)
    assert (found[0], len(found)) == ("itself.png", 3 + 26 + 3)
    assert search(album, picture, top_k=1)[1] == ["itself.png"]
    monkeypatch.setattr(QueryWindows, "cut", lambda *_: [])
    measured = album.ranking(picture, verify=False)
    assert {album.relative(m.path): m.distance for m in result.matches} == pytest.approx(
        {name: measured[name] for name in found}, abs=1e-4
    )


def test_a_verdict_says_what_was_looked_at(album):
    album.update()
    part, file = large(2).crop((1300, 900, 1500, 1050)), album.photos / "b.jpg"

    def verdict(query, **options):
        result = search(album, query, top_k=1, **options)[0]
        assert result.as_json()["verdict"] == result.verdict in result._repr_html_()
        return result.checked, result.verdict.replace(f"{album.photos}{os.sep}", "")

    assert verdict(scenery(99)) == (True, "not in this index")
    assert verdict(file) == (True, "no other photo shares it")
    assert verdict(part, under="old") == (True, "not among the filtered photos")
    assert verdict(part, verify=False) == (False, "not verified")
    assert verdict(Image.new("RGB", (300, 200), "navy"))[1].endswith(
        "too little detail to be recognised"
    )
    large(4).save(file)
    assert verdict(part) == (False, "not verified: b.jpg has changed since it was indexed")
    file.unlink()
    assert verdict(part) == (False, "not verified: b.jpg is missing")
    file.mkdir()
    assert verdict(part) == (False, "not verified: b.jpg cannot be read")
    album.photos.rename(album.photos.with_name("unplugged"))
    assert verdict(part) == (False, "not verified: b.jpg is offline")


def test_a_verdict_follows_a_drive_that_goes_and_returns(album):
    album.update()
    part, away = large(2).crop((1300, 900, 1500, 1050)), album.photos.with_name("unplugged")
    opened_before = album.open()
    album.photos.rename(away)
    opened_meanwhile = album.open()
    assert opened_before.search(part, top_k=1)[0].verdict.endswith("b.jpg is offline")
    away.rename(album.photos)
    assert opened_meanwhile.search(scenery(99))[0].verdict == "not in this index"


def test_a_small_part_is_found_within_a_screenshot(album):
    album.update()
    screen = Image.new("RGB", (1920, 1080), "white")
    screen.paste(large(2).crop((1100, 800, 1500, 1100)), (1000, 300))
    result, found = search(album, screen)
    assert found == ["b.jpg"]
    np.testing.assert_allclose(result.matches[0].box, (1100, 800, 1500, 1100), atol=20)
    np.testing.assert_allclose(result.matches[0].query_box, (1000, 300, 1400, 600), atol=20)


def test_a_stretched_part_is_found(album):
    album.update()
    result, found = search(album, large(2).crop((1100, 800, 1700, 1250)).resize((700, 290)))
    assert found == ["b.jpg"]
    np.testing.assert_allclose(result.matches[0].box, (1100, 800, 1700, 1250), atol=15)


def test_a_vote_that_is_barely_sure_does_not_hide_a_stretched_part(album):
    album.update()
    part = large(2).crop((1100, 800, 1700, 1250)).resize((700, 290))
    query = PictureQuery(part, np.ones(3, bool), list, 10, Snapshot.open(album.index).details)
    weak = max(Votes(sure_votes=0)(query).votes.values())
    proposal = Votes(sure_votes=0.95 * weak)(query)
    assert proposal.votes[proposal.rows[0]] > 2 * weak


def test_a_ranking_is_shorter_only_where_votes_can_bring_every_image(album):
    album.update()
    snapshot, everyone = Snapshot.open(album.index), np.ones(3, bool)
    model = dataclasses.replace(snapshot.model, details=snapshot.details)
    assert _checked_depth(model, everyone) == 10
    assert _checked_depth(dataclasses.replace(model, proposers=(NearestImages(),)), everyone) == 20
    some = dataclasses.replace(model.details, present=np.array([True, True, False]))
    model = dataclasses.replace(model, details=some)
    assert (_checked_depth(model, everyone), _checked_depth(model, some.present)) == (20, 10)


def test_other_chats_and_walls_neither_pass_nor_hide_a_source(album):
    def chat(shown, seed):
        return screenshot(shown, [], np.random.default_rng(seed)).image

    for seed in range(24):
        chat(scenery(100 + seed), seed).save(album.photos / f"chat{seed}.jpg")
    for seed in 1025, 1029:
        wall(seed, 0).save(album.photos / f"wall{seed}.jpg", quality=85)
    album.update()
    for seed in range(30, 34):
        assert search(album, chat(large(2).crop((1000, 750, 1800, 1350)), seed))[1] == ["b.jpg"]
        assert search(album, chat(scenery(200 + seed), seed))[0].verdict == "not in this index"
    for seed in 1025, 1029:
        assert search(album, wall(seed, 0).crop((50, 50, 500, 400)))[1] == [f"wall{seed}.jpg"]
        assert search(album, wall(seed, 1))[0].verdict == "not in this index"


def test_no_part_that_is_found_is_called_absent_once_its_source_cannot_be_read(album, monkeypatch):
    album.add(5, range(12))
    album.update()
    parts = [large(2).crop((x, 900, x + 110, 985)) for x in range(100, 1900, 150)]
    found = [part for part in parts if search(album, part)[1]]
    read = PictureFile.read

    def undecodable(picture, **options):
        if picture.file.name == "b.jpg":
            raise UnreadableImageError("b.jpg", "its decoder is missing")
        return read(picture, **options)

    monkeypatch.setattr(PictureFile, "read", undecodable)
    assert {search(album, part)[0].verdict[-20:] for part in found} == {"b.jpg cannot be read"}


def test_missing_copies_do_not_hide_one_that_is_there(tmp_path):
    album, picture = Album.under(tmp_path, scenes=3, views=1), scenery(50)
    for quality in range(90, 96):
        picture.save(album.photos / f"away{quality}.jpg", quality=quality)
    picture.crop((0, 0, 200, 150)).save(album.photos / "here.jpg")
    album.update()
    for file in album.photos.glob("away*"):
        file.unlink()
    result, found = search(album, picture)
    assert (found, result.checked) == (["here.jpg"], True)
    assert list(result.scope.unchecked.values()) == ["is missing"] * 6


@pytest.mark.parametrize(("start", "fill"), [(-200, 0), (-200, 255), (-400, 7)])
def test_damaged_details_are_named_and_repaired(album, start, fill):
    album.update()
    part, [file] = large(2).crop((1300, 900, 1500, 1050)), album.index.rglob("details.npy")
    data = bytearray(file.read_bytes())
    data[len(data) + start : len(data) + start + 200] = bytes([fill]) * 200
    file.write_bytes(data)
    with pytest.raises(InputError, match=r"damaged.*rehash"):
        search(album, part)
    album.update(rehash=True)
    assert search(album, part)[1] == ["b.jpg"]


def test_the_identical_file_comes_before_many_copies(album, tmp_path):
    for width in range(600, 1800, 100):
        large(2).resize((width, width * 3 // 4)).save(album.photos / f"{width}.jpg", quality=95)
    album.update()
    for name in "b.jpg", "700.jpg", "1500.jpg":
        (query := tmp_path / "query.jpg").write_bytes((album.photos / name).read_bytes())
        for asked in query, query.read_bytes():
            assert search(album, asked, top_k=1)[1] == [name]
    assert "b.jpg" not in search(album, album.photos / "b.jpg")[1]
    assert search(album, query, under="old")[1] == []


def test_every_copy_is_checked_though_its_votes_are_few(album):
    for number in range(6):
        (album.photos / f"b{number}.jpg").write_bytes((album.photos / "b.jpg").read_bytes())
    album.update()
    snapshot = album.open()._snapshot
    model = dataclasses.replace(
        snapshot.model, details=snapshot.details, proposers=(Votes(sure_votes=1000),)
    )
    paths = [snapshot.roots.file(snapshot.rows.entry(row).path) for row in range(len(model))]
    part = large(2).crop((1300, 900, 1500, 1050))
    [found] = search_pictures(model, stored_backbone(snapshot.state), [part], paths)
    assert found.verified.sum() == 7


def test_a_changed_copy_is_named_though_another_is_found(album):
    large(2).save(album.photos / "copy.jpg", quality=80)
    album.update()
    large(7).save(album.photos / "copy.jpg")
    result, found = search(album, large(2).crop((1300, 900, 1500, 1050)))
    assert (found, result.checked) == (["b.jpg"], True)
    assert list(result.scope.unchecked.values()) == ["has changed since it was indexed"]
