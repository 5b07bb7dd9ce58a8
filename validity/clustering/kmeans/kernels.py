"""The inner loops of K-means, on direct float64 differences; ties go to the lower centre.

Rows are taken LANES at a time, as a tile of shape (columns, LANES).
"""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES, add_squared_gap, if_less, load, splat, store

# Where clusters touch, Lloyd's centres creep for hundreds of steps; momentum cuts that to tens.
_MOMENTUM = 0.85


def nearest_centers(X: Floats, center_sets: Sequence[Floats]) -> Array:
    """Each row's nearest centre in each set, as (sets, rows) int32."""
    labels = np.empty((len(center_sets), len(X)), np.int32)
    if center_sets:
        bounds = np.cumsum([0, *map(len, center_sets)])
        scratch = aligned((X.shape[1], LANES)), aligned((2, LANES))
        _assign(ready(X), ready(np.vstack(center_sets)), bounds, *scratch, labels)
    return labels


@kernel(inline=True)
def _nearest(tile: Floats, centers: Floats, first: int, last: int, out: Floats) -> None:
    """Put the least squared distances in out[0], and the centres, from `first`, in out[1]."""
    least, which = splat(np.inf), splat(0.0)
    for center in range(first, last):
        total = splat(0.0)
        for j in range(centers.shape[1]):
            value = splat(centers[np.uint64(center), j])
            total = add_squared_gap(total, load(tile, j * LANES), value)
        which = if_less(total, least, splat(np.float64(center - first)), which)
        least = if_less(total, least, total, least)
    store(out, 0, least)
    store(out, LANES, which)


@kernel
def _assign(
    X: Floats, centers: Floats, bounds: Array, tile: Floats, out: Floats, labels: Array
) -> None:
    for start in range(0, X.shape[0], LANES):
        width = min(LANES, X.shape[0] - start)
        for lane in range(width):
            for j in range(X.shape[1]):
                tile[j, lane] = X[np.uint64(start + lane), j]
        for candidate in range(labels.shape[0]):
            _nearest(tile, centers, bounds[candidate], bounds[candidate + 1], out)
            for lane in range(width):
                labels[candidate, np.uint64(start + lane)] = np.int32(out[1, lane])


@kernel(fast=True)
def step(
    centers: Floats, sums: Floats, masses: Floats, means: Floats, spherical: bool, bold: bool
) -> float:
    """Move centres to their means, or if `bold` past them while the means keep their direction.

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
        push = _MOMENTUM if bold and agreement > 0.0 else 0.0
        for j in range(centers.shape[1]):
            mean = sums[center, j] / norm
            centers[center, j] = mean + push * (mean - means[center, j])
            means[center, j] = mean
    return gain


@kernel
def reassign(
    X: Floats,
    tiles: Floats,
    weights: Floats,
    centers: Floats,
    labels: Array,
    squared: Floats,
    sizes: Array,
    masses: Floats,
    sums: Floats,
    out: Floats,
) -> int:
    """Give rows to their nearest centres, keeping the clusters' totals; return how many moved."""
    moved = 0
    for t in range(tiles.shape[0]):
        _nearest(tiles[t], centers, 0, centers.shape[0], out)
        store(squared, t * LANES, load(out, 0))
        for lane in range(min(LANES, X.shape[0] - t * LANES)):
            i = np.uint64(t * LANES + lane)
            old, new = labels[i], np.int32(out[1, lane])
            if old != new:
                moved += 1
                labels[i] = new
                sizes[new] += 1
                masses[new] += weights[i]
                for j in range(X.shape[1]):
                    sums[new, j] += weights[i] * X[i, j]
                if old >= 0:
                    sizes[old] -= 1
                    masses[old] -= weights[i]
                    for j in range(X.shape[1]):
                        sums[old, j] -= weights[i] * X[i, j]
    return moved


@kernel
def lloyd(
    X: Floats,
    tiles: Floats,
    weights: Floats,
    centers: Floats,
    labels: Array,
    squared: Floats,
    sizes: Array,
    masses: Floats,
    sums: Floats,
    out: Floats,
    means: Floats,
    spherical: bool,
    tolerance: float,
    max_steps: int,
) -> None:
    """Alternate assignment and steps until a step saves under `tolerance` of the inertia."""
    last, inertia = max_steps < 0, 0.0
    for taken in range(max_steps + centers.shape[0] + 2):
        moved = reassign(X, tiles, weights, centers, labels, squared, sizes, masses, sums, out)
        repaired = False
        for center in range(centers.shape[0]):
            if sizes[center] == 0:  # an empty cluster takes the row that is served worst
                worst = 0
                for i in range(X.shape[0]):
                    if squared[i] > squared[worst]:
                        worst = i
                repaired |= squared[worst] > 0.0
                squared[worst] = masses[center] = 0.0
                for j in range(X.shape[1]):
                    centers[center, j] = X[worst, j]
                    sums[center, j] = 0.0
        if repaired:
            continue
        if last:
            return
        if taken < 3:
            inertia = 0.0
            for i in range(X.shape[0]):
                inertia += weights[i] * squared[i]
        last = moved == 0 or taken >= max_steps or tolerance < 0.0
        if (
            step(centers, sums, masses, means, spherical, taken > 1 and not last)
            <= tolerance * inertia
        ):
            tolerance = -1.0  # one plain step more, so that centres end on their means


@kernel(fast=True)
def bisect(
    X: Floats, weights: Floats, labels: Array, halves: Floats, sums: Floats, masses: Floats
) -> None:
    """One 2-means step inside every cluster: sum its rows by the nearer of its two `halves`."""
    for i in range(X.shape[0]):
        cluster = np.uint64(labels[i])
        side = 0.0
        for j in range(X.shape[1]):
            a, b = halves[cluster, 0, j], halves[cluster, 1, j]
            side += (X[i, j] - 0.5 * (a + b)) * (b - a)
        half = np.uint64(side > 0.0)
        masses[cluster, half] += weights[i]
        for j in range(X.shape[1]):
            sums[cluster, half, j] += weights[i] * X[i, j]
