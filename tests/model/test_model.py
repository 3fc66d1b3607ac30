import dataclasses
from typing import NamedTuple

import jax
import numpy as np
import pytest

import one_jax as oj
from tests.collection.albums import Album
from tests.engine.brute_force import assert_ranks, group_distances
from tests.tiny import photo

RECIPE = oj.preset("fast", backbone="tiny", layers=2, segments=4, codewords=16)
REGIONS = oj.recipe_regions(RECIPE)
LABELS = np.arange(24) % 4


@pytest.fixture(scope="module")
def described(tiny_backbone):
    photos = [photo(n % 4, n // 4) for n in range(30)]
    return np.split(oj.describe(tiny_backbone, photos, REGIONS), [24])


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3)


def answers(model, queries):
    return oj.search_model(model, queries, top_k=4), oj.classify_model(model, queries, top_k=2)


def test_it_ranks_by_the_recipes_weights(described):
    gallery, queries = described
    model = oj.fit_model(gallery, LABELS, recipe=dataclasses.replace(RECIPE, class_slem=False))
    vectors = [oj.project(model.index.projection, part) for part in described]
    for ask, share, labels in (oj.search_model, 0.3, None), (oj.classify_model, 0.5, LABELS):
        weights = oj.region_weights(REGIONS, global_weight=share)
        expected = group_distances(*vectors, labels=labels, weights=weights)
        assert_ranks(ask(model, queries, top_k=3), expected, 3)


@pytest.mark.parametrize(("quantize", "class_slem"), [(False, True), (True, False)])
def test_it_is_a_pytree_that_can_be_stored_and_jitted(described, quantize, class_slem):
    gallery, queries = described
    recipe = dataclasses.replace(RECIPE, class_slem=class_slem)
    model = oj.fit_model(gallery, LABELS, recipe=recipe, quantize=quantize)
    slem = oj.fit_kernel_slem(oj.image_vectors(model.index, gallery), oj.GaussianKernel(1.0))
    model = dataclasses.replace(model, rerankers=(oj.SlemReranker(slem, depth=6),))
    expected = answers(model, queries)
    assert expected[1].ids[:, 0].tolist() == [0, 1, 2, 3, 0, 1]
    assert (expected[1].confidence > 0.5).all()
    loaded = oj.load_checkpoint(oj.save_checkpoint("model", model))
    assert (loaded.recipe, loaded.rerankers[0].depth) == (recipe, 6)
    assert_same(answers(loaded, queries), expected)
    assert_same(jax.jit(answers)(model, queries), expected)
    assert_same(answers(model, queries[2]), jax.tree.map(lambda part: part[2], expected))


def test_it_gives_a_collections_answers(tmp_path, tiny_backbone):
    (album := Album.under(tmp_path, scenes=4, views=6)).update(labels="folders", layers=2)
    paths, query = sorted(album.photos.rglob("*.png")), photo(2, 40)
    gallery, [asked] = np.split(oj.describe(tiny_backbone, [*paths, query], REGIONS), [24])
    model = oj.fit_model(gallery, np.sort(LABELS), recipe=RECIPE)
    verdict = oj.classify_model(model, asked)
    [found] = oj.search_pictures(model, tiny_backbone, [query], paths, top_k=4)
    [searched], [classified] = album.open().search(query, top_k=4), album.open().classify(query)
    assert [match.path for match in searched.matches] == [str(paths[n]) for n in found.ids]
    assert_same([match.distance for match in searched.matches], found.distances.tolist())
    assert classified.classes[0].distance == pytest.approx(verdict.distances[0].clip(0), abs=5e-3)
    assert classified.confidence == pytest.approx(verdict.confidence, abs=0.01)


def test_a_stage_of_ones_own_gets_its_depth(described):
    class Reverse(NamedTuple):
        depth: int = 5

        def __call__(self, ranking, index, queries, mask):
            return oj.Ranking(ranking.ids[:, ::-1], ranking.distances)

    gallery, queries = described
    plain, turned = (oj.fit_model(gallery, recipe=RECIPE, rerankers=s) for s in ((), [Reverse()]))
    expected = oj.search_model(plain, queries, top_k=5).ids[:, :2:-1]
    np.testing.assert_array_equal(oj.search_model(turned, queries, top_k=2).ids, expected)


def test_what_does_not_fit_is_refused(described):
    gallery, queries = described
    with pytest.raises(oj.InputError, match=r"give \[images, 56, dim\]"):
        oj.fit_model(gallery)
    with pytest.raises(oj.InputError, match="give it labels"):
        oj.classify_model(oj.fit_model(gallery, recipe=RECIPE), queries)
    model = oj.fit_model(gallery, LABELS, recipe=RECIPE)
    for ask in oj.search_model, oj.classify_model:
        with pytest.raises(oj.InputError, match="4 regions, not 6"):
            ask(model, queries[:, :4])
        with pytest.raises(oj.InputError, match="row 1"):
            ask(model, queries * np.array([1, np.nan, 1, 1, 1, 1])[:, None, None])


@pytest.mark.parametrize("options", [{"tiled_layers": 1, "pooled": True}, {}], ids=["pool", "crop"])
def test_describing_under_jit_agrees_with_pillow(tiny_backbone, options):
    regions = oj.grid_regions(layers=2, rotated_layers=1, **options)
    pixels = np.stack([photo(0), photo(1)])
    expected = oj.describe(tiny_backbone, pixels, regions)
    closed_over = jax.jit(lambda pixels: oj.describe(tiny_backbone, pixels, regions))(pixels)
    as_arguments = jax.jit(oj.describe)(tiny_backbone, list(pixels / 255), regions)
    for found in closed_over, as_arguments:
        np.testing.assert_allclose(found, expected, atol=0.02)


def test_a_recipe_names_only_a_backbone_that_could_have_given_the_descriptors(tiny_backbone):
    def named(width, **options):
        gallery = np.random.default_rng(0).normal(size=(3, 56, width))
        recipe = oj.fit_model(gallery, **options).recipe
        return recipe.backbone, recipe.taps

    assert named(3 * 384) == ("dinov2-small", (0.5, 0.67))
    assert named(3 * 768) == ("custom", (0.5, 0.67))
    assert named(12) == named(12, recipe=oj.preset(whitening=0)) == ("custom", ())
    assert named(3 * 384, backbone=tiny_backbone) == ("tiny", ())


@pytest.mark.parametrize(
    ("asked", "used", "recorded"),
    [("int8", "bfloat16", "auto"), ("auto", "int8", "int8"), ("float32", "float32", "float32")],
)
def test_a_recipe_records_whether_its_backbone_ran_in_int8(asked, used, recorded):
    backbone = oj.Backbone(apply=None, name="dinov2-small", precision=used)
    gallery = np.random.default_rng(0).normal(size=(3, 56, 384))
    model = oj.fit_model(gallery, recipe=oj.preset(precision=asked), backbone=backbone)
    assert model.recipe.precision == recorded
