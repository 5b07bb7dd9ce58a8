"""Each cluster's most typical rows: those nearest its centre."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import to_working_space

TYPICAL_ROWS = 5  # for each cluster
_PROBE = 64  # every so many rows bound the distance of the typical ones


class Nearest(NamedTuple):
    """Candidates for the typical rows, with an entry for each."""

    clusters: Array
    n_missing: Array
    distances: Floats  # squared, to the cluster's centre
    rows: Array  # their numbers

    @classmethod
    def of(cls, originals: Array, clusters: Array, distances: Floats, rows: Array) -> "Nearest":
        """Return the typical ones among these rows, by cluster and then most typical first."""
        missing = np.isnan(originals)
        n_missing = missing.sum(axis=1) if missing.any() else np.zeros(len(rows), int)
        every = cls(clusters, n_missing, distances, rows)
        # Sorting all the rows would cost more than labelling them.
        probe = every._take(slice(None, None, _PROBE))._best()
        last = probe._take((_places(probe.clusters) == TYPICAL_ROWS - 1) & (probe.n_missing == 0))
        bounds = np.full(clusters.max(initial=0) + 1, np.inf)
        bounds[last.clusters] = last.distances
        return every._take(np.flatnonzero(distances <= bounds[clusters]))._best()

    def merged(self, other: "Nearest") -> "Nearest":
        return Nearest(*map(np.append, self, other))._best()

    def by_cluster(self, n_clusters: int) -> list[Array]:
        """Return each cluster's row numbers, most typical first."""
        return np.split(self.rows, np.searchsorted(self.clusters, np.arange(1, n_clusters)))

    def _best(self) -> "Nearest":
        """Complete rows come first, since a filled cell is no evidence; ties go to the earlier."""
        order = np.lexsort((self.rows, self.distances, self.n_missing, self.clusters))
        return self._take(order[_places(self.clusters[order]) < TYPICAL_ROWS])

    def _take(self, which: Array | slice) -> "Nearest":
        return Nearest(*(each[which] for each in self))


def squares_to_centers(model: Model, features: Array, centers: Floats, at: Array) -> Floats:
    """Return each row's squared distance to `centers[at]`, which are in the working space."""
    offsets = centers.take(at, axis=0)
    offsets -= to_working_space(features, model.origin, model.metric)
    squares: Floats = np.einsum("ij,ij->i", offsets, offsets)
    return squares


def _places(clusters: Array) -> Array:
    """Each entry's position within its cluster, if the clusters are sorted."""
    return np.arange(len(clusters)) - np.searchsorted(clusters, clusters)
