from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from support.clusters import boxed_blobs
from support.neighbors import KINDS, brute_knn, log_nni

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.indices.builtin.nni import NNI, nni_score
from prefect_kscout.validity.indices.builtin.nni.estimate import as_score
from prefect_kscout.validity.indices.builtin.nni.exact import exact_logs
from prefect_kscout.validity.search.neighbors.graph import collect


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        (load_wine, [31.73237939705, 81.92558487865, 1.944333644729e11]),
        (load_breast_cancer, [184.2927083320, 471.8499489218, 3.641364084909e26]),
    ],
)
def test_reference_values(load, expected):
    X, y = load(return_X_y=True)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    found = [nni_score(Z, y, 5), nni_score(Z, y, 10), nni_score(X, y)]
    assert found == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(2))
def test_many_candidates_over_regions_match_brute_force(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    n, k = int(rng.integers(300, 400)), int(rng.integers(1, 12))
    X = KINDS[kind](rng, n, 2 + 7 * seed)
    labels = np.array(
        [
            np.argsort(np.argsort(X[:, 0], kind="stable")) * 3 // n,
            rng.permutation(n) % 7,
            np.minimum(np.arange(n), 3),  # one-row clusters
            np.arange(n),
            np.zeros(n, int),
        ]
    )
    data = as_dataset(X, block_rows=97)
    data = replace(data, whole=data.whole._replace(labels=labels))
    graph = brute_knn(X, k)
    expected = pytest.approx([log_nni(graph, each) for each in labels], rel=1e-9, abs=1e-9)
    assert exact_logs(data, labels.max(axis=1) + 1, k, region_rows=150) == expected
    assert exact_logs(data, labels.max(axis=1) + 1, k) == expected


def test_ragged_chunks_and_labels_of_any_type():
    X, y = boxed_blobs(200, 3, box=2)
    names = da.from_array(np.array(list("abcd"))[y], 33)
    found = nni_score(da.from_array(X, ((0, 7, 0, 193), 3)), names)
    assert found == pytest.approx(np.exp(log_nni(brute_knn(X, 10), y)), rel=1e-9)


def test_large_units_overflow_the_value_but_not_its_logarithm():
    X, y = boxed_blobs(300, 2, box=2)
    assert nni_score(X * 1e5, y) == np.inf
    assert nni_score(X * 1e5, y, log=True) == pytest.approx(log_nni(brute_knn(X * 1e5, 10), y))


def test_separate_clusters_score_zero():
    X, y = boxed_blobs(300, 8)
    assert (nni_score(X, y), nni_score(X, y, log=True)) == (0, -np.inf)


def test_too_many_neighbours_are_refused():
    with pytest.raises(InputError, match="n_neighbors is 10"):
        nni_score(np.eye(10), np.arange(10) % 2)


def test_limits():
    NNI.check(5_000_000, 8, Settings(rule="nni"))
    NNI.check(10**9, 8, Settings())
    with pytest.raises(InputError, match=r"GiB.*CPU-hours.*sample_size"):
        NNI.check(10**8, 8, Settings(rule="nni"))


ZERO, UNSEEN = as_score(-np.inf), as_score(-np.inf, "lower_bound")


@pytest.mark.parametrize(
    ("scores", "count"),
    [
        ([ZERO, ZERO, as_score(1.0)], 3),
        ([as_score(9e4), as_score(8e4), as_score(8.5e4)], 3),
        ([UNSEEN, ZERO, as_score(-5.0, "lower_bound")], 3),
        ([ZERO, ZERO, UNSEEN], None),
        ([UNSEEN, as_score(1.0, "estimate", 0.1), as_score(2.0)], None),
        ([as_score(3.0, "lower_bound"), as_score(1.0, "estimate", 0.1), as_score(2.0)], 3),
        ([Score.undefined("why")] * 3, None),
    ],
)
def test_the_pick_is_the_largest_count_of_least_nni_and_never_a_bound(scores, count):
    best = NNI.best([2, 3, 4], scores)
    assert (None if best is None else [2, 3, 4][best]) == count


def test_worker_processes_give_the_same_bits_as_threads(process_client):
    X, y = boxed_blobs(3000, 3, box=3)

    def results():
        data = as_dataset(X, labels=y, block_rows=500)
        neighbors = collect(data, 5, region_rows=1200).ids.tolist()
        return neighbors, exact_logs(data, [4], 5, 1200), nni_score(X, y, sample_size=600)

    on_workers = results()
    with dask.config.set(scheduler="threads"):
        assert results() == on_workers
