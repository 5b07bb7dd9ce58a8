"""K-means on rows held in memory: seeding, Lloyd's iterations, and moves between counts."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.kmeans import kernels, moves
from prefect_kscout.validity.clustering.kmeans.kernels import Clusters, Scratch
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import unit_rows

# From so many columns, keeping the distances to centres that stay put costs less than they do.
_KEEPING_COLUMNS, _MOST_KEPT = 16, 2**22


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
        n, (c, d) = len(self.X), centers.shape
        clusters = Clusters(
            centers=centers,
            labels=np.full(n, -1, np.int32),
            sizes=np.zeros(c, np.int64),
            masses=np.zeros(c),
            sums=np.zeros((c, d)),
            means=np.zeros((c, d)),
            squared=np.empty(n),
        )
        keeps = d >= _KEEPING_COLUMNS and n * c <= _MOST_KEPT and max_steps > 0
        scratch = Scratch.of(c, d, len(self._rows.tiles) if keeps else 1)
        inertia = kernels.lloyd(self._rows, clusters, scratch, tolerance, max_steps)
        return Fit(centers, clusters.labels, inertia)

    def assign(self, centers: Floats) -> Fit:
        """Return the fit of these centres. One that gets no row moves to the worst served."""
        return self.lloyd(centers, 0.0, max_steps=-1)

    def seeds(self, count: int, rng: np.random.Generator, trials: int = 4) -> Floats:
        """Return rows by greedy k-means++. The first c seed c clusters, so one run serves all."""
        draws, chosen = np.sort(rng.random((count, trials))), np.empty(count, np.int64)
        draws[0] = rng.random()
        scratch = Scratch.of(trials, self.X.shape[1], len(self._rows.tiles))
        moves.seed(self._rows, draws, scratch, self.weights.copy(), chosen)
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
