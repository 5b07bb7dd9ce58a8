"""A binary partition of space that follows the data's gaps."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import squared_distance

# Above this many columns no single one separates clusters, so splits are oblique.
_AXIS_COLUMNS = 16
_PROBES = 63  # the most rows that choose a split
_OBLIQUE = -1


class Splits(NamedTuple):
    """Node i holds `order[start[i]:stop[i]]`. Its children are `child[i]` and the next node."""

    order: Array  # row numbers, ascending within each leaf
    start: Array
    stop: Array
    child: Array  # 0 for a leaf
    axis: Array  # the column compared with `cut`, or _OBLIQUE for the product with `normal`
    cut: Floats
    normal: Floats
    depth: int

    def leaf_of(self, X: Floats) -> Array:
        leaves = np.zeros(len(X), np.int64)
        _descend(self, X, leaves)
        return leaves

    def leaves(self) -> Array:
        """The leaves, from left to right."""
        found = np.flatnonzero(self.child == 0)
        return found[np.argsort(self.start[found])]


class _Scratch(NamedTuple):
    spill: Array  # the rows that go to the right
    stack: Array  # the nodes still to divide
    keys: Floats  # the probes' places along the direction, ascending
    normal: Floats


def split(X: Floats, leaf_rows: int) -> Splits:
    """Divide rows until each leaf has at most `leaf_rows`, or only identical ones."""
    n, d = X.shape
    order = np.arange(n)
    # Room for the worst case costs nothing until it is touched.
    nodes, cut = np.zeros((6, 2 * n), np.int64), np.zeros(2 * n)
    scratch = _Scratch(
        np.empty(n, np.int64), np.empty(n + 1, np.int64), np.empty(_PROBES), np.zeros(d)
    )
    count, depth = _divide(X, leaf_rows, order, nodes, cut, scratch)
    start, stop, child, axis, a, b = nodes[:, :count].copy()
    cut = np.where(child > 0, cut[:count], np.inf)
    normal = np.zeros((count if d > _AXIS_COLUMNS else 1, d))
    for node in np.flatnonzero((axis == _OBLIQUE) & (child > 0)):  # no temporaries of that size
        np.subtract(X[a[node]], X[b[node]], out=normal[node])
    return Splits(order, start, stop, child, axis, cut, normal, depth)


@kernel(fast=True)
def _descend(splits: Splits, X: Floats, leaves: Array) -> None:
    child, axis, cut, normal = splits.child, splits.axis, splits.cut, splits.normal
    u = np.uint64  # an unsigned index is not checked for wrapping round
    # Rows go down in batches, a level at a time, so that no step waits for the one before.
    for first in range(0, X.shape[0], 32):
        moving = True
        while moving:
            moving = False
            for i in range(first, min(first + 32, X.shape[0])):
                node = u(leaves[u(i)])
                if axis[node] != _OBLIQUE:
                    key = X[u(i), u(axis[node])]
                else:
                    key = 0.0
                    for j in range(X.shape[1]):
                        key += X[u(i), j] * normal[node, j]
                moving |= child[node] > 0
                leaves[u(i)] = max(child[node] + (key >= cut[node]), np.int64(node))


@kernel(fast=True)
def _product(X: Floats, row: int, normal: Floats) -> float:
    total = 0.0
    for j in range(X.shape[1]):
        total += X[row, j] * normal[j]
    return total


@kernel(fast=True)
def _divide(
    X: Floats, leaf_rows: int, order: Array, nodes: Array, cuts: Floats, scratch: _Scratch
) -> tuple[int, int]:
    """Fill the rows of `nodes`: start, stop, child, axis, and the two rows that span a normal."""
    spill, stack, keys, normal = scratch
    d, u = X.shape[1], np.uint64
    nodes[1, 0], stack[0], spill[0] = X.shape[0], 0, 0
    count, top, depth = 1, 1, 1
    while top:
        top -= 1
        node = stack[top]
        start, stop, level = nodes[0, node], nodes[1, node], nodes[2, node]
        nodes[2, node] = 0  # until now it held the node's level
        depth = max(depth, level)
        if stop - start <= leaf_rows:
            continue
        probes = min((stop - start) // 8 + 2, _PROBES)
        step = (stop - start) // probes

        # The direction: the column that varies most, or the line between two far rows.
        axis, a, b, most = _OBLIQUE, order[start], order[start], -1.0
        for j in range(d if d <= _AXIS_COLUMNS else 0):
            total = squares = 0.0
            for p in range(probes):
                gap = X[order[start + p * step], j] - X[a, j]
                total += gap
                squares += gap * gap
            if squares - total * total / probes > most:
                axis, most = j, squares - total * total / probes
        for _ in range(2 if axis == _OBLIQUE else 0):
            a, most = b, -1.0
            for p in range(probes):
                row = order[start + p * step]
                squares = squared_distance(X, row, X, a, d)
                if squares > most:
                    b, most = row, squares
        for j in range(d):
            normal[j] = X[a, j] - X[b, j]

        # The place: a wide gap near the middle, which tends to keep clusters whole.
        for p in range(probes):
            row, at = order[start + p * step], p
            key = X[row, axis] if axis != _OBLIQUE else _product(X, row, normal)
            while at and keys[at - 1] > key:
                keys[at] = keys[at - 1]
                at -= 1
            keys[at] = key
        cut, most = np.inf, 0.0
        for p in range(1, probes):
            balance = p * (probes - p)
            merit = (keys[p] - keys[p - 1]) * (balance * balance * balance)
            if merit > most:
                cut, most = 0.5 * (keys[p] + keys[p - 1]), merit

        for _ in range(2):
            left, right = start, 0
            for i in range(start, stop):  # stable, and free of branches
                row = order[u(i)]
                key = X[u(row), u(axis)] if axis != _OBLIQUE else _product(X, row, normal)
                below = key < cut
                order[u(left)] = spill[u(right)] = row
                left += below
                right += 1 - below
            for i in range(right):
                order[u(left + i)] = spill[i]
            if start < left < stop:
                nodes[2, node], nodes[3, node], cuts[node] = count, axis, cut
                nodes[4, node], nodes[5, node] = a, b
                nodes[0, count], nodes[1, count], nodes[2, count] = start, left, level + 1
                count += 1
                nodes[0, count], nodes[1, count], nodes[2, count] = left, stop, level + 1
                stack[top], stack[top + 1] = count, count - 1
                count += 1
                top += 2
                break
            # The probes were alike: any row that differs from the first will do.
            cut, i = np.inf, start + 1
            while cut == np.inf and i < stop:
                for j in range(d):
                    ours, theirs = X[order[start], j], X[order[i], j]
                    if ours != theirs:
                        axis, cut = j, max(ours, theirs)
                i += 1
    return count, depth
