"""Sums by cluster, for all candidates at once.

Clusters of all candidates lie end to end in one array; `bounds` says where each candidate begins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.jit import kernel


class Spread(NamedTuple):
    """For each cluster of one candidate, over its rows' distances to its centroid."""

    total: Floats  # weighted sum
    squares: Floats  # weighted sum of squares
    radius: Floats  # the greatest


def cluster_bounds(counts: Sequence[int]) -> Array:
    """Return (candidates + 1,): each candidate's first cluster, then the number of all."""
    return np.cumsum([0, *counts])


def cluster_sums(block: Block, bounds: Array) -> tuple[Floats, Floats, Floats]:
    """Each cluster's number of rows, weight, and weighted sum of rows."""
    assert block.labels is not None
    tallies, sums = np.zeros((bounds[-1], 2)), np.zeros((bounds[-1], block.X.shape[1]))
    _sum_rows(block.X, block.mass(), block.labels, ready(bounds, np.int64), tallies, sums)
    return tallies[:, 0].copy(), tallies[:, 1].copy(), sums


@kernel
def _sum_rows(
    X: Floats, weights: Floats, labels: Array, bounds: Array, tallies: Floats, sums: Floats
) -> None:
    for i in range(X.shape[0]):
        weight = weights[i]
        for candidate in range(labels.shape[0]):
            cluster = np.uint64(bounds[candidate] + labels[candidate, i])
            tallies[cluster, 0] += 1.0
            tallies[cluster, 1] += weight
            for j in range(X.shape[1]):
                sums[cluster, j] += weight * X[i, j]
