import numpy as np
from sklearn.neighbors import NearestNeighbors

from one_jax.core.neighbourhood import find_neighbours, fit_neighbourhood, reach


def test_the_walks_are_those_of_the_graph_of_nearest_neighbours():
    vectors = np.random.default_rng(0).normal(size=(60, 16)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    graph = fit_neighbourhood(np.pad(vectors, ((0, 4), (0, 0))), np.arange(64) < 60)
    nearest = NearestNeighbors(n_neighbors=8).fit(vectors).kneighbors(return_distance=False)
    links = np.zeros((60, 60))
    np.put_along_axis(links, nearest, np.arange(1, 9) ** -0.5, axis=1)
    links = np.sqrt(links * links.T) + 0.1 * (links + links.T)
    step = 0.95 * links / np.sqrt(np.outer(links.sum(axis=1), links.sum(axis=1)))
    walks = sum(np.linalg.matrix_power(step, length) for length in range(250))
    np.testing.assert_allclose(graph.walks[:60, :60], walks, atol=1e-3)
    found, starts = find_neighbours(graph, vectors), np.zeros((60, 64))
    np.testing.assert_array_equal(found.nodes, nearest)
    np.put_along_axis(starts, nearest, found.weights, axis=1)
    np.testing.assert_allclose(
        reach(np.asarray(graph.walks) @ starts.T, found).diagonal(), 1, atol=1e-4
    )
