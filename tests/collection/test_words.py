"""Search and classification by words. Most use a stand-in for SigLIP that knows colours."""

import inspect
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

import one_jax as oj
from experiments.run import run as run_experiment
from one_jax.cli.main import main
from one_jax.collection.summary import summarise
from one_jax.collection.updating.describer import Describer
from one_jax.collection.updating.terms import with_sources
from one_jax.estimators import ImageClassifier
from one_jax.model.words import WordEncoder, readable_name
from one_jax.store.locking import locked_catalog
from one_jax.store.state import State
from one_jax.store.writer import Writer
from tests import tiny
from tests.colour_words import colours  # noqa: F401

COLOURS = "red", "lime", "blue"


def save(path, colour, view=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.blend(tiny.photo(view, view), Image.new("RGB", (96, 80), colour), 0.6).save(path)
    return path


@pytest.fixture
def run(colours, tmp_path, monkeypatch, capfd):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    for number, colour in enumerate(COLOURS * 3):
        save(tmp_path / "photos" / colour / f"{number}.png", colour, number)

    def command(*words, status=0):
        words = (
            ("index", "photos", "--index=ix", "--backbone=tiny", *words[1:])
            if words[0] == "index"
            else words
        )
        capfd.readouterr()
        assert main([*words, "--json"]) == status
        out, err = capfd.readouterr()
        return err if status else [json.loads(line) for line in out.splitlines()]

    return command


def folders(result):
    return [match["path"].split("/")[-2] for match in result["matches"]]


def test_the_column_is_added_later_followed_and_dropped(run, tmp_path):
    run("index")
    assert "--index ix --text" in run("search", "ix", "--text", "red", status=1)
    [update] = run("index", "--text")
    assert (update["described"], update["described_for_text"]) == (0, 9)
    assert folders(*run("search", "ix", "--text", "blue", "--top", "3")) == ["blue"] * 3
    shutil.move("photos/blue", "photos/moved")
    shutil.rmtree("photos/red")
    save(tmp_path / "photos" / "new" / "0.png", "red", 20)
    assert run("index")[0]["described_for_text"] == 1
    assert folders(*run("search", "ix", "--text", "blue", "--top", "3")) == ["moved"] * 3
    assert folders(*run("search", "ix", "--text", "red"))[0] == "new"
    assert sum(len(np.load(file)) for file in tmp_path.rglob("meanings.npy")) == 7
    run("index", "--no-text")
    assert not list(tmp_path.rglob("meanings.npy"))


def test_an_interrupted_run_resumes_and_damage_is_mended(run, lower, monkeypatch, tmp_path):
    lower(COMMIT_SECONDS=-1)
    run("index")
    describe = Describer.__call__

    def interrupted(self, *asked):
        yield from list(describe(self, *asked))[:4]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Describer, "__call__", interrupted)
        run("index", "--text", status=130)
    assert len(folders(*run("search", "ix", "--text", "red"))) == 4
    assert run("index")[0]["described_for_text"] == 5
    lost = len(np.load(file := next(tmp_path.rglob("meanings.npy"))))
    file.write_bytes(b"")
    assert summarise(tmp_path / "ix", verify=True)["damaged"]
    assert run("index")[0]["described_for_text"] == lost < 9
    assert len(folders(*run("search", "ix", "--text", "red"))) == 9


def test_words_combine_with_a_picture_a_filter_and_what_to_avoid(run, tmp_path):
    run("index", "--text")
    ask = "search", "ix", "--top", "3", "--text"
    for avoided, left in ("red", "lime"), ("lime", "red"):
        assert folders(*run(*ask, "yellow", "--not", avoided)) == [left] * 3
    assert folders(*run(*ask, "yellow", "photos/lime/1.png"))[:2] == ["lime"] * 2
    assert folders(*run(*ask, "red", "--under", "photos/blue")) == ["blue"] * 3
    assert folders(*run(*ask, "red", "--after", "2999")) == []
    run(*ask, "<b>red", "--html", "page.html")
    assert "&lt;b&gt;red" in (tmp_path / "page.html").read_text()
    assert "no words" in run(*ask, " ", status=1)
    assert "--text" in run("search", "ix", status=1)


def test_names_alone_classify(run, tmp_path):
    run("index")
    names = "001.red,Lime_green, blue,"
    [verdict] = run("classify", "ix", "photos/blue/2.png", "--classes", names)
    assert verdict["classes"][0]["label"] == "blue"
    run("index", "--text")
    (tmp_path / "names.txt").write_text("red\r\n\r\nlime\r\nblue\r\n", encoding="utf-16")
    verdicts = run("classify", "ix", "--classes", "names.txt", "--html", "page.html")
    assert [v["classes"][0]["label"] for v in verdicts] == [
        v["query"].split("/")[-2] for v in verdicts
    ]
    assert len(verdicts) == 9
    assert "no file name.txt" in run("classify", "ix", "--classes", "name.txt", status=1)
    assert "from 2" in run("classify", "ix", "--classes", "red,red", status=1)


def test_an_index_with_words_classifies_as_the_estimator_does(run, tmp_path):
    run("index", "--text", "--labels", "folders")
    query, paths = save(tmp_path / "query.png", "blue", 30), sorted(tmp_path.glob("photos/*/*"))
    [verdict] = run("classify", "ix", str(query))
    fitted = ImageClassifier(backbone="tiny", text=True).fit(paths, [p.parent.name for p in paths])
    distances = sorted(-fitted.decision_function([query])[0].clip(max=0))
    assert verdict["classes"][0]["label"] == fitted.predict([query])[0] == "blue"
    assert [own["distance"] for own in verdict["classes"]] == pytest.approx(distances, abs=0.01)
    assert (
        run("evaluate", "ix")[0]["accuracy"]
        == run("evaluate", "ix", "--test", "photos")[0]["accuracy"]
        == 1
    )


def test_experiments_take_words(run):
    report = run_experiment("folder", "photos", backbone="tiny", text=True, splits=1)
    assert report["scores"]["names"]["accuracy"] == report["accuracy"] == 1


def test_words_keep_the_precision_that_they_were_first_made_in():
    def switched_on(state):
        unsaid = dict.fromkeys(inspect.getfullargspec(with_sources).kwonlyargs)
        return with_sources(state, **unsaid | {"text": True}).text_precision

    new = State(preset="quick", recipe=oj.preset("quick"))
    assert switched_on(new) == "int8"
    # Format 2 made them in floats whatever the recipe said, and did not record that.
    released = json.loads(new.to_json()) | {"text": True}
    del released["text_precision"]
    assert switched_on(State.from_json(json.dumps(released))) == "auto"


def test_an_index_describes_for_words_in_the_precision_that_it_records(run, monkeypatch):
    asked, begin = [], WordEncoder.__init__

    def noting(self, weights=None, *, precision=None):
        asked.append(precision)
        begin(self, weights)

    monkeypatch.setattr(WordEncoder, "__init__", noting)
    run("index", "--text", "--precision=float32")
    with locked_catalog(Path("ix"), 0) as catalog:
        Writer(catalog, catalog.state()).edit(text_precision="auto")
    save(Path("photos/red/new.png"), "red")
    run("index")
    run("search", "ix", "--text=red")
    assert asked == ["float32", "auto", "auto"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("07 - gull", "gull"),
        ("n01440764-tench", "tench"),
        ("747 jet", "747 jet"),
        ("3D_print", "3D print"),
        ("___", "___"),
        ("01_cafe\u0301", "café"),
    ],
)
def test_names_are_read_as_people_write_them(written, read):
    assert readable_name(written) == read


def test_real_words_find_real_photos_in_two_languages(tmp_path):
    encoder = WordEncoder()
    try:
        meanings = encoder.pictures(
            [skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket()]
        )
    except oj.InputError as error:
        pytest.skip(f"needs published weights: {error}")
    for names in ("001.Tabby_cat", "cup_of_coffee", "rocket"), ("Katze", "Kaffee", "Rakete"):
        assert oj.classify_by_names(encoder.names(names), meanings).ids[:, 0].tolist() == [0, 1, 2]
