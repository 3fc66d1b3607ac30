import io

import numpy as np
import pytest
import tifffile

from one_jax.collection.snapshot import Snapshot
from one_jax.io import documents
from tests.tiny import scenery


def save(file, *images):
    images[0].save(file, save_all=True, append_images=images[1:])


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
    assert album.update(shared=shared, documents=True).images == len(album.open().ids()) == 7
    save(album.photos / "a.tif", scenery(3), wanted := scenery(4, (300, 400)))
    album.update(shared=shared)
    (album.photos / "a.tif").rename(album.photos / "b.tif")
    album.add(5, range(9))
    album.update(shared=shared)
    assert places(album) == [("b.tif", 1, (400, 300)), ("b.tif", 2, (300, 400))]
    [found] = album.open().search(wanted.crop((0, 0, 250, 300)), found_only=True, after="1990")
    assert [(album.relative(m.path), m.page, m.size) for m in found.matches] == [
        ("b.tif", 2, (300, 400))
    ]
    assert len(album.open().paths()) == len(album.open().vectors()) == 16


def test_a_file_that_fails_on_a_later_page_is_skipped_whole(album):
    with tifffile.TiffWriter(data := io.BytesIO()) as document:
        for seed in range(2):
            document.write(np.asarray(scenery(seed)), compression="zlib")
    (album.photos / "a.tif").write_bytes(data.getvalue()[:-50_000])
    assert list(album.update(documents=True).skipped) == ["a.tif"]
    assert places(album) == []


def test_further_pages_come_and_go_with_the_flag_and_a_thumbnail_is_no_page(album):
    with tifffile.TiffWriter(album.photos / "a.tif") as document:
        for seed, reduced in (0, 0), (0, 1), (1, 0):
            document.write(np.asarray(scenery(seed))[:: 1 + reduced], subfiletype=reduced)
    scenery(2).save(album.photos / "one.tif")
    first_pages = [("a.tif", None, (400, 300)), ("one.tif", None, (400, 300))]
    assert (album.update().left_out, places(album)) == ({"documents": 1}, first_pages)
    assert album.update(documents=True).described == 1
    assert [own[:2] for own in places(album)] == [("a.tif", 1), ("a.tif", 2), ("one.tif", None)]
    assert album.open().search(scenery(1))[0].matches[0].where.endswith("a.tif, page 2")
    assert (album.update().described, album.update(documents=False).described) == (0, 1)
    assert places(album) == first_pages


@pytest.mark.parametrize("name", ["query.pdf", "query.tif"])
def test_a_photo_is_found_within_a_page_and_each_page_of_a_query_is_searched(album, tmp_path, name):
    (sheet := scenery(7, (600, 800)).point(lambda level: 200 + level // 5)).paste(
        scenery(8), (100, 300)
    )
    save(album.photos / "a.pdf", scenery(6), sheet)
    save(album.photos / "b.pdf", scenery(6), scenery(5))
    album.update(documents=True)
    [match] = album.open().search(scenery(8), found_only=True)[0].matches
    assert match.where.endswith("a.pdf, page 2")
    assert np.allclose(np.array(match.box) * 72 / 300, (100, 300, 500, 600), atol=6)
    save(tmp_path / name, scenery(9), scenery(5))
    results = album.open().search(tmp_path / name)
    assert [(own.query.name[-6:], own.found) for own in results] == [
        ("page 1", False),
        ("page 2", True),
    ]
    # They share their first page, and nothing else.
    assert album.open().duplicates() == []


def test_too_many_pages_and_a_damaged_pdf_are_skipped_by_name(album, monkeypatch):
    monkeypatch.setattr(documents, "MAX_PAGES", 1)
    save(album.photos / "long.pdf", scenery(0), scenery(1))
    (album.photos / "torn.pdf").write_bytes(b"%PDF-1.4 and no more")
    assert album.update(documents=True).skipped == {
        "long.pdf": "it has more pages than the limit of 1",
        "torn.pdf": "it is no PDF, or is damaged",
    }


def test_real_documents(album, data):
    (album.photos / "real").symlink_to(data / "documents")
    skipped = album.update(documents=True).skipped
    assert skipped == {"real/libreoffice-writer-password.pdf": "it needs a password"}
    assert (album.info()["documents"], album.info()["pictures"]) == (4, 6 + 10)
