"""The default rule's answers on data whose clusters are known."""

import numpy as np
import pytest
from support.clusters import blobs, lattice, rings
from support.rule import Answer

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.kmeans import fit_kmeans


@pytest.mark.parametrize("size", [167, 5000])
def test_touching_gaussians_are_counted_at_any_size(size):
    answer = Answer(blobs(lattice(3, 2, 4.5), size)[0])
    assert (answer.c, answer.codes) == (6, [])


@pytest.mark.parametrize("columns", [2, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_one_blob_is_one_cluster(draw, columns):
    for seed in range(5):
        answer = Answer(getattr(np.random.default_rng(seed), draw)(size=(1000, columns)))
        assert answer.c == 1
        assert answer.counts == tuple(range(2, 21))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=(1500, 100)),
        lambda rng: rng.normal(size=(1000, 3)) * [20, 1, 0.1],
        lambda rng: rng.uniform(size=(1000, 2)) * [2, 1],
        lambda rng: rng.exponential(size=(1000, 2)),
        lambda rng: rng.standard_t(3, size=(1000, 3)),
        lambda rng: rng.pareto(1.2, (10_000, 5)),
        lambda rng: rng.lognormal(size=(600, 384)),
        lambda rng: rng.poisson(3, size=(5000, 2)),
        lambda rng: np.log1p(rng.poisson(3, size=(5000, 2))),
        lambda rng: rng.poisson(2, size=(2000, 1)),
        lambda rng: np.c_[rng.integers(6, size=1000), rng.normal(size=1000)],
    ],
    ids=[
        "wide",
        "stretched",
        "oblong",
        "skewed",
        "heavy",
        "pareto",
        "wide skewed",
        "counts",
        "log counts",
        "count",
        "stripes",
    ],
)
def test_other_single_blobs(draw):
    assert Answer(draw(np.random.default_rng(0)), algorithm="auto").c == 1


@pytest.mark.parametrize("algorithm", ["kmeans", "auto"])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_change_nothing(algorithm, factor):
    X = np.round(blobs(lattice(2, 2, 5), 120)[0], 1)
    plain, scaled = Answer(X, algorithm=algorithm), Answer(X * factor, algorithm=algorithm)
    assert plain.c == 4
    np.testing.assert_array_equal(plain.labels, scaled.labels)


@pytest.mark.parametrize(
    ("centers", "sizes"),
    [
        ([(x + shift, y) for x, y in lattice(2, 2, 7) for shift in (0, 200, 5000)], 80),
        ([(0, 0), (15, 0), (0, 15)], [8000, 300, 30]),
        (30 * np.eye(5, 300), 40),
        ([(0, 0), (12, 0)], 5),
        (np.outer([0, 10, 20], [1, 1, 2]), 50),
    ],
    ids=["nested", "unequal", "wide", "ten rows", "on a line"],
)
def test_separated_blobs_are_all_found(centers, sizes):
    X, truth = blobs(centers, sizes)
    answer = Answer(X)
    assert answer.c == len(centers)
    assert answer.ari(truth) > 0.98


def test_collinear_columns_change_nothing():
    X, _ = blobs(lattice(2, 2, 8), 80)
    assert Answer(np.c_[X, 2 * X, np.ones(len(X))]).ari(Answer(X).labels) == 1


@pytest.mark.parametrize(("gap", "count"), [(1.5, 1), (3.5, 2)])
def test_two_gaussians_are_two_once_the_density_dips(gap, count):
    assert Answer(blobs([(0, 0), (gap, 0)], 2000)[0]).c == count


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_far_group_is_a_coarser_level_and_not_the_answer(seed):
    centers = np.random.default_rng(seed).normal(0, 1.3, (5, 12))
    centers[0] += 15
    found = Answer(blobs(centers, 34, seed + 100)[0])
    assert (found.c, found.verdict.levels) == (5, [2, 5])
    assert "also supports 2 clusters" in found.verdict.explanation


@pytest.mark.parametrize("algorithm", ["kmeans", "auto"])
def test_a_small_cluster_outranks_halving_a_large_one(algorithm):
    X, truth = blobs([(0, 0), (15, 0), (0, 15)], [8000, 300, 30])
    answer = Answer(X, algorithm=algorithm)
    assert (answer.chosen.algorithm, answer.ari(truth)) == ("kmeans", 1)


def test_four_loose_groups_around_a_dense_one_are_five():
    truth = np.repeat(range(5), [80, 22, 22, 38, 38])
    centers = np.array([(55, 50), (26, 21), (26, 79), (87, 17), (87, 82)])
    spreads = np.array([(9, 6), (7, 12), (7, 10), (15, 10), (15, 9)])
    assert Answer(np.random.default_rng(0).normal(centers[truth], spreads[truth]).round()).c == 5


def topics(count, rows, seed=0):
    """Unit rows of 200 columns about `count` directions, in families of five."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(count, 200)) + rng.normal(size=(count, 200))[np.arange(count) // 5]
    X, truth = blobs(centers, rows, seed + 1, spread=1.5)
    return X / np.linalg.norm(X, axis=1, keepdims=True), truth


@pytest.mark.parametrize(("count", "metric"), [(20, "euclidean"), (30, "cosine"), (70, "cosine")])
def test_many_topics_are_found_with_no_warning(count, metric):
    X, truth = topics(count, 20)
    answer = Answer(X, metric=metric)
    assert (answer.c, answer.codes) == (count, [])
    assert answer.ari(truth) > 0.99


@pytest.mark.parametrize("reach", [100, 100_000])
def test_outliers_neither_count_nor_merge_clusters(reach):
    X, truth = blobs(lattice(2, 2, 10), 200)
    answer = Answer(np.vstack([X, np.random.default_rng(1).uniform(-reach, reach, (8, 2))]))
    assert (answer.c, answer.codes) == (4, ["outliers"])
    assert answer.ari(truth) > 0.99


def test_grid_points_of_counts_are_not_clusters():
    truth = np.repeat(range(3), 3000)
    answer = Answer(np.random.default_rng(0).poisson(np.array([[2, 2], [18, 3], [4, 22]])[truth]))
    assert answer.c == 3
    assert answer.ari(truth) > 0.95


@pytest.mark.parametrize("points", [lattice(5, 1, 10), blobs([(0, 0, 0)], 8)[0]])
def test_a_few_repeated_points_are_clusters(points):
    assert Answer(np.repeat(points, 50, axis=0)).c == len(points)


def repeating(kind):
    """Three groups of rows that are nearly all copies."""
    rng, truth = np.random.default_rng(0), np.arange(900) % 3
    corners = np.array([[0.0, 0], [20, 0], [0, 20]])
    if kind == "ratings":
        X = np.array([[1, 1, 1, 1], [5, 5, 1, 1], [1, 5, 5, 5]])[truth]
        return np.where(rng.random(X.shape) < 0.05, np.where(X == 1, 2, 4), X), truth
    if kind == "rounded":
        return np.round(corners[truth] + rng.normal(0, 0.2, (900, 2))), truth
    if kind == "one other row":
        return np.vstack([corners[truth], [3.3, 7.1]]), truth
    if kind == "four copies":
        return corners[truth[:12]], truth[:12]
    X, truth = blobs(corners, 20)
    return X.repeat(100, axis=0), truth.repeat(100)


@pytest.mark.parametrize(
    "kind", ["ratings", "rounded", "one other row", "four copies", "all copied"]
)
def test_copies_neither_hide_nor_multiply_clusters(kind):
    X, truth = repeating(kind)
    answer = Answer(X)
    assert (answer.c, answer.ari(truth)) == (3, 1)


@pytest.mark.parametrize(("count", "ratio"), [(4, 50), (2, 100), (4, 100)])
def test_light_clusters_are_found_beside_a_heavy_one(count, ratio):
    X, truth = blobs(lattice(count, 1, 10), 75)
    answer = Answer(X, np.where(truth == 0, ratio, 1) * 1e-200)
    assert (answer.c, answer.ari(truth)) == (count, 1)


@pytest.mark.parametrize(
    ("centers", "rows"),
    [(lattice(3, 1, 30), 3), (lattice(5, 2, 30), 3), (30 * np.arange(6)[:, None], 5)],
)
def test_groups_of_a_few_rows(centers, rows):
    assert Answer(blobs(centers, rows)[0]).c == len(centers)


def test_the_only_count_allowed_is_graded_against_its_neighbours():
    X = blobs(lattice(2, 2, 12), 60)[0]
    assert Answer(X, clusters="4").verdict.clarity == "clear"
    missed = Answer(X, clusters="3,5").verdict
    assert missed.clarity == "weak" and "far behind" not in missed.explanation


@pytest.mark.parametrize("n", [1000, 6000])
def test_directions_in_a_plane_are_one_cluster(n):
    X = np.random.default_rng(0).normal(size=(n, 2))
    assert Answer(X / np.linalg.norm(X, axis=1, keepdims=True), metric="cosine").c == 1


def test_one_heavily_repeated_row_is_a_cluster_beside_blobs():
    assert Answer(np.vstack([np.zeros((400, 2)), blobs([(10, 0), (0, 10)], 150)[0]])).c == 3


def test_weights_neither_make_nor_hide_clusters():
    rng = np.random.default_rng(0)
    weights = rng.exponential(1000, 600)
    assert Answer(blobs(lattice(3, 1, 8), 200)[0], weights).c == 3
    assert Answer(rng.normal(size=(600, 2)), weights).c == 1


def test_a_weight_is_not_extra_evidence():
    rng = np.random.default_rng(1)
    assert Answer(rng.normal(size=(20_000, 3)), rng.lognormal(0, 1.5, 20_000)).c == 1
    assert Answer(rng.normal(size=(50, 3)), np.full(50, 13)).c == 1
    assert Answer(blobs(10 * np.eye(3), 6)[0], np.full(18, 5)).c == 3


@pytest.mark.parametrize(
    ("clusters", "answers"), [("6", {6}), ("4:8", {*range(4, 9)}), ("1:8", {1})]
)
def test_one_blob_is_cut_on_request(clusters, answers):
    answer = Answer(blobs([(0, 0, 0)], 500)[0], clusters=clusters)
    assert answer.c in answers
    assert answer.verdict.levels == [answer.c]
    assert answer.codes == ([] if answer.c == 1 else ["no_structure"])
    assert {each.algorithm for each in answer.candidates} == {"kmeans"}


def test_the_default_range_widens_to_the_structure():
    X, truth = blobs(lattice(7, 5, 8), 30)
    answer = Answer(X)
    assert (answer.c, answer.codes) == (35, [])
    assert {*range(2, 21), 34, 35, 36} < set(answer.counts)
    assert answer.ari(truth) > 0.99


@pytest.mark.parametrize(
    ("clusters", "where", "nearest"),
    [("4:11", "above", 11), ("14:16", "below", 14), ("3,10,18", "between", 10)],
)
def test_an_explicit_range_is_kept_with_a_warning(clusters, where, nearest):
    found = Answer(blobs(lattice(4, 3, 12), 40)[0], clusters=clusters)
    assert tuple(c.c for c in found.candidates if c.algorithm == "kmeans") == found.counts
    assert found.c == nearest
    assert found.verdict.clarity == "weak"
    assert found.verdict.warnings[0].startswith(
        f"range_too_small: the evidence points to 12 clusters, {where}"
    )


def test_rings_are_found_by_default_and_kmeans_alone_says_so():
    X, truth = rings(600)
    assert Answer(X, algorithm="kmeans").codes == ["dense_boundaries"]
    answer = Answer(X)
    assert (answer.chosen.algorithm, answer.c, answer.codes) == ("spectral", 2, [])
    assert answer.ari(truth) == 1


def test_the_choice_has_the_most_evidence_and_kmeans_wins_ties():
    found = Answer(blobs(lattice(2, 2, 12), 60)[0], algorithm="auto")
    chosen = found.chosen
    others = [e for e, each in zip(found.evidence, found.candidates, strict=True) if each.c != 4]
    assert (chosen.algorithm, chosen.c, found.verdict.clarity) == ("kmeans", 4, "clear")
    assert found.verdict.margin == pytest.approx(max(found.evidence) - max(others))


@pytest.mark.parametrize("algorithm", ["kmeans", "spectral", "auto"])
@pytest.mark.parametrize("points", [1, 2, 3, 5, 9])
def test_only_feasible_counts_become_candidates(algorithm, points):
    X = blobs([(0, 0)], points)[0][np.arange(17) % points]
    found = Answer(X, clusters=range(1, 13), algorithm=algorithm)
    assert found.counts == tuple(range(1, 13))
    assert {each.c for each in found.candidates} == set(range(2, points + 1))
    assert np.isfinite(found.evidence).all()
    for each in found.candidates:
        assert set(each.cluster_of) == set(range(each.c))


def test_another_fitter_replaces_our_algorithms():
    X, _ = blobs(lattice(3, 1, 10), 60)

    def fit(counts):
        fits = fit_kmeans(X, None, counts, 1)
        return [Candidate.from_centers("theirs", each.centers) for each in fits.values()]

    answer = Answer(X, fit=fit, clusters="2:6")
    assert {each.algorithm for each in answer.candidates} == {"theirs"}
    assert answer.c == 3


@pytest.mark.parametrize("algorithm", ["kmeans", "auto"])
def test_background_noise_is_not_a_cluster(algorithm):
    X, truth = blobs(lattice(2, 2, 10), 500)
    noise = np.random.default_rng(1).uniform(-100, 100, (300, 2))
    answer = Answer(np.vstack([X, noise]), algorithm=algorithm)
    assert (answer.c, answer.codes) == (4, ["outliers"])
    assert answer.ari(truth) > 0.99


def test_a_sparse_cluster_is_not_noise():
    X = np.vstack([blobs(lattice(2, 1, 10), 500)[0], blobs([(100, 0)], 100, spread=8)[0]])
    assert Answer(X).c == 3


@pytest.mark.parametrize("seed", range(4))
def test_thinning_the_graph_keeps_a_small_far_group(seed):
    centers = np.random.default_rng(seed).uniform(-10, 10, (7, 8))
    centers[6] = 15
    X = blobs(centers, [5000] * 6 + [30], seed)[0]
    answer = Answer(X, random_state=seed, clusters="5:8")
    assert (answer.c, np.bincount(answer.labels).min()) == (7, 30)
