import json
import sys

import numpy as np
import pytest
from PIL import Image

import one_jax as oj
from one_jax.cli.main import main
from one_jax.collection.snapshot import Snapshot
from one_jax.collection.updating import describer
from one_jax.errors import InputError
from one_jax.io import keyframes
from one_jax.model.timeline import Timeline
from one_jax.store import spool
from tests import films
from tests.collection.albums import Album

FRAMES = films.film((10, 4), (11, 4), (10, 2), (12, 3))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    album = Album.under(tmp_path_factory.mktemp("archive"))
    tags = {"creation_time": "2019-07-06T12:00:00Z"}
    films.write(album.photos / "trip" / "holiday.mov", FRAMES, tags=tags)
    films.write(album.photos / "other.mkv", films.film((13, 3)))
    album.update(videos=True, labels="folders")
    return album


def still(time):
    return Image.fromarray(FRAMES[round(time * films.RATE)]).crop((30, 10, 290, 200))


def places(album, result):
    return [(album.relative(own.path), own.time) for own in result.matches if own.verified]


@pytest.mark.parametrize("time", [7.9, 4.0, 6.7, 12.9])
def test_a_still_is_found_at_its_frame_and_once(archive, time):
    [result] = archive.open().search(still(time))
    assert places(archive, result) == [("trip/holiday.mov", pytest.approx(time, abs=0.11))]
    assert np.allclose(result.matches[0].box, (30, 10, 290, 200), atol=6)
    assert [own.path for own in result.matches].count(result.matches[0].path) == 1
    assert len({own.path for own in result.matches}) == 8


def test_a_shot_that_comes_twice_is_listed_twice(archive):
    [result] = archive.open().search(still(1.2))
    assert sorted(time for _, time in places(archive, result)) == pytest.approx(
        [1.2, 9.2], abs=0.11
    )


def test_a_clip_is_placed_as_far_as_it_is_in_the_video(archive, tmp_path):
    frames = films.film((20, 1.5)) + FRAMES[55:120]
    clip = films.write(tmp_path / "clip.mp4", [own[20:220, 20:280] for own in frames], crf=28)
    [result] = archive.open().search(clip)
    first = result.matches[0]
    assert (first.time, first.until, first.query_time) == pytest.approx((5.5, 12, 1.5), abs=0.25)
    assert first.where.endswith("holiday.mov from 0:05 to 0:12") or "0:06 to 0:12" in first.where


def test_what_is_absent_filtered_out_or_the_query_itself_is_not_found(archive, tmp_path):
    photos, clip = archive.open(), films.write(tmp_path / "a.mp4", films.film((21, 1)))
    assert photos.search(clip)[0].verdict == "not in this index"
    assert photos.search(still(5), before="2019")[0].verdict == "not among the filtered photos"
    assert photos.search(still(5), after="2019-07", before="2019-08", label="trip")[0].found
    [result] = photos.search(archive.photos / "other.mkv")
    assert not any(own.path.endswith("other.mkv") or own.verified for own in result.matches)


def test_a_long_clip_does_not_claim_the_frames_that_were_not_searched_for(
    archive, tmp_path, monkeypatch
):
    monkeypatch.setattr("one_jax.collection.asking.clips.MAX_FRAMES", 3)
    [result] = archive.open().search(films.write(tmp_path / "a.mp4", films.film((21, 1), (22, 1))))
    assert result.verdict.endswith("of its frames were not searched for")


def test_the_commands_say_when(archive, tmp_path, capsys):
    still(6.7).save(query := tmp_path / "still.png")
    main(["search", str(archive.index), str(query), "--html", str(tmp_path / "a.html")])
    assert "holiday.mov at 0:06.7" in capsys.readouterr().out.splitlines()[0]
    assert "/photos/trip/holiday.mov#t=6.7" in (tmp_path / "a.html").read_text()
    main(["locate", str(archive.index), str(query), "--json"])
    matches = json.loads(capsys.readouterr().out)["matches"]
    assert 4 <= matches[0]["time"] < 8
    assert [own["path"] for own in matches].count(matches[0]["path"]) <= 2
    assert (archive.info()["videos"], archive.info()["images"]) == (2, 8)


def test_the_flag_is_named_remembered_and_taken_back(album, capsys):
    path = films.write(album.photos / "a.mp4", FRAMES[:20])
    (album.photos / "broken.mp4").write_bytes(path.read_bytes()[:3000])
    assert album.update().left_out == album.info()["left_out"] == {"videos": 2}
    main(["index", "--index", str(album.index)])
    assert "left out 2 videos; to take them in, add --videos" in capsys.readouterr().err
    assert list(album.update(videos=True).skipped) == ["broken.mp4"]
    oj.label_photos(album.index, {path: "mine"})
    path.rename(album.photos / "b.mp4")
    assert (album.update().renamed, album.labels()) == (1, {"b.mp4": "mine"})
    assert (album.update(videos=False).dropped, album.waiting()) == (1, ["mine"])


def test_a_broken_clip_in_a_folder_of_queries_does_not_stop_the_others(archive, tmp_path):
    data = (clip := films.write(tmp_path / "a.mkv", FRAMES[:60])).read_bytes()
    clip.write_bytes(data[: len(data) * 2 // 3])
    still(6.7).save(tmp_path / "b.png")
    assert [own.found for own in archive.open().search(tmp_path)] == [True]


def test_a_video_under_a_photos_suffix_is_no_longer_a_video(album):
    path = films.write(album.photos / "a.mp4", FRAMES[:10])
    album.update(videos=True)
    path.rename(album.photos / "a.jpg")
    assert (list(album.update().skipped), album.info()["videos"]) == (["a.jpg"], 0)


def test_without_the_decoder_the_extra_is_named_and_nothing_changes(indexed, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match="'videos' extra"):
        indexed.update(videos=True)
    assert indexed.info()["takes"] == []


@pytest.mark.parametrize("shared", [False, True])
def test_later_columns_and_refits_take_the_stored_frames_and_count_them(
    album, lower, monkeypatch, shared
):
    lower(MAX_IMAGES_WITH_DESCRIPTORS=8, MAX_EXACT_IMAGES=8)
    monkeypatch.setattr(spool, "BLOCK_BYTES", 40_000)
    films.write(album.photos / "a.mp4", FRAMES[:80])
    album.update(videos=True, details=False, shared=shared)
    assert album.info()["quantized"]
    before = Snapshot.open(album.index).rows.frames()[2]
    monkeypatch.setattr(keyframes, "_has_changed", lambda *_: False)
    album.add(5, range(20))
    album.update(details=True, shared=shared)
    assert sorted(Snapshot.open(album.index).rows.frames()[2]) == sorted(before)
    [result] = album.open().search(still(6.7).crop((60, 40, 200, 150)))
    assert places(album, result) == [("a.mp4", pytest.approx(6.7, abs=0.11))]


def test_an_interruption_loses_only_the_video_in_hand(album, monkeypatch):
    for name in "abc":
        films.write(album.photos / f"{name}.mp4", films.film((ord(name), 1)))
    album.update(patches=False)
    read, begun = describer.read_pictures, []

    def failing(file, *places, **options):
        begun.append(file)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return read(file, *places, **options)

    monkeypatch.setattr(describer, "read_pictures", failing)
    with pytest.raises(KeyboardInterrupt):
        album.update(videos=True)
    assert album.info()["videos"] == 2


def test_a_live_photo_is_listed_once_as_its_still(album):
    films.write(album.photos / "IMG_1.MOV", FRAMES[:20])
    Image.fromarray(FRAMES[10]).save(album.photos / "IMG_1.JPG", quality=95)
    album.update(videos=True)
    paths = [album.relative(own.path) for own in album.open().search(still(0.5))[0].matches]
    assert paths[0] == "IMG_1.JPG"
    assert "IMG_1.MOV" not in paths


def test_a_ranking_lists_a_video_again_only_for_a_stretch_that_stands_out():
    distances = np.array([0.9, 0.2, 0.1, 0.22, 0.15, 0.8, 0.9, 0.3, 0.85, 0.7, 0.9, 0.5, 1.0])
    frames = np.arange(11)
    timeline = Timeline(13, frames, frames * 0 + 7, frames * 2.0, frames * 0 + 22.0, {})
    order = np.argsort(distances)
    assert order[timeline.stretches(order, distances[order].tolist())].tolist() == [2, 7, 11, 12]
