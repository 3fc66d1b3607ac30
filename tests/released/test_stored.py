"""What each format version stored opens whole, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import one_jax as oj
from one_jax.collection.summary import summarise
from tests.colour_words import colours  # noqa: F401
from tests.tiny import photo, save_photo, scenery

STORED = Path(__file__).with_name("format-1")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy")


def collection_answers(folder, kind):
    photos, query = oj.Collection(folder / kind, progress=False), folder / "query.png"
    [found], [verdict] = photos.search(query, top_k=4), photos.classify(query)
    return {
        **{"/".join(Path(m.path).parts[-2:]): m.distance for m in found.matches},
        **{match.label: match.distance for match in verdict.classes},
        "confidence": verdict.confidence,
        "groups": len(photos.duplicates(threshold=0.1)),
    }


def checkpoint_answers(folder):
    models = oj.load_checkpoint(folder / "checkpoint")
    index, queries = models["index"], models["queries"]
    features = oj.encode_kernel_slem(models["kernel"], queries[0])
    parts = (
        *oj.search(index, queries, top_k=3),
        *oj.classify(index, queries),
        oj.encode_linear_slem(models["linear"], queries[0, 0]),
        oj.kernel_slem_similarity(models["kernel"], features, features)[0],
        models["regions"].boxes[-1],
    )
    return np.hstack(list(map(np.ravel, parts))).tolist()


def known(name):
    return pytest.approx(json.loads((STORED / "answers.json").read_text())[name], abs=2e-3)


@pytest.mark.parametrize("kind", ["exact", "quantized"])
def test_a_collection_answers_and_can_be_updated(stored, kind):
    summary = summarise(stored / kind, verify=True)
    assert (summary["images"], summary["damaged"]) == (21, [])
    assert collection_answers(stored, kind) == known(kind)
    added = save_photo(stored / "photos" / "scene7" / "0.png", scene=7)
    update = oj.index_folder(stored / "photos", stored / kind, progress=False)
    assert (update.images, update.described) == (22, 1)
    [found] = oj.Collection(stored / kind).search(save_photo(stored / "new.png", scene=7, view=1))
    assert found.matches[0].path == str(added)


def test_format_2_keeps_its_roots_and_typed_labels(tmp_path):
    stored = shutil.copytree(STORED.with_name("format-2"), tmp_path / "copy")
    summary = summarise(stored / "index", verify=True)
    assert (summary["format_version"], summary["damaged"], summary["typed_labels"]) == (2, [], 1)
    roots = [(root["online"], root["images"]) for root in summary["roots"]]
    assert roots == [(True, 4), (False, 2)]
    [found] = oj.Collection(stored / "index").search(photo(2, view=5), top_k=3, verify=False)
    answers = json.loads((stored / "answers.json").read_text())
    assert [[m.id, m.label, m.offline] for m in found.matches] == answers["matches"]
    assert [m.distance for m in found.matches] == pytest.approx(answers["distances"], abs=2e-3)
    save_photo(stored / "photos" / "scene1" / "2.png", scene=1, view=2)
    assert oj.index_folder(stored / "photos", stored / "index", progress=False).described == 1
    assert summarise(stored / "index")["classes"] == {
        "typed": 1,
        "scene0": 1,
        "merged": 3,
        "scene2": 2,
    }


@pytest.mark.usefixtures("colours")
@pytest.mark.parametrize(("name", "version"), [("format-2-words", 2), ("format-3", 3)])
def test_words_and_copies_are_found_before_and_after_an_update(tmp_path, name, version):
    stored = shutil.copytree(STORED.with_name(name), tmp_path / "copy")
    for expected_version in version, 3:
        summary, photos = summarise(stored / "index", verify=True), oj.Collection(stored / "index")
        assert (summary["format_version"], summary["damaged"]) == (expected_version, [])
        assert summary["classes"] == {"blue": 1, "lime": 1, "navy": 1, "red": 2}
        for text, distances in json.loads((stored / "answers.json").read_text()).items():
            matches = photos.search_words(text)[0].matches
            found = {"/".join(Path(m.path).parts[-2:]): m.distance for m in matches}
            assert found == pytest.approx(distances, abs=2e-3)
        assert [Path(p).name for g in photos.duplicates() for p in g.spares] == ["again.png"]
        update = oj.index_folder(stored / "photos", stored / "index", progress=False)
        assert (update.described, update.described_for_text, update.repaired) == (0, 0, 0)


@pytest.mark.usefixtures("colours")
def test_format_3_keeps_its_history_and_a_label_that_waits(tmp_path):
    stored = shutil.copytree(STORED.with_name("format-3"), tmp_path / "copy")
    assert [step.undone for step in oj.label_history(stored / "index")] == [False, False, True]
    oj.redo_step(stored / "index")
    photo(5).convert("L").save(stored / "photos" / "edited.png")
    oj.index_folder(None, stored / "index", progress=False)
    assert summarise(stored / "index")["classes"] == {"away": 1, "blue": 1, "navy": 1, "red": 3}


def test_what_was_typed_before_the_history_cannot_be_undone_by_a_slip(tmp_path):
    stored = shutil.copytree(STORED.with_name("format-2"), tmp_path / "copy")
    before = summarise(stored / "index")["classes"]
    oj.label_photos(stored / "index", merge={"typed": "merged"})
    oj.undo_step(stored / "index")
    with pytest.raises(oj.InputError, match="no step to undo"):
        oj.undo_step(stored / "index")
    assert summarise(stored / "index")["classes"] == before


def test_a_checkpoint_answers(stored):
    assert checkpoint_answers(stored) == known("checkpoint")


def test_a_whole_model_of_format_1_finds_a_source(tiny_backbone):
    model = oj.load_checkpoint(STORED.with_name("checkpoint-1-model"))
    assert (model.verification.inliers, model.windows.handicap) == (11, 0.07)
    photos = [scenery(seed) for seed in range(3)]
    [found] = oj.search_pictures(model, tiny_backbone, [photos[1].crop((90, 60, 300, 240))], photos)
    assert found.ids[found.verified].tolist() == [1]
