import numpy as np
import pytest

from one_jax.core import pca, pq
from one_jax.model.patches import fit_patch_coder


@pytest.mark.parametrize("width", [2, 3, 17, 300])
def test_patches_get_their_nearest_codewords(width):
    maps = np.random.default_rng(width).normal(size=(9, 8, 8, width)).astype("f4")
    coder = fit_patch_coder(maps[:6])
    vectors = pca.project(coder.projection, maps[6:].reshape(3, 64, width))
    # A value that lies midway between two levels may be rounded either way.
    assert np.mean(coder.encode(maps[6:]) == pq.encode_pq(coder.quantizer, vectors)) > 0.999
