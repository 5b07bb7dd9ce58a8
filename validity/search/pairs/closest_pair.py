"""The exact closest pair of rows with different labels, by branch and bound.

A problem is one range of rows or a pair of ranges. Rows that cannot beat the best pair so far are
dropped, and the rest is cut in two until it is small enough to scan. Both steps only reorder rows
within a range, so nothing is copied. Where nothing can be dropped, as in many columns without
structure, this costs about as much as scanning every pair once.
"""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES, add_squared_gap, at_most, load, splat, store

_SCANNED_PAIRS = 2**17
# Ties are not worth a search, and rounding must not make them look like improvements.
_TIE = 1e-12


class _SearchedRows(NamedTuple):
    X: Floats
    labels: Array
    kept: Array  # room to mark the rows that `_keep` moves


class _Box(NamedTuple):
    """The bounding box and the mean of a range of rows."""

    low: Floats
    high: Floats
    mean: Floats
    label: np.int64  # that all of them have, or -1


def closest_foreign(X: Floats, labels: Array, record: float = np.inf) -> float:
    """Return the least distance between rows with different labels, or `record` if that is less."""
    rows = _SearchedRows(
        np.array(X, np.float64, order="C"), np.array(labels, np.int32), np.empty(len(X), bool)
    )
    # Cutting costs a few scans of one row per point, and pays less the wider the rows.
    scanned = _SCANNED_PAIRS * max(1, X.shape[1] // 8)
    square = _search(rows, float(record) ** 2, scanned)
    return min(record, float(np.sqrt(square)))


@kernel
def _search(rows: _SearchedRows, best: float, scanned: int) -> float:
    """Return the least of the squared distance `best` and those between foreign rows."""
    problems = [(0, len(rows.X), 0, len(rows.X))]
    while problems and best > 0:
        a, a_end, b, b_end = problems.pop()
        within = a == b
        if not within:
            a_end = _trim(rows, a, a_end, b, b_end, best)
            b_end = _trim(rows, b, b_end, a, a_end, best) if a_end > a else b
        if b_end - b > a_end - a:
            a, a_end, b, b_end = b, b_end, a, a_end
        if b_end == b:
            continue
        box = _box(rows, a, a_end)
        if within and box.label >= 0:
            continue
        if (a_end - a) * (b_end - b) <= scanned:
            best = _scan(rows, a, a_end, b, b_end, best)
            continue
        column = 0
        for j in range(len(box.low)):
            if box.high[j] - box.low[j] > box.high[column] - box.low[column]:
                column = j
        if box.low[column] == box.high[column]:  # copies of one row
            if box.label < 0:
                return 0.0
            problems.append((a, a + 1, b, b_end))
            continue
        low, mean, high = box.low[column], box.mean[column], box.high[column]
        cut = mean if low <= mean < high else low
        for i in range(a, a_end):
            rows.kept[i] = rows.X[i, column] <= cut
        middle = _keep(rows, a, a_end)
        if within:
            problems.append((a, middle, middle, a_end))
            problems.append((middle, a_end, middle, a_end))
            problems.append((a, middle, a, middle))
        else:
            # The nearer half goes first, so that what it finds trims the other.
            lower_first = rows.X[b, column] <= cut
            lower, upper = (a, middle, b, b_end), (middle, a_end, b, b_end)
            problems.append(upper if lower_first else lower)
            problems.append(lower if lower_first else upper)
    return best


@kernel(fast=True)
def _box(rows: _SearchedRows, start: int, stop: int) -> _Box:
    X, label = rows.X[start:stop], rows.labels[start]
    low, high, mean = np.empty(X.shape[1]), np.empty(X.shape[1]), np.empty(X.shape[1])
    for j in range(X.shape[1]):
        low[j], high[j], mean[j] = np.inf, -np.inf, 0.0
    for i in range(len(X)):
        label = label if rows.labels[start + i] == label else -1
        for j in range(X.shape[1]):
            low[j], high[j] = min(low[j], X[i, j]), max(high[j], X[i, j])
            mean[j] += X[i, j] * (1 / len(X))
    return _Box(low, high, mean, np.int64(label))


@kernel(fast=True)
def _trim(rows: _SearchedRows, a: int, a_end: int, b: int, b_end: int, best: float) -> int:
    """Move the rows of a that may beat `best` with a row of b to the front; return their end."""
    other, axis = _box(rows, b, b_end), np.empty(rows.X.shape[1])
    X, kept, count = rows.X[a:a_end], rows.kept[a:a_end], 0
    for i in range(len(X)):
        square = 0.0
        for j in range(X.shape[1]):
            gap = X[i, j] - min(max(X[i, j], other.low[j]), other.high[j])
            square += gap * gap
        kept[i] = square < best * (1 - _TIE) and rows.labels[a + i] != other.label
        count += kept[i]
    if 2 * count > len(X):
        # Boxes fit slanted boundaries badly; the line between the means is not bound to the axes.
        mean, length, reach = _box(rows, a, a_end).mean, 0.0, -np.inf
        for j in range(len(axis)):
            axis[j] = mean[j] - other.mean[j]
            length += axis[j] * axis[j]
        for i in range(b, b_end):
            reach = max(reach, _along(rows.X[i], other.mean, axis))
        reach += np.sqrt(best) * np.sqrt(length) if length > 0 else np.inf
        for i in range(len(X)):
            kept[i] &= _along(X[i], other.mean, axis) <= reach
    return _keep(rows, a, a_end)


@kernel(fast=True, inline=True)
def _along(row: Floats, origin: Floats, axis: Floats) -> float:
    product = 0.0
    for j in range(len(row)):
        product += (row[j] - origin[j]) * axis[j]
    return product


@kernel
def _keep(rows: _SearchedRows, start: int, stop: int) -> int:
    """Move the marked rows of a range to its front; return their end."""
    X, labels, kept = rows
    left, right = start, stop - 1
    while left <= right:
        if kept[left]:
            left += 1
        elif not kept[right]:
            right -= 1
        else:
            for j in range(X.shape[1]):
                X[left, j], X[right, j] = X[right, j], X[left, j]
            labels[left], labels[right] = labels[right], labels[left]
            left, right = left + 1, right - 1
    return left


@kernel
def _scan(rows: _SearchedRows, a: int, a_end: int, b: int, b_end: int, best: float) -> float:
    X, labels, _ = rows
    tile, squares = np.empty((X.shape[1], LANES)), np.empty(LANES)
    for first in range(b, b_end, LANES):
        width = min(LANES, b_end - first)
        for lane in range(LANES):
            for j in range(X.shape[1]):
                tile[j, lane] = X[first + min(lane, width - 1), j]
        for i in range(first + 1 if a == b else a, a_end):
            total = splat(0.0)
            for j in range(X.shape[1]):
                total = add_squared_gap(total, load(tile, j * LANES), splat(X[np.uint64(i), j]))
            if at_most(total, splat(best)):
                store(squares, 0, total)
                for lane in range(width):
                    if squares[lane] < best and labels[first + lane] != labels[i]:
                        best = squares[lane]
    return best
