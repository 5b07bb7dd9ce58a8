"""The sample as the rule looks at it: rows of about equal weight, with no ties and no grid.

Counts and rounded values sit on a grid, where every point is an island. Spreading each row over
its grid cell gives back the smooth density that the rule can judge.
"""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.sample import Sample, sample_rows, sample_size
from prefect_kscout.validity.search.neighbors import query

# A thinned cell keeps this many rows, so that a small, far group is not lost.
_CELL_ROWS = 30
_MOST_COPIES = 64


class View(NamedTuple):
    X: Floats
    mass: Floats  # how much of one observation each row is
    source: Array  # the sampled row that each came from

    def take(self, rows: Array) -> "View":
        return View(self.X[rows], self.mass[rows], self.source[rows])


def view_of(sample: Sample, seed: int) -> View:
    """Split heavy rows into copies, and spread rows over their grid cells."""
    X, weights, rng = sample.X, sample.weights, np.random.default_rng(seed)
    steps = grid_steps(X)
    source, mass = np.arange(len(X)), np.ones(len(X))
    if weights.min() < weights.max():
        if _is_crowded(X, steps):
            # Equal rows are separate observations that happened to coincide.
            unit = weights.sum() / sample.n_rows if (weights % 1).any() else weights.min()
            unit, most, blur = max(unit, weights.sum() / sample_size(X.shape[1])), np.inf, 0.0
        else:
            # Uneven weights hold fewer observations than they sum to (Kish), giants aside.
            usual = np.minimum(weights, np.quantile(weights, 0.95, method="lower"))
            unit, most = np.average(usual, weights=usual), _MOST_COPIES
            blur = _spacing(X) / np.sqrt(X.shape[1])
        copies = np.clip(np.rint(weights / unit), 1, most).astype(int)
        source = np.repeat(source, copies)
        X, mass = X[source], (weights / unit / copies)[source]
        repeated = np.flatnonzero(copies[source] > 1)
        X[repeated] += rng.uniform(-0.5, 0.5, (len(repeated), X.shape[1])) * blur
    if steps.any():
        X = X + rng.uniform(-0.5, 0.5, X.shape) * steps
    return View(X, mass, source)


def grid_steps(X: Floats) -> Floats:
    """The step of each column whose values are evenly spaced, and 0 for the others."""
    gaps = np.diff(np.sort(X[sample_rows(len(X), 1024, 0)], axis=0), axis=0)
    steps = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
    found, even = (gaps > 0).sum(axis=0), ((gaps > 0) & (gaps < 1.01 * steps)).sum(axis=0)
    regular = 2 * even >= found
    # Two or three values are a grid only among other grids: beside measurements they are a gap.
    enough = 1 if regular.all() and len(X) > 20 else 3
    return np.where(regular & (even >= enough), steps, 0.0)


def thinned(view: View, cells: Array, size: int, rng: np.random.Generator) -> Array:
    """The numbers of about `size` rows that stand for the view without weights."""
    presence = np.minimum(4 * view.mass, 1.0)
    rate = np.maximum(size / presence.sum(), _CELL_ROWS / np.bincount(cells, presence)[cells])
    return np.flatnonzero(rng.random(len(cells)) < presence * rate)


def _is_crowded(X: Floats, steps: Floats) -> bool:
    """Whether the rows lie wholly on a grid, most of them next to another."""
    gridded = steps > 0
    if np.ptp(X[:, ~gridded], axis=0).any():
        return False
    return _spacing(X[:, gridded] / steps[gridded]) < 1.5


def _spacing(X: Floats) -> float:
    """The usual distance from a row to the nearest other."""
    return float(np.median(query(X, X[sample_rows(len(X), 128, 0)], 2)[0][:, 1]))
