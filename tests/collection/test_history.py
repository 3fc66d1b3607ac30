"""Every step can be taken back exactly."""

import json
import random
import shutil
from dataclasses import dataclass, field

import pytest
from PIL import ImageEnhance

import one_jax as oj
from one_jax.cli.main import main
from one_jax.collection.updating.chunks import Chunks
from one_jax.store.locking import locked_catalog
from tests.collection.albums import Album
from tests.tiny import photo


def test_an_undone_merge_leaves_nothing_behind(album):
    album.update(labels="folders")
    oj.label_photos(album.index, merge={"scene0": "scene1"})
    assert oj.undo_step(album.index).relabelled == 2
    album.add(0, [7])
    album.update(labels="folders")
    assert album.info()["classes"] == {"scene0": 3, "scene1": 2, "scene2": 2}


def test_an_undone_first_label_pins_nothing(indexed):
    oj.label_photos(indexed.index, {indexed.path(0, 0): "mine"})
    oj.undo_step(indexed.index)
    indexed.update(labels="folders")
    assert indexed.labels()["scene0/0.png"] == "scene0"
    oj.redo_step(indexed.index)
    assert indexed.labels()["scene0/0.png"] == "mine"


@pytest.mark.parametrize(
    ("merge", "expected"),
    [
        ({"scene0": "scene1", "scene1": "scene0"}, ["scene1", "scene0", "scene2"]),
        ({"scene0": "scene1", "scene1": "scene2"}, ["scene2", "scene2", "scene2"]),
        ({"scene0": "x", "scene1": "scene0", "x": "scene1"}, ["scene1", "scene0", "scene2"]),
        ({"scene1": "new", "scene0": "scene1"}, ["scene1", "new", "scene2"]),
        (
            {"scene2": "scene0", "scene0": "scene1", "scene1": "scene0"},
            ["scene1", "scene0", "scene0"],
        ),
    ],
)
def test_merges_take_place_in_order_but_a_circle_swaps(album, merge, expected):
    album.update(labels="folders")
    oj.label_photos(album.index, merge=merge)
    album.update()
    assert [album.labels()[f"scene{n}/0.png"] for n in range(3)] == expected


def test_a_merge_holds_for_the_source_that_it_was_made_of(album, tmp_path, caplog):
    album.update(labels="folders")
    oj.label_photos(album.index, merge={"scene0": "lynx"})
    (sheet := tmp_path / "labels.csv").write_text("path,label\nscene1/0.png,scene0\n")
    album.update(labels=sheet)
    assert (album.labels(), "merged into 'lynx'" in caplog.text) == (
        {"scene1/0.png": "scene0"},
        True,
    )
    oj.label_photos(album.index, merge={"scene0": "cat"})
    album.update(labels=sheet)
    assert (album.labels(), "is stored as 'cat'" in caplog.text) == ({"scene1/0.png": "cat"}, True)


def test_a_label_that_is_typed_during_an_update_stands(album, monkeypatch):
    album.update(labels="folders")
    with locked_catalog(album.index):
        assert oj.label_photos(album.index, {album.path(0, 0): "first"}) == 1
    commit = Chunks.commit

    def after_a_label(*arguments):
        oj.label_photos(album.index, {album.path(0, 1): "second"}, merge={"scene2": "scene1"})
        monkeypatch.undo()
        commit(*arguments)

    monkeypatch.setattr(Chunks, "commit", after_a_label)
    album.add(2, [5])
    album.update()
    assert album.info()["classes"] == {"first": 1, "second": 1, "scene1": 5}
    assert album.open().classify(photo(2, 9))[0].classes[0].label == "scene1"


def test_the_command_lists_and_undoes_every_kind_of_step(indexed, capsys):
    def label(*arguments):
        status = main(["label", str(indexed.index), *map(str, arguments)])
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    label(indexed.path(0, 0), "--as", "cat")
    label("--merge", "cat", "lynx")
    oj.tell_apart(indexed.index, [1, 2])
    assert "told" in label("--undo")
    assert (json.loads(label("--undo", 1, "--json")), indexed.labels()) == (
        {"relabelled": 1, "step": 1},
        {},
    )
    steps = list(map(json.loads, label("--history", "--json").splitlines()))
    assert [step["undone"] for step in steps] == [True, False, True]
    assert steps[0]["summary"] == "labelled scene0/0.png as 'cat'"
    assert oj.told_apart(indexed.index) == {}
    label("--redo")
    assert indexed.labels() == {"scene0/0.png": "lynx"}
    assert "undone already" in label("--undo", 3)
    assert "no step has the number 9" in label("--undo", 9)
    assert "filters are for --accept" in label(indexed.path(0, 0), "--label", "x", "--remove")


@dataclass(eq=False)
class Picture:
    """What the test knows of a file: its scene, and the steps that named it."""

    scene: int
    path: str | None
    said: dict[int, str | None] = field(default_factory=dict)


class Life:
    """Moves, edits, copies, labels, merges, undoes and updates at random, beside a plain model."""

    def __init__(self, folder, seed):
        self.album, self.away, self.rng = Album.under(folder, scenes=0), folder, random.Random(seed)
        self.pictures, self.merges, self.undone, self.steps, self.names = [], {}, set(), 0, 0
        self.touched = set()
        for _ in range(5):
            self.add()
        self.update()

    def file(self, picture):
        return (
            self.album.photos / picture.path if picture.path else self.away / f"{id(picture)}.png"
        )

    def free_path(self):
        taken = {own.path for own in self.pictures}
        paths = [f"{folder}/{name}.png" for folder in ("cat", "dog") for name in range(9)]
        path = self.rng.choice([own for own in paths if own not in taken])
        (self.album.photos / path).parent.mkdir(parents=True, exist_ok=True)
        return path

    def some(self, present=True, single=False):
        scenes = [own.scene for own in self.pictures]
        found = [own for own in self.pictures if bool(own.path) == present]
        found = [own for own in found if not single or scenes.count(own.scene) == 1]
        return self.rng.sample(found, min(len(found), 1))

    def add(self):
        self.names += 1
        self.pictures.append(new := Picture(100 + self.names, self.free_path()))
        photo(new.scene).save(self.file(new))

    def place(self, picture, path):
        old, picture.path = self.file(picture), path
        old.rename(self.file(picture))

    def move(self):
        # Identical files that move at once cannot always be told apart.
        for picture in self.some():
            if picture.scene not in self.touched or self.is_single(picture):
                self.touched.add(picture.scene)
                self.place(picture, self.free_path())

    def is_single(self, picture):
        return sum(own.scene == picture.scene for own in self.pictures) == 1

    def take_out(self):
        for picture in self.some(single=True):
            if sum(bool(own.path) for own in self.pictures) > 2:
                self.place(picture, None)

    def bring_back(self):
        for picture in self.some(present=False):
            self.place(picture, self.free_path())

    def edit(self):
        for picture in self.some(single=True):
            changed = ImageEnhance.Contrast(photo(picture.scene)).enhance(
                self.rng.uniform(0.7, 1.3)
            )
            changed.save(self.file(picture))

    def copy(self):
        self.update()
        for picture in self.some():
            self.pictures.append(new := Picture(picture.scene, self.free_path()))
            shutil.copy(self.file(picture), self.file(new))
            self.touched.add(picture.scene)

    def label(self):
        self.update()
        label = self.rng.choice(["cat", "dog", "gran", None])
        named = self.rng.sample([own for own in self.pictures if own.path], 2)
        oj.label_photos(self.album.index, dict.fromkeys(map(self.file, named), label))
        self.steps += 1
        for picture in named:
            picture.said[self.steps] = label

    def merge(self):
        self.update()
        if classes := sorted(set(self.album.labels().values())):
            old = self.rng.choice(classes)
            merge = {old: self.rng.choice(sorted({"cat", "dog", "gran", "lynx"} - {old}))}
            oj.label_photos(self.album.index, merge=merge)
            self.steps += 1
            self.merges[self.steps] = merge

    def undo(self):
        if self.steps:
            step = self.rng.randint(1, self.steps)
            (oj.redo_step if step in self.undone else oj.undo_step)(self.album.index, step)
            self.undone ^= {step}

    def expected(self, picture):
        label = picture.path and picture.path.partition("/")[0]
        for step in sorted(set(range(1, self.steps + 1)) - self.undone):
            label = picture.said.get(step, label)
            label = self.merges.get(step, {}).get(label, label)
        return label

    def update(self):
        self.album.update(labels="folders", prune=True, layers=1, details=False, class_slem=False)
        self.touched.clear()
        labels = [(own.path, self.expected(own)) for own in self.pictures]
        assert self.album.labels() == {path: label for path, label in labels if path and label}
        assert self.album.waiting() == sorted(label for path, label in labels if label and not path)


@pytest.mark.parametrize("seed", range(3))
def test_no_label_is_lost_or_misplaced_in_ordinary_life(tmp_path, seed):
    life = Life(tmp_path, seed)
    acts = [life.move, life.edit, life.take_out, life.bring_back, life.label, life.undo] * 3
    for act in life.rng.choices(
        [*acts, life.add, life.copy, life.merge, life.merge, life.update], k=60
    ):
        act()
    life.update()
    assert life.steps > 3
