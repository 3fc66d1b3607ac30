"""Revisited Oxford and Paris: the pickle, and Medium and Hard on worked examples."""

import os

import numpy as np
import pytest

from experiments.harness.catalogue import find_benchmark
from experiments.harness.datasets import Query
from experiments.harness.scoring import hard_scores, query_scores
from tests.experiments.miniatures import revisited


def test_medium_and_hard_on_a_worked_example():
    query = Query(-1, positives=np.array([0, 1, 2]), ignored=np.array([3]), hard=np.array([2]))
    easy_only = query._replace(hard=np.zeros(0, int))
    ranked = np.array([[3, 0, 9, 1, 8, 2]] * 2)
    # Without the junk, the right answers have ranks 0, 2 and 4; the hard one alone has rank 2.
    medium = (1 + (1 / 2 + 2 / 3) / 2 + (2 / 4 + 3 / 5) / 2) / 3
    assert query_scores("map", ranked, [query, easy_only]) == pytest.approx([medium] * 2)
    assert hard_scores(ranked, [query, easy_only]) == pytest.approx([(0 + 1 / 3) / 2])


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_queries_are_cut_and_not_in_the_database(tmp_path, protocol):
    data = find_benchmark("rparis6k").read(revisited(tmp_path, "rparis6k", protocol))
    query = data.queries[1]
    assert (len(data.images), query.picture.name) == (12, "mark1_0.jpg")
    assert (query.positives.tolist(), query.ignored.tolist()) == ([4, 5, 6], [7])
    assert query.box == (4.5, 2, 96, 70)


@pytest.mark.parametrize("flags", ["--baselines nearest query-expansion", "--queries 2 --verify"])
def test_both_protocols_are_reported(commands, tmp_path, flags):
    report = commands.json("roxford5k", flags, data=revisited(tmp_path, "roxford5k"))
    assert report["map_medium"] == report["map"] > 0.75
    assert report["map_hard"] > 0.75
    assert "mAP, Hard" in commands.text("roxford5k", data=tmp_path)


def test_a_pickle_that_would_run_code_is_refused(commands, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for extra in Trap(), np.array([{}], object):
        revisited(tmp_path, "roxford5k", extra=extra)
        assert "not plain data" in commands.error("roxford5k", data=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"qimlist": ["a", "b", "c"]}, "lacks a.jpg"), ({"imlist": ["mark0_1"]}, "download it again")],
)
def test_an_incomplete_copy_is_named(commands, tmp_path, changes, cause):
    assert cause in commands.error("roxford5k", data=revisited(tmp_path, "roxford5k", **changes))
