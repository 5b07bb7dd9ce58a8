"""Nearest centres and Lloyd's iterations.

Distances are taken in float32, on tiles of shape (columns, LANES). A row whose two nearest centres
are too close for float32 to tell apart is measured again, so the labels are those of direct float64
differences, with ties to the lower centre.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core import simd
from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES, add_squared_gap, if_less, load, splat, store

# Where clusters touch, Lloyd's centres creep for hundreds of steps; momentum cuts that to tens.
_MOMENTUM = 0.85
# Coordinates are scaled to this size, at which the tests below neither overflow nor underflow.
_EXTENT, _FAR = 2.0**20, 2.0**100
_ROUNDING = 2.0**-24
# From so many columns, keeping the distances to centres that stay put costs less than they do.
_KEEPING_COLUMNS, _MOST_KEPT = 16, 2**22


class Frame(NamedTuple):
    """The float32 coordinates of x are (x - origin) * scale."""

    origin: Floats
    scale: float

    @classmethod
    def around(cls, X: Floats) -> "Frame":
        origin = X[len(X) // 2].copy()
        extent = max(X.max() - origin.min(), origin.max() - X.min(), 1e-200)
        return cls(origin, float(_EXTENT / extent))


class TiledRows(NamedTuple):
    X: Floats  # (rows, columns)
    weights: Floats
    frame: Frame
    tiles: Array  # (tiles, columns + 1, LANES) float32: the coordinates, then their squared length
    spherical: bool  # whether centres are scaled to length one


class Clusters(NamedTuple):
    """The state of one run of Lloyd's iterations."""

    centers: Floats  # (c, columns)
    labels: Array  # (rows,), -1 at first
    sizes: Array  # (c,): each cluster's number of rows
    masses: Floats  # (c,): its weight
    sums: Floats  # (c, columns): its weighted sum of rows
    means: Floats  # (c, columns), at the last step
    squared: Floats  # (rows,): to the own centre


class Scratch(NamedTuple):
    centers: Array  # (c, columns) float32
    stale: Array  # (c,): the numbers of the centres that have moved
    distances: Array  # (tiles or 1, c, LANES) float32: kept for each tile if columns are many
    nearest: Array  # (LANES,) float32


@kernel
def new_scratch(c: int, n_columns: int, n_tiles: int) -> Scratch:
    """Return room for c centres, whose vectors begin on a cache line."""
    memory = np.zeros((n_tiles * c + 2) * LANES, np.float32)
    vectors = memory[-np.int64(memory.ctypes.data) % 64 // 4 :]
    distances = vectors[LANES : (n_tiles * c + 1) * LANES].reshape((n_tiles, c, LANES))
    centers = np.full((c, n_columns), np.nan, np.float32)
    return Scratch(centers, np.arange(c), distances, vectors[:LANES])


def nearest_centers(X: Floats, center_sets: Sequence[Floats]) -> Array:
    """Return each row's nearest centre in each set, as (sets, rows) int32."""
    labels = np.empty((len(center_sets), len(X)), np.int32)
    if center_sets:
        centers, bounds = ready(np.vstack(center_sets)), np.cumsum([0, *map(len, center_sets)])
        tile = aligned((X.shape[1] + 1, LANES), np.float32)
        _label(ready(X), centers, bounds, Frame.around(centers), tile, labels)
    return labels


def tiled_rows(X: Floats, weights: Floats, spherical: bool) -> TiledRows:
    """Return the rows laid out for `lloyd`."""
    tiles = aligned((-(-len(X) // LANES), X.shape[1] + 1, LANES), np.float32)
    rows = TiledRows(ready(X), ready(weights), Frame.around(X), tiles, bool(spherical))
    _fill_tiles(rows)
    return rows


@kernel
def _fill_tile(X: Floats, start: int, frame: Frame, tile: Array) -> None:
    """Lay out the rows from `start` on. Lanes past the last row repeat it."""
    origin, scale = frame
    for lane in range(LANES):
        i = np.uint64(min(start + lane, len(X) - 1))
        for j in range(X.shape[1]):
            tile[j, lane] = (X[i, j] - origin[j]) * scale
    zero = total = splat(np.float32(0))
    for j in range(X.shape[1]):
        total = add_squared_gap(total, load(tile, j * LANES), zero)
    store(tile, X.shape[1] * LANES, total)


@kernel
def _fill_tiles(rows: TiledRows) -> None:
    for t in range(len(rows.tiles)):
        _fill_tile(rows.X, t * LANES, rows.frame, rows.tiles[t])


@kernel
def round_centers(centers: Floats, frame: Frame, scratch: Scratch) -> int:
    """Put the centres in `scratch`, list those that differ from what it held, and count them."""
    origin, scale = frame
    rounded, count = scratch.centers, 0
    for center in range(len(centers)):
        has_moved = False
        for j in range(centers.shape[1]):
            value = np.float32((centers[center, j] - origin[j]) * scale)
            has_moved |= value != rounded[center, j]
            rounded[center, j] = value
        scratch.stale[count] = center
        count += has_moved
    return count


@kernel(inline=True)
def tile_distances(tile: Array, centers: Array, listed: Array, count: int, out: Array) -> None:
    """Set out[centre] to the squared distances from the first `count` of the `listed` centres."""
    for slot in range(0, count, 4):  # four running sums keep the processor's pipelines full
        a, b = np.uint64(listed[slot]), np.uint64(listed[min(slot + 1, count - 1)])
        c = np.uint64(listed[min(slot + 2, count - 1)])
        d = np.uint64(listed[min(slot + 3, count - 1)])
        to_a = to_b = to_c = to_d = splat(np.float32(0))
        for j in range(centers.shape[1]):
            values = load(tile, j * LANES)
            to_a = add_squared_gap(to_a, values, splat(centers[a, j]))
            to_b = add_squared_gap(to_b, values, splat(centers[b, j]))
            to_c = add_squared_gap(to_c, values, splat(centers[c, j]))
            to_d = add_squared_gap(to_d, values, splat(centers[d, j]))
        store(out, np.int64(a) * LANES, to_a)
        store(out, np.int64(b) * LANES, to_b)
        store(out, np.int64(c) * LANES, to_c)
        store(out, np.int64(d) * LANES, to_d)


@kernel(inline=True)
def _nearest(tile: Array, distances: Array, first: int, last: int, out: Array) -> int:
    """Put each lane's nearest centre, from `first`, in `out`. Returns a bit for each unsure lane.

    Rounding moves a distance D by at most u (2 |x| + (columns / 2 + 3) D), for a row x.
    """
    n_columns, zero = len(tile) - 1, splat(np.float32(0))
    least, second, which = splat(np.float32(_FAR)), splat(np.float32(_FAR)), zero
    for center in range(first, last):
        squared = load(distances, center * LANES)
        which = if_less(squared, least, splat(np.float32(center - first)), which)
        least, greater = simd.in_order(least, squared)
        second = simd.in_order(second, greater)[0]
    store(out, 0, which)
    shrunk = simd.times(second, splat(np.float32(1 - _ROUNDING * (2 * n_columns + 16))))
    lead = simd.in_order(simd.subtract(shrunk, least), zero)[1]
    doubt = simd.times(load(tile, n_columns * LANES), splat(np.float32((10 * _ROUNDING) ** 2)))
    unsure: int = simd.at_most(simd.times(lead, lead), simd.times(doubt, second))
    return unsure


@kernel
def _nearest_exactly(X: Floats, i: int, centers: Floats, first: int, last: int) -> int:
    least, which = np.inf, 0
    for center in range(first, last):
        total = 0.0
        for j in range(X.shape[1]):
            total += (X[i, j] - centers[center, j]) ** 2
        if total < least:
            least, which = total, center - first
    return which


@kernel
def _label(
    X: Floats,
    centers: Floats,
    bounds: Array,
    frame: Frame,
    tile: Array,
    labels: Array,
) -> None:
    scratch = new_scratch(len(centers), X.shape[1], 1)
    rounded, listed, distances, nearest = scratch
    round_centers(centers, frame, scratch)
    for start in range(0, len(X), LANES):
        width = min(LANES, len(X) - start)
        _fill_tile(X, start, frame, tile)
        tile_distances(tile, rounded, listed, len(centers), distances)
        for each in range(len(labels)):
            first, last = bounds[each], bounds[each + 1]
            unsure = _nearest(tile, distances, first, last, nearest)
            for lane in range(width):
                labels[each, np.uint64(start + lane)] = np.int32(nearest[lane])
            for lane in range(width if unsure else 0):
                if unsure >> lane & 1:
                    i = start + lane
                    labels[each, i] = _nearest_exactly(X, i, centers, first, last)


@kernel(fast=True)
def step(
    centers: Floats,
    sums: Floats,
    masses: Floats,
    means: Floats,
    spherical: bool,
    with_momentum: bool,
) -> float:
    """Move centres to their means, or `with_momentum` past them while they keep going.

    `means` holds the last step's. Returns the inertia that moving to the means saves.
    """
    gain = 0.0
    for center in range(centers.shape[0]):
        norm = masses[center]
        if spherical:
            norm = 0.0
            for j in range(centers.shape[1]):
                norm += sums[center, j] * sums[center, j]
            norm = np.sqrt(norm)
        if norm <= 0.0:
            continue
        agreement = 0.0
        for j in range(centers.shape[1]):
            mean = sums[center, j] / norm
            shift = mean - centers[center, j]
            agreement += shift * (mean - means[center, j])
            gain += masses[center] * shift * shift
        push = _MOMENTUM if with_momentum and agreement > 0.0 else 0.0
        for j in range(centers.shape[1]):
            mean = sums[center, j] / norm
            centers[center, j] = mean + push * (mean - means[center, j])
            means[center, j] = mean
    return gain


@kernel
def _reassign(rows: TiledRows, clusters: Clusters, scratch: Scratch) -> int:
    """Give rows to their nearest centres, keeping the clusters' totals; return how many moved."""
    X, weights, frame, tiles, _ = rows
    centers, labels, sizes, masses, sums, _, _ = clusters
    rounded, stale, distances, nearest = scratch
    is_kept = len(distances) == len(tiles)
    if not is_kept:
        rounded[:, 0] = np.nan
    n_stale, moved = round_centers(centers, frame, scratch), 0
    for t in range(len(tiles)):
        tile, known = tiles[t], distances[t if is_kept else 0]
        tile_distances(tile, rounded, stale, n_stale, known)
        unsure = _nearest(tile, known, 0, len(centers), nearest)
        width, changes = min(LANES, len(X) - t * LANES), unsure
        for lane in range(width):
            changes |= labels[np.uint64(t * LANES + lane)] != np.int32(nearest[lane])
        for lane in range(width if changes else 0):
            i = np.uint64(t * LANES + lane)
            old, new = np.int64(labels[i]), np.int64(nearest[lane])
            if unsure >> lane & 1:
                new = np.int64(_nearest_exactly(X, t * LANES + lane, centers, 0, len(centers)))
            if old == new:
                continue
            moved += 1
            labels[i], weight = new, weights[i]
            sizes[new] += 1
            masses[new] += weight
            for j in range(X.shape[1]):
                sums[np.uint64(new), j] += weight * X[i, j]
            if old >= 0:
                sizes[old] -= 1
                masses[old] -= weight
                for j in range(X.shape[1]):
                    sums[np.uint64(old), j] -= weight * X[i, j]
    return moved


@kernel(fast=True)
def _inertia(rows: TiledRows, clusters: Clusters) -> float:
    """Fill `clusters.squared`, and return its weighted sum."""
    X, centers, labels, inertia = rows.X, clusters.centers, clusters.labels, 0.0
    for i in range(len(X)):
        own, total = np.uint64(labels[i]), 0.0
        for j in range(X.shape[1]):
            total += (X[i, j] - centers[own, j]) ** 2
        clusters.squared[i] = total
        inertia += rows.weights[i] * total
    return inertia


@kernel
def _fill_empty(rows: TiledRows, clusters: Clusters) -> bool:
    """Give each empty cluster the row that is served worst. Returns whether that helped any."""
    sizes, masses, squared = clusters.sizes, clusters.masses, clusters.squared
    is_measured = has_helped = False
    for center in range(len(sizes)):
        if sizes[center] == 0:
            if not is_measured:
                _inertia(rows, clusters)
            worst, is_measured = 0, True
            for i in range(len(squared)):
                if squared[i] > squared[worst]:
                    worst = i
            has_helped |= squared[worst] > 0.0
            squared[worst] = masses[center] = 0.0
            for j in range(rows.X.shape[1]):
                clusters.centers[center, j] = rows.X[worst, j]
                clusters.sums[center, j] = 0.0
    return has_helped


@kernel
def lloyd(
    rows: TiledRows, centers: Floats, labels: Array, tolerance: float, max_steps: int
) -> float:
    """Move `centers` and fill `labels`, until a step saves under `tolerance` of the inertia.

    Returns the inertia. With negative `max_steps` it only assigns.
    """
    n, (c, d) = len(labels), centers.shape
    masses, sums, means = np.zeros(c), np.zeros((c, d)), np.zeros((c, d))
    labels[:] = -1
    clusters = Clusters(centers, labels, np.zeros(c, np.int64), masses, sums, means, np.zeros(n))
    keeps = d >= _KEEPING_COLUMNS and n * c <= _MOST_KEPT and max_steps > 0
    scratch = new_scratch(c, d, len(rows.tiles) if keeps else 1)
    is_last, is_near, least_gain = max_steps < 0, False, -1.0
    for taken in range(max_steps + len(centers) + 2):
        moved = _reassign(rows, clusters, scratch)
        if _fill_empty(rows, clusters):
            continue
        if is_last:
            break
        if taken and least_gain < 0.0:
            least_gain = tolerance * _inertia(rows, clusters)
        # The last step is a plain one, so that centres end on their means.
        is_last = is_near or moved == 0 or taken >= max_steps
        with_momentum = taken > 1 and not is_last
        is_near = step(centers, sums, masses, means, rows.spherical, with_momentum) <= least_gain
    return _inertia(rows, clusters)
