"""From distinct, weighted rows to separate observations with no ties.

A weight is not extra evidence of structure, so a row counts as one observation at most. The
exception is a grid of counts or rounded values, where equal rows are separate observations that
happen to coincide. There every point is an island, and spreading each row over its cell gives
back a smooth density.
"""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.sample import Sample, sample_rows, sample_size
from prefect_kscout.validity.search.neighbors import query

# In more columns a row's neighbours differ from it in many of them, and no grid shows.
_GRID_COLUMNS = 64
# A step shows in the neighbour graph from this share of the distance to the tenth neighbour.
_WIDE_STEP = 0.4
# One row with this share of all weight, and so many times the usual weight, may be a cluster.
_GIANT_SHARE, _GIANT_WEIGHT = 0.05, 10
_FEW_POINTS, _MOST_POINTS, _FEWEST_COPIES, _CLUMP_ROWS = 10, 128, 5, 30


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
    """The sample's rows, copied where they stand for several and spread over their grid cells."""
    X, weights = sample.X, sample.weights
    grids = _grids(sample)
    if _is_few_points(sample, bool(grids)):
        return _clumps(sample, rng)
    crowded = _is_crowded(X, grids)
    if crowded:
        unit = weights.sum() / sample.n_rows if (weights % 1).any() else weights.min()
        unit = max(unit, weights.sum() / sample_size(X.shape[1]))
        copies = np.maximum(np.rint(weights / unit), 1).astype(int)
    else:
        # Uneven weights hold fewer observations than they sum to (Kish).
        usual = np.minimum(weights, np.quantile(weights, 0.95, method="lower"))
        unit = np.average(usual, weights=usual)
        giant = weights >= max(_GIANT_SHARE * weights.sum(), _GIANT_WEIGHT * unit)
        giant &= not (weights % 1).any()
        copies = np.where(giant, np.minimum(weights / unit, len(X)), 1).astype(int)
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
    return Observations(spread, np.minimum(weights / unit / copies, 1.0)[source], source)


def _is_few_points(sample: Sample, on_grid: bool) -> bool:
    """Whether the data is a few points, each repeated, which are as many clusters."""
    points, weights = len(sample.X), sample.weights
    if (weights % 1).any() or weights.min() < _FEWEST_COPIES or points > _MOST_POINTS:
        return False
    # Counts also repeat, but on a grid, and with rare values in their tails.
    if on_grid and (points > 2 * _FEW_POINTS or weights.max() > 10 * weights.min()):
        return False
    return points <= _FEW_POINTS or min(sample.n_rows / points, weights.min()) >= points


def _clumps(sample: Sample, rng: np.random.Generator) -> Observations:
    """Each point as a tight clump of observations."""
    source = np.repeat(np.arange(len(sample.X)), _CLUMP_ROWS)
    blur = query(sample.X, sample.X, 2).distances[:, 1].min() / 100
    X = sample.X[source] + rng.normal(0, blur, (len(source), sample.X.shape[1]))
    return Observations(X, np.ones(len(X)), source)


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
        if len(gaps) > 1 and np.median(np.abs(np.diff(np.log(gaps)))) > np.log(1.8):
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
    distances = query(X, X[sample_rows(len(X), 128, 0)], min(k + 1, len(X))).distances
    return float(np.median(distances[:, -1]))
