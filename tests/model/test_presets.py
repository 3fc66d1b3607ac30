import numpy as np
import pytest

import one_jax as oj
from one_jax.model.classifier import make_gists
from one_jax.model.recipes import recipe_regions, search_recipe


def work(recipe):
    """Multiplications in a transformer of twelve blocks, for all of an image's passes."""
    width = {"dinov2-small": 384, "dinov2-base": 768}[recipe.backbone]
    tokens = (recipe.image_size // 14) ** 2 + 1
    passes = len(np.unique(recipe_regions(recipe).passes))
    return passes * 12 * (12 * tokens * width**2 + 2 * tokens**2 * width)


@pytest.mark.parametrize(
    ("name", "budget"), [("quick", 0.75), ("fast", 1), ("accurate", 8), ("best", 40)]
)
def test_a_preset_keeps_to_its_budget_and_searches_with_one_pass(name, budget):
    one_pass = oj.Recipe(backbone="dinov2-small", mode="pooled", rotated_layers=0)
    assert work(oj.preset(name)) <= budget * work(one_pass)
    assert not recipe_regions(search_recipe(oj.preset(name))).passes.any()


def test_fine_tiles_leave_a_gist_as_it_is():
    plain, fine = (oj.preset("accurate", fine_layers=layers) for layers in (0, 2))
    few, many = recipe_regions(plain), recipe_regions(fine)
    descriptors = np.random.default_rng(0).normal(size=(3, len(many), 12))
    expected = make_gists(plain, few, descriptors[:, : len(few)])
    np.testing.assert_allclose(make_gists(fine, many, descriptors), expected, atol=1e-3)


def test_cropping_drops_a_presets_tiles_and_refuses_any_that_are_asked_for():
    assert not recipe_regions(oj.preset("best", mode="cropped")).tiles.any()
    with pytest.raises(oj.InputError, match="fine_layers=0"):
        oj.preset("best", mode="cropped", fine_layers=1)
