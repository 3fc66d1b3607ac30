"""Classes, confidence and evaluation."""

import logging

import pytest

from one_jax import InputError
from one_jax.engine import cascade, search_plan
from one_jax.model import encoder
from tests.collection.albums import Album
from tests.tiny import photo, save_photo


@pytest.fixture
def classes(tmp_path):
    return Album.under(tmp_path, scenes=4, views=8)


@pytest.mark.parametrize("class_slem", [True, False])
def test_a_stranger_is_unknown_and_a_wrong_label_is_found(classes, class_slem):
    classes.update(labels="folders", class_slem=class_slem)
    *known, stranger = classes.open().classify([photo(scene, 50) for scene in (0, 1, 2, 3, 77)])
    assert [result.classes[0].label for result in known] == [f"scene{n}" for n in range(4)]
    assert min(result.confidence for result in known) > 0.8
    assert sum(result.unknown for result in known) <= 1
    assert stranger.unknown

    misfiled = save_photo(classes.path(0, 99), scene=3, view=99)
    classes.update(class_slem=class_slem)
    evaluation = classes.open().evaluate()
    first = evaluation.suspects[0]
    assert (first.path, first.label, first.predicted) == (str(misfiled), "scene0", "scene3")
    assert evaluation.confusion["scene0"] == {"scene0": 8, "scene3": 1}
    assert evaluation.tested == 33
    assert classes.open().classify(misfiled)[0].classes[0].label == "scene3"


def test_too_few_examples_are_said_to_be_so(tmp_path, caplog):
    (album := Album.under(tmp_path, views=1)).update(labels="folders")
    with caplog.at_level(logging.WARNING):
        [result] = album.open().classify(photo(1, 5))
    assert (result.classes[0].label, result.confidence, result.unknown) == ("scene1", None, None)
    assert "too few examples" in caplog.text
    with pytest.raises(InputError, match="label more photos"):
        album.open().evaluate()


@pytest.mark.parametrize("most_exact", [10, 1000], ids=["codes", "vectors"])
def test_a_large_collection_is_searched_through_its_stored_signatures(
    classes, lower, monkeypatch, most_exact
):
    lower(MAX_EXACT_IMAGES=most_exact)
    monkeypatch.setattr(encoder, "CASCADE_IMAGES", 20)
    monkeypatch.setattr(search_plan, "_CASCADE_PAYS_FROM", 2)
    monkeypatch.setattr(cascade, "LEAST_KEPT", 16)
    classes.update()
    shortlists, shortlist = [], cascade.Cascade.shortlist

    def noted(*arguments):
        shortlists.append((found := shortlist(*arguments)).ids)
        return found

    monkeypatch.setattr(cascade.Cascade, "shortlist", noted)
    full = classes.ranking(photo(2, 50), top_k=1, exhaustive=True, verify=False)
    assert classes.ranking(photo(2, 50), top_k=1, verify=False) == pytest.approx(full)
    assert list(map(len, shortlists)) == [16, 16]


@pytest.mark.parametrize("class_slem", [True, False])
def test_a_photos_copies_are_left_out_with_it(tmp_path, class_slem):
    album = Album.under(tmp_path, scenes=0)
    for scene in range(24):
        file = save_photo(album.photos / "ab"[scene % 2] / f"{scene}.png", scene)
        photo(scene).save(
            file.with_name(f"{scene} (1).{'jpg' if scene % 3 else 'png'}"), quality=95
        )
    album.update(labels="folders", class_slem=class_slem)
    evaluation = album.open().evaluate()
    assert evaluation.tested == 48
    assert evaluation.accuracy < 0.75


@pytest.mark.parametrize("class_slem", [True, False])
def test_the_unlabelled_need_no_backbone(classes, monkeypatch, class_slem):
    files = [save_photo(classes.photos / f"{scene}.png", scene, 60) for scene in range(4)]
    classes.update(labels="folders", class_slem=class_slem)
    expected = classes.open().classify(files)
    monkeypatch.delattr("one_jax.collection.photos.stored_backbone")
    for found, asked in zip(classes.open().classify_unlabelled(), expected, strict=True):
        assert (found.query.name, found.classes[0].label) == (
            asked.query.name,
            asked.classes[0].label,
        )
        assert found.confidence == pytest.approx(asked.confidence, abs=0.01)


def test_a_separate_folder_is_scored(classes, tmp_path):
    classes.update(labels="folders")
    for name, scene in ("scene0", 0), ("scene1", 1), ("scene2", 3), ("new", 9):
        save_photo(tmp_path / "test" / name / "a.png", scene, 70)
    (tmp_path / "test" / "scene0" / "broken.jpg").write_bytes(b"?")
    evaluation = classes.open().evaluate(test=tmp_path / "test")
    assert (evaluation.tested, evaluation.accuracy) == (4, 0.5)
    assert evaluation.confusion["scene2"] == {"scene3": 1}
