"""K-means on rows held in memory: seeding, Lloyd's iterations, and moves between counts."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.kmeans import kernels, moves
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import unit_rows


class Fit(NamedTuple):
    """K-means at one count."""

    centers: Floats
    labels: Array
    inertia: float


class Points:
    """Weighted rows, laid out once for many fits, which may run on several threads."""

    def __init__(self, X: Floats, weights: Floats, spherical: bool = False) -> None:
        self._rows = kernels.tiled_rows(X, weights, spherical)
        self.X, self.weights, self.spherical = self._rows.X, self._rows.weights, spherical

    def lloyd(self, start: Floats, tolerance: float, max_steps: int = 300) -> Fit:
        """Return the fit at which a step saves under `tolerance` of the inertia."""
        centers = unit_rows(start) if self.spherical else np.array(start, order="C")
        labels = np.empty(len(self.X), np.int32)
        return Fit(
            centers, labels, kernels.lloyd(self._rows, centers, labels, tolerance, max_steps)
        )

    def assign(self, centers: Floats) -> Fit:
        """Return the fit of these centres. One that gets no row moves to the worst served."""
        return self.lloyd(centers, 0.0, max_steps=-1)

    def seeds(self, count: int, rng: np.random.Generator, trials: int = 4) -> Floats:
        """Return rows by greedy k-means++. The first c seed c clusters, so one run serves all."""
        draws, chosen = np.sort(rng.random((count, trials))), np.empty(count, np.int64)
        draws[0] = rng.random()
        moves.seed(self._rows, draws, self.weights.copy(), chosen)
        return self.X[chosen]

    def split(self, fit: Fit, count: int, rng: np.random.Generator) -> Floats:
        """Return more centres, up to `count`, from halving the clusters that gain most by it."""
        halves, gains = fit.centers[:, None].repeat(2, axis=1), np.empty(len(fit.centers))
        moves.bisect(self._rows, fit.labels, int(rng.random() * 2**30), halves, gains)
        chosen = np.argsort(-gains, kind="stable")[: count - len(gains)]
        centers = np.concatenate([fit.centers, halves[chosen, 1]])
        centers[chosen] = halves[chosen, 0]
        return centers

    def merge(self, fit: Fit, count: int) -> Floats:
        """Return fewer centres, down to `count`, from joining the pairs that cost least."""
        centers = fit.centers.copy()
        masses = np.bincount(fit.labels, self.weights, len(centers)).astype(np.float64) + 1e-300
        moves.merge(centers, masses, count)
        return centers[masses > 0]


def first_least(values: Floats) -> int:
    """Return the position of the first value that ties with the least."""
    return int(np.argmax(values * moves.TIE <= values.min()))
