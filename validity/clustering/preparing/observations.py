"""From distinct, weighted rows to separate observations with no ties.

A weight is not extra evidence of structure, so a row counts as one observation at most. The
exception is a grid of counts or rounded values, where equal rows are separate observations that
happen to coincide. There every point is an island, and spreading each row over its cell gives
back a smooth density.
"""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.sample import Sample, sample_rows, sample_size, stream
from prefect_kscout.validity.search.neighbors import query

# In more columns a row's neighbours differ from it in many of them, and no grid shows.
_GRID_COLUMNS = 64
# A step shows in the neighbour graph from this share of the distance to the tenth neighbour.
_WIDE_STEP = 0.4
# One row with this share of all weight, and so many times the usual weight, may be a cluster.
_GIANT_SHARE, _GIANT_WEIGHT = 0.05, 10
# So few points, with this share of all weight each and this together, are as many clusters.
_FEW_POINTS, _POINT_SHARE, _POINTS_SHARE = 10, 0.02, 0.8
_FEWEST_COPIES, _CLUMP_ROWS = 5, 30
_NEGLIGIBLE = 0.005


class Observations(NamedTuple):
    X: Floats
    mass: Floats  # how much of one observation each row is
    source: Array  # the sampled row that each came from

    def take(self, rows: Array) -> "Observations":
        return Observations(self.X[rows], self.mass[rows], self.source[rows])


class _Grid(NamedTuple):
    """One column's cells: each row's place among the values, and each value's cell."""

    place: Array
    low: Floats
    width: Floats


def observations(sample: Sample, rng: np.random.Generator) -> Observations:
    """Return the sample's rows, copied where they stand for several, and spread over grid cells."""
    X, weights = sample.X, sample.weights
    whole, grids = not (weights % 1).any(), _grids(sample)
    crowded = _is_crowded(X, grids)
    points = _repeated_points(weights) & whole
    # Counts also repeat, but on a grid, and with rare values in their tails.
    if points.any() and (points.all() or not crowded):
        return _with_clumps(X, points, rng)
    if crowded:
        unit = weights.min() if whole else weights.sum() / sample.n_rows
        unit = max(unit, weights.sum() / sample_size(X.shape[1]))
        copies = np.maximum(np.rint(weights / unit), 1).astype(int)
    else:
        usual = _usual_weight(weights)
        unit = min(usual, 4 * _light_weight(weights))
        giant = whole & (weights >= max(_GIANT_SHARE * weights.sum(), _GIANT_WEIGHT * usual))
        copies = np.where(giant, np.minimum(weights / usual, len(X)), 1).astype(int)
    source = np.repeat(np.arange(len(X)), copies)
    spread = X[source]
    if not crowded and (copied := copies[source] > 1).any():
        blur = _spacing(X, 10) / np.sqrt(X.shape[1])
        spread[copied] += rng.normal(0, blur / 2, (copied.sum(), X.shape[1]))
    least = _WIDE_STEP * _spacing(X, 10) if grids and not crowded else 0.0
    for column, grid in grids.items():
        cell = grid.place[source]
        moved = grid.low[cell] + rng.random(len(cell)) * grid.width[cell]
        spread[:, column] = np.where(grid.width[cell] > least, moved, spread[:, column])
    mass = np.clip(weights / unit / copies, 1e-100, 1.0)
    return Observations(spread, mass[source], source)


def _usual_weight(weights: Floats) -> float:
    """The weight of one observation. Uneven weights hold fewer than they sum to (Kish)."""
    usual = np.minimum(weights, np.quantile(weights, 0.95, method="lower"))
    return float(np.average(usual, weights=usual / usual.max()))


def _light_weight(weights: Floats) -> float:
    """The least weight of the rows that matter: lighter ones hold next to nothing between them."""
    ascending = np.sort(weights)
    return float(ascending[np.searchsorted(np.cumsum(ascending), _NEGLIGIBLE * weights.sum())])


def _repeated_points(weights: Floats) -> Array:
    """Return a flag for each row: whether it is one of a few whose copies are most of the data."""
    heavy = weights >= _POINT_SHARE * weights.sum()
    heavy &= weights >= min(_FEWEST_COPIES, max(heavy.sum(), 2))
    few = heavy.sum() <= _FEW_POINTS and weights[heavy].sum() >= _POINTS_SHARE * weights.sum()
    # The heaviest of many weights are not apart from the rest.
    found: Array = heavy & few & (weights >= _GIANT_WEIGHT * weights[~heavy].max(initial=0))
    return found if found.sum() == heavy.sum() else np.zeros_like(heavy)


def _with_clumps(X: Floats, points: Array, rng: np.random.Generator) -> Observations:
    """Each of the `points` as a tight clump of observations, and every other row as one."""
    source = np.repeat(np.arange(len(X)), np.where(points, max(_CLUMP_ROWS, len(X) // 4), 1))
    nearest = query(X, X[points], 2).distances[:, 1]
    blur = np.zeros(len(X))
    blur[points] = nearest.min() / 100 if points.all() else nearest / 8 / np.sqrt(X.shape[1])
    noise = rng.normal(size=(len(source), X.shape[1])) * blur[source, None]
    return Observations(X[source] + noise, np.ones(len(source)), source)


def _grids(sample: Sample) -> dict[int, _Grid]:
    """The columns whose values repeat and are about evenly spaced, also after a logarithm."""
    X, found, few = sample.X, {}, set()
    if X.shape[1] > _GRID_COLUMNS:
        return {}
    for column, cells in enumerate(X.T):
        values = np.unique(cells)
        gaps = np.diff(values)
        if not len(gaps) or 2 * len(values) > max(sample.n_rows, sample.weights.sum()):
            continue
        even = (gaps < 1.01 * gaps.min()).sum() >= min(len(gaps), max(len(gaps) / 2, 2))
        if not (even or (len(gaps) > 2 and np.median(np.abs(np.diff(np.log(gaps)))) < 0.6)):
            continue
        # A cell reaches halfway to the next value, but not across a gap in the grid.
        below, above = np.append(gaps[0], gaps), np.append(gaps, gaps[-1])
        narrow = np.minimum(below, above)
        narrow[[0, -1]] = narrow[:2].min(), narrow[-2:].min()
        below, above = np.minimum(below, 2 * narrow) / 2, np.minimum(above, 2 * narrow) / 2
        found[column] = _Grid(np.searchsorted(values, cells), values - below, below + above)
        if len(values) <= 3:
            few.add(column)
    # Two or three values are a grid only among other grids: beside measurements they are a gap.
    if len(found) == np.count_nonzero(np.ptp(X, axis=0)) and len(X) > 20:
        return found
    return {column: grid for column, grid in found.items() if column not in few}


def _is_crowded(X: Floats, grids: dict[int, _Grid]) -> bool:
    """Whether the rows lie wholly on a grid, most of them next to another."""
    if not grids or len(grids) < np.count_nonzero(np.ptp(X, axis=0)):
        return False
    return _spacing(np.column_stack([grid.place for grid in grids.values()]) * 1.0, 1) < 1.5


def _spacing(X: Floats, k: int) -> float:
    """The usual distance from a row to its k-th neighbour."""
    distances = query(
        X, X[sample_rows(len(X), 128, stream(0, "spacing"))], min(k + 1, len(X))
    ).distances
    return float(np.median(distances[:, -1]))
