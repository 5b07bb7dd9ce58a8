"""Brute-force references and awkward data for the indices that are made of pairs."""

from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np
from scipy.spatial.distance import cdist, pdist

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.settings import DIAMETERS, LINKAGES, Settings
from prefect_kscout.validity.indices.driver import evaluate, prepare
from support.clusters import normal_blobs

VARIANTS = list(product(LINKAGES, DIAMETERS))
KINDS = ["blobs", "random", "grid", "duplicates", "singletons", "rings", "sphere", "tails", "wide"]


def brute_dunn(X, labels):
    """All 15 variants, by (linkage, diameter)."""
    clusters = [X[labels == each].astype(float) for each in np.unique(labels)]
    gaps, widths = [], []
    for a, b in combinations(clusters, 2):
        pairs, A, B = cdist(a, b), a.mean(axis=0), b.mean(axis=0)
        to_other = np.append(cdist(a, [B]), cdist(b, [A])).mean()
        gaps.append([pairs.min(), pairs.max(), pairs.mean(), np.linalg.norm(A - B), to_other])
    for a in clusters:
        pairs = pdist(a) if len(a) > 1 else np.zeros(1)
        widths.append([pairs.max(), pairs.mean(), 2 * cdist(a, [a.mean(axis=0)]).mean()])
    ratios = np.divide.outer(np.min(gaps, axis=0), np.max(widths, axis=0))
    return dict(zip(VARIANTS, ratios.ravel(), strict=True))


def awkward(kind, n, seed=0):
    rng = np.random.default_rng(seed)
    X, labels = normal_blobs(n, 70 if kind == "wide" else 3, 4, 3.0, seed)
    if kind == "random":
        labels = rng.permutation(labels)
    elif kind == "grid":
        X = np.unique(np.round(2 * X), axis=0)
        labels = (X[:, 0] > np.median(X[:, 0])) + 2 * (X[:, 1] > np.median(X[:, 1]))
    elif kind == "duplicates":
        rows = rng.integers(12, size=n)
        X, labels = X[rows], rows % 3
    elif kind == "singletons":
        labels = np.minimum(np.arange(n), 3)
    elif kind in ("rings", "sphere"):
        X = rng.normal(size=(n, 2 if kind == "rings" else 4))
        X *= (1 + labels[:, None]) / np.linalg.norm(X, axis=1, keepdims=True)
    elif kind == "tails":
        X += rng.standard_cauchy(X.shape)
    elif kind == "wide":  # tight clusters far apart, where a matrix product cancels
        X = X * 1e-3 + 1e3 * (labels[:, None] // 2)
    return X, labels


def estimates(index, X, labels, size, seeds, weights=None, **options):
    """One labelling's score from a sample, for each seed."""
    scoring = prepare(as_dataset(X, weights, labels=labels), Settings(), size=size)
    seeded = (
        replace(scoring, settings=Settings(random_state=s, **options), shared={}) for s in seeds
    )
    return [evaluate([index], each)[index.name][0] for each in seeded]


def candidates(X, counts, block_rows=None, **options):
    """The scoring and the labels of candidates whose centres are the first rows."""
    data = as_dataset(X, block_rows=block_rows)
    fitted = [Candidate.from_centers("kmeans", X[:c] - data.origin) for c in counts]
    data = data.with_labels(partial(label_rows, fitted), len(fitted))
    return prepare(data, Settings(**options), fitted), label_rows(fitted, X - data.origin)


def sweep(index, X, counts, block_rows=None, **options):
    """The scores and the labels of those candidates."""
    scoring, labels = candidates(X, counts, block_rows, **options)
    return evaluate([index], scoring)[index.name], labels
