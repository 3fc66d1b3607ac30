import jax
import numpy as np

import one_jax as oj


def test_pooling_is_the_mean_of_the_enlarged_map_over_each_box():
    rng = np.random.default_rng(0)
    maps = rng.normal(size=(2, 5, 7, 3)).astype(np.float32)
    # On a lattice of 70 a side, each cell and each box is a whole number of points.
    corners = np.sort([rng.choice(71, 2, replace=False) for _ in range(40)]).reshape(20, 2, 2)
    boxes = np.vstack([corners.swapaxes(1, 2).reshape(20, 4), (0, 0, 70, 70), (3, 3, 4, 4)])
    enlarged = maps.repeat(14, axis=1).repeat(10, axis=2)
    expected = [enlarged[:, y0:y1, x0:x1].mean(axis=(1, 2)) for x0, y0, x1, y1 in boxes]
    found = jax.vmap(oj.pool_regions, (0, None), 1)(maps, boxes / 70)
    np.testing.assert_allclose(found, expected, atol=2e-5)
