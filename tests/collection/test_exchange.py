"""Labels and dates that other programs wrote, and labels for them to read."""

import datetime
import json
import os
import shutil
import subprocess

import pytest
from PIL import Image

import one_jax as oj
from one_jax.cli.main import main
from one_jax.io.annotations import date_in_name, sidecar_xmp
from one_jax.io.xmp import with_label
from tests.tiny import photo, save_photo

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")


def packet(*keywords, more=""):
    items = "".join(f"<rdf:li>{keyword}</rdf:li>" for keyword in keywords)
    subject = f"<dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject>" if keywords else ""
    return f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
 <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" {more}
  xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" xmp:Nickname="two&#10;lines">{subject}
 </rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()


def exiftool(*arguments):
    return subprocess.run(
        ["exiftool", *map(str, arguments)], check=True, capture_output=True
    ).stdout


def test_keywords_come_from_files_and_sidecars_and_follow_their_changes(album, caplog):
    photo(7).save(album.photos / "own.jpg", xmp=packet("inside", "second"))
    photo(8).save(album.photos / "both.jpg", xmp=packet("inside"))
    (album.photos / "both.XMP").write_bytes(packet("beside"))
    (sidecar := album.path(0, 0).with_name("0.png.xmp")).write_bytes(packet("thé"))
    album.update(labels="xmp")
    expected = {"own.jpg": "inside", "both.jpg": "beside", "scene0/0.png": "thé"}
    assert (album.labels(), "first of several keywords" in caplog.text) == (expected, True)
    sidecar.write_bytes(packet("changed")[:200])
    assert (album.update().relabelled, "not well-formed" in caplog.text) == (0, True)
    sidecar.write_bytes(packet("changed"))
    assert (album.update().relabelled, album.labels()["scene0/0.png"]) == (1, "changed")


@needs_exiftool
@pytest.mark.parametrize("tag", ["XMP:Subject", "IPTC:Keywords", "XPKeywords"])
def test_the_keywords_that_exiftool_writes_are_read(album, tag):
    names = ["a.jpg", "b.tif"] + ["c.png", "d.webp", "e.heic", "f.avif"] * tag.startswith("XMP")
    for scene, name in enumerate(names):
        photo(scene + 10).save(album.photos / name)
    exiftool("-overwrite_original", f"-{tag}=thé", *(album.photos / name for name in names))
    album.update(labels="xmp")
    assert album.labels() == dict.fromkeys(names, "thé")


@needs_exiftool
def test_an_export_adds_one_keyword_and_takes_back_only_that(indexed):
    (sidecar := indexed.path(0, 0).with_suffix(".xmp")).write_bytes(packet("holiday", "mine"))
    photos = {file: file.read_bytes() for file in indexed.photos.rglob("*.png")}
    for label in "<b> & 'é'", "mine", "cat", None:
        oj.label_photos(indexed.index, {indexed.path(0, 0): label, indexed.path(1, 0): label})
        assert oj.export_xmp(indexed.index).written == 2
        assert oj.export_xmp(indexed.index).written == 0
        old, new = json.loads(exiftool("-j", sidecar, f"{indexed.path(1, 0)}.xmp"))
        assert old["Subject"] == list(dict.fromkeys(filter(None, ["holiday", "mine", label])))
        assert (old["Rating"], old["Nickname"], new.get("Subject") or None) == (
            4,
            "two\nlines",
            label,
        )
        assert not {"Warning", "Error"} & {*old, *new}
    assert photos == {file: file.read_bytes() for file in photos}


def test_exported_labels_are_read_back_and_a_bad_sidecar_is_left(indexed, tmp_path, capsys):
    photo(7).save(own := indexed.photos / "own.jpg", xmp=packet("inside"))
    (bad := indexed.path(2, 0).with_suffix(".xmp")).write_bytes(b"<not xmp")
    indexed.update(labels="folders")
    oj.label_photos(indexed.index, {own: "typed"})
    assert main(["export", str(indexed.index), "--xmp"]) == 1
    assert (bad.read_bytes(), "left as it is" in capsys.readouterr().err) == (b"<not xmp", True)
    assert b">inside<" in own.with_name("own.jpg.xmp").read_bytes()
    expected, indexed.index = indexed.labels(), tmp_path / "second"
    del expected["scene2/0.png"]
    indexed.update(labels="xmp")
    assert indexed.labels() == expected


@pytest.mark.parametrize("copy", [False, True])
def test_a_tree_has_every_photo_once_and_stays_within_its_folder(indexed, tmp_path, copy):
    labels = {(0, 0): "../up", (0, 1): "a/b", (1, 0): "Cat", (2, 0): "Cat", (1, 1): "cat"}
    oj.label_photos(indexed.index, {indexed.path(*key): label for key, label in labels.items()})
    tree = tmp_path / "tree"
    assert oj.export_folders(indexed.index, tree, copy=copy).written == 5
    places = ["__/up/0.png", "a/b/1.png", "Cat/0.png", "Cat/0 (2).png", "cat (2)/1.png"]
    for key, place in zip(labels, map(tree.joinpath, places), strict=True):
        assert (place.read_bytes(), place.is_symlink()) == (
            indexed.path(*key).read_bytes(),
            not copy,
        )
    assert oj.export_folders(indexed.index, tree, copy=copy).unchanged == 5
    (tree / "mine.txt").write_text("mine")
    for folder, cause in (tree, "no part of this export"), (indexed.photos / "out", "lies within"):
        with pytest.raises(oj.InputError, match=cause):
            oj.export_folders(indexed.index, folder, copy=copy)


def test_a_date_in_xmp_or_takeout_or_a_name_counts_before_the_files(album):
    noon = {
        "photoTakenTime": {"timestamp": str(int(datetime.datetime(2019, 7, 6, 12).timestamp()))}
    }
    dated = packet(more='xmp:CreateDate="2019-07-06T23:20:30-08:00"')
    photo(7).save(album.photos / "inside.jpg", xmp=dated)
    (exif := Image.Exif())[306] = "2001:02:03 04:05:06"
    photo(8).save(album.photos / "20190706 but exif.jpg", exif=exif)
    names = ["IMG-20190706-WA0001.jpg", "beside.jpg", "a.jpg", "b(1).jpg", "c" * 30 + ".jpg"]
    for scene, name in enumerate([*names, "b.jpg"]):
        save_photo(album.photos / name, scene + 10)
    album.update()
    (album.photos / "beside.xmp").write_bytes(dated)
    for name in "a.jpg", "b.jpg.supplemental-metadata(1)", "c" * 30 + ".jpg.supplementa":
        (album.photos / f"{name}.json").write_text(json.dumps(noon))
    (album.photos / "b.jpg.json").write_text("[]")
    assert album.update().described == 0
    day = {"after": "2019-07-06", "before": "2019-07-07"}
    assert album.ranking(**day).keys() == {*names, "inside.jpg"}
    (album.photos / names[0]).rename(album.photos / "undated.jpg")
    album.update()
    assert album.open().count(**day) == 5


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("PXL_20190706_102030123.MP", "2019-07-06 10:20:30"),
        ("IMG20190706102030", "2019-07-06 10:20:30"),
        ("signal-2019-07-06-102030", "2019-07-06 10:20:30"),
        ("1965-07-06 wedding", "1965-07-06 00:00:00"),
        ("06-07-2019", None),
        ("DSC_20191306", None),
        ("20990706", None),
        ("320190706", None),
        ("20190706_5f3a9c01de_o", None),
        ("ab20190706cdef0123456789abcdef", None),
    ],
)
def test_only_a_plain_date_in_a_name_counts(name, date):
    assert date_in_name(name) == date


def test_the_name_filter_takes_text_in_either_case_and_form(album):
    for scene, name in enumerate(["Cafe\u0301 100%.png", "cafe 1000.png"]):
        save_photo(album.photos / name, scene + 10)
    album.update()
    names = "CAFÉ", "100%", "0_png", "scene", ["café", "1.png"], "caf*.png"
    assert [album.open().count(name=name) for name in names] == [1, 1, 0, 0, 4, 2]


def test_an_update_needs_only_the_index(indexed, tmp_path, capsys):
    indexed.add(7, [0])
    assert main(["index", "--index", str(indexed.index), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["described"] == 1
    assert main(["index", "--index", str(tmp_path / "none")]) == 1
    assert not os.path.exists(tmp_path / "none")


def test_an_export_of_merged_keywords_is_not_merged_again(album):
    for scene in 0, 1:
        album.path(scene, 0).with_suffix(".xmp").write_bytes(packet(f"word{scene}"))
    album.update(labels="xmp")
    swap = {"word0": "word1", "word1": "word0"}
    oj.label_photos(album.index, {album.path(2, 0): "typed"}, merge=swap)
    oj.export_xmp(album.index)
    assert album.update().unsupported == {}
    assert album.labels() == {
        "scene0/0.png": "word1",
        "scene1/0.png": "word0",
        "scene2/0.png": "typed",
    }
    oj.undo_step(album.index)
    assert album.labels() == {"scene0/0.png": "word0", "scene1/0.png": "word1"}


def test_pictures_that_share_a_sidecar_get_their_own_once_they_differ(album):
    first, second = (save_photo(album.photos / name, 7) for name in ("a.jpg", "a.tif"))
    (shared := album.photos / "a.xmp").write_bytes(packet("holiday"))
    album.update()
    oj.label_photos(album.index, {first: "cat", second: "cat"})
    oj.export_xmp(album.index)
    assert sidecar_xmp(shared).keywords == ["holiday", "cat"]
    oj.label_photos(album.index, {first: None, second: "dog"})
    shared.chmod(0o444)
    assert len(oj.export_xmp(album.index).skipped) == 2
    shared.chmod(0o644)
    oj.export_xmp(album.index)
    assert sidecar_xmp(shared).keywords == ["holiday"]
    assert sidecar_xmp(album.photos / "a.tif.xmp").keywords == ["holiday", "dog"]


def test_an_exported_prediction_is_not_read_back_and_hides_no_keyword(album, tmp_path):
    album.path(0, 0).with_suffix(".xmp").write_bytes(with_label(packet("gran"), "dog", True))
    album.path(0, 1).with_suffix(".xmp").write_bytes(with_label(None, "dog", True))
    album.update(labels="xmp")
    assert album.labels() == {"scene0/0.png": "gran"}
    rows = "path,label,origin\nscene0/0.png,gran,typed\nscene0/1.png,dog,predicted\n"
    (tmp_path / "labels.csv").write_text(rows)
    album.update(labels=tmp_path / "labels.csv")
    assert album.labels() == {"scene0/0.png": "gran"}
