"""Predictions become labels, but neither examples nor the labels of strangers."""

import pandas as pd
import pytest

import one_jax as oj
from one_jax.cli.main import main
from one_jax.collection.labels import accepting
from tests.collection.albums import Album
from tests.tiny import photo, save_photo


@pytest.fixture
def partly(tmp_path):
    """Six examples of each of four classes, 14 more of each, and 10 of a fifth."""
    album = Album.under(tmp_path, scenes=4, views=20)
    album.add(77, range(10))
    album.update(details=False)
    oj.label_photos(
        album.index, {album.path(s, v): f"scene{s}" for s in range(4) for v in range(6)}
    )
    return album


def assert_right(album, at_least):
    assert all(path.startswith(f"{label}/") for path, label in album.labels().items())
    assert len(album.labels()) >= at_least


def test_accepted_labels_are_marked_and_no_examples_until_confirmed(partly):
    photos = partly.open()
    before = photos.classify(photo(1, 50))
    assert photos.accept_predictions(1.0).step is None
    done = photos.accept_predictions(0.6, under=[partly.photos / f"scene{n}" for n in (0, 1, 77)])
    assert (done.relabelled + done.unknown + done.unsure, done.step) == (38, 2)
    assert_right(partly, 24 + 20)
    assert partly.info()["predicted_labels"] == done.relabelled
    assert (photos.evaluate().tested, partly.open().classify(photo(1, 50))) == (24, before)
    [found] = photos.search(photo(0, 50), top_k=20, label="scene0", verify=False)
    assert sum(not match.predicted for match in found.matches) == 6
    confirmed = oj.confirm_labels(partly.index, label="scene0")
    assert photos.refresh().evaluate().tested == 24 + confirmed == 18 + len(found.matches)
    oj.undo_step(partly.index), oj.undo_step(partly.index)
    assert len(partly.labels()) == 24


def test_a_source_counts_before_a_prediction_and_a_removed_label_stays_away(partly):
    oj.label_photos(partly.index, {partly.path(0, 9): None})
    assert partly.open().accept_predictions(0.5).cleared == 1
    partly.update(labels="folders")
    assert (partly.info()["predicted_labels"], len(partly.labels())) == (0, 89)


def test_a_stranger_gets_no_label_from_the_output_of_classify(partly, tmp_path, capsys):
    assert main(["classify", str(partly.index), "--unlabelled", "--csv"]) == 0
    (sheet := tmp_path / "predicted.csv").write_text(capsys.readouterr().out)
    oj.label_photos(partly.index, sheet)
    assert_right(partly, 24 + 40)
    assert partly.info()["typed_labels"] == len(partly.labels())


def test_the_rate_sets_how_many_are_unknown(partly):
    photos, scene = partly.open(), [partly.photos / f"scene{n}" for n in range(4)]
    counts = [
        sum(own.unknown for own in photos.classify_unlabelled(unknown_rate=rate, under=scene))
        for rate in (0, 0.05, 0.5)
    ]
    assert counts[0] == 0 <= counts[1] < 10 < counts[2]
    with pytest.raises(oj.InputError, match=r"0 to 0\.5"):
        photos.classify(photo(0), unknown_rate=5)


def test_too_few_examples_accept_nothing(indexed):
    oj.label_photos(indexed.index, {indexed.path(0, 0): "a", indexed.path(1, 0): "b"})
    with pytest.raises(oj.InputError, match="too few examples"):
        indexed.open().accept_predictions()


def test_records_are_flat(partly):
    save_photo(partly.photos / "copy.png", 0, 0)
    partly.update()
    photos, queries = partly.open(), [photo(0, 50), photo(77, 50)]
    results = photos.search(queries, top_k=3), photos.classify(queries), photos.duplicates()
    found, classes, copies, scores = (
        pd.DataFrame(r.records()) for r in (*results, photos.evaluate())
    )
    assert found["rank"].tolist() == [1, 2, 3] * 2
    assert (classes.label[0], classes.label.isna()[1]) == ("scene0", True)
    assert copies[copies.spare].path.tolist() == [p for own in results[2] for p in own.spares]
    assert scores.tested.sum() == 24
    assert len(pd.DataFrame(photos.classify_unlabelled().records())) == 67
    for table in found, classes, copies, scores:
        assert table.map(pd.api.types.is_scalar).all(axis=None)


def test_a_merge_during_the_predictions_brings_no_class_back(partly, monkeypatch):
    def after_a_merge(*arguments, real=accepting.classify_stored, **options):
        oj.label_photos(partly.index, merge={"scene0": "new"})
        return real(*arguments, **options)

    monkeypatch.setattr(accepting, "classify_stored", after_a_merge)
    with pytest.raises(oj.InputError, match="merged meanwhile"):
        partly.open().accept_predictions(0.5)
    assert len(partly.labels()) == 24
