"""The loops that run over every labelled row. They make no array of the rows' size."""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import (
    LANES,
    if_less,
    in_order,
    load,
    plus,
    splat,
    store,
    subtract,
    times,
)


def nearest_and_margin(X: Floats, centers: Floats) -> tuple[Array, Array]:
    """Return each row's nearest centre, as int32, and as float32 its margin: 1 - (the distance to
    that centre) / (the distance to the next). The centres found are those of `nearest_centers`."""
    nearest, margins = np.empty(len(X), np.int32), np.empty(len(X), np.float32)
    scratch = aligned((X.shape[1] + 3, LANES))
    _two_least(ready(X), ready(centers), scratch[3:], scratch[:3], nearest, margins)
    return nearest, margins


@kernel
def _two_least(
    X: Floats, centers: Floats, tile: Floats, found: Floats, nearest: Array, margins: Array
) -> None:
    for start in range(0, len(X), LANES):
        n = min(LANES, len(X) - start)
        for lane in range(n):
            for j in range(X.shape[1]):
                tile[j, lane] = X[np.uint64(start + lane), j]
        which, least, second = splat(0.0), splat(np.inf), splat(np.inf)
        for center in range(len(centers)):
            total = splat(0.0)
            for j in range(X.shape[1]):  # not fused, so that near ties fall as they do in the fit
                gap = subtract(load(tile, j * LANES), splat(centers[center, j]))
                total = plus(total, times(gap, gap))
            which = if_less(total, least, splat(np.float64(center)), which)
            least, greater = in_order(least, total)
            second = in_order(second, greater)[0]
        store(found, 0, which)
        store(found, LANES, least)
        store(found, 2 * LANES, second)
        for lane in range(n):
            i, ratio = np.uint64(start + lane), found[1, lane] / found[2, lane]
            nearest[i] = np.int32(found[0, lane])
            margins[i] = 1 - np.sqrt(ratio) if found[2, lane] > 0 else 0.0


def distances_to_centers(
    X: Floats, at: Array, centers: Floats, shapes: Floats | None = None
) -> Floats:
    """Return sqrt(|r|^2 - |shapes[k] r|^2) for each row i, with k = at[i], r = X[i] - centers[k].

    `centers` are (clusters, columns) and `shapes` (clusters, axes, columns). Without `shapes`,
    the distances are Euclidean.
    """
    out, offset = np.empty(len(X)), np.empty(X.shape[1])
    shapes = np.empty((len(centers), 0, X.shape[1])) if shapes is None else shapes
    _discounted(ready(X), ready(at, np.int32), ready(centers), ready(shapes), offset, out)
    return out


def distances_to_point(X: Floats, point: Floats, shape: Floats | None = None) -> Floats:
    """Return `distances_to_centers` for one centre, (columns,), and its shape, (axes, columns)."""
    at = np.zeros(len(X), np.int32)
    return distances_to_centers(X, at, point[None], None if shape is None else shape[None])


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
