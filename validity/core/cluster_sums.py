"""Sums by cluster, for all candidates at once.

Clusters of all candidates lie end to end in one array; `bounds` says where each candidate begins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import add_row

_STRIP_ROWS = 8192


class Spread(NamedTuple):
    """For each cluster of one candidate, over its rows' distances to its centroid."""

    total: Floats  # weighted sum
    squares: Floats  # weighted sum of squares
    radius: Floats  # the greatest


class _Sums(NamedTuple):
    sizes: Floats
    masses: Floats
    sums: Floats  # (groups, columns)

    @classmethod
    def of(cls, n_groups: int, block: Block) -> "_Sums":
        return cls(np.zeros(n_groups), np.zeros(n_groups), np.zeros((n_groups, block.X.shape[1])))


def cluster_bounds(counts: Sequence[int]) -> Array:
    """Return (candidates + 1,): each candidate's first cluster, then the number of all."""
    return np.cumsum([0, *counts])


def cluster_sums(block: Block, bounds: Array) -> tuple[Floats, Floats, Floats]:
    """Return each cluster's number of rows, weight, and weighted sum of rows."""
    assert block.labels is not None
    totals, weights, bounds = _Sums.of(bounds[-1], block), block.mass(), ready(bounds, np.int64)
    if len(block.labels) == 1 or not len(block.X):
        _add_rows(block.X, weights, block.labels[0], totals)
    else:
        _add_cells(block.X, weights, block.labels, bounds, totals)
    return totals


@kernel
def _add_rows(X: Floats, weights: Floats, groups: Array, totals: _Sums) -> None:
    sizes, masses, sums = totals
    for i in range(len(X)):
        group = np.uint64(groups[i])
        sizes[group] += 1.0
        masses[group] += weights[i]
        add_row(sums, group, X, i, X.shape[1], weights[i])


@kernel
def _add_cells(X: Floats, weights: Floats, labels: Array, bounds: Array, totals: _Sums) -> None:
    """Sum a cell once for all candidates. A cell is the rows of a strip with the same labels."""
    (sizes, masses, sums), d = totals, X.shape[1]
    height = min(len(X), _STRIP_ROWS)
    cells, members = np.empty(height, np.int32), np.empty(height, np.int64)
    numbers = np.zeros(height * np.diff(bounds).max(), np.int32)
    for first in range(0, len(X), height):
        rows = slice(first, first + height)
        count = _find_cells(labels, first, bounds, cells[: len(X) - first], members, numbers)
        own = _Sums(np.zeros(count), np.zeros(count), np.zeros((count, d)))
        _add_rows(X[rows], weights[rows], cells, own)
        for cell in range(count):
            for candidate in range(len(labels)):
                cluster = np.uint64(bounds[candidate] + labels[candidate, first + members[cell]])
                sizes[cluster] += own.sizes[cell]
                masses[cluster] += own.masses[cell]
                add_row(sums, cluster, own.sums, cell, d, 1.0)


@kernel
def _find_cells(
    labels: Array, first: int, bounds: Array, cells: Array, members: Array, numbers: Array
) -> int:
    """Number the cells of the rows from `first` on, note a member of each, and count them.

    `numbers` is scratch, all zeros before and after: by cell and next label, the new cell + 1.
    """
    u, keys = np.uint64, np.empty(len(cells), np.int64)
    cells[:] = count = 0
    for candidate in range(len(labels)):
        own, c, count = labels[candidate, first:], bounds[candidate + 1] - bounds[candidate], 0
        for i in range(len(cells)):
            key = cells[i] * c + own[i]
            if not numbers[u(key)]:
                keys[count], members[count] = key, i
                numbers[u(key)] = count = count + 1
            cells[i] = numbers[u(key)] - 1
        for cell in range(count):
            numbers[keys[cell]] = 0
    return count
