"""Kernels that make starting centres: from nothing, from fewer centres, or from more."""

import numpy as np

from prefect_kscout.validity.clustering.kmeans.kernels import (
    TiledRows,
    new_scratch,
    round_centers,
    tile_distances,
)
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES

# Costs this close are a tie, so that rounding, which differs with the units, decides nothing.
TIE = 1 - 1e-9


@kernel(fast=True)
def seed(rows: TiledRows, draws: Floats, costs: Floats, chosen: Array) -> None:
    """Fill `chosen` with row numbers by greedy k-means++.

    `draws` is (len(chosen), trials), uniform from 0 to 1 and ascending in each row.
    `costs` starts as the weights and ends as weight x squared distance.
    """
    X, weights, frame, tiles, _ = rows
    trials = draws.shape[1]
    scratch = new_scratch(trials, X.shape[1], len(tiles))
    rounded, listed, distances, _ = scratch
    tried, points = np.empty(trials, np.int64), np.empty((trials, X.shape[1]))
    for place in range(len(chosen)):
        total, running, i = 0.0, 0.0, -1
        for cost in costs:
            total += cost
        for trial in range(trials):
            while i < 0 or (i < len(X) - 1 and running <= draws[place, trial] * total):
                i += 1
                running += costs[i]
            tried[trial] = i
            for j in range(X.shape[1]):
                points[trial, j] = X[i, j]
        if not place:
            costs[:] = 1e300
        n_stale = round_centers(points, frame, scratch)
        for t in range(len(tiles)):
            tile_distances(tiles[t], rounded, listed, n_stale, distances[t])
        least, best = np.inf, 0
        for trial in range(trials if place else 1):
            total = 0.0
            for t in range(len(tiles)):
                for lane in range(min(LANES, len(X) - t * LANES)):
                    row = np.uint64(t * LANES + lane)
                    total += min(costs[row], weights[row] * distances[t, trial, lane])
            if total < least * TIE:
                least, best = total, trial
        chosen[place] = tried[best]
        for t in range(len(tiles)):
            for lane in range(min(LANES, len(X) - t * LANES)):
                row = np.uint64(t * LANES + lane)
                costs[row] = min(costs[row], weights[row] * distances[t, best, lane])


@kernel(fast=True)
def bisect(rows: TiledRows, labels: Array, salt: int, halves: Floats, gains: Floats) -> None:
    """Run 2-means inside every cluster, and fill `gains` with the inertia that each split saves.

    `halves` is (c, 2, columns) and starts with both at the centre. `salt` picks a direction.
    """
    X, weights, (c, _, n_columns) = rows.X, rows.weights, halves.shape
    members, ranks = np.zeros(c, np.int64), np.zeros(c, np.int64)
    for i in range(len(X)):
        rank = (i + salt) * 2654435761 % 2**32  # Knuth's multiplicative hash
        if rank >= ranks[labels[i]]:
            members[labels[i]], ranks[labels[i]] = i, rank
    for cluster in range(c):
        for j in range(n_columns):
            halves[cluster, 1, j] = X[members[cluster], j]
            halves[cluster, 0, j] = 2 * halves[cluster, 0, j] - halves[cluster, 1, j]
    for _ in range(3):
        sums, masses = np.zeros(halves.shape), np.zeros((c, 2))
        for i in range(len(X)):
            own, side = np.uint64(labels[i]), 0.0
            for j in range(n_columns):
                a, b = halves[own, 0, j], halves[own, 1, j]
                side += (X[i, j] - 0.5 * (a + b)) * (b - a)
            half = np.uint64(side > 0.0)
            masses[own, half] += weights[i]
            for j in range(n_columns):
                sums[own, half, j] += weights[i] * X[i, j]
        for cluster in range(c):
            first, second, gap = masses[cluster, 0], masses[cluster, 1], 0.0
            for j in range(n_columns):
                if first > 0.0:
                    halves[cluster, 0, j] = sums[cluster, 0, j] / first
                if second > 0.0:
                    halves[cluster, 1, j] = sums[cluster, 1, j] / second
                gap += (halves[cluster, 0, j] - halves[cluster, 1, j]) ** 2
            gains[cluster] = gap * first * second / max(first + second, 1e-300)


@kernel(fast=True)
def merge(centers: Floats, masses: Floats, count: int) -> None:
    """Join the pairs that cost least (Ward) until `count` are left. The others' masses become 0."""
    c = len(centers)
    costs, changed = np.empty((c, c)), -1
    for _ in range(c - count):
        least, kept, gone = np.inf, 0, 0
        for a in range(c):
            for b in range(a + 1, c if masses[a] > 0.0 else 0):
                if masses[b] == 0.0:
                    continue
                if changed < 0 or changed in (a, b):
                    gap = 0.0
                    for j in range(centers.shape[1]):
                        gap += (centers[a, j] - centers[b, j]) ** 2
                    costs[a, b] = gap / (1 / masses[a] + 1 / masses[b])
                if costs[a, b] < least * TIE:
                    least, kept, gone = costs[a, b], a, b
        masses[kept] += masses[gone]
        for j in range(centers.shape[1]):
            centers[kept, j] += (centers[gone, j] - centers[kept, j]) * masses[gone] / masses[kept]
        masses[gone], changed = 0.0, kept
