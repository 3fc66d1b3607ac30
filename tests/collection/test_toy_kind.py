"""A kind of file is a function from a path to its pictures, each with its place."""

import numpy as np
import pytest
from PIL import Image, ImageSequence

from one_jax.collection.snapshot import Snapshot
from one_jax.io import pictures
from one_jax.io.images import UnreadableImageError, read_image
from tests.tiny import scenery


def pages(file, start, **options):
    with Image.open(file) as document:
        for number, page in enumerate(ImageSequence.Iterator(document), 1):
            if page.width == 1:
                raise UnreadableImageError(str(file), f"page {number} is torn")
            if number >= (start.page or 1):
                yield pictures.Place(page=number), read_image(page.copy(), **options)


def save(file, *images):
    images[0].save(file, save_all=True, append_images=images[1:])


@pytest.fixture(autouse=True)
def kind(monkeypatch):
    monkeypatch.setitem(pictures.KINDS, ".tif", pages)


def places(album):
    snapshot = Snapshot.open(album.index)
    entries = map(snapshot.rows.entry, np.flatnonzero(snapshot.rows.live))
    return sorted((e.path[2:], e.place.page, e.size) for e in entries if e.path.endswith(".tif"))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("with_descriptors", [100, 3])
def test_each_page_is_found_through_edits_renames_and_refits(
    album, lower, shared, with_descriptors
):
    lower(CHUNK_BYTES=1, MAX_IMAGES_WITH_DESCRIPTORS=with_descriptors)
    save(album.photos / "a.tif", scenery(0), scenery(1), scenery(2))
    assert album.update(shared=shared).images == len(album.open().ids()) == 7
    save(album.photos / "a.tif", scenery(3), wanted := scenery(4, (300, 400)))
    album.update(shared=shared)
    (album.photos / "a.tif").rename(album.photos / "b.tif")
    album.add(5, range(9))
    album.update(shared=shared)
    assert places(album) == [("b.tif", 1, (400, 300)), ("b.tif", 2, (300, 400))]
    [found] = album.open().search(wanted.crop((0, 0, 250, 300)), found_only=True, after="1990")
    assert [(album.relative(m.path), m.size) for m in found.matches] == [("b.tif", (300, 400))]
    assert len(album.open().paths()) == len(album.open().vectors()) == 16


def test_a_file_that_fails_on_a_later_page_is_skipped_whole(album):
    save(album.photos / "a.tif", scenery(0), scenery(1, (1, 9)))
    assert album.update().skipped == {"a.tif": "page 2 is torn"}
    assert places(album) == []
