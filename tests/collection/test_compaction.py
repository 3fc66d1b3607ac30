"""Which segments are merged, over the life of an index far larger than a test can make."""

import numpy as np
import pytest

from one_jax.engine.postings import MAX_ROWS
from one_jax.store.compaction import next_group
from one_jax.store.records import Segment


def segment(number, rows, live=None):
    return Segment(number, "", "details-1", rows, live or rows, frozenset(), 30_000 * rows)


@pytest.mark.parametrize("commits", [(256, 257), (1, 700), (3000, 20_000)])
def test_a_million_pictures_end_in_few_inverted_files_that_each_fit(commits):
    rng, segments, added, rewritten = np.random.default_rng(0), [], 0, 0
    while added < 10**6:
        added += (rows := int(rng.integers(*commits)))
        segments.append(segment(added, rows))
        while group := next_group(segments, inverted=True):
            assert len(group) > 1
            rewritten += (rows := sum(own.rows for own in group))
            segments = [own for own in segments if own not in group] + [segment(-rewritten, rows)]
    assert max(own.rows for own in segments) <= MAX_ROWS
    assert sum(own.rows for own in segments if own.rows <= MAX_ROWS / 2) < 2 * MAX_ROWS
    assert rewritten <= 4 * added


@pytest.mark.parametrize("inverted", [True, False])
@pytest.mark.parametrize("rows", [5000, 30_000, 50_000])
def test_a_large_segment_is_rewritten_only_once_a_tenth_of_it_is_unused(inverted, rows):
    assert not next_group([segment(0, rows, live=rows - rows // 10)], inverted)
    assert next_group([segment(0, rows, live=rows - rows // 10 - 1)], inverted)
