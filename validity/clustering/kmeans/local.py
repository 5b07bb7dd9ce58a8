"""K-means on rows held in memory: seeding, Lloyd's iterations, and moves between counts."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.kmeans import kernels
from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.simd import LANES
from prefect_kscout.validity.core.tiles import squared_distances, tiled

# Inertias this close are a tie, so that rounding, which differs with the units, decides nothing.
TIE = 1 - 1e-9


class Fit(NamedTuple):
    centers: Floats
    labels: Array
    inertia: float


class Points:
    """Weighted rows, laid out once for many fits."""

    def __init__(self, X: Floats, weights: Floats, spherical: bool = False) -> None:
        self.X, self.weights, self.spherical = ready(X), ready(weights), bool(spherical)
        self.tiles = tiled(self.X)
        self.padded = len(self.tiles) * LANES
        self.scratch = aligned((2, LANES))

    def lloyd(self, start: Floats, tolerance: float, max_steps: int = 300) -> Fit:
        centers = unit_rows(start) if self.spherical else np.array(start, order="C")
        n, c = len(self.X), len(centers)
        labels, squared = np.full(n, -1, np.int32), np.empty(self.padded)
        totals = np.zeros(c, np.int64), np.zeros(c), np.zeros_like(centers)
        kernels.lloyd(
            *(self.X, self.tiles, self.weights, centers, labels, squared, *totals),
            *(self.scratch, np.zeros_like(centers), self.spherical, tolerance, max_steps),
        )
        return Fit(centers, labels, float(self.weights @ squared[:n]))

    def assign(self, centers: Floats) -> Fit:
        return self.lloyd(centers, 0.0, max_steps=-1)

    def means(self, fit: Fit) -> Floats:
        """The means of these rows under labels that were found in another view of them."""
        members = (fit.labels == np.arange(len(fit.centers))[:, None]) * self.weights
        means: Floats = members @ self.X / np.maximum(members.sum(axis=1, keepdims=True), 1e-300)
        return means

    def squared_distances(self, points: Floats) -> Floats:
        out = np.empty((len(points), self.padded))
        squared_distances(self.tiles, ready(points), out)
        return out[:, : len(self.X)]

    def seeds(self, count: int, rng: np.random.Generator, trials: int = 4) -> Floats:
        """Greedy k-means++. Its first c rows are a seeding for c, so one run serves a sweep."""
        chosen = list(draw(self.weights, 1, rng))
        nearest = self.squared_distances(self.X[chosen])[0]
        while len(chosen) < count:
            tried = draw(self.weights * nearest, trials, rng)
            after = np.minimum(self.squared_distances(self.X[tried]), nearest)
            best = first_least(after @ self.weights)
            chosen.append(tried[best])
            nearest = after[best]
        return self.X[chosen]

    def split(self, fit: Fit, count: int, rng: np.random.Generator) -> Floats:
        """More centres, up to `count`, from halving the clusters that gain most by it."""
        c, d = fit.centers.shape
        member = np.zeros(c, np.int64)
        order = rng.permutation(len(self.X))
        member[fit.labels[order]] = order
        offset = self.X[member] - fit.centers
        halves = np.stack([fit.centers - offset, fit.centers + offset], axis=1)
        for _ in range(3):
            sums, masses = np.zeros((c, 2, d)), np.zeros((c, 2))
            kernels.bisect(self.X, self.weights, fit.labels, halves, sums, masses)
            np.divide(sums, masses[:, :, None], out=halves, where=masses[:, :, None] > 0)
        gaps = np.square(halves[:, 0] - halves[:, 1]).sum(axis=1)
        gains = gaps * masses.prod(axis=1) / np.maximum(masses.sum(axis=1), 1e-300)
        chosen = np.argsort(-gains, kind="stable")[: count - c]
        centers = fit.centers.copy()
        centers[chosen] = halves[chosen, 0]
        return np.vstack([centers, halves[chosen, 1]])

    def merge(self, fit: Fit, count: int) -> Floats:
        """Fewer centres, down to `count`, from joining the pairs that cost least (Ward)."""
        centers = fit.centers.copy()
        masses = ready(np.bincount(fit.labels, self.weights, len(centers)) + 1e-300)
        while len(centers) > count:
            gaps = Points(centers, masses, False).squared_distances(centers)
            costs = gaps / np.add.outer(1 / masses, 1 / masses)
            np.fill_diagonal(costs, np.inf)
            a, b = divmod(first_least(costs.ravel()), len(centers))
            masses[a] += masses[b]
            centers[a] += (centers[b] - centers[a]) * masses[b] / masses[a]
            centers, masses = np.delete(centers, b, axis=0), np.delete(masses, b)
        return centers


def draw(weights: Floats, count: int, rng: np.random.Generator) -> Array:
    """Row numbers, with replacement and in proportion to `weights`."""
    running = np.cumsum(weights)
    return np.asarray(np.searchsorted(running[:-1], rng.random(count) * running[-1], "right"))


def first_least(values: Floats) -> int:
    return int(np.argmax(values * TIE <= values.min()))
