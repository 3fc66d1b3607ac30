"""Each native kernel against the core, NumPy or its twin, on every kind of processor at hand."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from one_jax.backbones import vit
from one_jax.backbones.convolution import Conv, with_winograd
from one_jax.backbones.layers import in_bytes, with_precision
from one_jax.core.nbnn import nearest, region_distances
from one_jax.core.pq import Quantizer, decode_pq
from one_jax.engine import cascade
from one_jax.engine.native import build, in_place
from one_jax.engine.native import calls as native
from one_jax.engine.pq import pack_codes
from one_jax.errors import InputError
from one_jax.pixels import blobs
from tests.tiny import scenery


@pytest.fixture
def rng():
    if jax.default_backend() != "cpu" or not shutil.which("c++"):
        pytest.skip("needs a C++ compiler, and the CPU as JAX's device")
    assert native.available(), build.native_build().reason
    return np.random.default_rng(0)


def ragged_mask(rng, images, regions):
    """With an empty image in the middle, and padding at the end."""
    mask = rng.random((images, regions)) < 0.7
    mask[[2, -2, -1]] = False
    return mask


def scattered(rng, stored, mask, coded):
    order = rng.permutation(len(stored))
    runs = [(np.array(stored), some) for some in np.split(order, [7])]
    return in_place.Images(runs, mask[order], coded), order


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("segments", "entries", "lanes", "packed"),
    [(64, 256, 64, True), (5, 4096, 128, True), (32, 512, 32, False), (256, 2, 32, True)],
)
def test_kernel_of_tables(rng, segments, entries, lanes, packed):
    table = rng.integers(200 * (entries == 2), 256, (segments, entries, lanes), np.uint8)
    codes, mask = rng.integers(entries, size=(90, 13, segments)), ragged_mask(rng, 90, 13)
    sums = table[np.arange(segments), codes].sum(axis=2)
    expected = np.where(mask[..., None], sums, 65535).min(axis=1)
    stored = pack_codes(codes, entries) if packed else codes.astype(np.uint16)
    np.testing.assert_array_equal(native.least_sums(table, stored, mask), expected)
    images, order = scattered(rng, stored, mask, coded=True)
    np.testing.assert_array_equal(in_place.least_sums(table, images), expected[order])


@pytest.mark.parametrize("rows", ["float32", "float16", "codes"])
@pytest.mark.parametrize(("count", "dim"), [(1, 3), (70, 135), (120, 48)])
def test_kernel_of_products(rng, rows, count, dim):
    queries, mask = rng.normal(size=(count, dim)).astype("f4"), ragged_mask(rng, 90, 13)
    if rows == "codes":
        codebooks = rng.normal(size=(3, 300, dim // 3)).astype("f4")
        stored = pack_codes(rng.integers(300, size=(90, 13, 3)), 300)
        vectors = decode_pq(Quantizer(codebooks, interleave=False), stored)
    else:
        codebooks, stored = None, rng.normal(size=(90, 13, dim)).astype(rows)
        vectors, stored[~mask] = stored.astype("f4"), np.nan
    expected = nearest(region_distances(queries, vectors), mask) - np.square(queries).sum(axis=1)
    for rounded, tolerance in (False, 1e-5 * dim), (True, 0.2 * dim**0.5):
        found = native.least_distances(queries, codebooks, stored, mask, rounded=rounded)
        np.testing.assert_allclose(found, expected, atol=tolerance)
        images, order = scattered(rng, stored, mask, coded=rows == "codes")
        direct = in_place.least_distances(queries, codebooks, images, rounded=rounded)
        np.testing.assert_allclose(direct, np.asarray(found)[order], atol=1e-5 * dim)


@pytest.mark.parametrize(
    "other", [(4, 2, 8, "f4"), (4, 3, 6, "f4"), (4, 3, 8, "f2"), (2, 3, 8, "f4")]
)
def test_a_segment_of_another_shape_is_not_read(rng, other):
    runs = [(np.zeros(shape, kind), np.array([3])) for *shape, kind in ((4, 3, 8, "f4"), other)]
    with pytest.raises(InputError, match="shape"):
        in_place.Images(runs, np.ones((2, 3), bool), coded=False)
    images = in_place.Images(runs[:1], np.ones((1, 3), bool), coded=False)
    with pytest.raises(InputError, match="shape"):
        in_place.least_distances(np.zeros((1, 7)), None, images, rounded=False)


def test_kernel_of_bits(rng):
    words, asked = (rng.integers(2**32, size=s, dtype="u4") for s in ((2500, 8, 16), (4, 16)))
    words[0], weights = ~asked[0], rng.random(4, "f4")
    counts = np.bitwise_count(words[:, :, None] ^ asked).sum(axis=3).min(axis=1)
    bits = words.view("u1"), asked.view("u1")
    for costs in (
        in_place.hamming_costs(*bits, weights),
        cascade._hamming_costs(words, asked, weights),
    ):
        np.testing.assert_allclose(costs, counts @ weights, rtol=1e-5)


@pytest.mark.parametrize(("clusters", "dim", "kept"), [(1, 1, 1), (259, 16, 4), (50, 130, 1)])
def test_kernel_of_centroids(rng, clusters, dim, kept):
    """Whole numbers make many ties, which go to the lower id."""
    centroids, vectors = (rng.integers(-2, 3, (n, dim)).astype("f4") for n in (clusters, 210))
    order = np.square(vectors[:, None] - centroids).sum(axis=2).argsort(axis=1, stable=True)
    found = native.nearest_centroids(centroids, vectors, 199, kept)
    np.testing.assert_array_equal(found[:199], order[:199, :kept])


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.01)])
@pytest.mark.parametrize("shape", [(1, 1, 1, 64), (3, 13, 18, 128)])
def test_kernel_of_convolution(rng, precision, tolerance, shape, monkeypatch):
    x = rng.normal(size=shape).astype("f4")
    kernel, bias = (rng.normal(size=s).astype("f4") for s in ((3, 3, shape[3], 192), 192))
    layout = "NHWC", "HWIO", "NHWC"
    expected = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
    for runs, kind in (True, np.ndarray), (False, list):
        monkeypatch.setattr(native, "runs_networks", lambda *_, runs=runs: runs)
        params = with_winograd({"kernel": kernel, "bias": bias}, precision)
        assert isinstance(params["winograd"], kind)
        found = Conv(192, 3).apply({"params": with_precision(params, precision, ())}, x)
        assert relative_error(found, expected + bias) < tolerance


@pytest.mark.parametrize("shape", [(131, 203), (40, 22), (17, 90), (300, 47)])
def test_kernel_of_blobs(rng, shape, monkeypatch):
    grey = np.asarray(scenery(3, shape[::-1]).convert("L")) // 2 + rng.integers(40, size=shape)
    space, grey = blobs.ScaleSpace(), grey.astype(np.uint8)
    found, pyramid = space.detect(grey)
    oriented, frames = space.orient(found, pyramid, 1)
    described = space.describe(oriented, frames, pyramid)
    monkeypatch.setattr(blobs.native, "takes", lambda _: False)
    twins, by_opencv = space.detect(grey)
    for own, theirs in zip(pyramid, by_opencv, strict=True):
        np.testing.assert_allclose(own, theirs, atol=1e-3)
    assert len(twins.places) > 5
    np.testing.assert_allclose(found.places, twins.places, atol=0.02)
    # A gradient on the edge of a bin may fall into the next, and OpenCV rounds its sampling places.
    turned = space.orient(found, pyramid, 1)[1]
    assert np.mean(np.abs(np.angle(frames / turned)) < 0.03) > 0.9
    assert (described * space.describe(oriented, frames, pyramid)).sum(axis=1).min() > 0.998


def small_transformer(rng, siglip, precision):
    def draw(name, shape):
        scale = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.3
        return (rng.normal(0, scale, shape) + (len(shape) == 1 and "bias" not in name)).astype("f4")

    module = vit.ViT(128, 3, patch=2, trained_grid=7, siglip=siglip, taps=(0.5,))
    params = module.convert(draw, ())
    if precision == "int8":
        return module, params | {"blocks": in_bytes(params["blocks"])}
    return module, with_precision(params, precision, ())


@pytest.mark.parametrize(
    ("precision", "tolerance", "siglip", "images", "side"),
    [
        ("float32", 1e-5, False, 25, 14),
        ("float32", 1e-5, True, 1, 2),
        ("bfloat16", 0.01, False, 3, 32),
        ("bfloat16", 0.01, True, 3, 14),
        ("int8", 0.03, False, 2, 20),
    ],
)
def test_kernel_of_blocks(rng, precision, tolerance, siglip, images, side, monkeypatch):
    module, params = small_transformer(rng, siglip, precision)
    pixels = rng.normal(size=(images, side, side, 3)).astype("f4")

    def run(natively, pixels):
        monkeypatch.setattr(native, "runs_networks", lambda *_: natively)
        traced = jax.jit(lambda *given: module.apply(*given)).lower({"params": params}, pixels)
        assert ("one_jax_transformer_blocks" in traced.as_text()) == natively
        return traced.compile()({"params": params}, pixels).feature_map

    assert relative_error(run(True, pixels), run(False, pixels)) < tolerance


def test_an_image_is_described_alike_wherever_it_lies_in_a_batch(rng):
    _, params = small_transformer(rng, False, "int8")
    tokens = rng.normal(size=(5, 37, 128)).astype("f4")
    options = {"kept": [2], "tanh_gelu": False}
    together = native.transformer_blocks(params["blocks"], tokens, **options)
    alone = native.transformer_blocks(params["blocks"], tokens[3:4], **options)
    np.testing.assert_array_equal(together[:, 3:4], alone)


def test_gradients_and_vmap_pass_through_a_native_network(rng, monkeypatch):
    module, params = small_transformer(rng, False, "float32")
    pixels = rng.normal(size=(2, 1, 6, 6, 3)).astype("f4")

    def both():
        def loss(params, pixels):
            return jnp.sin(module.apply({"params": params}, pixels).descriptor).sum()

        each = jax.jit(jax.vmap(loss, (None, 0)))(params, pixels)
        return each, jax.jit(jax.grad(loss, (0, 1)))(params, pixels[0])

    found = both()
    monkeypatch.setattr(native, "runs_networks", lambda *_: False)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-4), found, both())


def run_tests(*arguments, **environment):
    command = sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", *arguments
    done = subprocess.run(
        command, env=os.environ | environment, cwd=Path(__file__).parents[2], capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")
@pytest.mark.parametrize(("target", "needed"), [("haswell", "avx2"), ("x86-64", "sse2")])
def test_narrower_processors(rng, target, needed):
    """Without AVX2 the code is the portable one, which NEON runs too."""
    if needed not in build.cpu_flags():
        pytest.skip(f"needs {needed}")
    run_tests(__file__, "-k", "test_kernel_of", ONE_JAX_CXXFLAGS=f"-march={target}")
