"""How far a row is from its cluster."""

import numpy as np
import pytest

from prefect_kscout.validity import select
from prefect_kscout.validity.clustering.candidates import Candidate, Model
from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.output.predicting.distances import Assignment, assign, measure_extent
from prefect_kscout.validity.output.predicting.kernels import nearest_and_margin
from prefect_kscout.validity.output.predicting.shapes import discounted_lengths, fit_shape


def judge(*clusters):
    """A function that says which rows are outliers to these clusters."""
    X, centers = np.vstack(clusters), np.stack([each.mean(axis=0) for each in clusters])
    model = Model(Candidate.from_centers("kmeans", centers), np.zeros(X.shape[1]), "euclidean")
    labels = model.predict(X)
    extent = measure_extent(model, X, labels, np.bincount(labels))
    return lambda rows: assign(model, extent, rows).outlier


@pytest.mark.parametrize("width", [5, 200])
def test_the_length_is_mahalanobis_under_low_rank_plus_a_floor(width):
    rng = np.random.default_rng(0)
    X, new = (rng.normal(size=(60, width)) * np.geomspace(9, 1, width) for _ in range(2))
    values, vectors = np.linalg.eigh(X.T @ X / len(X))
    floor = 0.3 * values.mean()
    covariance = vectors[:, -8:] * values[-8:] @ vectors[:, -8:].T + floor * np.eye(width)
    expected = np.sqrt(floor * np.sum(new @ np.linalg.inv(covariance) * new, axis=1))
    np.testing.assert_allclose(discounted_lengths(new, fit_shape(X)[0]), expected)


@pytest.mark.parametrize(("n", "c"), [(0, 2), (1, 1), (64, 2), (150, 7)])
def test_the_nearest_centre_and_the_margin_are_those_of_brute_force(n, c):
    X, centers = np.split(np.random.default_rng(0).normal(size=(n + c, 5)), [n])
    distances = np.column_stack([np.linalg.norm(X[:, None] - centers, axis=2), np.full(n, np.inf)])
    nearest, margins = nearest_and_margin(X, centers)
    own, other = np.sort(distances)[:, :2].T
    assert nearest.tolist() == distances.argmin(axis=1).tolist()
    np.testing.assert_allclose(margins, 1 - own / other, rtol=1e-6)


def test_rows_on_a_boundary_get_the_label_that_the_fit_gave_them():
    rng = np.random.default_rng(0)
    X, centers = rng.integers(8, size=(5000, 11)) / 10, rng.integers(8, size=(9, 11)) / 10
    nearest, margins = nearest_and_margin(X, centers)
    assert (margins < 1e-9).sum() > 20
    assert nearest.tolist() == nearest_centers(X, [centers])[0].tolist()


def test_a_row_beside_a_long_cluster_is_an_outlier_and_one_along_it_is_not():
    rng, spreads = np.random.default_rng(0), [10, 1, 1, 1, 1, 1]
    is_outlier = judge(rng.normal(size=(600, 6)) * spreads)
    assert is_outlier(12 * np.eye(2, 6)).tolist() == [False, True]
    assert 0.002 < is_outlier(rng.normal(size=(5000, 6)) * spreads).mean() < 0.02


def test_zeros_are_an_outlier_among_embeddings_although_near_every_centre():
    rng = np.random.default_rng(0)
    topics = 0.7 * rng.normal(size=(6, 1, 128))

    def embeddings():
        X = topics + rng.normal(size=(6, 100, 128))
        return X / np.linalg.norm(X, axis=2, keepdims=True)

    is_outlier = judge(*embeddings())
    assert is_outlier(np.zeros((1, 128))).all()
    assert is_outlier(np.vstack(embeddings())).mean() < 0.02


def test_a_least_share_leaves_every_cluster_its_own_spread():
    def rows(seed):
        centers = np.repeat(12 * np.eye(3), [550, 270, 180], axis=0)
        return centers + np.random.default_rng(seed).normal(size=centers.shape)

    chosen = select(rows(0), [3], algorithm="kmeans", indices="nni", min_share=0.2)
    assert not chosen.model.candidate.has_centers
    extent = measure_extent(chosen.model, rows(0), chosen.labels, chosen.sizes)
    found = assign(chosen.model, extent, rows(1))
    assert found.outlier.mean() < 0.03
    assert found.margin.min() >= 0
    assert assign(chosen.model, extent, rows(1)[:550] + np.array([8, 0, 0])).outlier.mean() > 0.95


def test_columns_are_null_where_a_row_has_no_cluster_or_no_distance():
    distance, margin = np.float32([[2, np.nan, np.nan], [0.5, np.nan, 1]])
    found = Assignment(np.int32([3, -1, 4]), distance, margin)
    assert [each.to_pylist() for each in found.columns(np.array([True, False, True, True]))] == [
        [3, None, None, 4],
        [2, None, None, None],
        [0.5, None, None, 1],
        [True, None, None, None],
    ]
    assert all(x.null_count == 2 for x in Assignment.of_no_rows().columns(np.zeros(2, bool)))


def test_copies_and_single_rows_have_limits():
    is_outlier = judge(np.ones((40, 2)), np.full((1, 2), 9.0))
    assert is_outlier(np.array([[1.0, 1], [9, 9], [1, 1.1]])).tolist() == [False, False, True]
