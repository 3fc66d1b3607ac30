"""The inverted file and its search, against brute force."""

import numpy as np
import pytest

from one_jax.engine import code_search, postings
from one_jax.engine.native import calls as native
from one_jax.engine.postings import Postings, binary_codes, invert, merged


def features(rng, images, most, near=None):
    """Some images have few features, or none. With `near`, they are noisy copies of those."""
    sides = rng.normal(size=(images, most, 64))
    if near is not None:
        sides = near[rng.integers(len(near), size=(images, most))] + 0.4 * sides
    codes = binary_codes(sides.reshape(-1, 64)).reshape(images, most)
    frames = rng.integers(1, 2**32, (images, most), np.uint64)
    frames[np.arange(most) >= rng.integers(most + 1, size=(images, 1))] = 0
    return np.stack([codes, frames], axis=-1)


def listed(file):
    part = Postings.of(file)
    cells = part.codes >> np.uint64(64 - part.cell_bits)
    assert (part.codes[:-1] <= part.codes[1:]).all()
    assert (part.starts == np.searchsorted(cells, np.arange(len(part.starts), dtype="u8"))).all()
    return sorted(zip(part.rows.tolist(), part.codes.tolist(), part.frames.tolist(), strict=True))


@pytest.mark.parametrize("most", [0, 1, 301])
def test_merging_equals_inverting_what_is_left(monkeypatch, most):
    monkeypatch.setattr(postings, "_MERGED_CODES", 100)
    every = features(rng := np.random.default_rng(most), 30, most)
    kept = rng.permutation(30)[:21]
    numbers = np.full(30, -1)
    numbers[kept] = range(21)
    files = [invert(some) for some in np.split(every, [1, 12])]
    found = np.concatenate(list(merged(files, np.split(numbers, [1, 12]))))
    expected = [(n, *own) for n, row in enumerate(kept) for own in every[row].tolist() if own[1]]
    assert listed(found) == sorted(expected) == listed(invert(every[kept]))


@pytest.mark.parametrize("natively", [False, True])
@pytest.mark.parametrize(("word_bits", "share"), [(6, 0.8), (11, 0.8), (11, 1)])
def test_neighbours_are_the_nearest_allowed_codes_of_the_probed_words(
    monkeypatch, natively, word_bits, share
):
    if natively and not native.has_library():
        pytest.skip("needs the native kernels")
    monkeypatch.setattr(native, "has_library", lambda: natively)
    monkeypatch.setattr(code_search, "_word_bits", lambda _: word_bits)
    monkeypatch.setattr(code_search, "_FEATURES_A_TASK", 16)
    asked = (rng := np.random.default_rng(0)).normal(size=(40, 64))
    every, mask = features(rng, 90, 200, near=asked[:30]), rng.random(90) < share
    images = np.where(rng.random(90) < share, rng.permutation(90), -1)
    parts = [Postings.of(invert(some)) for some in np.split(every, [2, 10])]
    found = code_search.nearest_codes(parts, np.split(images, [2, 10]), mask, asked, 5)

    rows, places = np.nonzero(every[..., 1] * (mask[images] & (images >= 0))[:, None])
    codes, words = every[rows, places, 0], code_search.probed_words(asked, word_bits)
    for number, code in enumerate(binary_codes(asked)):
        assert words[number, 0] == int(code) >> 64 - word_bits
        distances = np.bitwise_count(codes ^ code)
        probed = np.isin(codes >> np.uint64(64 - word_bits), words[number]) & (distances <= 17)
        assert found.distances[found.features == number].tolist() == sorted(distances[probed])[:5]
    stored = set(zip(images[rows].tolist(), every[rows, places, 1].tolist(), strict=True))
    assert set(zip(found.images.tolist(), found.frames.tolist(), strict=True)) <= stored
    assert len(found.images) >= 5 * 30
