"""What can be checked of the GPU path without one: its answers, precision and lowering for CUDA."""

import functools
import re

import jax
import numpy as np
import pytest

import one_jax as oj
from one_jax.backbones import backbone
from one_jax.backbones.layers import with_precision
from one_jax.backbones.published import find_network
from one_jax.engine import cascade, index, nearest, pages, scan, signatures
from one_jax.engine.devices import COMPILER_OPTIONS
from one_jax.engine.kernels import product_kernel, table_kernel
from one_jax.model.passes import describe_cropped, describe_pooled
from tests.engine.brute_force import FORMS, assert_ranks, database, group_distances
from tests.tiny import photo

VECTORS = np.zeros((64, 16), np.float32)


def for_cuda(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def products(program):
    found = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    assert found
    return found


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    for module in backbone, pages, scan, signatures:
        monkeypatch.setattr(module, "on_cpu", lambda _: False)
    monkeypatch.setattr(pages, "LARGE_PAGE_IMAGES", 32)


def blank_backbone(name, precision):
    network = find_network(name)
    params = network.module.convert(lambda _, shape: np.broadcast_to(np.float32(1), shape), ())
    rounded = jax.eval_shape(
        functools.partial(with_precision, precision=precision, spared=()), params
    )
    return oj.Backbone(apply=network, params=rounded, precision=precision)


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize("name", ["dinov2-small", "resnet50", "vgg19"])
def test_backbones_lower_in_bfloat16_and_in_true_float32(name):
    crops = functools.partial(describe_cropped, batch=128)
    inputs = np.zeros((672, 672, 3), np.uint8), np.array([400, 600])
    grid = oj.grid_regions(layers=5, rotated_layers=5)
    rounded = products(for_cuda(crops, blank_backbone(name, "bfloat16"), *inputs, grid))
    # Only cropping and resizing the position embeddings stay in float32.
    assert 0 < sum("bf16" not in line for line in rounded) <= 4

    pools = functools.partial(describe_pooled, passes=(0,))
    one = oj.stack_regions([oj.grid_regions(layers=2, pooled=True)])
    pixels = np.zeros((1, 1, 224, 224, 3), np.uint8)
    exact = products(for_cuda(pools, blank_backbone(name, "float32"), pixels, one))
    assert all("HIGHEST" in line for line in exact)


@pytest.mark.parametrize("form", ["float32", "bfloat16", "tables", "bytes"])
def test_every_scan_lowers(form):
    built, _, queries = database(0, coded=True)

    def nearest(queries, quantizer, rows, mask):
        prepare = table_kernel if form in ("tables", "bytes") else product_kernel
        page = index.Page(rows, mask, jax.numpy.arange(len(rows)), built.labels)
        return scan._best_images(
            prepare(queries, quantizer, form), page, np.ones((1, 4)), np.array([-1]), 50, 10
        )

    program = for_cuda(nearest, queries[0], built.quantizer, built.rows, built.mask)
    assert all(("bf16" if form == "bfloat16" else "HIGHEST") in line for line in products(program))


def test_the_cascade_lowers():
    words = np.zeros((128, 8, 16), np.uint32)
    assert "popcnt" in for_cuda(cascade._hamming_costs, words, words[:4, 0], np.ones(4))
    rows, mask = VECTORS.reshape(4, 16, 16), np.ones((4, 16), bool)
    assert products(for_cuda(signatures._sign_block, np.zeros((16, 512)), None, rows, mask))


def test_fitted_models_never_multiply_in_tf32():
    def fit_and_apply(vectors):
        projected = oj.project(oj.fit_pca(vectors), vectors)
        quantizer = oj.fit_pq(jax.random.key(0), projected, segments=2, codewords=4)
        kernel = oj.fit_kernel_slem(vectors, oj.GaussianKernel())
        features = oj.encode_kernel_slem(kernel, vectors)
        return (
            oj.encode_pq(quantizer, projected),
            oj.encode_linear_slem(oj.fit_linear_slem(vectors), vectors),
            oj.kernel_slem_similarity(kernel, features, features),
        )

    program = jax.jit(fit_and_apply).lower(VECTORS).as_text()
    assert all("HIGHEST" in line for line in products(program))


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize(("coded", "form"), FORMS.values(), ids=FORMS)
def test_large_steps_give_the_same_ranking(coded, form):
    built, gallery, queries = database(0, coded=coded)
    found = oj.search(oj.shard_index(built), queries, top_k=5, **form)
    assert_ranks(found, group_distances(gallery, queries), 5)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_many_codes_are_looked_up_by_default(monkeypatch):
    built, gallery, queries = database(0, coded=True)
    forms, prepare = [], scan.Scan
    monkeypatch.setattr(nearest, "Scan", lambda *given: forms.append(given[3]) or prepare(*given))
    assert_ranks(oj.search(built, queries, top_k=5), group_distances(gallery, queries), 5)
    assert (forms[0], forms[-1]) == ("bytes", "float32")


@pytest.mark.usefixtures("as_on_a_gpu")
def test_a_shortlist_is_not_padded_to_a_large_page(monkeypatch):
    monkeypatch.setattr(pages, "SMALL_PAGE_IMAGES", 4)
    built, devices = oj.build_index(np.zeros((64, 2, 8))), tuple(jax.devices()[:1])
    sizes = [next(pages.pages(built, some, devices)).ids.size for some in (np.arange(3), None)]
    assert sizes == [4, 32]


@pytest.mark.parametrize("pooled", [True, False])
def test_large_batches_give_the_same_descriptors(tiny_backbone, pooled, request):
    photos, regions = list(map(photo, range(7))), oj.grid_regions(layers=2, pooled=pooled)
    expected = oj.describe(tiny_backbone, photos, regions)
    request.getfixturevalue("as_on_a_gpu")
    np.testing.assert_allclose(oj.describe(tiny_backbone, photos, regions), expected, atol=1e-5)


@pytest.mark.parametrize("platform", COMPILER_OPTIONS)
def test_this_jax_knows_the_compiler_options(platform):
    assert jax.jit(lambda x: x + 1, compiler_options=COMPILER_OPTIONS[platform])(1) == 2
    with pytest.raises(Exception, match="No such compile option"):
        jax.jit(lambda x: x + 1, compiler_options={"xla_gpu_unheard_of": False})(1)
