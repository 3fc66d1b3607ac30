import itertools

import jax
import numpy as np
import pytest

import one_jax as oj

PAPER_SCALES = 1, 1.2, 1.5, 2, 2.5


def test_every_grid_has_the_papers_count():
    for layers, rotated in itertools.product(range(1, 7), range(7)):
        if rotated <= layers:
            upright, turned = (sum(n * n for n in range(count + 1)) for count in (layers, rotated))
            regions = oj.grid_regions(layers=layers, rotated_layers=rotated)
            assert np.bincount(regions.turns, minlength=4).tolist() == [upright, *[turned] * 3]


def test_boxes_lie_where_the_paper_puts_them():
    regions = oj.grid_regions(layers=5, rotated_layers=2)
    for layer, scale in enumerate(PAPER_SCALES, start=1):
        starts = [a * (1 - 1 / scale) / max(layer - 1, 1) for a in range(layer)]
        expected = [(x, y, x + 1 / scale, y + 1 / scale) for y in starts for x in starts]
        for turn in range(4 if layer <= 2 else 1):
            found = regions.boxes[(regions.layers == layer) & (regions.turns == turn)]
            np.testing.assert_allclose(found, expected, atol=1e-6)


def test_each_pooled_pass_has_one_global_descriptor():
    regions = oj.grid_regions(layers=3, rotated_layers=1, pooled=True)
    assert regions.turns[regions.layers == 0].tolist() == [0, 1, 2, 3]


def test_stacked_regions_pad_the_shorter_sets_and_padding_weighs_nothing():
    sets = [oj.box_regions([(0, 0, 0.5, 1)] * count, pooled=True) for count in (1, 4)]
    stacked = oj.stack_regions(sets)
    assert stacked.mask.sum(axis=1).tolist() == [2, 5]
    expected = [[0.2, 0.8, 0, 0, 0], [0.2] * 5]
    for weigh in (oj.region_weights, jax.jit(oj.region_weights)):
        np.testing.assert_allclose(weigh(stacked, global_weight=0.2), expected, atol=1e-6)


def test_the_only_kind_of_region_left_takes_all_the_weight():
    regions = oj.grid_regions(layers=2, pooled=True)
    for mask in (regions.layers == 0, regions.layers > 0):
        weights = oj.region_weights(regions, global_weight=0.3, mask=mask)
        np.testing.assert_allclose(weights, mask / mask.sum(), atol=1e-6)


@pytest.mark.parametrize(("layers", "rotated"), [(0, 0), (7, 0), (2, 3), (2, -1)])
def test_an_impossible_grid_is_refused(layers, rotated):
    with pytest.raises(oj.InputError, match=r"layers=.*; use"):
        oj.grid_regions(layers=layers, rotated_layers=rotated)


@pytest.mark.parametrize(
    "boxes", [[], [0, 0, 1, 1], [(0, 0, 200, 100)], [(0.5, 0, 0.5, 1)], [(0, 0, np.nan, 1)]]
)
def test_impossible_boxes_are_refused(boxes):
    with pytest.raises(oj.InputError, match="give"):
        oj.box_regions(boxes)


@pytest.mark.parametrize("pooled", [False, True])
def test_traced_boxes_give_the_same_regions(pooled):
    def regions(boxes):
        return oj.box_regions(boxes, rotated=1, pooled=pooled)

    sets = np.array([[(0, 0, 1, 1), (0.1, 0.2, 0.6, 0.9)], [(0, 0.5, 1, 1), (0, 0, 0.3, 0.4)]])
    expected = oj.stack_regions(list(map(regions, sets)))
    jax.tree.map(np.testing.assert_array_equal, jax.jit(jax.vmap(regions))(sets), expected)


def test_a_box_has_a_gradient():
    ramp = np.tile(np.arange(40.0)[:, None], (40, 1, 1))

    def means(left):
        regions = oj.box_regions([(left, 0.25, left + 0.5, 0.75)])
        return oj.crop_regions(ramp, regions, size=10).mean(), oj.pool_regions(ramp, regions.boxes)

    for slope in jax.jacrev(means)(0.21):
        np.testing.assert_allclose(slope, 40, rtol=1e-3)
