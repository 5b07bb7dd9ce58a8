"""The neighbour graph and spectral clustering, against dense NumPy references."""

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from support.clusters import blobs, lattice, rings
from support.rule import Answer

from prefect_kscout.validity import select
from prefect_kscout.validity.clustering.spectral import njw
from prefect_kscout.validity.clustering.spectral.embedding import dense_embedding, sparse_embedding
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.clustering.spectral.merging import merged
from prefect_kscout.validity.core.errors import InputError


def as_matrix(graph, values):
    matrix = np.zeros((len(graph), len(graph)))
    np.put_along_axis(matrix, graph.neighbors, values, axis=1)
    return matrix + matrix.T


def assert_leading_vectors(affinity, vectors):
    scale = affinity.sum(axis=1) ** -0.5
    matrix = affinity * scale * scale[:, None]
    values = np.linalg.eigvalsh(matrix)[::-1][: vectors.shape[1]]
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-6)
    np.testing.assert_allclose(np.diag(vectors.T @ matrix @ vectors), values, atol=1e-4)
    residuals = np.linalg.norm(matrix @ vectors - vectors * values, axis=0)
    assert residuals.max() < 0.011 * (1 - values[-1])


def test_shared_neighbours_are_squared_jaccard_indices():
    graph = Graph.of(np.random.default_rng(0).normal(size=(80, 3)))
    around = [{i, *row} for i, row in enumerate(graph.shared_neighbors)]
    expected = [
        [len(around[i] & around[j]) / len(around[i] | around[j]) for j in row]
        for i, row in enumerate(graph.shared_neighbors)
    ]
    np.testing.assert_allclose(graph.shared, np.square(expected))


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_the_local_dimension_ignores_how_many_columns_hold_it(dimension):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, dimension)) @ np.linalg.qr(rng.normal(size=(20, dimension)))[0].T
    assert Graph.of(X).dimension() == pytest.approx(dimension, rel=0.1)


def test_the_dense_embedding_is_the_papers():
    X = blobs(lattice(2, 1, 4), 40)[0]
    affinity = np.exp(-cdist(X, X, "sqeuclidean") / (2 * 1.5**2)) - np.eye(80)
    assert_leading_vectors(affinity, dense_embedding(X, 1.5, 5)[1])


@pytest.mark.parametrize(
    "X",
    [rings(450)[0], blobs(np.zeros((1, 12)), 600)[0], blobs(lattice(3, 1, 50), 40)[0]],
    ids=["thin", "thick", "disconnected"],
)
def test_the_sparse_embedding_holds_the_leading_eigenvectors(X):
    graph = Graph.of(X)
    assert_leading_vectors(as_matrix(graph, graph.flow), sparse_embedding(graph, 8)[1])


def test_merging_gives_nested_partitions_that_end_in_the_components():
    X, truth = rings(400)
    levels = merged(Graph.of(X), np.arange(len(X)), range(2, 9))
    assert adjusted_rand_score(truth, levels[2]) == 1
    for c in range(3, 9):
        assert len(set(zip(levels[c], levels[c - 1], strict=True))) == len(set(levels[c])) == c


def test_one_decomposition_and_one_set_of_landmarks_serve_the_sweep(monkeypatch):
    calls = []
    monkeypatch.setattr(
        njw, "sparse_embedding", lambda *args: calls.append(args) or sparse_embedding(*args)
    )
    candidates = Answer(rings(200)[0], algorithm="spectral").candidates
    assert [each.c for each in candidates] == list(range(2, 21))
    assert len(calls) == len({id(each.prototypes) for each in candidates}) == 1


@pytest.mark.parametrize("sigma", [None, 0.15])
def test_isolated_rows_do_not_disturb_the_rings(sigma):
    X, truth = rings(250)
    answer = Answer(np.vstack([X, [(40, 0), (0, -900)]]), algorithm="spectral", sigma=sigma)
    assert (answer.c, answer.ari(truth)) == (2, 1)


def test_more_components_than_clusters_are_never_split():
    X, truth = blobs(lattice(6, 5, 40), 20)
    answer = Answer(X, algorithm="spectral", clusters="2:4")
    assert len(set(zip(truth, answer.labels, strict=True))) == 30
    assert answer.codes == ["range_too_small"]


def test_a_sigma_that_links_nothing_is_refused():
    with pytest.raises(InputError, match="sigma is 1e-09"):
        Answer(rings(50)[0], algorithm="spectral", sigma=1e-9)


def test_landmarks_label_chunked_and_new_rows():
    X, truth = make_moons(50_000, noise=0.06, random_state=0)
    result = select(da.from_array(X[:40_000], (7000, 2)), "2:5", "auto", indices=[])
    labels = np.append(result.labels.compute(), result.predict(X[40_000:]))
    assert (result.algorithm, result.n_clusters) == ("spectral", 2)
    assert adjusted_rand_score(truth, labels) > 0.99
