"""Every function of the core, and every exported one that takes arrays, under each transformation.

A case is a function of one `[12, 4]` array. Gradients are checked by finite differences.
"""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import one_jax as oj
from one_jax import core
from one_jax.core import (
    adc,
    calibration,
    class_slem,
    crop,
    cues,
    exemplar_svm,
    float64,
    gists,
    kernel_slem,
    kernels,
    kmeans,
    linalg,
    linear_slem,
    metrics,
    nbnn,
    neighbourhood,
    patches,
    pca,
    pool,
    pq,
    ranking,
    regions,
    voting,
)
from tests import tiny

RNG = np.random.default_rng(0)
INPUTS = RNG.normal(size=(2, 12, 4)).astype(np.float32)
GALLERY = RNG.normal(size=(6, 6, 4)).astype(np.float32)
LABELS, ALL = np.arange(12) % 3, np.ones(12, bool)
GRID, CROPS = (oj.grid_regions(layers=2, pooled=pooled) for pooled in (True, False))
BACKBONE = tiny.backbone()


def key():
    return jax.random.key(0)


def nearest_region_distance(x):
    minima = nbnn.nearest(nbnn.region_distances(x, GALLERY))
    by_class = nbnn.weighted_mean(nbnn.class_minima(minima, LABELS[:6], classes=3), x[:, 0] ** 2)
    return nbnn.nbnn_distances(x[:3], x[3:].reshape(3, 3, 4), mask=np.tri(3, dtype=bool)), by_class


def asymmetric_distance(x):
    quantizer, codes = oj.Quantizer(x[:4].reshape(2, 4, 2)), np.arange(12).reshape(3, 2, 2) % 4
    parts = adc.adc_tables(x, quantizer), adc.code_distances(x, codes, quantizer)
    return adc.adc_distances(x[4:], codes, quantizer), parts


def ranks(x):
    found = ranking.nearest_regions(x.reshape(2, 6, 4), GALLERY, np.ones((6, 6), bool))
    return ranking.rank(found.distances.mean(axis=2), top_k=3), found


def principal_components(x):
    halves = (pca.measure_moments(half, ALL[:6], root="before") for half in jnp.split(x, 2))
    fitted = pca.fit_projection(pca.merge_moments(*halves), True, 0.5, root="before")
    return pca.project(pca.first_axes(fitted, dim=3), x)


def clusters(x):
    seeds = kmeans.seed_rows(key(), x, ALL, clusters=3)
    means = kmeans.cluster_means(x, kmeans.assign(seeds, x), ALL, clusters=3)
    return kmeans.fit_kmeans(key(), x, clusters=3, iterations=2), means


def quantisation(x):
    quantizer = pq.fit_pq(jax.random.split(key()), x, codewords=3, iterations=2)
    codes = pq.unpack_codes(pq.encode_pq(quantizer, x), 2)
    return pq.decode_pq(quantizer, codes), pq.split_segments(x, 2, True)


def linear(x):
    models = [linear_slem.retune(linear_slem.factorise(z), 0.3) for z in (x[3:], x[3:6])]
    return [(linear_slem.encode(m, x[:3]), linear_slem.classifiers(m, x[:3])) for m in models]


def kernel(x):
    gaussian, ridge = kernels.as_pytree(oj.GaussianKernel(0.2 + x[0, 0] ** 2 / 9)), jnp.array(0.1)
    polynomial = oj.PolynomialKernel(0.0)  # Most of its eigenvalues are 0.
    models = (
        kernel_slem.fit_by_kernel_pca(gaussian, x[3:], ridge, rank=9),
        kernel_slem.fit_by_kernel_pca(polynomial, x[3:], ridge, rank=9),
        kernel_slem.fit_by_cholesky(oj.PolynomialKernel(0.5), x[3:], ridge, rank=5),
    )
    features = [(m.kernel, kernel_slem.encode(m, x[:3])) for m in models]
    return [kernel_slem.similarity(k, f, f) for k, f in features], kernels.self_similarity(
        gaussian, x
    )


def classes(x):
    blocks = x.reshape(2, 6, 4), LABELS.reshape(2, 6)
    model = class_slem.fit_class_slem(oj.GaussianKernel(0.2), *blocks, 0.3, classes=3, landmarks=8)
    scores = class_slem.class_slem_scores(model, x)
    revised = class_slem.revise_class_slem(model, x[:2] / 2, scores[2:4], jnp.ones(2))
    leverages = class_slem.revised_leverages(revised, x, LABELS, model.leverages)
    return class_slem.left_out_scores(scores, LABELS, leverages), revised.coefficients


def mixed_cues(x):
    words = cues.WordCue(x[0], jax.nn.sigmoid(x[1, 0]), x[2:5] / 50, x[1, 1])
    whole, centre = cues.gist_cues(x[0, :2], x[0, 2:], x)
    vectors = cues.mixed(whole, cues.meaning_cue(words, x[1:]).mean() + centre, words.share)
    return vectors, cues.name_priors(words, x)


def hinge(x):
    return exemplar_svm.solve_exemplar_svms(x[3:], x[:3], 1.0, steps=40)


def confidence(x):
    distances = jnp.sort(x, axis=1) / 9 + 1
    temperature = calibration.fit_temperature(distances, LABELS > 0, ALL)
    fitted = calibration.Calibration(temperature, jnp.ones((len(calibration.RATES), 2)))
    return calibration.calibrate(fitted, 0.05, distances, distances[:, :2])


def places(x):
    slem = patches.fit_patch_slem(x[:3], x[3:], positive_weights=jnp.exp(x[:3, 0]))
    similarities = patches.patch_similarities(x[:2], x[4:].reshape(2, 4, 4), unwanted=x[2:4])
    return (
        patches.patch_heat(slem, x),
        patches.patch_scores(similarities),
        patches.patch_distances(x[:4], x[4:]),
    )


def neighbours(x):
    # A step in x must not change which nodes are the nearest.
    nodes = cues.unit_length(GALLERY.reshape(-1, 4)[:24] + jnp.vstack([x, x]) / 1e3)
    found = neighbourhood.find_neighbours(
        neighbourhood.fit_neighbourhood(nodes, ALL.repeat(2)), nodes
    )
    return neighbourhood.smoothed(nodes, found, 0.5), neighbourhood.reach(nodes, found)


def scores(x):
    return (
        metrics.average_precision(x > 0, x > 1),
        metrics.mean_class_accuracy(x[:, 0] > 0, LABELS, classes=3),
    )


def geometry(x):
    boxes = jnp.array(regions.grid_layer(2, 0.6)) + jnp.tanh(x[:4]) / 50
    return (
        crop.crop_regions(x.reshape(4, 4, 3), CROPS, size=3, interpolation="bicubic"),
        crop.cubic_kernel(jnp.abs(x), -0.5),
        pool.pool_regions(x.reshape(4, 4, 3), boxes),
        regions.region_weights(GRID, jax.nn.sigmoid(x[0, 0])),
        gists.pool_gists(x.reshape(2, 6, 4), GRID, taps=1),
    )


def votes(x):
    starts, change = x[:, 0] + 1j * x[:, 1], 0.5 + 0.5j
    ends, ones = change * starts + x[:, 2] / 100, jnp.ones(12)
    found = voting.vote(voting.Pairs(starts, ends, change * ones, ones / 5, jnp.exp(x[:, 3] / 9)))
    return found.change.real, found.shift.imag, found.votes, found.inliers


def algebra(x):
    values, vectors = linalg.principal_axes(linalg.matmul(x.T, linalg.unfolded(x)))
    roots = linalg.safe_sqrt(x * (jnp.abs(x) > 0.1)), linalg.signed_root(x + 9)
    return values, vectors**2, roots, linalg.unit_length(x), float64.in_float64(jnp.sin)(x)


def exported_search(x):
    projection, queries = oj.fit_pca(GALLERY + x[:6], dim=4, root="none"), x.reshape(2, 6, 4)
    vectors = oj.project(projection, GALLERY)
    quantizer = oj.fit_pq(key(), vectors, segments=2, codewords=3, iterations=2)
    exact = oj.build_index(GALLERY, projection=projection, labels=LABELS[:6])
    coded = oj.build_index(GALLERY, projection=projection, quantizer=quantizer)
    found = oj.search(oj.restrict_index(exact, np.arange(6) > 0), queries, top_k=3)
    slem, asked = oj.fit_linear_slem(x, regularization=1), oj.image_vectors(exact, queries)
    return (
        oj.rerank(found, slem, exact, asked),
        oj.search(coded, queries, top_k=2).distances,
        oj.classify(exact, queries, leave_out=np.array([0, -1])),
        oj.match_regions(exact, queries),
    )


def exported_slem(x):
    model = oj.fit_kernel_slem(x[3:], oj.GaussianKernel(0.2), regularization=0.1)
    features = oj.encode_kernel_slem(oj.retune_kernel_slem(model, regularization=x[0, 0] ** 2), x)
    return oj.kernel_slem_similarity(model, features, features)


def exported_describe(x):
    pixels = jax.nn.sigmoid(jax.image.resize(x.reshape(1, 4, 4, 3), (1, 40, 48, 3), "linear"))
    return [oj.describe(BACKBONE, pixels, grid) for grid in (GRID, CROPS)]


CASES = [
    *(nearest_region_distance, asymmetric_distance, ranks, principal_components, clusters),
    *(quantisation, linear, kernel, classes, mixed_cues, hinge, confidence, scores),
    *(geometry, votes, algebra, neighbours, places),
    *(exported_search, exported_slem, exported_describe),
]


def assert_close(found, expected, tolerance=2e-3):
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_jit_vmap_pmap_shard_map_and_grad(case):
    compiled, devices = jax.jit(case), jax.devices()[:2]
    inputs = INPUTS[: len(devices)]
    expected = jax.tree.map(lambda *parts: np.stack(parts), *map(compiled, inputs))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(expected))
    assert_close(jax.jit(jax.vmap(compiled))(inputs), expected)
    assert_close(jax.pmap(case, devices=devices)(inputs), expected)
    mesh, split = Mesh(np.array(devices), ("d",)), PartitionSpec("d")
    sharded = jax.shard_map(
        lambda own: jax.tree.map(lambda leaf: leaf[None], case(own[0])),
        mesh=mesh,
        in_specs=split,
        out_specs=split,
    )
    assert_close(jax.jit(sharded)(inputs), expected)

    def total(x, run):
        floats = [leaf for leaf in jax.tree.leaves(run(x)) if leaf.dtype.kind == "f"]
        return sum((leaf.ravel() * np.cos(np.arange(leaf.size))).sum() for leaf in floats)

    x, step = INPUTS[0], 1e-3 * INPUTS[1]
    slope = (total(x + step, compiled) - total(x - step, compiled)) / 2e-3
    gradient = jax.jit(jax.grad(lambda x: total(x, case)))(x)
    assert np.vdot(gradient, INPUTS[1]) == pytest.approx(float(slope), rel=0.05, abs=0.01)


def test_the_cases_reach_every_function_of_the_core():
    called = set(re.findall(r"\b(\w+\.\w+)\b", Path(__file__).read_text()))
    for found in pkgutil.iter_modules(core.__path__):
        module = importlib.import_module(f"one_jax.core.{found.name}")
        for name, value in vars(module).items():
            own = callable(value) and getattr(value, "__module__", None) == module.__name__
            if own and not name.startswith("_") and not inspect.isclass(value):
                assert f"{found.name}.{name}" in called


def test_the_core_never_asks_whether_it_is_traced():
    for file in Path(core.__path__[0]).glob("*.py"):
        assert not re.search("Tracer|is_traced|is_known|device_|default_backend", file.read_text())


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("sharded", ["queries", "gallery"])
def test_search_under_a_sharded_jit(sharded, explicit):
    devices = jax.devices()[:2]
    mesh = jax.make_mesh((len(devices),), ("d",)) if explicit else Mesh(np.array(devices), ("d",))
    given = {"gallery": GALLERY, "queries": INPUTS}
    expected = oj.search(oj.build_index(GALLERY), INPUTS, top_k=3)
    given[sharded] = jax.device_put(given[sharded], NamedSharding(mesh, PartitionSpec("d")))
    with jax.set_mesh(mesh):
        search = jax.jit(
            lambda gallery, queries: oj.search(oj.build_index(gallery), queries, top_k=3)
        )
        assert_close(search(**given), expected)


def test_the_distance_has_a_gradient_at_zero_and_beside_padding():
    mask = np.arange(6)[:, None] > np.arange(6)  # The first image has no regions at all.

    def nearest(query, weights):
        return oj.nbnn_distances(query, GALLERY, weights=weights, mask=mask).min()

    slopes = jax.grad(nearest, (0, 1))(GALLERY[5, :5], np.ones(5, np.float32))
    assert_close(slopes, (np.zeros((5, 4)), np.zeros(5)))
