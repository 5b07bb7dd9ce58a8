import tracemalloc
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics
from support.clusters import normal_blobs
from support.pairs import KINDS, awkward, brute_dunn, candidates, estimates, sweep

from prefect_kscout.validity import InputError, silhouette_score
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.builtin.dunn import DUNN
from prefect_kscout.validity.indices.builtin.silhouette import SILHOUETTE
from prefect_kscout.validity.indices.catalog import indices_of
from prefect_kscout.validity.indices.driver import evaluate, score_one
from prefect_kscout.validity.search.pairs import budget, sums


def reference(X, labels):
    return metrics.silhouette_score(cdist(X, X), labels, metric="precomputed")


@pytest.mark.parametrize("table_values", [0, 2**23])
@pytest.mark.parametrize("kind", KINDS)
def test_matches_scikit_learn(kind, table_values, monkeypatch):
    monkeypatch.setattr(sums, "_TABLE_VALUES", table_values)
    monkeypatch.setattr(sums, "_PAIRS_PER_TASK", 2**20)
    X, labels = awkward(kind, 1300)
    score = score_one(SILHOUETTE, X, labels, block_rows=500)
    assert (score.value, score.status) == (pytest.approx(reference(X, labels), abs=1e-11), "exact")


@pytest.mark.parametrize("kind", ["blobs", "random", "singletons", "duplicates"])
def test_cosine_matches_scikit_learn(kind):
    X, labels = awkward(kind, 500)
    score = score_one(SILHOUETTE, X, labels, metric="cosine", block_rows=90)
    truth = metrics.silhouette_score(X, labels, metric="cosine")
    assert score.value == pytest.approx(truth, abs=1e-9)


def test_ragged_chunks_float32_and_a_large_shift():
    X, labels = awkward("blobs", 300)
    for values in (X.astype(np.float32), X + 1e8):
        chunked = da.from_array(values, chunks=((0, 1, 170, 0, 129), 3))
        assert silhouette_score(chunked, labels) == pytest.approx(reference(values, labels), 1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_integer_weights_act_as_copies(metric):
    X, labels = awkward("singletons", 80)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weights[:3] = 1, 2, 3
    copies = X.repeat(weights, axis=0), labels.repeat(weights)
    found = silhouette_score(X, labels, metric=metric, sample_weight=weights)
    assert found == pytest.approx(metrics.silhouette_score(*copies, metric=metric), abs=1e-8)


@pytest.mark.parametrize("columns", [2, 40, 120])
def test_one_visit_serves_every_candidate_and_dunn(columns, monkeypatch):
    X, _ = normal_blobs(1100, columns, 4, 1.0)
    scoring, labels = candidates(X, [1, 2, 3, 9, 30])
    visits, visit = [], sums._visit
    monkeypatch.setattr(sums, "_visit", lambda *args: visits.append(1) or visit(*args))
    scores, dunn = evaluate([SILHOUETTE, DUNN], scoring).values()
    assert len(visits) == 1
    truths = [brute_dunn(X, each)["single", "complete"] for each in labels[1:]]
    assert [each.value for each in dunn[1:]] == pytest.approx(truths, rel=1e-9)
    assert scores[0].reason == "there is only one cluster"
    truths = [reference(X, each) for each in labels[1:]]
    assert [each.value for each in scores[1:]] == pytest.approx(truths, abs=1e-11)


def test_undefined_when_every_row_is_alone():
    with pytest.raises(InputError, match="cluster of its own"):
        silhouette_score(np.eye(4), np.arange(4))


@pytest.mark.parametrize("kind", ["blobs", "random", "tails", "weighted"])
def test_intervals_cover_as_often_as_they_claim(kind):
    X, labels = awkward(kind, 2500)
    weights = np.random.default_rng(0).lognormal(1, 1, len(X)) if kind == "weighted" else None
    truth = silhouette_score(X, labels, sample_weight=weights)
    scores = estimates(SILHOUETTE, X, labels, 400, range(60), weights)
    assert {each.status for each in scores} == {"estimate"}
    misses, errors = np.array([(each.value - truth, each.error) for each in scores]).T
    assert np.mean(np.abs(misses) <= 1.96 * errors) >= 0.9
    assert errors.mean() < 3 * misses.std()


def test_errors_hold_in_a_sweep_with_small_clusters_and_rare_rows():
    X, _ = awkward("tails", 6000)
    X[:2] = [0, 0, 0], [300, 0, 0]  # a cluster of a few far rows, beside all the others
    scoring, _ = candidates(X, [2, 5, 60])
    truths = evaluate([SILHOUETTE], replace(scoring, exact=True))["silhouette"]
    misses = []
    for seed in range(30):
        seeded = replace(scoring, settings=Settings(random_state=seed), shared={})
        for score, truth in zip(evaluate([SILHOUETTE], seeded)["silhouette"], truths, strict=True):
            assert score.error < 0.05
            misses.append(abs(score.value - truth.value) / score.error)
    assert np.mean(np.less(misses, 2)) >= 0.93
    assert max(misses) < 5


def test_many_labels_need_no_table_of_rows_or_labels_by_labels():
    X, labels = normal_blobs(12_000, 2, 4000, 30.0)
    for index in indices_of(Settings())[1:]:
        score_one(index, X[:6000], labels[:6000] % 2, sample_size=300)  # loads the kernels
        tracemalloc.start()
        score_one(index, X, labels, sample_size=300)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 4000**2 * 8 / 2, index.name


def test_a_default_that_costs_too_much_does_not_stop_another_exact_rule(monkeypatch):
    monkeypatch.setattr(budget, "_MAX_SECONDS", 0)
    (score,), _ = sweep(SILHOUETTE, normal_blobs(200, 2, 4, 3.0)[0], [4], rule="dunn", exact=True)
    assert (score.status, "CPU-hours" in score.reason) == ("undefined", True)
    SILHOUETTE.check(200, 2, Settings(rule="dunn", exact=True))
    for asked in ({"rule": "dunn", "indices": "silhouette"}, {"rule": "silhouette"}, {}):
        with pytest.raises(InputError, match="CPU-hours"):
            SILHOUETTE.check(200, 2, Settings(exact=True, **asked))


def test_a_few_heavy_rows_do_not_hide_the_error_of_the_rest():
    X, labels = normal_blobs(1500, 3, 4, 2.0)
    weights = np.where(np.arange(1500) < 6, 1e5, 1.0)
    truth = silhouette_score(X, labels, sample_weight=weights)
    for score in estimates(SILHOUETTE, X, labels, 200, range(20), weights):
        assert abs(score.value - truth) < 4 * score.error < 0.05


def test_cosine_among_copies_that_clusters_share():
    directions = np.array([[0.1, -0.7, 0.3], [0.3, 1.1, 0.9]])
    X, labels = directions.repeat([30, 10], axis=0), np.repeat([0, 1, 2], [11, 19, 10])
    X *= np.random.default_rng(0).uniform(1, 9, (40, 1))
    # The first 30 rows have a = b = 0, and the last 10 score 1.
    assert silhouette_score(X, labels, metric="cosine") == pytest.approx(0.25)


def test_one_huge_cluster_and_a_few_single_rows_on_any_sample():
    X, labels = awkward("singletons", 5000)
    truth = silhouette_score(X, labels)
    for score in estimates(SILHOUETTE, X, labels, 100, range(25)):
        assert abs(score.value - truth) < 4 * score.error < 0.3


@pytest.mark.parametrize(
    ("rows", "options", "status"),
    [
        (5000, {}, "exact"),
        (6000, {}, "estimate"),
        (10_000, {"rule": "silhouette"}, "exact"),
        (12_000, {"rule": "silhouette"}, "estimate"),
    ],
)
def test_a_deciding_silhouette_has_the_larger_budget(rows, options, status):
    X, _ = normal_blobs(rows, 2, 4, 3.0)
    (score,), _ = sweep(SILHOUETTE, X, [4], **options)
    (exact,), _ = sweep(SILHOUETTE, X, [4], exact=True)
    assert (score.status, exact.status) == (status, "exact")
    assert abs(score.value - exact.value) < 4 * (score.error or 1e-12) < 0.04


def test_workers_give_the_same_bits(request):
    X, _ = normal_blobs(12_000, 3, 4, 2.0)
    on_threads = [sweep(SILHOUETTE, X, [2, 5], exact=exact)[0] for exact in (False, True)]
    request.getfixturevalue("process_client")
    assert [sweep(SILHOUETTE, X, [2, 5], exact=exact)[0] for exact in (False, True)] == on_threads


def test_limits():
    SILHOUETTE.check(10**9, 8, Settings(rule="silhouette"))
    SILHOUETTE.check(10**9, 8, Settings(exact=True, metric="cosine"))
    for size in (None, 10**9):
        with pytest.raises(InputError, match=r"CPU-hours.*sample_size"):
            silhouette_score(da.zeros((10**8, 8)), da.zeros(10**8), sample_size=size)
