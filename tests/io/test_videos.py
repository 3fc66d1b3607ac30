import fractions
import socket
import struct

import numpy as np
import pytest
from PIL import Image

from one_jax.io import videos
from one_jax.io.decoding import Place
from one_jax.io.images import UnreadableImageError, read_image
from one_jax.io.pictures import PictureFile, opened_video, read_pictures
from tests import films

FRAMES = films.film((0, 3), (1, 3))


def gap(picture, pixels):
    return np.abs(np.asarray(picture, int) - pixels).mean()


def kept_times(path):
    return [place.time for place, _ in read_pictures(path, at_least=32)]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.MOV", "libx265"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx-vp9"),
        ("a.avi", "libx264"),
        ("a.mts", "libx264"),
    ],
)
def test_a_time_gives_the_frame_that_shows_then(tmp_path, name, codec):
    options = {"cpu-used": 8, "deadline": "realtime"} if "vp9" in codec else {}
    decoded = films.read(path := films.write(tmp_path / name, FRAMES, codec, **options))
    numbers = np.random.default_rng(0).permutation(len(FRAMES))[:12]
    found = read_pictures(path, [Place(number / films.RATE + 0.05) for number in numbers])
    for number, (place, picture) in zip(numbers, found, strict=True):
        gaps = [gap(picture.image, frame) for frame in decoded]
        # An AVI has no times of its own for frames that are reordered.
        assert abs(np.argmin(gaps) - number) <= (name == "a.avi")
        assert place.time == pytest.approx(number / films.RATE)


def test_frames_that_last_unequally_are_each_kept_at_their_own_time(tmp_path):
    times, slides = [0, 0.5, 7, 7.4, 30, 31], [next(films.shot(n, 1)) for n in range(6)]
    path = films.write(tmp_path / "slides.mkv", slides, times=times)
    assert sorted(set(kept_times(path))) == times
    assert gap(PictureFile(path, Place(29.0)).read().image, slides[3]) < 6


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_it_is_turned_as_its_matrix_says_and_has_square_pixels(tmp_path, quarters, mirrored):
    def narrow(stream):
        stream.codec_context.sample_aspect_ratio = fractions.Fraction(2)

    stored = np.asarray(Image.fromarray(FRAMES[0]).resize((160, 240)))
    data = bytearray(films.write(tmp_path / "a.mp4", [stored] * 3, setup=narrow).read_bytes())
    # ISO 14496-12: a point (x, y) is shown at (x, y) times this matrix, with y downwards.
    matrix = np.diag([-1 if mirrored else 1, 1])
    matrix = matrix @ np.linalg.matrix_power([[0, 1], [-1, 0]], quarters) * 2**16
    start = data.index(b"tkhd") + 44
    data[start : start + 20] = struct.pack(">5i", *matrix[0], 0, *matrix[1])
    (tmp_path / "a.mp4").write_bytes(data)
    wanted = np.rot90(FRAMES[0][:, :: -1 if mirrored else 1], -quarters)
    picture = read_image(tmp_path / "a.mp4")
    assert picture.full_size == wanted.shape[1::-1]
    assert gap(picture.image, wanted) < 8
    with opened_video(tmp_path / "a.mp4") as video:
        grey = video.planes(next(video.frames()), video.size)
    assert gap(picture.image.convert("L"), grey) < 3


def test_hdr_paper_is_white_and_its_grey_is_not_washed_out(tmp_path):
    def pq(stream):
        stream.codec_context.pix_fmt, stream.codec_context.color_trc = "yuv420p10le", 16

    # By ITU-R BT.2408, paper is at 58% of PQ's signal and a grey card at 38%.
    chart = np.uint8([0.58 * 255, 0.38 * 255]).repeat(64)[None, :, None].repeat(64, 0).repeat(3, 2)
    shown = read_image(films.write(tmp_path / "a.mov", [chart] * 3, "libx265", setup=pq)).image
    assert shown.getpixel((20, 30))[1] > 240
    assert shown.getpixel((100, 30))[1] == pytest.approx(100, abs=8)


def test_a_still_camera_keeps_little_and_a_brief_shot_is_not_missed(tmp_path):
    grain = np.random.default_rng(0).normal(0, 5, (7, 60, 80, 1))
    still = [np.uint8((FRAMES[0][::4, ::4] + grain[n % 7]).clip(0, 255)) for n in range(1200)]
    assert kept_times(films.write(tmp_path / "a.mp4", still)) == [60, 0]
    still[300:304] = [FRAMES[-1][::4, ::4]] * 4
    _, _, start, end = kept_times(films.write(tmp_path / "a.mp4", still))
    assert 30 <= start < 30.4 <= end < 31


def test_its_date_is_by_the_clock_where_it_was_filmed(tmp_path):
    tags = {"com.apple.quicktime.creationdate": "2019-07-06T23:30:00-0700"}
    tags["creation_time"] = "2019-07-07T06:30:00Z"
    path = films.write(tmp_path / "a.mov", FRAMES[:2], tags=tags, movflags="use_metadata_tags")
    assert read_image(path).notes.taken == "2019-07-06 23:30:00"
    assert read_image(films.write(tmp_path / "b.mov", FRAMES[:2])).notes.taken is None


@pytest.mark.parametrize("name", ["a.mp4", "fast.mp4", "a.mkv", "a.avi"])
def test_one_that_is_cut_short_is_refused(tmp_path, name):
    flags = {"movflags": "faststart"} if name == "fast.mp4" else {}
    data = (path := films.write(tmp_path / name, FRAMES, **flags)).read_bytes()
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(UnreadableImageError, match="cut short"):
        kept_times(path)


def test_one_wrong_time_stamp_loses_no_frame(tmp_path):
    source = films.write(tmp_path / "a.mp4", FRAMES, bf=0)
    with films.av.open(str(source)) as given, films.av.open(str(tmp_path / "b.mkv"), "w") as made:
        stream = made.add_stream_from_template(given.streams.video[0])
        for number, packet in enumerate(own for own in given.demux() if own.size):
            packet.pts += int(10 / packet.time_base) * (number == 7)
            packet.stream = stream
            made.mux(packet)
    with opened_video(tmp_path / "b.mkv") as video:
        assert [own.time for own in video.frames()] == pytest.approx(np.arange(60) / films.RATE)


def test_limits_are_named(tmp_path, monkeypatch):
    path = films.write(tmp_path / "a.mkv", FRAMES[:2], times=[0, 90_000])
    with pytest.raises(UnreadableImageError, match="limit of 24 hours"):
        kept_times(path)
    with pytest.raises(UnreadableImageError, match=r"limit of 0\.05 million"):
        read_image(path := films.write(path, FRAMES), max_pixels=50_000)
    monkeypatch.setattr(videos, "MAX_PACKETS", 10)
    with pytest.raises(UnreadableImageError, match="packets"):
        kept_times(path)


def test_a_playlist_opens_no_other_file_and_no_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    films.write(tmp_path / "private.mp4", FRAMES[:3])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        for text in "ffconcat version 1.0\nfile private.mp4\n", playlist:
            (tmp_path / "a.avi").write_text(text)
            with pytest.raises(UnreadableImageError, match="it is no MP4"):
                read_image("a.avi")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_real_phones(data):
    for name, taken in (
        ("dolbyVision-hdr.MOV", "2023-05-09 12:41"),
        ("quicktime-hvc1.mov", "2023-09-22 18:34"),
    ):
        picture = read_image(data / "videos/phones" / name, at_least=100)
        assert (picture.full_size, picture.notes.taken[:16]) == ((720, 1280), taken)
