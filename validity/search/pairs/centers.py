"""Distances from rows to their clusters' centres, and between centres."""

from collections.abc import Iterator

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import squared_distance

_GAPS_AT_ONCE = 2**16


def center_gaps(centers: Floats, which: slice = slice(None)) -> Floats:
    """Return the (which, all) distances between centres, infinite from one to itself."""
    first, stop, _ = which.indices(len(centers))
    gaps = np.empty((stop - first, len(centers)))
    _gaps(ready(centers), first, gaps)
    return gaps


def gaps_by_strip(centers: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield a few of the centres at a time, and their `center_gaps`."""
    height = _GAPS_AT_ONCE // len(centers) + 1
    for first in range(0, len(centers), height):
        which = slice(first, first + height)
        yield which, center_gaps(centers, which)


def own_distances(X: Floats, labels: Array, centers: Floats) -> Floats:
    """Return each row's distance to the centre of its cluster."""
    return _own_distances(ready(X), labels, ready(centers))


@kernel
def _own_distances(X: Floats, labels: Array, centers: Floats) -> Floats:
    distances = np.empty(len(X))
    for i in range(len(X)):
        distances[i] = np.sqrt(squared_distance(X, i, centers, labels[i], X.shape[1]))
    return distances


@kernel(fast=True)
def _gaps(centers: Floats, first: int, gaps: Floats) -> None:
    for i in range(len(gaps)):
        own = centers[first + i]
        for other in range(len(centers)):
            squared = 0.0
            for j in range(len(own)):
                squared += (own[j] - centers[other, j]) ** 2
            gaps[i, other] = np.sqrt(squared)
        gaps[i, first + i] = np.inf
