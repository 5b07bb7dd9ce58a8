import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support.clusters import blobs, lattice, rings

from prefect_kscout.validity import InputError, select
from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.min_share import MinShare
from prefect_kscout.validity.core.sample import Sample


def codes(result):
    return {warning.code for warning in result.warnings}


def least_share(result, weights=None):
    masses = np.bincount(result.labels, weights, result.n_clusters)
    return masses.min() / masses.sum()


def test_natural_clusters_that_meet_the_share_are_left_alone():
    X, _ = blobs(lattice(5, 1, 12), [300, 200, 100, 100, 40])
    free, held = select(X), select(X, "4:8", min_share=0.03)
    assert (held.n_clusters, held.natural) == (5, True)
    assert (held.labels == free.labels).all()


@pytest.mark.parametrize("clusters", [None, "4:8"])
def test_a_small_far_group_joins_its_nearest_cluster(clusters):
    X, truth = blobs([*lattice(2, 2, 10), [300, 300]], [500] * 4 + [30])
    assert select(X).n_clusters == 5
    result = select(X, clusters, min_share=0.03)
    assert (result.n_clusters, result.natural) == (4, True)
    assert adjusted_rand_score(truth[:2000], result.labels[:2000]) == 1
    assert "small_groups" in codes(result)


def test_a_blob_beside_a_small_group_is_one_cluster_or_cuts():
    X, _ = blobs([[0, 0, 0], [80, 0, 0]], [2000, 30])
    assert select(X, min_share=0.03).n_clusters == 1
    cut = select(X, "4:8", min_share=0.03)
    assert (cut.natural, "no_structure" in codes(cut)) == (False, True)
    assert least_share(cut) > 0.08


@pytest.mark.parametrize(
    ("columns", "metric"), [(1, "euclidean"), (4, "euclidean"), (80, "euclidean"), (6, "cosine")]
)
def test_heavy_tails_take_no_segment(columns, metric):
    X = np.random.default_rng(0).pareto(1.2, (1500, columns))
    result = select(X, "4:8", min_share=0.05, metric=metric)
    assert (result.scores.status == "ok")[result.scores.algorithm == "kmeans"].all()
    assert all(least_share(result.at(c)) >= 0.05 for c in range(4, 9))


@pytest.mark.parametrize(("n", "c", "share"), [(400, 8, 0.125), (1000, 4, 0.24), (12, 3, 0.33)])
def test_the_tightest_share_is_met(n, c, share):
    X, _ = blobs([[0, 0], [9, 0]], [n - n // 4, n // 4])
    result = select(X, [c], min_share=share)
    assert least_share(result) >= share
    assert (result.predict(X) == result.labels).all()


def test_moved_boundaries_are_said():
    X, _ = blobs(lattice(3, 1, 12), [550, 270, 180])
    result = select(X, [3], min_share=0.2)
    assert 0.2 <= least_share(result) < 0.23
    assert (result.natural, "boundaries_moved" in codes(result)) == (False, True)


def test_the_share_holds_on_rows_outside_the_sample():
    X = np.random.default_rng(1).lognormal(0, 1, (90_000, 2))
    result = select(X, "5:6", min_share=0.16, indices=[])
    assert result.sample_rows < len(X)
    assert all(least_share(result.at(c)) >= 0.16 for c in (5, 6))


def test_the_share_is_one_of_the_weight():
    X, truth = blobs(lattice(3, 1, 12), 200)
    weights = np.where(truth == 0, 1, 9)
    assert least_share(select(X, "2:3", min_share=0.1, sample_weight=weights), weights) >= 0.1


def test_shapes_are_kept():
    X, truth = rings(400)
    assert adjusted_rand_score(truth, select(X, min_share=0.1).labels) == 1


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        (np.eye(30), {"min_share": 3}, "such as 0.03"),
        (np.eye(30), {"min_share": 0.3, "clusters": "4:8"}, "cannot each hold"),
        (np.eye(10), {"min_share": 0.25, "clusters": "4"}, "divided so evenly"),
        (
            [[0]] * 90 + [[i] for i in range(1, 11)],
            {"min_share": 0.2, "clusters": "2"},
            "equal rows",
        ),
    ],
)
def test_the_impossible_is_refused(X, options, cause):
    with pytest.raises(InputError, match=cause):
        select(X, **options)


@pytest.mark.parametrize(("columns", "c", "share"), [(1, 20, 0.048), (3, 8, 0.125), (2, 10, 0.1)])
def test_any_share_that_whole_rows_allow_is_met(columns, c, share):
    X = np.random.default_rng(columns).lognormal(size=(800, columns))
    assert least_share(select(X, [c], min_share=share, indices=[])) >= share


def test_weights_may_make_a_share_possible():
    weights = [10, 10, 10, 5, 5]
    result = select([[0], [9], [20], [30], [31]], [4], min_share=0.21, sample_weight=weights)
    assert least_share(result, weights) == 0.25


def test_the_warning_follows_the_clusters_that_are_returned():
    X, _ = blobs(lattice(4, 1, 12), [500, 200, 60, 40])
    result = select(X, "2:8", min_share=0.1, rule="calinski_harabasz")
    moved = {c: "boundaries_moved" in codes(result.at(c)) for c in (2, 8)}
    assert moved == {2: False, 8: True}


def test_no_search_is_made_for_a_count_that_whole_rows_rule_out(monkeypatch):
    monkeypatch.delattr("prefect_kscout.validity.clustering.min_share.bid")
    X = np.random.default_rng(0).lognormal(size=(201, 2))
    least = MinShare(Sample(X, np.ones(201), 201, True), np.ones(201, bool), None, 0.05, 0)
    assert least.constrained(Candidate.from_centers("kmeans", X[:20])) is None
