import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from support.clusters import normal_blobs
from support.pairs import KINDS, VARIANTS, awkward, brute_dunn, candidates, estimates, sweep

from prefect_kscout.validity import InputError, dunn_score
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.builtin.davies_bouldin import DAVIES_BOULDIN
from prefect_kscout.validity.indices.builtin.dunn import DUNN, extremes
from prefect_kscout.validity.indices.builtin.silhouette import SILHOUETTE
from prefect_kscout.validity.indices.driver import evaluate, score_one
from prefect_kscout.validity.search.pairs import (
    budget,
    closest_pair,
    farthest_pair,
    first_guess,
    margins,
    pruning,
    shortlists,
    sums,
)
from prefect_kscout.validity.search.pairs.closest_pair import closest_foreign
from prefect_kscout.validity.search.pairs.farthest_pair import greatest_diameter

IRIS = [
    [0.058480532, 0.190015675, 0.136455537],
    [1.265667881, 4.112423867, 2.953245876],
    [0.481851437, 1.565637700, 1.124327946],
    [0.423811124, 1.377052390, 0.988899594],
    [0.449350255, 1.460034454, 1.048491320],
]


@pytest.fixture
def as_if_large(monkeypatch):
    """Send a few hundred rows down the paths that millions take."""
    monkeypatch.setattr(budget, "WORK_BUDGET", 1e6)
    monkeypatch.setattr(closest_pair, "_SCANNED_PAIRS", 500)
    monkeypatch.setattr(farthest_pair, "_SCANNED_PAIRS", 2000)
    monkeypatch.setattr(pruning, "_VALUES_PER_TASK", 500)
    monkeypatch.setattr(pruning, "_VALUES_AT_ONCE", 3000)


def variant_score(X, labels, variant, **options):
    return score_one(DUNN, X, labels, linkage=variant[0], diameter=variant[1], **options)


def assert_honest(score, truth, slack=4.0):
    """The score is what its status says, and within a factor of `slack` of the truth."""
    if score.status == "exact":
        assert score.value == pytest.approx(truth, rel=1e-9)
    elif score.status == "estimate":
        assert abs(score.value - truth) <= 4 * score.error + 1e-9 * truth
        assert score.error <= 0.5 * truth
    elif score.status == "upper_bound":
        assert truth * (1 - 1e-9) <= score.value <= slack * truth
    else:
        assert score.status == "lower_bound"
        assert truth / slack <= score.value <= truth * (1 + 1e-9)


def test_iris_reference_values():
    X, labels = load_iris(return_X_y=True)
    found = [dunn_score(X, labels, *variant) for variant in VARIANTS]
    assert found == pytest.approx(np.ravel(IRIS), abs=1e-9)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_all_variants_match_brute_force(kind, large, request):
    if large:
        request.getfixturevalue("as_if_large")
    X, labels = awkward(kind, 700)
    for variant, truth in brute_dunn(X, labels).items():
        score = variant_score(X, labels, variant, block_rows=400)
        assert (score.value, score.status) == (pytest.approx(truth, rel=1e-9), "exact"), variant


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("seed", "scale"), [(0, 1), (1, 1e-120), (2, 1e120)])
def test_search_matches_brute_force(kind, seed, scale, as_if_large):
    X, labels = awkward(kind, 1200, seed)
    found = closest_foreign(X * scale, labels) / greatest_diameter(X * scale, labels)
    assert found == pytest.approx(brute_dunn(X, labels)["single", "complete"], rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_foreign_rows_are_at_least_their_margins_apart(kind):
    X, labels = awkward(kind, 300)
    centers = np.array([X[labels == each].mean(axis=0) for each in range(labels.max() + 1)])
    shifts = np.random.default_rng(0).normal(size=(len(centers), len(centers)))
    planes = margins.Bisectors.between([centers, centers], [0 * shifts, shifts - shifts.T])
    found = planes.margins(X, np.array([labels, labels]))
    foreign = labels[:, None] != labels
    for each in found:
        assert (np.add.outer(each, each) <= cdist(X, X) + 1e-12)[foreign].all()
    squares, gaps = cdist(X, centers) ** 2, cdist(centers, centers)[labels]
    to_planes = (squares - squares[np.arange(len(X)), labels, None]) / np.where(
        gaps, 2 * gaps, np.nan
    )
    assert found[0] == pytest.approx(np.nanmin(to_planes, axis=1), rel=1e-6, abs=1e-6)


def test_more_clusters_than_can_be_tabulated(as_if_large, monkeypatch):
    monkeypatch.setattr(margins, "_MAX_TABLE", 100)
    X, labels = normal_blobs(400, 2, 30, 20.0)
    truth = brute_dunn(X, labels)["single", "complete"]
    assert dunn_score(X, labels) == pytest.approx(truth, rel=1e-9)
    assert_honest(score_one(DUNN, X, labels, sample_size=100), truth)


def test_ragged_chunks_float32_and_a_large_shift():
    X, labels = awkward("blobs", 300)
    single, shifted = X.astype(np.float32), X + 1e8
    for values, centered in [(single, single), (shifted, shifted - 1e8)]:
        chunked = da.from_array(values, chunks=((0, 1, 170, 0, 129), 3))
        for variant, truth in brute_dunn(centered, labels).items():
            score = variant_score(chunked, labels, variant, block_rows=110)
            assert score.value == pytest.approx(truth, rel=1e-9), variant


@pytest.mark.parametrize("sample_size", [None, 20])
@pytest.mark.parametrize("rows", [4, 300])
def test_narrow_clusters_far_apart_are_not_taken_for_copies(rows, sample_size, as_if_large):
    labels = np.arange(rows) % 2
    X = np.random.default_rng(0).integers(4, size=(rows, 2)) * (1.0 + labels[:, None])
    X[:, 0] += 2.0**41 * labels  # as milliseconds since 1970 are, beside zeros for "unknown"
    for variant, truth in brute_dunn(X, labels).items():
        assert_honest(variant_score(X, labels, variant, sample_size=sample_size), truth)


def test_integer_weights_act_as_copies():
    X, labels = awkward("singletons", 80)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weights[:3] = 1, 2, 3
    for variant, truth in brute_dunn(X.repeat(weights, axis=0), labels.repeat(weights)).items():
        assert dunn_score(X, labels, *variant, sample_weight=weights) == pytest.approx(truth, 1e-9)


def test_cosine_is_the_chord_between_unit_rows():
    X, labels = awkward("blobs", 200)
    truth = brute_dunn(X / np.linalg.norm(X, axis=1, keepdims=True), labels)["single", "complete"]
    assert dunn_score(X, labels, metric="cosine") == pytest.approx(truth, rel=1e-9)


@pytest.mark.parametrize("sample_size", [None, 50])
def test_undefined_cases_say_why(sample_size, as_if_large):
    labels = np.arange(300) % 3
    X = np.array([[0.1, -0.7], [0.3, 1.1], [-0.9, 0.2]])[labels]
    for variant in VARIANTS:
        with pytest.raises(InputError, match="single point"):
            dunn_score(X, labels, *variant, sample_size=sample_size)
        with pytest.raises(InputError, match="one cluster"):
            dunn_score(X, labels * 0, *variant, sample_size=sample_size)


@pytest.mark.parametrize("options", [{}, {"rule": "dunn"}])
def test_a_sweep_past_the_budget_is_exact_or_honest(options, as_if_large):
    X, _ = normal_blobs(900, 3, 4, 4.0)
    truths = None
    for variant in VARIANTS:
        scores, labels = sweep(
            DUNN, X, [1, 2, 3, 7], 400, linkage=variant[0], diameter=variant[1], **options
        )
        truths = truths or [brute_dunn(X, each) for each in labels[1:]]
        assert scores[0].status == "undefined"
        for score, truth in zip(scores[1:], truths, strict=True):
            assert_honest(score, truth[variant])
            assert score.status == "exact" or not options


@pytest.mark.parametrize("kind", KINDS)
def test_short_lists_and_small_samples_are_honest(kind, as_if_large):
    X, labels = awkward(kind, 900, seed=1)
    truths = brute_dunn(X, labels)
    for variant in [*VARIANTS[:5], ("average", "average")]:
        score = variant_score(X, labels, variant, sample_size=40, block_rows=500)
        assert_honest(score, truths[variant])


def test_boundary_rows_find_the_exact_values_in_one_pass(monkeypatch):
    X, _ = normal_blobs(40_000, 2, 5, 8.0)
    exact, _ = sweep(DUNN, X, range(2, 9), exact=True)
    scoring, _ = candidates(X, range(2, 9))
    reads, reduce = [], Dataset.reduce
    monkeypatch.setattr(Dataset, "reduce", lambda *args: reads.append(1) or reduce(*args))
    scores = evaluate([DUNN, SILHOUETTE, DAVIES_BOULDIN], scoring)["dunn"]
    assert len(reads) == 1
    assert [each.value for each in scores] == pytest.approx([each.value for each in exact], 1e-9)
    assert sum(each.status == "exact" for each in scores) >= 4


def test_a_pass_over_some_of_the_rows_proves_nothing(monkeypatch):
    X, _ = normal_blobs(100_000, 2, 5, 8.0)
    exact, _ = sweep(DUNN, X, range(2, 6), exact=True)
    monkeypatch.setattr(extremes, "_BUDGET", 1)
    monkeypatch.setattr(extremes, "_BUDGET_PER_ROW", 100)  # every second row
    for score, truth in zip(sweep(DUNN, X, range(2, 6))[0], exact, strict=True):
        assert score.status == "upper_bound"
        assert_honest(score, truth.value)


@pytest.mark.parametrize("kind", KINDS)
def test_exact_sweeps_match_brute_force(kind, as_if_large, monkeypatch):
    monkeypatch.setattr(shortlists, "_length", lambda *_: 3)  # so that the search has work left
    monkeypatch.setattr(extremes, "_WIDE_BUDGETS", 1)
    monkeypatch.setattr(first_guess, "_OUTER_ROWS", 2)
    X, _ = awkward(kind, 900, seed=2)
    X = X[np.argsort(X[:, 0]) if kind == "tails" else slice(None)]
    counts = [2, 3] if kind == "duplicates" else [2, 3, 5, 12, 40]
    scores, labels = sweep(DUNN, X, counts, 250, exact=True)
    truths = [brute_dunn(X, each)["single", "complete"] for each in labels]
    assert [each.value for each in scores] == pytest.approx(truths, rel=1e-9)


@pytest.mark.parametrize("columns", [3, 20])
def test_a_scan_without_room_for_sums_matches_brute_force(columns, monkeypatch):
    monkeypatch.setattr(sums, "_TABLE_VALUES", 0)
    scores, labels = sweep(DUNN, X := normal_blobs(700, columns, 4, 1.0)[0], [2, 5, 30])
    truths = [brute_dunn(X, each)["single", "complete"] for each in labels]
    assert [each.value for each in scores] == pytest.approx(truths, rel=1e-9)


def test_an_exact_search_gathers_few_rows_at_a_time(monkeypatch):
    X, _ = normal_blobs(60_000, 6, 6, 3.0)
    expected, _ = sweep(DUNN, X, [2, 3, 12], exact=True)
    sizes, search = [], pruning.closest_foreign
    monkeypatch.setattr(pruning, "_VALUES_PER_TASK", 6 * 2000)
    monkeypatch.setattr(
        pruning, "closest_foreign", lambda *a: sizes.append(len(a[0])) or search(*a)
    )
    assert sweep(DUNN, X, [2, 3, 12], exact=True)[0] == expected
    assert len(sizes) > 3
    assert max(sizes) < 6000


def test_a_curved_border_gives_a_close_bound():
    X = np.random.default_rng(0).random((100_000, 2))
    labels = np.linalg.norm(X - 0.5, axis=1) < 0.3
    bound = score_one(DUNN, X, labels, sample_size=2000)
    assert 1 <= bound.value / dunn_score(X, labels) < 10


def test_estimated_averages_cover_the_truth():
    X, labels = normal_blobs(3000, 4, 6, 2.0)
    truth = dunn_score(X, labels, "average", "average")
    scores = estimates(DUNN, X, labels, 400, range(40), linkage="average", diameter="average")
    assert sum(abs(each.value - truth) <= 1.96 * each.error for each in scores) >= 36
    assert np.mean([each.error for each in scores]) < 0.1 * truth


def test_workers_give_the_same_bits(request):
    X, _ = normal_blobs(12_000, 6, 4, 2.0)
    options = [{}, {"exact": True}, {"linkage": "complete", "diameter": "average"}]
    on_threads = [sweep(DUNN, X, [2, 5], **each)[0] for each in options]
    request.getfixturevalue("process_client")
    assert [sweep(DUNN, X, [2, 5], **each)[0] for each in options] == on_threads


def test_limits():
    DUNN.check(5_000_000, 8, Settings(rule="dunn"))
    DUNN.check(10**9, 8, Settings())
    DUNN.check(10**9, 8, Settings(exact=True, linkage="centroid", diameter="centroid"))
    with pytest.raises(InputError, match=r"CPU-hours.*sample_size"):
        DUNN.check(5_000_000, 8, Settings(rule="dunn", linkage="average"))
    with pytest.raises(InputError, match="GiB"):
        dunn_score(da.zeros((10**8, 8)), da.zeros(10**8))
    with pytest.raises(InputError, match="5,000 clusters"):
        dunn_score(np.arange(5000.0)[:, None], np.arange(5000), "average")
