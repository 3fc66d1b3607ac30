"""What a network of one's own may return."""

import numpy as np
import pytest

import one_jax as oj

PICTURES = list(np.random.default_rng(0).integers(256, size=(2, 8, 8, 3), dtype=np.uint8))


def described(network, pooled=True):
    backbone = oj.Backbone(apply=lambda _, x: network(x), size=8, mean=(0, 0, 0), std=(1, 1, 1))
    return oj.describe(backbone, PICTURES, oj.grid_regions(layers=1, pooled=pooled))


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    "network", [lambda x: x, lambda x: x.mean(axis=(1, 2)), lambda x: (x.mean(axis=(1, 2)), x)]
)
def test_a_map_a_vector_or_both(network, pooled):
    expected = np.mean(PICTURES, axis=(1, 2))[:, None].repeat(1 + pooled, axis=1) / 255
    np.testing.assert_allclose(described(network, pooled), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("network", "found"),
    [
        (lambda x: None, "nothing"),
        (lambda x: {"map": x}, "dict"),
        (lambda x: x[:, 0], r"\(\d+, 8, 3\)"),
        (lambda x: x[0, 0], r"\(8, 3\)"),
        (lambda x: (x, x[:, 0, 0]), r"\(\d+, 8, 8, 3\) and \(\d+, 3\)"),
    ],
)
def test_anything_else_is_refused(network, found):
    with pytest.raises(oj.InputError, match=f"returned {found} .*; return"):
        described(network)


def test_a_vector_is_not_pooled_into_many_regions():
    backbone = oj.Backbone(apply=lambda _, x: (x.mean(axis=(1, 2)), None), size=8)
    assert oj.describe(backbone, PICTURES, oj.grid_regions(layers=2)).shape == (2, 5, 3)
    with pytest.raises(oj.InputError, match="mode='cropped'"):
        oj.describe(backbone, PICTURES, oj.grid_regions(layers=2, pooled=True))
