"""The rule's measures, against dense NumPy and scikit-learn."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics
from support.clusters import blobs, lattice

from prefect_kscout.validity.clustering.pool import Labelling
from prefect_kscout.validity.clustering.preparing import prepare
from prefect_kscout.validity.core.projection import principal_axes
from prefect_kscout.validity.core.sample import Sample, distinct
from prefect_kscout.validity.rule.constants import WALK_LENGTHS
from prefect_kscout.validity.rule.measuring import Measurer, adjusted_rand
from prefect_kscout.validity.rule.reference import draw_blobs


def dense(neighbors, weights):
    matrix = np.zeros((len(neighbors),) * 2)
    np.put_along_axis(matrix, neighbors, weights, axis=1)
    return matrix + matrix.T


@pytest.mark.parametrize("seed", range(3))
def test_measures_match_their_formulas(seed):
    X = blobs(lattice(2, 2, 3), 100, seed)[0]
    prepared = prepare(Sample(*distinct(X, np.ones(400)), 400, True), seed)
    X, graph = prepared.X[prepared.rows], prepared.graph
    labels = np.digitize(X[:, 0], [-1, 1.5])
    (found,) = Measurer(prepared, seed).measure([Labelling("any", 3, labels)])
    members = np.eye(3)[labels]

    flows = members.T @ dense(graph.neighbors, graph.flow) @ members
    shared = dense(graph.shared_neighbors, graph.shared)
    links, apart = members.T @ shared @ members, ~np.eye(3, dtype=bool)
    chance = np.outer(links.sum(axis=1), links.sum(axis=1)) / links.sum()
    assert found.cut == pytest.approx(flows[apart].sum() / flows.sum())
    assert found.leak == pytest.approx((flows / flows.sum(axis=1))[apart].max())
    assert found.link == pytest.approx((links / chance)[apart].max())
    assert found.smallest == pytest.approx(members.mean(axis=0).min() * 3)

    silhouettes = metrics.silhouette_samples(X, labels)
    assert found.silhouette == pytest.approx(silhouettes.mean(), abs=1e-5)
    assert found.misplaced == pytest.approx((silhouettes < 0).mean())

    step = shared / shared.sum(axis=1, keepdims=True)
    for steps, walk in zip(WALK_LENGTHS, (found.short_walk, found.walk), strict=True):
        joint = members.T @ np.linalg.matrix_power(step, steps) @ members / len(X)
        assert walk == pytest.approx(np.trace(joint) - joint.sum(0) @ joint.sum(1), abs=0.015)


def test_agreements_match_scikit_learn_also_when_extended():
    rng = np.random.default_rng(0)
    labellings = list(np.minimum.accumulate(rng.integers(9, size=(5, 300))))
    expected = [[metrics.adjusted_rand_score(a, b) for a in labellings] for b in labellings]
    np.testing.assert_allclose(adjusted_rand(labellings), expected)
    np.testing.assert_allclose(adjusted_rand(labellings, adjusted_rand(labellings[:2])), expected)


def test_the_reference_keeps_skew_and_correlation_but_fills_dips():
    X = blobs([(0, 0), (8, 0)], 2500)[0]
    X[:, 1] = np.exp(X[:, 1] + X[:, 0] / 8)
    blob = next(draw_blobs(X, np.random.default_rng(0)))
    assert spearmanr(blob).statistic == pytest.approx(spearmanr(X).statistic, abs=0.05)
    tails = [np.quantile(each[:, 1], [0.1, 0.5, 0.9]) for each in (blob, X)]
    assert tails[0] == pytest.approx(tails[1], rel=0.15)
    middle = [(np.abs(each[:, 0] - 4) < 1).mean() for each in (blob, X)]
    assert middle[0] > 0.1 > 0.01 > middle[1]


@pytest.mark.parametrize("columns", [30, 900])
def test_principal_axes_match_the_singular_vectors(columns):
    X = np.random.default_rng(0).normal(size=(200, columns)) / np.arange(1, columns + 1)
    expected = np.linalg.svd(X, full_matrices=False)[2][:5]
    np.testing.assert_allclose(np.abs(principal_axes(X, 5)), np.abs(expected), atol=1e-6)
