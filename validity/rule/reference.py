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

    n = len(X)
    order = np.lexsort((rng.random(X.shape), X), axis=0)  # ties rank at random
    scores = ndtri((np.argsort(order, axis=0) + 0.5) / n)
    values, vectors = np.linalg.eigh(scores.T @ scores / n)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    quantiles = np.take_along_axis(X, order, axis=0).T
    window = max(n // 5, 1)
    for column in quantiles:
        mode = np.argmin(column[window:] - column[:-window]) + window // 2
        gaps = np.diff(column)
        falling = isotonic_regression(gaps[:mode], increasing=False).x
        column[1:] = column[0] + np.cumsum([*falling, *isotonic_regression(gaps[mode:]).x])
    while True:
        shares = ndtr(rng.standard_normal(X.shape) @ root).T
        steps = np.linspace(0, 1, n)
        yield np.column_stack(
            [np.interp(u, steps, q) for u, q in zip(shares, quantiles, strict=True)]
        )
