"""The clusters as a smoothed density on a plane: a picture that shows no single row."""

from dataclasses import dataclass

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.projection import principal_axes

_SHAPE = (306, 600)
_BANDS = 5
_FEWEST_ROWS = 30
# A row adds at most 1 to a cell, so nothing shows unless three or more lie close together.
_THRESHOLD = 2.1


@dataclass(frozen=True, eq=False)
class Density:
    """Grids with the bottom row first. One column gives curves: `levels` has a row per cluster."""

    owners: Array  # the commonest cluster in each cell
    levels: Floats  # smoothed row counts, zero where too few
    peaks: dict[int, tuple[int, int]]  # the (x, y) cell for each visible cluster's label
    n_columns: int
    n_rows: int

    def shades(self) -> Floats:
        """Bands from 0 to 1, on a log scale so that sparse clusters show beside dense ones."""
        logs = np.log(np.maximum(self.levels / _THRESHOLD, 1))
        shades: Floats = np.ceil(_BANDS * logs / (logs.max() or 1.0)) / _BANDS
        return shades


def estimate_density(X: Floats, labels: Array) -> Density | None:
    """None if the rows are too few, or too alike, for a picture."""
    if len(X) < _FEWEST_ROWS or not np.ptp(X, axis=0).any():
        return None
    plane = _project(X, labels) if X.shape[1] > 2 else X
    flat = X.shape[1] == 1
    height, width = (1, _SHAPE[1]) if flat else _SHAPE
    x = _cells(plane[:, 0], width)
    y = np.zeros_like(x) if flat else _cells(plane[:, 1], height)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    sigma = max(3.0, 110 * len(X) ** -0.36)
    across, down = _blur(width, sigma), _blur(height, sigma)

    owners = np.zeros((height, width), np.int32)
    best, total = np.zeros((2, height, width))
    curves, peaks = np.zeros((labels.max() + 1, width)), {}
    for cluster in np.unique(labels[inside]):
        mine = inside & (labels == cluster)
        rows, row_of = np.unique(y[mine], return_inverse=True)
        counts = np.bincount(row_of * width + x[mine], minlength=len(rows) * width)
        level = down[:, rows] @ (counts.reshape(-1, width) @ across)
        owners[level > best] = cluster
        best, total = np.maximum(best, level), total + level
        curves[cluster] = level[0]
        if level.max() >= _THRESHOLD:
            peaks[int(cluster)] = _highest_cell(level)
    if not peaks:
        return None
    # A cut cluster is densest at its border, so its label goes where it leads the others most.
    lead = np.where(best >= _THRESHOLD, 2 * best - total, 0.0)
    for cluster in peaks:
        if (own := lead * (owners == cluster)).max() > 0:
            peaks[cluster] = _highest_cell(own)
    levels = curves if flat else total
    return Density(owners, np.where(levels >= _THRESHOLD, levels, 0.0), peaks, X.shape[1], len(X))


def _highest_cell(grid: Floats) -> tuple[int, int]:
    y, x = divmod(int(grid.argmax()), grid.shape[1])
    return x, y


def _project(X: Floats, labels: Array) -> Floats:
    """The two principal components after each cluster is shrunk, so that gaps count most."""
    X = X - X.mean(axis=0)
    X /= np.abs(X).max()
    shrunk = 0.25 * X
    for cluster in np.unique(labels):
        shrunk[labels == cluster] += 0.75 * X[labels == cluster].mean(axis=0)
    axes = principal_axes(shrunk, 2).T
    plane: Floats = np.round(X @ axes, 12)  # else collinear columns would show rounding noise
    return plane


def _cells(values: Floats, count: int) -> Array:
    """Cell numbers on an axis that spans the bulk of the values, with a margin."""
    low, high = np.quantile(values, [0.002, 0.998])
    position = (values - (low + high) / 2) / (1.3 * (high - low) or np.ptp(values) or 1.0)
    return np.asarray(np.floor((np.clip(position, -1, 1) + 0.5) * count), np.intp)


def _blur(count: int, sigma: float) -> Floats:
    steps = np.subtract.outer(np.arange(count), np.arange(count)) / sigma
    kernel: Floats = np.where(np.abs(steps) < 4, np.exp(-(steps**2) / 2), 0.0)
    return kernel
