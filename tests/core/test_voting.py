import jax
import numpy as np
import pytest

from one_jax.core.voting import Pairs, vote


def planted(rng, inliers, count=64):
    def points():
        return rng.uniform(0, 1, count) + 1j * rng.uniform(0, 1, count)

    change, shift = np.exp(rng.uniform(-2, 1) + 1j * rng.uniform(-3, 3)), points()[0]
    starts, ends, changes = points(), points(), np.exp(rng.normal(size=count) + 6j * points().real)
    own = rng.permutation(count)[:inliers]
    ends[own] = change * starts[own] + shift
    changes[own] = change * np.exp(rng.normal(0, 0.1, inliers) + 1j * rng.normal(0, 0.1, inliers))
    return Pairs(starts, ends, changes, np.full(count, 0.001), np.ones(count)), change, shift


@pytest.mark.parametrize("seed", range(8))
def test_a_similarity_is_found_among_ten_times_as_many_strays(seed):
    pairs, change, shift = planted(np.random.default_rng(seed), inliers=6)
    found = jax.jit(vote)(pairs)
    assert (found.inliers, found.votes) == (6, 6)
    assert (found.change, found.shift) == pytest.approx((change, shift), abs=0.01)


def test_a_feature_counts_once_and_padding_not_at_all():
    pairs, *_ = planted(np.random.default_rng(0), inliers=8, count=8)
    twice = Pairs(*(np.tile(part, 2) for part in pairs))
    assert vote(twice).inliers == 8
    assert vote(twice._replace(weights=np.r_[np.ones(3), np.zeros(13)])).votes == 3
    assert np.isfinite(vote(twice._replace(weights=np.zeros(16)))).all()
