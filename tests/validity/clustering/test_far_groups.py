import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from support.clusters import blobs, lattice, rings
from support.rule import Answer

from prefect_kscout.validity import select


def with_groups(X, *places, rows=22):
    noise = np.random.default_rng(1).normal(0, 0.02 * X.std(), (len(places) * rows, X.shape[1]))
    return np.vstack([X, np.repeat(places, rows, axis=0) + noise])


def digits(width):
    X = load_digits().data
    return np.hstack([X, np.random.default_rng(0).normal(0, 0.5, (len(X), width - 64))])


@pytest.mark.parametrize(
    ("X", "place"),
    [
        (digits(64), np.full(64, 30)),
        (digits(100), 300 * np.eye(100)[-1]),  # off the principal axes of the other rows
        (rings(700)[0], (9, 9)),
        (np.random.default_rng(0).uniform(size=(1500, 2)), (3, 3)),
    ],
    ids=["digits", "wide", "rings", "one blob"],
)
def test_a_far_group_is_one_more_cluster_and_changes_no_other(X, place):
    alone, both = Answer(X), Answer(with_groups(X, place))
    assert (both.c, both.verdict.natural) == (alone.c + 1, True)
    assert both.labels.tolist() == [*alone.labels, *[alone.c] * 22]
    assert both.verdict.levels == [c + 1 for c in alone.verdict.levels]
    assert both.verdict.explanation.startswith("One cluster is a small group")


THREE = with_groups(blobs(lattice(3, 1, 10), 500)[0], (200, 0), (0, -300))


def test_every_count_is_scored_and_can_be_had():
    result = select(THREE)
    assert result.sizes.tolist() == [500, 500, 500, 22, 22]
    assert result.scores.c.tolist()[:19] == [*range(2, 21)]
    assert result.at(3).sizes.tolist() == [1500, 22, 22]
    assert sorted(result.at(2).sizes) == [22, 1522]


@pytest.mark.parametrize(
    ("clusters", "c", "codes"),
    [
        ("4:8", 5, []),
        ("1:20", 5, []),
        ("7", 7, ["range_too_small"]),
        ("2:3", 3, ["range_too_small"]),
        ("1,2", 2, ["range_too_small"]),
    ],
)
def test_the_answer_is_among_the_counts_asked_for(clusters, c, codes):
    answer = Answer(THREE, clusters=clusters)
    assert (answer.c, len(set(answer.labels)), answer.codes) == (c, c, codes)


@pytest.mark.parametrize(
    ("clusters", "c", "codes"), [("1:6", 2, []), ("2", 2, []), ("1,4", 4, ["no_structure"])]
)
def test_one_blob_beside_a_group_is_cut_only_on_request(clusters, c, codes):
    answer = Answer(with_groups(blobs([(0, 0)], 1500)[0], (30, 0)), clusters=clusters)
    assert (answer.c, answer.codes) == (c, codes)


def test_a_least_share_outranks_a_far_group():
    assert np.bincount(Answer(THREE, min_share=0.05).labels).min() >= 500


def test_a_job_keeps_its_clusters_and_sees_a_group_arrive_and_go():
    X = blobs(lattice(3, 1, 10), 500, seed=1)[0]
    nights = [Answer(THREE[:1500])]
    for rows in THREE, with_groups(X, (200, 0), (0, -300)), X:
        nights.append(Answer(rows, previous=nights[-1]))
    found = [(each.c, each.verdict.previous) for each in nights[1:]]
    assert found == [(5, "replaced"), (5, "kept"), (3, "replaced")]


def test_directions_far_from_the_rest_are_a_group_under_the_cosine_metric():
    X, truth = blobs([(20, 6, 0), (20, -6, 0)], 700)
    result = select(with_groups(X, (-20, 0, 5)), metric="cosine", indices="nni")
    assert adjusted_rand_score(result.labels, [*truth, *[2] * 22]) == 1


@pytest.mark.parametrize(
    ("before", "after", "place"), [(1, 1, (0, 200)), (3, 2, (0, 200)), (3, 2, (200, 0))]
)
def test_a_group_that_arrives_replaces_the_previous_clusters(before, after, place):
    first = Answer(blobs(lattice(before, 1, 10), 1200 // before)[0])
    X = with_groups(blobs(lattice(after, 1, 10), 1200 // after, seed=1)[0], place)
    second = Answer(X, previous=first)
    assert (first.c, second.c, second.verdict.previous) == (before, after + 1, "replaced")


def test_the_runner_up_is_among_the_counts_asked_for():
    answer = Answer(with_groups(blobs([(0, 0)], 1200)[0], (30, 0)), clusters="2")
    assert (answer.c, answer.verdict.runner_up) == (2, None)
