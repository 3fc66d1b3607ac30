import numpy as np
import pytest

from one_jax.io.cache import CachedDescriptors, cache_key, entry_path, has_entry, write_entry
from one_jax.io.files import replacing


def test_keys_tell_apart_whatever_differs():
    zeros = np.zeros(4, np.float32)
    different = [("ab", "c"), ("a", "bc"), (1,), ("1",), (zeros,), (zeros + 1,), (zeros[:2],) * 2]
    assert len({cache_key(*parts) for parts in different}) == len(different)
    assert cache_key(zeros, "a") == cache_key(zeros.copy(), "a")


def test_an_entry_that_is_cut_short_is_no_entry(tmp_path):
    path = entry_path(tmp_path, "abcdef")
    assert not has_entry(path)
    write_entry(path, np.arange(100))
    assert has_entry(path)
    whole = path.read_bytes()
    for length in (0, 3, 40, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert not has_entry(path)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with replacing(tmp_path / "file") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "key",
    [
        2,
        -1,
        slice(1, 4),
        slice(9, None),
        np.array([3, 0, 3]),
        [4, 1],
        np.array([[0, 1], [2, 2]]),
        np.arange(5) % 2 == 0,
        (slice(None), 0),
        (2, slice(1), -1),
        (np.array([4, 1]), slice(2)),
        (np.array([4, 1]), np.array([0, 2])),
        (Ellipsis, 1),
    ],
    ids=str,
)
def test_cached_descriptors_are_indexed_like_an_array(tmp_path, key):
    array = np.arange(60, dtype=np.float16).reshape(5, 3, 4)
    paths = [tmp_path / f"{image}.npy" for image in range(5)]
    for path, descriptors in zip(paths, array, strict=True):
        write_entry(path, descriptors)
    np.testing.assert_array_equal(
        CachedDescriptors([[p] for p in paths])[key], array[key], strict=True
    )
