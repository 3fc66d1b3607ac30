"""What a person has typed or decided bears on the groups, and outlasts the spares."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

import one_jax as oj
from one_jax.cli.main import main
from one_jax.store.catalog import Catalog
from one_jax.store.history import History
from tests.collection.albums import Album
from tests.duplicates.families import decoded, jpeg, scaled, video, with_segment, write
from tests.tiny import scenery

LARGE = jpeg(scenery(0))
MIDDLING, SMALL = (jpeg(scaled(decoded(LARGE), factor)) for factor in (0.6, 0.35))


@pytest.fixture
def album(tmp_path):
    return Album.under(tmp_path, scenes=0)


def groups(album, files=None):
    write(album.photos, files or {})
    album.update(prune=True)
    return [[Path(path).stem for path in group.paths] for group in album.open().duplicates()]


def typed(album):
    return {Path(p).stem: label for p, label in Catalog.copy_of(album.index).typed_labels().items()}


def test_not_duplicates_is_a_constraint_on_every_group(album):
    assert groups(album, {"A.jpg": MIDDLING, "B.jpg": SMALL}) == [["A", "B"]]
    decision = oj.tell_apart(album.index, [album.photos / "A.jpg", album.photos / "B.jpg"])
    assert groups(album) == []
    assert groups(album, {"B copy.jpg": SMALL}) == [["B", "B copy"]]
    assert groups(album, {"C.jpg": LARGE}) == [["B", "B copy"], ["C", "A"]]
    (album.photos / "A.jpg").rename(album.photos / "renamed.jpg")
    assert groups(album) == [["B", "B copy"], ["C", "renamed"]]
    [(number, paths)] = oj.told_apart(album.index).items()
    assert (number, [Path(path).stem for path in paths]) == (decision, ["B copy", "B", "renamed"])
    oj.take_back(album.index, decision)
    assert groups(album) == [["C", "renamed", "B", "B copy"]]
    with pytest.raises(oj.InputError, match="no decision has the number 1"):
        oj.take_back(album.index, decision)


def test_a_group_of_500_is_told_apart_and_taken_back(album):
    tiny = jpeg(scenery(0, (64, 48)))
    files = {f"{n}.jpg": tiny + bytes(n % 250) for n in range(500)}
    assert list(map(len, groups(album, files))) == [500]
    [group] = album.open().duplicates()
    decision = oj.tell_apart(album.index, group.ids)
    assert album.open().duplicates() == []
    oj.take_back(album.index, decision)
    assert album.open().duplicates() == [group]


def test_the_pairs_of_format_2_still_hold(tmp_path):
    stored = shutil.copytree(
        Path(__file__).parents[1] / "released/format-2-words", tmp_path / "copy"
    )
    [group] = oj.Collection(stored / "index").duplicates()
    with closing(sqlite3.connect(stored / "index/catalog.sqlite")) as catalog, catalog:
        query = "SELECT content FROM images WHERE id IN (?, ?) ORDER BY content"
        pair = [content for (content,) in catalog.execute(query, group.ids)]
        catalog.execute("INSERT INTO not_duplicates VALUES (?, ?)", pair)
    assert oj.Collection(stored / "index").duplicates() == []
    assert oj.told_apart(stored / "index") == {1: sorted(group.paths)}
    oj.take_back(stored / "index", 1)
    assert oj.Collection(stored / "index").duplicates() == [group]


@pytest.mark.parametrize("spare", [LARGE, SMALL], ids=["identical", "copy"])
@pytest.mark.parametrize("moved", [False, True], ids=["deleted", "moved"])
def test_a_typed_label_passes_to_the_kept_file(album, tmp_path, spare, moved):
    groups(album, {"a.jpg": LARGE, "spare.jpg": spare})
    oj.label_photos(album.index, {album.photos / "spare.jpg": "Gran"})
    found = album.open().duplicates()
    assert (found[0].spares, typed(album)) == ([str(album.photos / "spare.jpg")], {"spare": "Gran"})
    found.move_spares(tmp_path / "spares") if moved else os.remove(found[0].spares[0])
    assert (groups(album), typed(album), album.info()["classes"]) == (
        [],
        {"a": "Gran"},
        {"Gran": 1},
    )


def test_a_label_that_cannot_pass_keeps_its_file(album, monkeypatch):
    groups(album, {"a.jpg": LARGE, "b.jpg": MIDDLING, "c.jpg": SMALL})
    oj.label_photos(album.index, {album.photos / "b.jpg": "Gran", album.photos / "c.jpg": "Mum"})
    with monkeypatch.context() as read_only:
        read_only.setattr(History, "name_heirs", mock.Mock(side_effect=PermissionError))
        assert [path for group in album.open().duplicates() for path in group.spares] == []
    [group] = album.open().duplicates()
    assert (group.kinds, group.has[2]) == (["keep", "copy", "variant"], ["label"])


def test_an_index_lists_other_files_too_but_none_that_is_excluded(album):
    clips = dict.fromkeys(["clip.mp4", "clip 2.mp4", "private/clip.mp4"], video(0))
    write(album.photos, {"a.jpg": LARGE, **clips})
    album.update(exclude="private")
    [group] = album.open().duplicates()
    assert (list(map(album.relative, group.paths)), group.ids) == (
        ["clip.mp4", "clip 2.mp4"],
        [None] * 2,
    )


def test_the_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(
        write(tmp_path, {"photos/a.jpg": LARGE, "photos/b.jpg": SMALL, "card/c.jpg": SMALL})
    )
    write(tmp_path, {"photos/noted.jpg": with_segment(MIDDLING, 0xFE, b"Gran")})

    def run(*arguments, status=0):
        assert main(["duplicates", *arguments]) == status
        return capfd.readouterr()[bool(status)]

    assert "photos/noted.jpg  (has caption; lacks detail)" in run("photos")
    assert run("card", "--against", "photos", "--paths") == "card/c.jpg\n"
    assert "--similar needs an index" in run("photos", "--similar", status=1)
    assert run("photos", "--spares", "--move-to", "spares") == "photos/b.jpg\n"
    assert json.loads(run("--restore", "spares", "--json")) == {
        "moved": ["photos/b.jpg"],
        "left": {},
    }
    oj.index_folder("photos", "photos/index", backbone="tiny", progress=False)
    assert run("photos", "--spares") == run("photos/index", "--spares") == "photos/b.jpg\n"
    run("photos/index", "--tell-apart", "photos/a.jpg", "photos/b.jpg")
    assert run("photos/index", "--told-apart") == "1     photos/a.jpg\n1     photos/b.jpg\n"
    assert "photos/a.jpg" not in next(
        line for line in run("photos/index", "--json").splitlines() if "b.jpg" in line
    )
    run("photos/index", "--take-back", "1")
    assert run("photos/index", "--told-apart") == ""


def test_no_label_is_lost_over_several_runs_between_updates(album):
    groups(album, {"a.jpg": MIDDLING, "b.jpg": MIDDLING + b"\0", "c.jpg": MIDDLING + b"\0\0"})
    oj.label_photos(album.index, {album.photos / "b.jpg": "Gran", album.photos / "c.jpg": "Mum"})
    for _ in range(2):
        for group in album.open().duplicates():
            list(map(os.remove, group.spares))
    groups(album)
    assert typed(album) == {"a": "Gran", "c": "Mum"}


def test_a_label_passes_on_if_its_heir_becomes_a_spare(album):
    groups(album, {"x/a.jpg": MIDDLING, "x/b.jpg": MIDDLING + b"\0", "large.jpg": LARGE})
    oj.label_photos(album.index, {album.photos / "x/b.jpg": "Gran"})
    for filters in {"under": "x"}, {}:
        [group] = album.open().duplicates(**filters)
        list(map(os.remove, group.spares))
    assert (groups(album), typed(album)) == ([], {"large": "Gran"})


def test_an_indexed_folder_of_moved_spares_keeps_nothing(album, tmp_path):
    write(album.photos, {"A.jpg": LARGE, "2019/holiday/A 1.jpg": LARGE})
    listed = oj.find_duplicates(album.photos, prefer=album.photos / "2019")
    folder = tmp_path / "spares"
    assert len(listed.move_spares(folder).moved) == 1
    album.update()
    oj.index_folder([album.photos, folder], album.index)
    assert (len(album.open()), album.open().duplicates()) == (2, [])
