import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.clustering.kmeans.refine import refine
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.sample import draw_sample


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (31, 2), (33, 5), (200, 70)])
def test_nearest_centers_match_brute_force_with_ties(rows, columns):
    rng = np.random.default_rng(rows)
    X = rng.integers(3, size=(rows, columns)).astype(float)
    sets = [rng.integers(3, size=(c, columns)).astype(float) for c in (1, 4, 9)]
    expected = [cdist(X, centers, "sqeuclidean").argmin(axis=1) for centers in sets]
    assert np.array_equal(nearest_centers(X, sets), expected)


@pytest.mark.parametrize("spread", [1e-9, 1e-5, 1.0, 1e30])
@pytest.mark.parametrize("columns", [2, 40])
def test_float32_decides_no_close_call(spread, columns):
    rng = np.random.default_rng(0)
    groups = rng.normal(size=(3, columns))
    X = groups[rng.integers(3, size=999)] + spread * rng.normal(size=(999, columns))
    centers = groups.repeat(4, axis=0) + min(spread, 1) * rng.normal(size=(12, columns))
    X[:500] = (centers[0] + centers[1]) / 2 + min(spread, 1) * 1e-6 * rng.normal(
        size=(500, columns)
    )
    exact = cdist(X, centers, "sqeuclidean")
    found = exact[np.arange(999), nearest_centers(X, [centers])[0]]
    assert (found <= exact.min(axis=1) * (1 + 1e-14)).all()
    fit = Points(X, np.ones(999)).lloyd(centers, 1e-6)
    assert fit.inertia == pytest.approx(
        cdist(X, fit.centers, "sqeuclidean").min(axis=1).sum(), 1e-12, 0
    )


def test_the_sweep_is_as_good_as_ten_restarts():
    X, _ = make_blobs(5000, 4, centers=9, random_state=3)
    fits = fit_kmeans(X, None, range(2, 14), seed=0)
    ratios = [
        fit.inertia / KMeans(c, n_init=10, random_state=0).fit(X).inertia_
        for c, fit in fits.items()
    ]
    assert np.exp(np.log(ratios).mean()) < 1.005
    for fit in fits.values():
        distances = cdist(X, fit.centers, "sqeuclidean")
        assert np.array_equal(fit.labels, distances.argmin(axis=1))
        assert fit.inertia == pytest.approx(distances.min(axis=1).sum())


def test_one_large_count_finds_every_cluster():
    grid = 10.0 * np.array([(i, j) for i in range(8) for j in range(8)])
    X, _ = make_blobs(6400, centers=grid, random_state=0)
    assert cdist(grid, fit_kmeans(X, None, [64], seed=0)[64].centers).min(axis=1).max() < 1


def test_empty_clusters_are_repaired():
    X = np.arange(12.0)[:, None] ** 2
    fit = Points(X, np.ones(12), False).lloyd(np.full((12, 1), -5.0), 0.0)
    assert sorted(fit.labels) == list(range(12))
    assert fit.inertia == 0


def test_spherical_centres_are_unit_mean_directions():
    X = np.random.default_rng(0).normal(size=(400, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    fit = fit_kmeans(X, None, [5], seed=0, spherical=True)[5]
    means = np.array([X[fit.labels == cluster].mean(axis=0) for cluster in range(5)])
    assert fit.centers == pytest.approx(means / np.linalg.norm(means, axis=1, keepdims=True))


def test_refining_moves_centres_to_the_means_of_all_rows():
    X, y = make_blobs(100_000, centers=[[0, 0], [30, 0], [0, 30]], random_state=0)
    data = as_dataset(X)
    sample = draw_sample(data, 0)
    (centers,), _ = refine(data, sample, [fit_kmeans(sample.X, sample.weights, [3], 0)[3].centers])
    means = [X[y == cluster].mean(axis=0) for cluster in range(3)]
    assert cdist(means, centers).min(axis=1).max() < 1e-9
