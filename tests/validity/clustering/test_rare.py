import numpy as np
import pytest

from prefect_kscout.validity import select


@pytest.mark.parametrize(("n_rare", "n_scattered"), [(100, 0), (0, 200), (100, 200)])
def test_a_rare_far_group_is_a_cluster_and_scattered_outliers_are_not(n_rare, n_scattered):
    rng = np.random.default_rng(0)
    X = 12 * np.eye(6)[rng.integers(3, size=400_000)] + rng.normal(size=(400_000, 6))
    X[:n_rare] = rng.normal(size=(n_rare, 6)) - 15
    X[1000 : 1000 + n_scattered] = rng.uniform(0, 60, (n_scattered, 6))
    result = select(X, "2:6", algorithm="kmeans", indices="nni")
    assert result.n_clusters == 3 + bool(n_rare)
    assert not n_rare or np.flatnonzero(result.labels == result.labels[0]).tolist() == [*range(100)]
