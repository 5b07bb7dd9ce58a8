from dataclasses import replace
from functools import partial

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.clusters import boxed_blobs
from support.neighbors import KINDS, brute_knn

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.builtin.nni import NNI, estimate, nni_score
from prefect_kscout.validity.indices.builtin.nni.margins import Margins, Reach
from prefect_kscout.validity.indices.driver import evaluate, prepare
from prefect_kscout.validity.search.neighbors import knn
from prefect_kscout.validity.search.neighbors.stream import searching


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def sweep(X, counts, block_rows=20_000):
    data = as_dataset(X, block_rows=block_rows)
    head = X[:2000] - data.origin
    fits = fit_kmeans(head, np.ones(len(head)), counts, 0)
    candidates = [Candidate.from_centers("kmeans", fits[c].centers) for c in counts]
    data = data.with_labels(partial(label_rows, candidates), len(counts))
    return prepare(data, Settings(), candidates)


def scores(scoring, size=None, seed=0):
    asked = replace(scoring, sample_size=size, exact=not size, settings=Settings(random_state=seed))
    return evaluate([NNI], asked)["nni"]


def against_exact(X, counts, size, seeds):
    scoring = sweep(X, counts)
    scoring = replace(scoring, sample=scoring.sample.subset(slice(None, None, 4)))
    exact = scores(scoring)
    return [
        pair
        for seed in range(seeds)
        for pair in zip(scores(scoring, size, seed), exact, strict=True)
    ]


def errors_off(score, exact):
    return abs(np.expm1(exact.log - score.log)) / (
        1e-9 + (score.error and score.error / score.value)
    )


@pytest.mark.parametrize(
    "X",
    [
        boxed_blobs(12_000, 2, box=3)[0],
        boxed_blobs(12_000, 2, box=3)[0] * 10,
        boxed_blobs(5000, 12, box=1)[0],
        np.round(boxed_blobs(16_000, 4, box=2)[0]),
    ],
    ids=["touching", "larger units", "wide", "grid"],
)
def test_error_bars_cover_as_often_as_they_claim(X):
    pairs = against_exact(X, [3, 5, 8, 11], 900, 30)
    z = np.array([errors_off(*pair) for pair in pairs if pair[0].status == "estimate"])
    assert len(z) >= 0.9 * len(pairs)
    assert np.mean(z <= 2) >= 0.93
    assert z.max() <= 5
    assert 0.55 <= np.mean(z <= 1) <= 0.9


@pytest.mark.parametrize("unit", [100, 3e4])
def test_large_units_get_a_bound_that_holds(unit):
    pairs = against_exact(boxed_blobs(5000, 2, 15, box=15)[0] * unit, [5, 15, 20], 500, 8)
    assert sum(score.status == "lower_bound" for score, _ in pairs) > 0.6 * len(pairs)
    for score, exact in pairs:
        if score.status == "lower_bound":
            assert score.log <= exact.log + 1e-6
        else:  # every row that matters was searched
            assert score.log == pytest.approx(exact.log, abs=0.01)


def test_a_bound_from_the_score_function_comes_with_a_warning():
    X, y = boxed_blobs(3000, 2, box=2)
    with pytest.warns(UserWarning, match="lower bound"):
        assert nni_score(X * 1e4, y, log=True, sample_size=300) < nni_score(X * 1e4, y, log=True)


@pytest.mark.parametrize(("d", "unit"), [(2, 1), (8, 1e5), (64, 1)])
def test_zeros_are_proven_and_give_the_published_pick(d, unit):
    rng = np.random.default_rng(d)
    centers = np.zeros((5, d))
    centers[:, :2] = np.array([[0, 0], [1, 0], [0, 1], [3, 3], [4, 3]]) * (12 + d / 3)
    n = 60_000 if d < 64 else 15_000
    X = centers[rng.integers(5, size=n)] + rng.normal(size=(n, d))
    scoring = sweep(X * unit, [2, 3, 4, 5, 6, 7])
    found = scores(scoring, 1000)
    assert (found[3].status, found[3].value) == ("exact", 0)
    assert scoring.counts[NNI.best(scoring.counts, found)] == 5


@pytest.mark.parametrize("seed", range(5))
def test_a_few_stray_rows_are_never_mistaken_for_zero(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(20_000, 2)) + 30 * rng.integers(2, size=(20_000, 1))
    X[-3:] = [[14.9], [15], [15.1]]
    scoring = sweep(X, [2])
    (found,), (exact,) = scores(scoring, 200, seed), scores(scoring)
    assert found.status == "estimate"
    assert found.log == pytest.approx(exact.log, abs=0.05)


def test_an_unproven_zero_is_a_bound():
    rng = np.random.default_rng(0)
    ring, angle = rng.integers(2, size=20_000), rng.uniform(0, 2 * np.pi, 20_000)
    X = (1 + ring[:, None]) * np.column_stack([np.cos(angle), np.sin(angle)])
    found = scores(prepare(as_dataset(X, labels=ring), Settings()), 500)
    assert (found[0].status, found[0].value) == ("lower_bound", 0)
    assert NNI.best([2], found) is None


@pytest.mark.filterwarnings("ignore:This NNI is only a lower bound")
@pytest.mark.parametrize(("size", "least_share"), [(2, 0.0), (100, 1 - 1e-6)])
def test_one_row_clusters_beside_a_huge_one_for_every_seed(size, least_share):
    X = np.random.default_rng(0).normal(size=(5000, 3))
    X[:3], y = np.eye(3) * 8, np.minimum(np.arange(5000), 3)
    exact = nni_score(X, y)
    found = [nni_score(X, y, sample_size=size, random_state=seed) for seed in range(10)]
    assert least_share * exact < min(found) <= max(found) <= exact * (1 + 1e-9)


def test_a_sweep_past_the_budget_reads_the_data_twice_unless_nni_decides(monkeypatch):
    scoring, reads, reduce = (
        sweep(boxed_blobs(20_000, 100, box=5)[0], [3, 4, 5]),
        [],
        Dataset.reduce,
    )
    monkeypatch.setattr(Dataset, "reduce", lambda *args: reads.append(1) or reduce(*args))
    assert evaluate([NNI], scoring)["nni"][2].status == "estimate"
    assert len(reads) == 2
    deciding = replace(scoring, settings=Settings(rule="nni"))
    assert {score.status for score in evaluate([NNI], deciding)["nni"]} == {"exact"}


def test_searching_some_of_many_blocks_first_changes_no_estimate(monkeypatch):
    scoring = sweep(boxed_blobs(14_000, 3, 4, 3)[0], [3, 6], block_rows=200)
    bounded = scores(scoring, 1000)
    monkeypatch.setattr(estimate, "_EVERY", 1000)
    assert bounded == scores(scoring, 1000)
    assert "estimate" in {score.status for score in bounded}


@pytest.mark.parametrize("kind", KINDS)
def test_streamed_edges_and_both_bounds_agree_with_brute_force(kind):
    rng = np.random.default_rng(len(kind))
    X, y = KINDS[kind](rng, 400, 3), np.arange(400) % 3
    data = as_dataset(X, labels=y, block_rows=60)
    block, rows = data.take(np.arange(400)), np.arange(0, 400, 3)
    distances, neighbors = brute_knn(X, 7)

    reach = Reach(block.X[::5].copy(), 7)
    assert (np.minimum(reach.quick(block.X), reach.tight(block.X)) >= distances[:, -1]).all()
    for labels in y, label_rows([Candidate.from_centers("kmeans", block.X[:3])], block.X)[0]:
        (margins,) = Margins([block.X[:3]], np.arange(1)).of(block.X, labels[None])
        apart, others = knn(block.X, 399)
        foreign = labels[others] != labels[:, None]
        # Two centres are exactly the sum of their margins apart. Reaches allow for that rounding.
        assert (apart * (1 + 1e-12) >= margins[:, None] + margins[others])[foreign].all()

    some = block.subset(rows)
    (edges,) = data.reduce(searching(some.X, rows, some.labels, distances[rows, -1], 7))
    assert_allclose(edges.distances, distances[rows], rtol=1e-12)
    assert_array_equal(edges.crossing[..., 0] > 0, y[neighbors[rows]] != y[rows, None])
