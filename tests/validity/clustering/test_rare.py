import numpy as np
import pytest

from prefect_kscout.validity import select
from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.clustering.rare import Missed, RareRows
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.sample import Sample, distinct


@pytest.mark.parametrize(("n_rare", "n_scattered"), [(100, 0), (0, 200), (100, 200)])
def test_a_rare_far_group_is_a_cluster_and_scattered_outliers_are_not(n_rare, n_scattered):
    rng = np.random.default_rng(0)
    X = 12 * np.eye(6)[rng.integers(3, size=400_000)] + rng.normal(size=(400_000, 6))
    X[:n_rare] = rng.normal(size=(n_rare, 6)) - 15
    X[1000 : 1000 + n_scattered] = rng.uniform(0, 60, (n_scattered, 6))
    result = select(X, "2:6", algorithm="kmeans", indices="nni")
    assert result.n_clusters == 3 + bool(n_rare)
    assert not n_rare or np.flatnonzero(result.labels == result.labels[0]).tolist() == [*range(100)]


@pytest.mark.parametrize("seed", range(3))
def test_the_end_of_a_long_tail_is_no_rare_group(seed):
    rng = np.random.default_rng(seed)
    data = as_dataset(rng.standard_t(3, size=(1_000_000, 4)))
    sample = Sample(*distinct(data.take(np.arange(4000)).X, np.ones(4000)), 4000, False)
    rare = RareRows(sample, fit_kmeans(sample.X, sample.weights, [20], 0)[20].centers, 0)
    assert rare.missed(*data.reduce(rare.drawing), data) is None


def test_a_group_counts_only_with_a_cluster_of_its_own():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(2000, 2)), group := rng.normal(30, 1, (50, 2))])
    missed = Missed(Sample(X, np.ones(len(X)), 2000, False), [group])
    assert missed.has_cluster_in(Candidate.from_centers("kmeans", np.array([[0.0, 0], [30, 30]])))
    assert not missed.has_cluster_in(Candidate.from_centers("kmeans", np.eye(2)))
