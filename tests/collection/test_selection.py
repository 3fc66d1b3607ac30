"""The filters, against plain Python, in every question that takes them."""

import datetime
import json
import os
import time
import unicodedata

import numpy as np
import pytest
from PIL import Image

from one_jax import InputError
from one_jax.cli.main import main
from one_jax.collection.snapshot import Snapshot
from one_jax.store.selection import Selection
from tests.collection.albums import Album
from tests.tiny import photo, save_photo

FOLDERS = ["a", "a/b", "a b", "a0", "a.", "%_", "caf\u00e9", "cafe\u0301/d\u00e9j\u00e0"]


@pytest.mark.parametrize("zone", ["UTC0", "NZST-12NZDT,M9.5.0,M4.1.0"])
def test_random_selections_agree_with_python(tmp_path, monkeypatch, request, zone):
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", zone)
    time.tzset()
    rng, album, truth = np.random.default_rng(0), Album.under(tmp_path, scenes=0), {}

    def moment():
        return datetime.datetime(2019, 12, 31) + datetime.timedelta(hours=int(rng.integers(48)))

    for number in range(24):
        path, date = album.photos / FOLDERS[number % 8] / f"{number}.png", moment()
        path.parent.mkdir(parents=True, exist_ok=True)
        (exif := Image.Exif())[306] = f"{date:%Y:%m:%d %H:%M:%S}"
        photo(number).save(path, **{"exif": exif} if number % 3 else {})
        os.utime(path, (0, (moment() if number % 3 else date).timestamp()))
        truth[str(path)] = unicodedata.normalize("NFC", FOLDERS[number % 8]), date
    album.update(labels="folders")
    snapshot, names = Snapshot.open(album.index), sorted({own for own, _ in truth.values()})
    for _ in range(200):
        under, labels = (rng.choice(names, rng.integers(3)).tolist() for _ in range(2))
        after, before = sorted([moment(), moment() + datetime.timedelta(minutes=1)])
        after, before = (date if rng.random() < 0.5 else None for date in (after, before))
        mask = snapshot.mask(Selection(under, labels, after, before))
        assert {str(snapshot.picture(row).file) for row in np.flatnonzero(mask)} == {
            path
            for path, (folder, date) in truth.items()
            if (not under or f"{folder}/".startswith(tuple(f"{own}/" for own in under)))
            and (not labels or folder in labels)
            and (after or date) <= date < (before or datetime.datetime.max)
        }


def test_many_folders_or_none_are_no_error(indexed):
    assert indexed.open().count(under=["scene1"] * 1100) == 2
    assert indexed.open().count(under="", label="") == 6


def test_the_earliest_and_latest_dates_are_no_error(indexed):
    assert indexed.open().count(after="0001", before="9999-12-31") == 6


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    album = Album.under(tmp_path, scenes=3, views=3)
    album.update(labels="folders")
    for scene, year in (0, "2019"), (1, "2020"):
        save_photo(album.photos / year / "new.png", scene, 7)
    (sheet := tmp_path / "labels.csv").write_text(
        "path,label\n" + "".join(f"{f},{f[:6]}\n" for f in album.files() if "scene" in f)
    )
    album.update(labels=sheet)
    monkeypatch.chdir(tmp_path)

    def command(name, *words, status=0):
        capfd.readouterr()
        assert main([name, "index", *words, "--json"]) == status
        out, err = capfd.readouterr()
        return err if status else [json.loads(line) for line in out.splitlines()]

    return command


def test_classify_selects_the_photos_or_else_the_examples(run):
    [verdict] = run("classify", "--unlabelled", "--under", "2020")
    assert (verdict["query"], verdict["classes"][0]["label"]) == ("photos/2020/new.png", "scene1")
    [verdict] = run("classify", "photos/2020/new.png", "--label", "scene0", "--label", "scene2")
    assert {own["label"] for own in verdict["classes"]} == {"scene0", "scene2"}
    assert run("classify", "--unlabelled", "--after", "2999") == []
    assert "no labelled photo" in run("classify", "photos/2020", "--under", "2019", status=1)
    assert "filters out" in run("classify", "photos", "--classes=a,b", "--after=2019", status=1)


def test_evaluate_selects_the_tested_photos_or_else_the_examples(run):
    [result] = run("evaluate", "--label", "scene1")
    assert (result["tested"], result["confusion"]) == (3, {"scene1": {"scene1": 3}})
    [result] = run("evaluate", "--test", "photos", "--label", "scene0", "--label", "scene1")
    right = {label: own["right"] for label, own in result["classes"].items() if "scene" in label}
    assert right == {"scene0": 3, "scene1": 3}


def test_a_slip_in_a_filter_is_named(indexed):
    for filters, cause in [
        ({"under": "scene"}, "no indexed photo is in scene"),
        ({"under": 2019}, "no indexed photo is in 2019"),
        ({"under": [""]}, "is empty"),
        ({"label": np.array(["dog", "cat"])}, "the label 'dog'"),
        ({"label": "cat"}, "no photo has the label 'cat'"),
        ({"after": "2020", "before": "2019"}, "check their order"),
    ]:
        with pytest.raises(InputError, match=cause):
            indexed.open().count(**filters)
