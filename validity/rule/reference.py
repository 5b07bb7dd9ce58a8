"""A single blob that resembles the data: what its structure is compared with."""

from collections.abc import Iterator

import numpy as np

from prefect_kscout.validity.core.arrays import Floats


def draw_blobs(X: Floats, rng: np.random.Generator) -> Iterator[Floats]:
    """Endless data sets shaped like X, with its rank correlations and one peak in each column.

    They come from a Gaussian copula. Each column keeps its skew and its tails, but any dip in its
    density is filled: the gaps between its sorted values are made to grow away from the mode.
    """
    from scipy.optimize import isotonic_regression  # SciPy is slow to import
    from scipy.special import ndtr, ndtri

    n, columns = len(X), np.ascontiguousarray(X.T)
    order = columns.argsort()
    quantiles = np.take_along_axis(columns, order, axis=1)
    tied = (np.diff(quantiles) == 0).any(axis=1)  # these rank at random
    order[tied] = np.lexsort((rng.random((tied.sum(), n)), columns[tied]))
    scores = np.empty(columns.shape)
    np.put_along_axis(scores, order, ndtri((np.arange(n) + 0.5) / n)[None], axis=1)
    values, vectors = np.linalg.eigh(scores @ scores.T / n)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    window = max(n // 5, 1)
    for column in quantiles:
        mode = np.argmin(column[window:] - column[:-window]) + window // 2
        gaps = np.diff(column)
        falling = isotonic_regression(gaps[:mode], increasing=False).x
        column[1:] = column[0] + np.append(falling, isotonic_regression(gaps[mode:]).x).cumsum()
    while True:
        ranks = ndtr(root @ rng.standard_normal(columns.shape)) * (n - 1)
        below = np.minimum(ranks.astype(np.int64), n - 2)
        low, high = (np.take_along_axis(quantiles, below + step, axis=1) for step in (0, 1))
        yield np.ascontiguousarray((low + (ranks - below) * (high - low)).T)
