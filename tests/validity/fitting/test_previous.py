"""A job's previous clusters stay through sampling noise, and give way to real change."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from support.clusters import blobs, lattice, rings
from support.rule import Answer

from prefect_kscout.validity import select
from prefect_kscout.validity.clustering.pool import Pool
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.sample import Sample, distinct
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.fitting.previous import carry


def test_fresh_samples_keep_the_count_and_a_new_class_shows_at_once():
    X, y = load_digits(return_X_y=True)
    rng, usual = np.random.default_rng(0), X[y != 0]
    nights = [Answer(rng.permutation(usual)[:800])]
    for _ in range(4):
        nights.append(Answer(rng.permutation(usual)[:800], previous=nights[-1]))
    assert {(each.c, each.verdict.previous) for each in nights[1:]} == {(nights[0].c, "kept")}

    rows = np.vstack([rng.permutation(usual)[:800], X[y == 0][:90]])
    changed = Answer(rows, previous=nights[-1])
    assert (changed.c, changed.verdict.previous) == (nights[0].c + 1, "replaced")
    new = changed.labels == np.bincount(changed.labels[800:]).argmax()
    assert new[800:].mean() > 0.95 > 0.01 > new[:800].mean()


@pytest.mark.parametrize("algorithm", ["auto", "kmeans"])
@pytest.mark.parametrize(
    "centers",
    [lattice(3, 1, 10), lattice(5, 1, 10), [(0, 0), (10, 0), (20, 0), (30, 5), (30, -5)], [(0, 0)]],
    ids=["one gone", "one more", "one split", "one blob"],
)
def test_real_change_shows_on_the_first_night(centers, algorithm):
    before = Answer(blobs(lattice(4, 1, 10), 150)[0], algorithm=algorithm)
    X, truth = blobs(centers, 150, seed=1)
    after = Answer(X, previous=before, algorithm=algorithm)
    assert (after.c, after.verdict.previous, after.ari(truth)) == (len(centers), "replaced", 1)


def test_other_shapes_with_the_same_count_replace_the_clusters():
    X, truth = rings(300)
    after = Answer(X, previous=Answer(blobs([(-2, 0), (2, 0)], 200, spread=0.3)[0]))
    assert (after.ari(truth), after.verdict.previous) == (1, "replaced")


def test_the_counts_asked_for_outrank_the_previous_one():
    X = blobs(lattice(4, 1, 10), 100)[0]
    assert Answer(X, previous=Answer(X), clusters="6").c == 6


@pytest.mark.parametrize("options", [{}, {"clusters": "4:8", "min_share": 0.1}])
def test_the_same_rows_again_give_the_same_clusters(options):
    X = blobs([(0, 0, 0), (4, 0, 0), (0, 5, 0)], 40)[0]
    first = Answer(X, **options)
    again = Answer(X, previous=first, **options)
    assert (again.ari(first.labels), again.verdict.previous) == (1, "kept")


@pytest.mark.parametrize(
    ("columns", "metric"), [(4, "euclidean"), (4, "cosine"), (80, "euclidean")]
)
def test_the_bonuses_of_a_least_share_are_no_sign_of_a_new_group(columns, metric):
    centers, sizes = 12 * np.eye(3, columns), [280, 212, 108]
    options = {"clusters": "3", "min_share": 0.2, "metric": metric, "indices": []}
    model = select(blobs(centers, sizes)[0], **options).model
    assert model.candidate.has_bonuses

    X = to_working_space(blobs(centers, sizes, seed=1)[0], model.origin, metric)
    pool = Pool(Sample(*distinct(X, np.ones(len(X))), len(X), True), Settings(**options))
    carried, grew = carry(model, model.origin, pool, pool.quick_kmeans([2, 3]))
    assert (carried.c, grew) == (3, False)
