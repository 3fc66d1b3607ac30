"""An update mends what an earlier reading got wrong, and no misreading makes a spare."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from one_jax.collection.updating import describer
from one_jax.io.decoding import Picture, Place
from one_jax.store.locking import locked_catalog
from tests.colour_words import colours  # noqa: F401
from tests.tiny import photo, scenery


def save_deep(path, image, **options):
    tifffile.imwrite(path, np.asarray(image) * np.uint16(257), **options)


@pytest.fixture
def misread(monkeypatch):
    """Indexes an album as reading 2 did, for which the files named `bad*` were black."""

    def index(album, **options):
        def read(file, *places, real=describer.read_pictures, **given):
            black = Picture(Image.new("RGB", (96, 80), (0, 0, 9)), (96, 80))
            return (
                [(Place(), black)] if file.name.startswith("bad") else real(file, *places, **given)
            )

        with monkeypatch.context() as earlier:
            earlier.setattr(describer, "read_pictures", read)
            album.update(**options)
        with locked_catalog(album.index) as catalog:
            catalog.connection.execute("UPDATE images SET reading = 2, taken = NULL")

    return index


@pytest.mark.usefixtures("colours")
def test_only_the_misread_are_described_again_for_words_too(album, misread):
    red = Image.blend(photo(5), Image.new("RGB", (96, 80), "red"), 0.8)
    save_deep(album.photos / "bad-lzma.tif", red, compression="lzma")
    photo(7).save(album.photos / "bad-p3.heic", color_primaries=12, transfer_characteristics=13)
    save_deep(album.photos / "good.tif", photo(8))
    photo(9).save(album.photos / "good.heic")
    floats, date = np.asarray(photo(10), "f4") / 255, "2001:02:03 04:05:06"
    tifffile.imwrite(album.photos / "dated.tif", floats, photometric="rgb", datetime=date)
    misread(album, text=True)
    ids = album.open().ids().tolist()
    for count in 2, 0:
        update = album.update()
        assert (update.described, update.described_for_text, update.dropped) == (count, count, 0)
    assert album.open().ids().tolist() == ids
    assert next(iter(album.ranking(red))) == "bad-lzma.tif"
    assert album.open().search_words("red")[0].matches[0].path.endswith("bad-lzma.tif")
    assert list(album.ranking(before="2002")) == ["dated.tif"]


@pytest.mark.parametrize("alone", [False, True])
def test_what_cannot_be_decoded_leaves_the_index_by_name(album, misread, alone):
    for file in list(album.photos.rglob("*.png")) * alone:
        file.unlink()
    save_deep(file := album.photos / "bad.tif", photo(5))
    file.write_bytes(file.read_bytes()[:20_000])
    misread(album)
    for dropped in 1, 0:
        update = album.update()
        assert (update.images, update.dropped) == (0 if alone else 6, dropped)
        assert update.skipped == {"bad.tif": "the file is cut short"}


@pytest.mark.parametrize(
    ("dtype", "options", "count"),
    [
        ("u2", {"photometric": "miniswhite"}, 1),
        ("f8", {"extratags": [(274, "H", 1, 6, True)]}, 1),
        ("f4", {"byteorder": ">", "compression": "zlib"}, 1),
        ("u4", {}, 1),
        ("u2", {}, 0),
        ("f4", {}, 0),
    ],
)
def test_which_deep_greys_were_misread(album, misread, dtype, options, count):
    tifffile.imwrite(album.photos / "a.tif", np.asarray(photo(6), dtype)[..., 0] * 257, **options)
    misread(album)
    assert album.update().described == count


@pytest.mark.parametrize("error", [OSError(5, "Input/output error"), MemoryError(), ImportError()])
def test_a_file_that_cannot_be_read_just_now_stays(album, misread, monkeypatch, error):
    def fail(*_):
        raise error

    save_deep(album.photos / "bad.tif", photo(5), compression="lzma")
    misread(album)
    with monkeypatch.context() as failing:
        failing.setattr("one_jax.io.decoders.open_streamed", fail)
        assert (album.update().dropped, album.info()["images"]) == (0, 7)
    assert album.update().described == 1


def test_different_photos_are_no_spares_even_before_the_update(album, misread):
    for number in range(2):
        save_deep(album.photos / f"bad{number}.tif", scenery(number), compression="lzma")
        save_deep(cut := album.photos / f"bad-cut{number}.tif", scenery(number + 4))
        cut.write_bytes(cut.read_bytes()[:9000])
        pages = np.stack([scenery(2), scenery(number + 7)])
        tifffile.imwrite(album.photos / f"document{number}.tif", pages, compression="zstd")
    misread(album)
    for _ in range(2):
        groups = album.open().duplicates()
        assert not [path for group in groups for path in group.paths if path.endswith(".tif")]
        album.update()


def test_pictures_that_show_nothing_are_spares_only_if_their_bytes_agree(album):
    for number, name in (0, "a.png"), (0, "a again.png"), (1, "b.png"), (2, "c.tif"):
        (hidden := scenery(number)).putalpha(0)
        hidden.save(album.photos / name)
    album.update()
    groups = [list(map(album.relative, group.paths)) for group in album.open().duplicates()]
    assert [paths for paths in groups if "/" not in paths[0]] == [["a.png", "a again.png"]]
