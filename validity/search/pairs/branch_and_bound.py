"""Exact closest and farthest pairs by branch and bound, for any labels.

A problem is one set of points or a pair of sets. Points that cannot beat the record are dropped,
and what is left is cut in two until it is small enough to scan. Where nothing can be dropped, as
in many dimensions without structure, this costs about as much as scanning every pair once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.search.pairs.scan import Extremes, scan
from prefect_kscout.validity.search.pairs.tiles import Runs

_SCANNED_PAIRS = 2**19
# Ties are not worth a search, and rounding must not make them look like improvements.
_TIE = 1e-12


class _Points(NamedTuple):
    T: Floats  # (features, points): NumPy is quick along the long axis
    labels: Array

    def where(self, keep: Array) -> "_Points":
        if keep.all():
            return self
        return _Points(self.T.compress(keep, axis=1), self.labels[keep])

    def runs(self) -> Runs:
        order = self.labels.argsort()
        return Runs.of(self.T.T[order], np.empty(0), self.labels[order, None])


# `trim(a, b, squared record)` returns the points of a that may beat the record with one of b.
_Trim = Callable[[_Points, _Points, float], _Points]


def closest_foreign(X: Floats, labels: Array, record: float = np.inf) -> float:
    """The least distance between rows with different labels, if it is below `record`."""
    near = np.array([record**2])
    _search(_Points(ready(X.T), labels), None, _may_be_closer, Extremes(near, np.array([np.inf])))
    return min(record, float(np.sqrt(near[0])))


def greatest_diameter(X: Floats, labels: Array, record: float = 0.0) -> float:
    """The greatest distance between rows with the same label, if it is above `record`."""
    for rows in rows_by_label(labels).values():
        record = farthest(X[rows], record=record)
    return record


def rows_by_label(labels: Array) -> dict[int, Array]:
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return {labels[rows[0]]: rows for rows in groups if len(rows)}


def farthest(
    X: Floats, Y: Floats | None = None, *, record: float = 0.0, enough: float = np.inf
) -> float:
    """The greatest distance within X, or from X to Y, if it is above `record`.

    Any distance of at least `enough` may be returned in its place.
    """
    a = _Points(ready(X.T), np.zeros(len(X), np.int32))
    b = a if Y is None else _Points(ready(Y.T), np.zeros(len(Y), np.int32))
    center = (a.T.mean(axis=1, keepdims=True) + b.T.mean(axis=1, keepdims=True)) / 2
    # Going to the farthest point and back a few times nearly always finds the pair.
    point, far = center, np.array([record**2])
    for step, side in enumerate((a, b, a, b)):
        squares = _squares(side.T - point)
        point = side.T[:, [squares.argmax()]]
        if step:
            far[0] = max(far[0], squares.max())
        elif Y is None and 4 * squares.max() <= far[0]:
            return record

    def trim(a: _Points, b: _Points, record: float) -> _Points:
        return _may_be_farther(a, b, record * (1 + _TIE), center)

    if far[0] < enough**2:
        _search(a, None if Y is None else b, trim, Extremes(np.zeros(1), far))
    return max(record, float(np.sqrt(far[0])))


def _search(a: _Points, b: _Points | None, trim: _Trim, extremes: Extremes) -> None:
    """Improve the one of the two `extremes` that can be: the other is zero or infinite."""
    closest = bool(extremes.far[0] == np.inf)
    record = extremes.near if closest else extremes.far
    problems = [(a, b)]
    while problems:
        a, b = problems.pop()
        if not len(a.labels):
            continue
        a = trim(a, a if b is None else b, record[0])
        if b is not None and len(a.labels):
            b = trim(b, a, record[0])
        pairs = len(a.labels) * (len(a.labels) // 2 if b is None else len(b.labels))
        if not pairs:
            continue
        if b is not None and len(b.labels) > len(a.labels):
            a, b = b, a
        # Cutting costs a few scans of one row per point, and pays less the wider the rows.
        halves = _halves(a) if pairs > _SCANNED_PAIRS * max(1, len(a.T) // 8) else None
        if halves is None:
            scan(a.runs(), None if b is None else b.runs(), extremes)
        elif len(halves) == 1:
            problems.append((halves[0], b))
        elif b is None:
            problems += [(halves[0], halves[1]), (halves[0], None), (halves[1], None)]
        else:
            # The more promising half goes first, so that its record trims the other.
            toward = b.T[:, :: len(b.labels) // 64 + 1].mean(axis=1, keepdims=True)
            halves.sort(key=lambda h: _squares(h.T[:, :64] - toward).mean(), reverse=closest)
            problems += [(half, b) for half in halves]


def _halves(points: _Points) -> list[_Points] | None:
    """Cut across the widest feature. Copies of one point become a single one per label."""
    low, high = points.T.min(axis=1), points.T.max(axis=1)
    feature = (high - low).argmax()
    if low[feature] == high[feature]:
        labels = np.unique(points.labels)[:2]
        return [_Points(points.T[:, : len(labels)], labels)] if len(points.labels) > 2 else None
    values = points.T[feature]
    left = values <= np.clip(values.mean(), low[feature], np.nextafter(high[feature], -np.inf))
    return [points.where(left), points.where(~left)]


def _may_be_closer(a: _Points, b: _Points, record: float) -> _Points:
    if b.labels.min() == b.labels.max():
        a = a.where(a.labels != b.labels[0])
    if a is b:
        return a if record > 0 else a.where(np.zeros(len(a.labels), bool))
    a = a.where(_squared_gaps(a.T, b.T) < record * (1 - _TIE))
    if not len(a.labels):
        return a
    # Boxes fit badly to slanted borders; the line between the means is not bound to the axes.
    mean = b.T.mean(axis=1, keepdims=True)
    offsets = a.T - mean
    axis = offsets.mean(axis=1)
    gaps = axis @ offsets - (axis @ (b.T - mean)).max()
    return a.where(gaps <= np.sqrt(min(record, np.finfo(float).max)) * np.linalg.norm(axis))


def _may_be_farther(a: _Points, b: _Points, record: float, center: Floats) -> _Points:
    mean = b.T.mean(axis=1, keepdims=True)
    radius = np.sqrt(_squares(b.T - mean).max())
    a = a.where(np.sqrt(_squares(a.T - mean)) + radius > np.sqrt(record))
    # |x - y|^2 = 2|x|^2 + 2|y|^2 - |x + y|^2 still prunes on a sphere, where radii do not.
    x, y = a.T - center, b.T - center
    return a.where(2 * (_squares(x) + _squares(y).max()) - _squared_gaps(-x, y) > record)


def _squared_gaps(T: Floats, box: Floats) -> Floats:
    """Squared distances to the bounding box of other points."""
    nearest = np.clip(T, box.min(axis=1, keepdims=True), box.max(axis=1, keepdims=True))
    nearest -= T
    return _squares(nearest)


def _squares(T: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->j", T, T)
    return squares
