"""The statistics of a sample that need its columns sorted."""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel

_SORTED_CELLS = 2**16  # at a time


def varied_shares(X: Floats) -> Floats:
    """Return, for each column, the share of rows whose cell holds a value other than the median."""
    shares, step = np.empty(X.shape[1]), max(_SORTED_CELLS // len(X), 1)
    for first in range(0, X.shape[1], step):
        columns = X[:, first : first + step].T.copy()
        columns.sort()  # NaN goes last
        n_present = len(X) - np.count_nonzero(np.isnan(columns), axis=1)
        medians = np.take_along_axis(columns, np.maximum(n_present[:, None] - 1, 0) // 2, axis=1)
        shares[first : first + step] = n_present - np.count_nonzero(columns == medians, axis=1)
    return shares / len(X)


def mean_ranks(X: Floats, labels: Array, weights: Floats, ranked: Sequence[int], c: int) -> Floats:
    """Return (c, columns): each cluster's mean rank from 0 to 1, with ties at their middle.

    It is NaN outside the `ranked` columns, and where a cluster has no value.
    """
    sums, masses = np.zeros((2, X.shape[1], c))
    labels, weights = ready(labels, np.int32), ready(weights)
    for j in ranked:
        values = ready(X[:, j])
        _sum_ranks(values, values.argsort(), labels, weights, sums[j], masses[j])
    totals = masses * masses.sum(axis=1, keepdims=True)
    return (sums / np.where(masses > 0, totals, np.nan)).T


@kernel
def _sum_ranks(
    values: Floats, order: Array, labels: Array, weights: Floats, sums: Floats, masses: Floats
) -> None:
    """Add up by cluster the rows' weights, and those times the weight of the rows below them."""
    first, below = 0, 0.0
    while first < len(order) and not np.isnan(values[order[first]]):
        end, tied = first, 0.0
        while end < len(order) and values[order[end]] == values[order[first]]:
            tied += weights[order[end]]
            end += 1
        for place in range(first, end):
            i = order[place]
            sums[labels[i]] += weights[i] * (below + tied / 2)
            masses[labels[i]] += weights[i]
        first, below = end, below + tied
