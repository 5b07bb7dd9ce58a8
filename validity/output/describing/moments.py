"""Each cluster's mean and scatter in each column, as partials that merge."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.output.describing.profile import Profile


class Moments(NamedTuple):
    """Of the cells that are not NaN."""

    masses: Floats  # (clusters, columns)
    means: Floats  # (clusters, columns), arbitrary where there is no mass
    scatter: Floats  # (clusters, columns): the sum of squares about the mean
    whole: Floats  # (clusters,): the mass of all the rows

    @classmethod
    def of(cls, X: Floats, labels: Array, weights: Floats | None, n_clusters: int) -> "Moments":
        """Return the moments of X, (rows, columns), whose `labels` count from 0."""
        masses, means, scatter = np.zeros((3, n_clusters, X.shape[1]))
        moments, pivots = cls(masses, means, scatter, np.zeros(n_clusters)), np.zeros(X.shape[1])
        weights = np.empty(0) if weights is None else ready(weights)
        _accumulate(ready(X), ready(labels, np.int32), weights, pivots, moments)
        np.add(means, pivots, out=means)
        return moments

    def merged(self, other: "Moments") -> "Moments":
        masses = self.masses + other.masses
        share = other.masses / np.where(masses > 0, masses, 1.0)
        step = other.means - self.means
        means = np.where(self.masses > 0, self.means + share * step, other.means)
        scatter = self.scatter + other.scatter + self.masses * share * step**2
        return Moments(masses, means, scatter, self.whole + other.whole)

    def profile(self) -> Profile:
        total = self.masses.sum(axis=0)
        shares = self.masses / np.where(total > 0, total, 1.0)
        pivot = np.take_along_axis(self.means, shares.argmax(axis=0)[None], axis=0)[0]
        overall = pivot + (shares * (self.means - pivot)).sum(axis=0)
        within = self.scatter.sum(axis=0) / np.where(total > 0, total, 1.0)
        spread = np.sqrt(within + (shares * (self.means - overall) ** 2).sum(axis=0))
        means = np.where(self.masses > 0, self.means, np.nan)
        whole = self.whole[:, None]
        present = (
            self.masses / np.where(whole > 0, whole, 1.0) if (self.masses < whole).any() else None
        )
        return Profile(means, np.where(total > 0, overall, np.nan), spread, present=present)


@kernel
def _accumulate(X: Floats, labels: Array, weights: Floats, pivots: Floats, out: Moments) -> None:
    """Sum about each column's first value, its pivot, so that a large offset costs no digits.

    The means are left relative to the pivots. Empty `weights` stand for ones.
    """
    masses, means, scatter, whole = out
    for j in range(X.shape[1]):
        for i in range(len(X)):
            if not np.isnan(X[i, j]):
                pivots[j] = X[i, j]
                break
    for i in range(len(X)):
        k, weight = np.uint64(labels[i]), weights[i] if len(weights) else 1.0
        whole[k] += weight
        for j in range(X.shape[1]):
            value = X[i, j] - pivots[j]
            masses[k, j] += 0.0 if np.isnan(value) else weight
            means[k, j] += 0.0 if np.isnan(value) else weight * value
    for cluster in range(len(means)):
        for j in range(X.shape[1]):
            means[cluster, j] /= masses[cluster, j] or 1.0
    for i in range(len(X)):
        k, weight = np.uint64(labels[i]), weights[i] if len(weights) else 1.0
        for j in range(X.shape[1]):
            gap = X[i, j] - pivots[j] - means[k, j]
            scatter[k, j] += 0.0 if np.isnan(gap) else weight * gap**2
