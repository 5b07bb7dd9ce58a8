"""The exact farthest pair of rows, by branch and bound.

A problem is one set of points or a pair of sets. Points that cannot beat the best pair so far are
dropped, and the rest is cut in two until it is small enough to scan. Sets are (columns, points),
since NumPy is quick along the long axis.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.search.pairs.tiles import WIDTH, Columns

_SCANNED_PAIRS = 2**19
# Ties are not worth a search, and rounding must not make them look like improvements.
_TIE = 1e-12


def greatest_diameter(X: Floats, labels: Array, record: float = 0.0) -> float:
    """Return the greatest distance between rows with the same label, or `record` if greater."""
    for rows in rows_by_label(labels).values():
        record = farthest(X[rows], record=record)
    return record


def rows_by_label(labels: Array) -> dict[int, Array]:
    """Return the ascending row numbers of each label that occurs."""
    order = np.argsort(labels, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return {labels[rows[0]]: rows for rows in groups if len(rows)}


def farthest(
    X: Floats, Y: Floats | None = None, *, record: float = 0.0, enough: float = np.inf
) -> float:
    """Return the greatest distance within X, or from X to Y, or `record` if that is greater.

    Any distance of at least `enough` may be returned in its place.
    """
    a = ready(X.T)
    b = a if Y is None else ready(Y.T)
    center = (a.mean(axis=1, keepdims=True) + b.mean(axis=1, keepdims=True)) / 2
    # Going to the farthest point and back a few times nearly always finds the pair.
    point, best = center, record**2
    for step, side in enumerate((a, b, a, b)):
        squares = _squares(side - point)
        point = side[:, [squares.argmax()]]
        if step:
            best = max(best, squares.max())
        elif Y is None and 4 * squares.max() <= best:
            return record
    if best < enough**2:
        best = _search(a, b, center, best)
    return max(record, float(np.sqrt(best)))


def _search(a: Floats, b: Floats, center: Floats, best: float) -> float:
    """Return the greatest of the squared distance `best` and those from a to b, which may be a."""
    problems = [(a, b)]
    while problems:
        a, b = problems.pop()
        within, a = a is b, _trimmed(a, b, center, best)
        b = a if within or not a.size else _trimmed(b, a, center, best)
        if not b.size:
            continue
        if b.size > a.size:
            a, b = b, a
        # Cutting costs a few scans of one row per point, and pays less the wider the rows.
        if a.shape[1] * b.shape[1] <= _SCANNED_PAIRS * max(1, len(a) // 8):
            best = max(best, _scan(a, b))
            continue
        halves = _halves(a)
        if within:
            problems += [(x, y) for i, x in enumerate(halves) for y in halves[i:]]
        else:
            # The farther half goes first, so that what it finds trims the other.
            toward = b[:, :: b.shape[1] // 64 + 1].mean(axis=1, keepdims=True)
            halves.sort(key=lambda half: _squares(half[:, :64] - toward).mean())
            problems += [(half, b) for half in halves]
    return best


def _scan(a: Floats, b: Floats) -> float:
    X, greatest = ready(a.T), 0.0
    for start in range(0, b.shape[1], WIDTH):
        points = b.T[start : start + WIDTH]
        for _, tile in Columns(points).tiles(X, start if a is b else 0):
            greatest = max(greatest, tile[:, : len(points)].max())
    return greatest


def _halves(points: Floats) -> list[Floats]:
    """Cut across the widest column. Copies of one point become a single one."""
    low, high = points.min(axis=1), points.max(axis=1)
    column = (high - low).argmax()
    if low[column] == high[column]:
        return [points[:, :1]]
    values = points[column]
    left = values <= np.clip(values.mean(), low[column], np.nextafter(high[column], -np.inf))
    return [points.compress(left, axis=1), points.compress(~left, axis=1)]


def _trimmed(a: Floats, b: Floats, center: Floats, best: float) -> Floats:
    """Return the points of a that may beat the squared distance `best` with one of b."""
    best *= 1 + _TIE
    mean = b.mean(axis=1, keepdims=True)
    radius = np.sqrt(_squares(b - mean).max())
    a = a.compress(np.sqrt(_squares(a - mean)) + radius > np.sqrt(best), axis=1)
    # |x - y|^2 = 2|x|^2 + 2|y|^2 - |x + y|^2 still prunes on a sphere, where radii do not.
    x, y = a - center, b - center
    outside = np.clip(-x, y.min(axis=1, keepdims=True), y.max(axis=1, keepdims=True)) + x
    return a.compress(2 * (_squares(x) + _squares(y).max()) - _squares(outside) > best, axis=1)


def _squares(points: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->j", points, points)
    return squares
