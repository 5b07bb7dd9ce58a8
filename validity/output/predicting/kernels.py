"""The loops that run over every labelled row. They make no array of the rows' size."""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel

_TILE = 64  # rows, transposed so that the inner loops run across them


def two_nearest_centers(X: Floats, centers: Floats) -> Floats:
    """Return (2, rows): the distances to the nearest centre, and to the next, or infinity."""
    squares = np.empty((2, len(X)))
    _two_least(ready(X), ready(centers), np.zeros((X.shape[1] + 3, _TILE)), squares)
    return np.sqrt(squares, out=squares)


@kernel(fast=True)
def _two_least(X: Floats, centers: Floats, tile: Floats, out: Floats) -> None:
    width = X.shape[1]
    total, least, second = tile[width], tile[width + 1], tile[width + 2]
    for start in range(0, len(X), _TILE):
        n = min(_TILE, len(X) - start)
        for i in range(n):
            least[i] = second[i] = np.inf
            for j in range(width):
                tile[j, i] = X[start + i, j]
        for center in range(len(centers)):
            for i in range(n):
                total[i] = 0.0
            for j in range(width):
                column, value = tile[j], centers[center, j]
                for i in range(n):
                    total[i] += (column[i] - value) ** 2
            for i in range(n):
                second[i] = min(second[i], max(least[i], total[i]))
                least[i] = min(least[i], total[i])
        for i in range(n):
            out[0, start + i], out[1, start + i] = least[i], second[i]


def discounted_distances(X: Floats, at: Array, centers: Floats, shapes: Floats) -> Floats:
    """Return sqrt(|r|^2 - |shapes[k] r|^2) for each row i, with k = at[i], r = X[i] - centers[k].

    `centers` are (clusters, columns) and `shapes` (clusters, axes, columns).
    """
    out = np.empty(len(X))
    _discounted(
        ready(X), ready(at, np.int32), ready(centers), ready(shapes), np.empty(X.shape[1]), out
    )
    return out


@kernel(fast=True)
def _discounted(
    X: Floats, at: Array, centers: Floats, shapes: Floats, offset: Floats, out: Floats
) -> None:
    for i in range(len(X)):
        k, total = np.uint64(at[i]), 0.0
        for j in range(len(offset)):
            offset[j] = X[i, j] - centers[k, j]
            total += offset[j] ** 2
        for axis in range(shapes.shape[1]):
            along = 0.0
            for j in range(len(offset)):
                along += offset[j] * shapes[k, axis, j]
            total -= along**2
        out[i] = np.sqrt(max(total, 0.0))
