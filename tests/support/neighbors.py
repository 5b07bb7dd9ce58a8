"""Brute-force references, and the awkward data on which to compare with them."""

import numpy as np

from support.clusters import boxed_blobs


def _duplicates(rng, n, d):
    X = rng.normal(size=(n, d))
    X[rng.random(n) < 0.7] = X[0]
    X[rng.random(n) < 0.2] = X[1]
    return X


def _outliers(rng, n, d):
    X = rng.normal(size=(n, d)) * 1e-6
    X[rng.random(n) < 0.02] *= 1e30
    return X


def _probabilities(rng, n, d):
    """Like a confident classifier's: many rows differ so little that the squares underflow."""
    X = rng.random((n, d)) * 10.0 ** rng.uniform(-164, -160, (n, 1))
    X[np.arange(n), rng.integers(min(d, 2), size=n)] = 1.0
    return X


KINDS = {
    "blobs": lambda rng, n, d: boxed_blobs(n, d, seed=rng)[0],
    "grid": lambda rng, n, d: rng.integers(4, size=(n, d)),
    "decimals": lambda rng, n, d: rng.integers(12, size=(n, d)) / 10,
    "duplicates": _duplicates,
    "identical": lambda rng, n, d: np.full((n, d), 0.1),
    "sorted": lambda rng, n, d: np.sort(rng.normal(size=(n, d)), axis=0),
    "heavy_tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "outliers": _outliers,
    "one_hot": lambda rng, n, d: np.eye(d)[rng.integers(d, size=n)],
    "float32": lambda rng, n, d: (1e4 + rng.integers(50, size=(n, d)) / 100).astype(np.float32),
    "shifted": lambda rng, n, d: rng.normal(size=(n, d)) + 1e8,
    "int16": lambda rng, n, d: rng.integers(-(2**15), 2**15, (n, d), np.int16),
    "probabilities": _probabilities,
    "tiny": lambda rng, n, d: rng.normal(size=(n, d)) * 1e-100,
    "huge": lambda rng, n, d: rng.normal(size=(n, d)) * 1e100,
}


def brute_query(points, queries, k, skip_self=False):
    points, queries = np.asarray(points, float), np.asarray(queries, float)
    distances = np.array([np.sqrt(((points - q) ** 2).sum(axis=1)) for q in queries])
    if skip_self:
        np.fill_diagonal(distances, np.inf)
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, indices, axis=1), indices


def brute_knn(X, k):
    return brute_query(X, X, k, skip_self=True)


def log_nni(graph, labels):
    distances, indices = graph
    medians = np.zeros(labels.max() + 1)
    for cluster in np.unique(labels):
        medians[cluster] = np.median(distances[labels == cluster])
    exponents = (medians[labels, None] - distances)[labels[indices] != labels[:, None]]
    return np.logaddexp.reduce(exponents, initial=-np.inf)
