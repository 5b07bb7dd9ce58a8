"""The working space, in which all distances are Euclidean and no digits are wasted on offsets."""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.simd import LANES
from prefect_kscout.validity.core.tiles import squared_distances as tile_squared_distances
from prefect_kscout.validity.core.tiles import tiled

_FAR_OUT = 16


def exact_origin(low: Floats, high: Floats) -> Floats:
    """A point near the data whose subtraction rounds nothing, so that ties stay ties.

    A difference of floats within a factor of two of each other is exact. A column nearer to zero
    than _FAR_OUT widths loses only a few bits, which does not repay a shifted copy of the rows.
    """
    far_out = _FAR_OUT * (high - low)
    positive, negative = low > far_out, high < -far_out
    return np.where(positive, low, np.where(negative, high, 0.0))


def unit_rows(X: Floats) -> Floats:
    """Scale rows to length one. Zero rows stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->i", X, X))
    return ready(X / np.where(lengths > 0, lengths, 1.0)[:, None])


def to_working_space(values: Array, origin: Floats, metric: str) -> Floats:
    X = ready(values)
    if metric == "cosine":
        return unit_rows(X)
    return X - origin if origin.any() else X


def squared_distances(A: Floats, B: Floats) -> Floats:
    """Return the squared distance from each row of A to each of B, by direct differences."""
    tiles = tiled(ready(B))
    out = np.empty((len(A), len(tiles) * LANES))
    tile_squared_distances(tiles, ready(A), out)
    return ready(out[:, : len(B)])


def cluster_means(X: Floats, labels: Array, c: int, weights: Floats | float = 1.0) -> Floats:
    """Return each cluster's weighted mean, as (c, columns); zeros for one with no weight."""
    members = (labels == np.arange(c)[:, None]) * weights
    means: Floats = members @ X / np.maximum(members.sum(axis=1, keepdims=True), 1e-300)
    return means
