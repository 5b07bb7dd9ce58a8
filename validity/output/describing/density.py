"""The clusters as a smoothed density on a plane: a picture that shows no single row."""

from dataclasses import dataclass

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.projection import principal_axes
from prefect_kscout.validity.output.describing.moments import Moments
from prefect_kscout.validity.output.describing.summaries import small_clusters
from prefect_kscout.validity.output.predicting.kernels import distances_to_point

_SHAPE = (306, 600)
_BANDS = 5
_FEWEST_ROWS = 30
# A row adds at most 1 to a cell, so nothing shows unless three or more lie close together.
_THRESHOLD = 2.1
_REACH = 4  # of a row's blur, in standard deviations
_FITTED_CELLS = 2**21  # of the rows that choose the plane
_FAR = 3  # from the large clusters, in radii of all of those together

_Window = tuple[slice, slice]  # of the grid: rows, columns


@dataclass(frozen=True, eq=False)
class Density:
    """Grids with the bottom row first. One column gives curves: `levels` has a row per cluster."""

    owners: Array  # the commonest cluster in each cell
    levels: Floats  # smoothed row counts, zero where too few
    peaks: dict[int, tuple[int, int]]  # the (x, y) cell for each visible cluster's label
    n_columns: int
    n_rows: int
    far_clusters: list[int]  # small ones that are left out, since they would squeeze the others

    def shades(self) -> Floats:
        """Bands from 0 to 1, on a log scale so that sparse clusters show beside dense ones."""
        logs = np.log(np.maximum(self.levels / _THRESHOLD, 1))
        shades: Floats = np.ceil(_BANDS * logs / (logs.max() or 1.0)) / _BANDS
        return shades


def estimate_density(X: Floats, labels: Array) -> Density | None:
    """None if the rows are too few, or too alike, for a picture."""
    n_rows = len(X)
    if far := _far_clusters(X, labels):
        near = ~np.isin(labels, far)
        X, labels = X[near], labels[near]
    if len(X) < _FEWEST_ROWS or not np.ptp(X, axis=0).any():
        return None
    plane = _project(X, labels) if X.shape[1] > 2 else X
    flat = X.shape[1] == 1
    height, width = (1, _SHAPE[1]) if flat else _SHAPE
    x = _cells(plane[:, 0], width)
    y = np.zeros_like(x) if flat else _cells(plane[:, 1], height)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    sigma = max(3.0, 110 * len(X) ** -0.36)

    best, total = np.zeros((2, height, width))
    owners, curves = np.zeros((height, width), np.int32), np.zeros((labels.max() + 1, width))
    peaks, windows = {}, {}
    for cluster in np.unique(labels[inside]).tolist():
        mine = inside & (labels == cluster)
        window, level = _smoothed(y[mine], x[mine], (height, width), sigma)
        np.copyto(owners[window], cluster, where=level > best[window])
        np.maximum(best[window], level, out=best[window])
        total[window] += level
        curves[cluster, window[1]] = level[0]
        if level.max() >= _THRESHOLD:
            peaks[cluster], windows[cluster] = _highest_cell(level, window), window
    if not peaks:
        return None
    # A cut cluster is densest at its border, so its label goes where it leads the others most.
    lead = np.where(best >= _THRESHOLD, 2 * best - total, 0.0)
    for cluster, window in windows.items():
        if (own := lead[window] * (owners[window] == cluster)).max() > 0:
            peaks[cluster] = _highest_cell(own, window)
    levels = curves if flat else total
    levels = np.where(levels >= _THRESHOLD, levels, 0.0)
    return Density(owners, levels, peaks, X.shape[1], n_rows, far)


def _far_clusters(X: Floats, labels: Array) -> list[int]:
    """Return the small clusters that lie far from the large ones, if there are several of those."""
    sizes = np.bincount(labels)
    small = small_clusters(sizes)
    if not sizes[small].any() or np.count_nonzero(~small) < 2:
        return []
    centroids = Moments.of(X, labels, None, len(sizes)).means
    middle = np.average(centroids[~small], axis=0, weights=sizes[~small])
    radius = np.quantile(distances_to_point(X, middle)[~small[labels]], 0.99)
    is_far = small & (sizes > 0) & (distances_to_point(centroids, middle) > _FAR * radius)
    return [int(each) for each in np.flatnonzero(is_far)]


def _smoothed(y: Array, x: Array, shape: tuple[int, int], sigma: float) -> tuple[_Window, Floats]:
    """Return the part of the grid that rows in these cells reach, and their smoothed count."""
    (rows, row_of), (columns, column_of) = (np.unique(each, return_inverse=True) for each in (y, x))
    counts = np.bincount(row_of * len(columns) + column_of, minlength=len(rows) * len(columns))
    (ys, down), (xs, across) = _blur(rows, shape[0], sigma), _blur(columns, shape[1], sigma)
    return (ys, xs), down.T @ (counts.reshape(len(rows), -1) @ across)


def _highest_cell(part: Floats, window: _Window) -> tuple[int, int]:
    y, x = divmod(int(part.argmax()), part.shape[1])
    return window[1].start + x, window[0].start + y


def _project(X: Floats, labels: Array) -> Floats:
    """The two principal components after each cluster is shrunk, so that gaps count most."""
    mean, step = X.mean(axis=0), -(-X.size // _FITTED_CELLS)
    shrunk = X[::step] + 3 * Moments.of(X, labels, None, labels.max() + 1).means[labels[::step]]
    shrunk -= 4 * mean
    axes = principal_axes(shrunk, 2).T
    plane = X @ axes - mean @ axes
    plane /= np.abs(plane).max() or 1.0
    rounded: Floats = np.round(plane, 9)  # else collinear columns would show rounding noise
    return rounded


def _cells(values: Floats, count: int) -> Array:
    """Cell numbers on an axis that spans the bulk of the values, with a margin."""
    low, high = np.quantile(values, [0.002, 0.998])
    position = (values - (low + high) / 2) / (1.3 * (high - low) or np.ptp(values) or 1.0)
    return np.asarray(np.floor((np.clip(position, -1, 1) + 0.5) * count), np.intp)


def _blur(cells: Array, count: int, sigma: float) -> tuple[slice, Floats]:
    """Return the span of an axis that these ascending cells reach, and (cells, span) weights."""
    steps = np.arange(count) / sigma
    bell = np.where(steps < _REACH, np.exp(-(steps**2) / 2), 0.0)
    reach = int(_REACH * sigma)
    span = slice(max(int(cells[0]) - reach, 0), min(int(cells[-1]) + reach + 1, count))
    return span, bell[np.abs(cells[:, None] - np.arange(span.start, span.stop))]
