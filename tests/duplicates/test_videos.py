import shutil
import sys

import numpy as np
import pytest
from PIL import Image, ImageFilter

from one_jax import find_duplicates
from tests import films
from tests.collection.albums import Album

FRAMES, TUNE = films.film((0, 1), (1, 1)), films.tune(2)


def kinds(folder):
    groups = find_duplicates(folder, progress=False)
    return [
        [(path.rpartition("/")[2], kind) for path, kind in zip(g.paths, g.kinds, strict=True)]
        for g in groups
    ]


def resized(frames, size):
    return [np.asarray(Image.fromarray(own).resize(size)) for own in frames]


@pytest.fixture
def seen(tmp_path):
    """The frames of an original, as a program that copies it sees them."""
    return films.read(films.write(tmp_path / "original.mp4", FRAMES, sound=TUNE, crf=16))


@pytest.mark.parametrize("sound", [TUNE, None, TUNE * 0], ids=["same", "none", "silent"])
def test_a_smaller_encoding_is_a_spare(tmp_path, seen, sound):
    films.write(tmp_path / "a.mkv", seen, sound=sound, crf=27)
    films.write(tmp_path / "b.mp4", resized(seen, (160, 120)), sound=sound)
    assert kinds(tmp_path) == [[("original.mp4", "keep"), ("a.mkv", "copy"), ("b.mp4", "copy")]]


def stamped(frames, numbers):
    frames = np.array(frames)
    frames[numbers, 20:34, 20:34] = 255
    return list(frames)


CHANGES = {
    "other sound": lambda seen: (seen, {"sound": films.tune(2, seed=1)}),
    "a word in the sound": lambda seen: (
        seen,
        {"sound": TUNE + np.pad(films.tune(0.2, 1), [(0, 0), (44100, 35280)])},
    ),
    "a language": lambda seen: (seen, {"setup": lambda own: own.metadata.update(language="fra")}),
    "a caption": lambda seen: (seen, {"tags": {"title": "Anna's first steps"}}),
    "a date": lambda seen: (seen, {"tags": {"creation_time": "2019-07-06T12:00:00Z"}}),
    "one more frame": lambda seen: ([*seen, seen[0]], {}),
    "a stamp on one frame": lambda seen: (stamped(seen, [13]), {}),
    "a tint": lambda seen: ([np.uint8(own * (1, 1, 0.93)) for own in seen], {}),
    "another ending": lambda seen: (seen[:15] + films.film((2, 0.5)), {}),
    "a crop": lambda seen: ([own[12:-12, 16:-16] for own in seen], {}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_holds_anything_more_is_no_spare(tmp_path, seen, change):
    frames, options = CHANGES[change](seen)
    films.write(tmp_path / "a.mp4", frames, crf=27, **options)
    assert [group.spares for group in find_duplicates(tmp_path, progress=False)] in ([], [[]])


@pytest.mark.parametrize("percent", [10, 60])
def test_an_original_is_no_spare_of_what_was_made_from_it(tmp_path, seen, percent):
    sharp = [
        np.asarray(Image.fromarray(own).filter(ImageFilter.UnsharpMask(1, percent, 0)))
        for own in seen
    ]
    for name, frames in ("fat", seen), ("large", resized(sharp, (640, 480))), ("sharp", sharp):
        films.write(tmp_path / f"{name}.mp4", frames, sound=TUNE, crf=8)
    [group] = find_duplicates(tmp_path, progress=False)
    assert not any(path.endswith("original.mp4") for path in group.spares)


def test_captions_that_are_no_utf8_are_told_apart(tmp_path):
    for name, quality, title in ("a", 16, b"p\xe8re"), ("b", 27, b"p\xe9re"), ("c", 27, b"p\xe8re"):
        path = films.write(tmp_path / f"{name}.mp4", FRAMES, tags={"title": "p?re"}, crf=quality)
        path.write_bytes(path.read_bytes().replace(b"p?re", title))
    [group] = find_duplicates(tmp_path, progress=False)
    assert not any(path.endswith("b.mp4") for path in group.spares)
    assert any(path.endswith("c.mp4") for path in group.spares)


def test_lossy_sound_does_not_hold_lossless_sound(tmp_path, seen):
    films.write(tmp_path / "master.mkv", seen, sound=TUNE, sound_codec="flac", crf=27)
    assert kinds(tmp_path) == [[("original.mp4", "keep"), ("master.mkv", "variant")]]


def test_a_small_upright_copy_of_a_phones_video_is_grouped(tmp_path, data):
    source = shutil.copy(data / "videos/phones/quicktime-hvc1.mov", tmp_path / "phone.mov")
    frames = resized([np.rot90(own, -1) for own in films.read(source)], (360, 640))
    films.write(tmp_path / "sent.mp4", frames, times=np.arange(len(frames)) / 29.95, crf=28)
    assert [name for name, _ in kinds(tmp_path)[0]] == ["phone.mov", "sent.mp4"]


def test_a_box_that_ffmpeg_passes_over_counts(tmp_path, seen):
    copy = films.write(tmp_path / "a.mp4", seen, crf=27)
    copy.write_bytes(copy.read_bytes() + b"\0\0\0\x20uuid" + b"a camera's own GPS track")
    assert kinds(tmp_path) == [[("original.mp4", "keep"), ("a.mp4", "variant")]]


def test_a_live_photo_goes_or_stays_as_one(tmp_path, seen):
    films.write(tmp_path / "phone/IMG_1.MOV", seen, crf=27)
    Image.fromarray(seen[5]).save(tmp_path / "phone/IMG_1.JPG")
    shutil.copytree(tmp_path / "phone", tmp_path / "backup")
    spares = [
        own.split("/")[-2:] for g in find_duplicates(tmp_path, progress=False) for own in g.spares
    ]
    assert sorted(spares) == [["phone", "IMG_1.JPG"], ["phone", "IMG_1.MOV"]]


def test_without_the_decoder_identical_videos_are_still_found(tmp_path, seen, monkeypatch, caplog):
    shutil.copy(tmp_path / "original.mp4", tmp_path / "original 2.mp4")
    films.write(tmp_path / "a.mp4", seen, crf=27)
    monkeypatch.setitem(sys.modules, "av", None)
    assert kinds(tmp_path) == [[("original.mp4", "keep"), ("original 2.mp4", "identical")]]
    assert "'videos' extra" in caplog.text


def test_trimmed_tinted_and_stamped_videos_are_similar(tmp_path):
    album, whole = Album.under(tmp_path), films.film((0, 2), (1, 2))
    faded = [np.uint8(own * (1, 0.95, 0.85)) for own in whole[5:]]
    videos = {"whole": whole, "trimmed": whole[12:33], "faded": faded, "other": films.film((3, 4))}
    for name, frames in (videos | {"stamped": stamped(whole[:35], slice(None))}).items():
        films.write(album.photos / f"{name}.mp4", frames)
    album.update(videos=True)
    [group] = album.open().duplicates(similar=True, name=".mp4")
    names = [album.relative(path)[:-4] for path in group.paths]
    assert (names[0], sorted(names[1:])) == ("whole", ["faded", "stamped", "trimmed"])
    assert (group.kind, group.spares) == ("similar", [])
