import json
import os
import pickle
import signal
from itertools import count

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.cluster import AgglomerativeClustering, MiniBatchKMeans
from sklearn.datasets import make_blobs, make_circles
from sklearn.mixture import GaussianMixture

from prefect_kscout.validity import Index, InputError, load_run, select
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.progress import watch


def ring_of_blobs(c, rows, apart=12.0, seed=0):
    angles = 2 * np.pi * np.arange(c) / c
    radius = apart / 2 / np.sin(np.pi / c)
    return make_blobs(
        rows, centers=radius * np.c_[np.cos(angles), np.sin(angles)], random_state=seed
    )


def codes(result):
    return {warning.split(":")[0] for warning in result.warnings}


def test_the_result_describes_the_chosen_clustering():
    X, y = ring_of_blobs(5, 600)
    result = select(X)
    assert (result.n_clusters, result.algorithm) == (5, "kmeans")
    assert metrics.adjusted_rand_score(y, result.labels) == 1
    assert set(result.picks.values()) == {5}
    assert np.array_equal(result.predict(result.centers), np.arange(5))
    assert np.array_equal(result.sizes, np.bincount(result.labels))
    row = result.scores.set_index("c").loc[5]
    assert row.inertia == pytest.approx(np.square(X - result.centers[result.labels]).sum())
    assert row.silhouette == pytest.approx(metrics.silhouette_score(X, result.labels), 1e-9)
    assert result.scores.c.tolist() == list(range(2, 21))
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


@pytest.mark.parametrize("rule", ["nni", "dunn"])
@pytest.mark.parametrize("seed", range(3))
def test_sets_shaped_like_the_papers(rule, seed):
    a, _ = ring_of_blobs(6, 240, seed=seed)
    b, _ = make_blobs([200, 100, 50], centers=[[0, 0], [12, 0], [6, 11]], random_state=seed)
    assert [select(X, rule=rule).n_clusters for X in (a, b)] == [6, 3]


def test_an_overflowing_nni_still_picks_and_is_strict_json():
    result = select(ring_of_blobs(6, 240)[0] * 1e6, rule="nni")
    assert result.n_clusters == 6
    last = json.loads(json.dumps(result.to_dict(), allow_nan=False))["scores"][-1]
    assert (last["nni"], last["nni_status"]) == (None, "overflow")
    assert last["log_nni"] > 710


@pytest.mark.parametrize("rows", [900, 40_000])
def test_chunks_and_workers_change_nothing(rows, process_cluster):
    X = np.round(ring_of_blobs(4, rows, apart=5)[0], 2)  # a grid, so there are ties
    expected = select(X, clusters=range(2, 8))
    ragged = da.from_array(X, chunks=((0, 1, rows // 3, 0, rows - rows // 3 - 1), 1))
    frame = dd.from_pandas(pd.DataFrame(X, columns=["a", "b"]), npartitions=7)
    results = [select(ragged, clusters=range(2, 8))]
    with process_cluster.get_client():
        results.append(select(frame, clusters=range(2, 8)))
    for result in results:
        assert isinstance(result.labels, da.Array)
        assert np.array_equal(result.labels.compute(), expected.labels)
        pd.testing.assert_frame_equal(result.scores, expected.scores, check_exact=True)


def test_data_that_is_not_kept_in_memory_gives_the_same_result(monkeypatch):
    X = da.from_array(ring_of_blobs(4, 40_000)[0], chunks=(9000, 2))
    expected = select(X, clusters=range(2, 7))
    monkeypatch.setattr("prefect_kscout.validity.core.execution._MEMORY_SHARE", 0)
    streamed = select(X, clusters=range(2, 7))
    assert streamed.n_clusters == expected.n_clusters == 4
    pd.testing.assert_frame_equal(streamed.scores, expected.scores, check_exact=True)


def test_rounds_do_not_grow_with_the_candidates(monkeypatch):
    X, _ = ring_of_blobs(4, 2000)
    reads, reduce = [], Dataset.reduce
    monkeypatch.setattr(Dataset, "reduce", lambda *args: reads.append(1) or reduce(*args))

    def rounds(clusters):
        reads.clear()
        select(X, clusters=clusters)
        return len(reads)

    # Exact medians take a round or two more as the clusters get smaller.
    assert 0 < rounds(range(2, 81)) <= rounds(range(2, 21)) + 3


def test_an_integer_weight_is_that_many_copies():
    X, _ = ring_of_blobs(4, 300, apart=7)
    weights = np.random.default_rng(0).integers(4, size=300)
    weighted, copied = select(X, sample_weight=weights), select(X.repeat(weights, axis=0))
    assert np.array_equal(weighted.labels.repeat(weights), copied.labels)
    for name in ["inertia", "auto", *set(copied.picks) - {"nni"}]:
        assert weighted.scores[name].to_numpy() == pytest.approx(
            copied.scores[name].to_numpy(), 1e-9
        )
    assert "weights_ignored" in codes(weighted)


def test_cosine_clusters_by_direction():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=500)
    X = (np.eye(6)[y] + rng.normal(0, 0.08, (500, 6))) * rng.lognormal(0, 2, (500, 1))
    result = select(X, metric="cosine")
    assert metrics.adjusted_rand_score(y, result.labels) == 1
    assert np.array_equal(result.predict(X * 7), result.labels)
    expected = metrics.silhouette_score(X, result.labels, metric="cosine")
    assert result.scores.set_index("c").silhouette[4] == pytest.approx(expected, 1e-9)


def test_counts_above_the_distinct_rows_are_infeasible():
    X = np.random.default_rng(0).normal(size=(9, 2))[np.arange(17) % 9]
    scores = select(X, clusters=range(2, 13), algorithm="kmeans").scores
    assert scores.c[scores.status.str.startswith("infeasible")].tolist() == [10, 11, 12]
    assert scores.inertia[scores.c == 9].item() == pytest.approx(0)


@pytest.mark.parametrize("rule", ["auto", "nni"])
def test_identical_rows_are_one_cluster(rule):
    result = select(np.full((30, 3), 0.1), rule=rule)
    assert result.n_clusters == 1
    assert not result.labels.any()
    assert result.centers == pytest.approx(np.full((1, 3), 0.1))


def test_identical_rows_cannot_give_the_count_asked_for():
    with pytest.raises(InputError, match="No count from 3 to 3"):
        select(np.full((30, 3), 0.1), clusters=[3])


def test_a_wide_spectral_model_labels_new_rows_after_it_is_saved(tmp_path):
    X, y = make_circles(1500, noise=0.03, factor=0.4, random_state=0)
    X = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(100, 2)))[0].T + 5
    result = select(X[:1000], indices=[])
    result.save(tmp_path)
    assert (result.algorithm, result.centers.shape) == ("spectral", (2, 100))
    assert metrics.adjusted_rand_score(y, load_run(tmp_path).predict(X)) == 1


def test_an_index_that_cuts_one_blob_says_so_once():
    result = select(np.random.default_rng(0).normal(size=(300, 2)), "4:6", rule="nni")
    assert (result.levels, result.clarity) == ([result.n_clusters], "weak")
    assert [each.split(":")[0] for each in result.warnings] == ["no_structure"]


def test_a_far_group_that_the_sample_misses_is_found_and_scattered_rows_are_not():
    rng, (X, _) = np.random.default_rng(0), ring_of_blobs(3, 600_000)
    X[:40] = rng.uniform(-300, 300, (40, 2))
    assert select(X, "2:6", indices=[]).n_clusters == 3
    X[-40:] = rng.normal(60, 1, (40, 2))
    result = select(X, "2:6", indices=[])
    assert result.n_clusters == 4
    assert (result.labels[40:] == result.labels[-1]).sum() == 40


def test_range_and_neighbours_are_cut_to_fit():
    X = da.from_array(ring_of_blobs(2, 10)[0], chunks=((0, 5, 5), 2))
    result = select(X)
    assert result.scores.c.max() <= 10
    assert {"range_cut", "neighbors_cut"} <= codes(result)


def test_a_range_that_is_too_small_still_gives_its_curves():
    result = select(ring_of_blobs(12, 1200)[0], clusters=range(4, 12))
    assert result.scores.query("algorithm == 'kmeans'").c.tolist() == list(range(4, 12))
    assert "range_too_small" in codes(result)


def test_collinear_columns_change_nothing():
    X, _ = ring_of_blobs(5, 500)
    plain, doubled = select(X), select(np.c_[X, 2 * X, X.sum(axis=1)])
    assert metrics.adjusted_rand_score(plain.labels, doubled.labels) == 1


def test_predict_finds_columns_by_name():
    frame = pd.DataFrame(ring_of_blobs(3, 200)[0], columns=["a", "b"])
    result = select(frame)
    assert np.array_equal(result.predict(frame[["b", "a"]].assign(note="x")), result.labels)
    with pytest.raises(InputError, match=r"lacks the columns \['b'\]"):
        result.predict(frame[["a"]])


@pytest.mark.parametrize(
    "algorithm",
    ["dask-ml", MiniBatchKMeans(n_init=3), AgglomerativeClustering(), GaussianMixture()],
    ids=str,
)
def test_other_algorithms(algorithm):
    X, y = ring_of_blobs(3, 300, apart=20)
    X = X * 1e-4 if algorithm == "dask-ml" else X
    result = select(X, clusters=[2, 3, 4], algorithm=algorithm)
    assert metrics.adjusted_rand_score(y, result.labels) == 1
    inertia = sum(np.square(X[y == c] - X[y == c].mean(axis=0)).sum() for c in range(3))
    assert result.scores.set_index("c").inertia[3] == pytest.approx(inertia)


def test_an_index_from_outside_the_package_can_decide(process_client):
    def partial(block, labels, centroids):
        return np.bincount(labels, minlength=len(centroids))

    balance = Index.reduction(
        "balance",
        higher_is_better=True,
        partial=partial,
        merge=np.add,
        finalize=lambda sizes: sizes.min() / sizes.max(),
    )
    result = select(ring_of_blobs(5, 40_000)[0], range(2, 8), rule="balance", indices=[balance])
    assert result.n_clusters == result.picks["balance"] == 5
    assert result.scores.balance.max() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": range(5, 2)}, "low to high"),
        ({"clusters": [0, 3]}, "whole number"),
        ({"clusters": [2.5]}, "whole number"),
        ({"clusters": range(2, 10**6)}, "999,998 candidate counts would cost"),
        ({"clusters": count(2)}, "limit is 256"),
        ({"clusters": [500]}, "Too few rows"),
        ({"rule": "elbow"}, "choose from"),
        ({"indices": ["elbow"]}, "choose from"),
        ({"algorithm": "dbscan"}, "choose from"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"sigma": 1.0, "algorithm": "kmeans"}, "spectral"),
        ({"indices": ["gap"], "exact": True}, "Monte Carlo"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        select(ring_of_blobs(3, 60)[0], **options)


def test_an_exact_sweep_of_100m_rows_is_refused_before_any_is_read():
    def unreadable(chunk):
        raise AssertionError("read")

    X = da.zeros((10**8, 8), chunks=(10**7, 8)).map_blocks(unreadable, meta=np.empty((0, 0)))
    with pytest.raises(InputError, match="100,000,000"):
        select(X, exact=True)


@pytest.mark.parametrize("stage", ["refining on every row", "scoring"])
def test_a_worker_killed_in_mid_run_changes_nothing(stage, process_client):
    X = da.from_array(ring_of_blobs(4, 80_000, apart=5)[0], chunks=(7000, 2))
    expected = select(X, clusters=range(2, 7))
    victims = [min(process_client.run(os.getpid).values())]

    def kill(now, fraction):
        if now == stage and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with watch(kill):
        result = select(X, clusters=range(2, 7))
    assert not victims
    assert np.array_equal(result.labels.compute(), expected.labels.compute())
    pd.testing.assert_frame_equal(result.scores, expected.scores, check_exact=True)
