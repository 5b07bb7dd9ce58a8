from itertools import permutations

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from prefect_kscout.validity import select
from prefect_kscout.validity.indices.refitting import agreement

COUNTS = [2, 3, 4]
# Unevenly placed, so that each count has one best clustering for any K-means to find.
X, _ = make_blobs(450, centers=[[0, 0], [4, 0], [1, 9]], random_state=0)


@pytest.fixture(scope="module")
def scores():
    return select(X, COUNTS, indices=["gap", "stability", "resampling"]).scores.set_index("c")


def kmeans(rows, c):
    return KMeans(c, n_init=5, random_state=0).fit(rows)


def disagreement(a, b, c):
    return min(np.mean(np.array(names)[a] != b) for names in permutations(range(c)))


def gap(c, rng):
    turned = PCA().fit_transform(X)
    uniform = rng.uniform(turned.min(axis=0), turned.max(axis=0), X.shape)
    return np.log(kmeans(uniform, c).inertia_ / kmeans(X, c).inertia_)


def stability(c, rng):
    first, second = np.split(rng.permutation(X), 2)
    chance = np.mean([disagreement(*rng.integers(c, size=(2, 225)), c) for _ in range(10)])
    return disagreement(kmeans(first, c).predict(second), kmeans(second, c).labels_, c) / chance


def resampling(c, rng):
    reach = NearestNeighbors(n_neighbors=10).fit(X).kneighbors()[0].mean(axis=1)
    angle = rng.uniform(0, 2 * np.pi, len(X))
    moved = X + reach[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    return disagreement(kmeans(X, c).labels_, kmeans(moved, c).labels_, c)


@pytest.mark.parametrize("reference", [gap, stability, resampling])
@pytest.mark.parametrize("c", COUNTS)
def test_estimates_agree_with_a_plain_simulation(scores, reference, c):
    rng, name = np.random.default_rng(1), reference.__name__
    values = [reference(c, rng) for _ in range(12)]
    error = np.hypot(np.std(values, ddof=1) / np.sqrt(12), scores[f"{name}_se"][c])
    assert scores[f"{name}_status"][c] == "estimate"
    assert scores[name][c] == pytest.approx(np.mean(values), abs=3.5 * error + 0.003)


def test_agreement_is_the_best_of_all_renamings():
    a, b = np.random.default_rng(0).integers(4, size=(2, 60))
    assert agreement(a, b, 4) == pytest.approx(1 - disagreement(a, b, 4))


@pytest.mark.parametrize("rule", ["gap", "stability", "resampling"])
@pytest.mark.parametrize("algorithm", ["kmeans", "spectral"])
def test_each_can_decide(rule, algorithm):
    rows, _ = make_blobs(240, centers=[[0, 0], [14, 0], [0, 14], [14, 14]], random_state=0)
    assert select(rows, range(2, 7), algorithm, rule, indices=[]).n_clusters == 4
