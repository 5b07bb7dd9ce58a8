"""Each cluster's most typical rows: those nearest its centre."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel

TYPICAL_ROWS = 5  # for each cluster


class TypicalRows(NamedTuple):
    """An entry for each row, by cluster and then most typical first.

    Complete rows come first, since a filled cell is no evidence. Ties go to the earlier row.
    """

    clusters: Array
    n_missing: Array
    distances: Floats  # to the cluster's centre
    rows: Array  # their numbers

    @classmethod
    def among(
        cls, originals: Array, clusters: Array, distances: Floats, weights: Floats | None = None
    ) -> "TypicalRows":
        """Return the typical ones of these rows, which are numbered from 0. None has weight 0."""
        if weights is not None:
            distances = np.where(weights > 0, distances, np.inf)
        shape = clusters.max(initial=0) + 1, TYPICAL_ROWS
        rows, n_missing = np.full(shape, -1), np.full(shape, originals.shape[1] + 1)
        _keep_best(ready(originals), ready(clusters, np.int32), ready(distances), rows, n_missing)
        rows, n_missing = rows[rows >= 0], n_missing[rows >= 0]
        return cls(clusters[rows], n_missing, distances[rows], rows)

    def merged(self, other: "TypicalRows") -> "TypicalRows":
        both = TypicalRows(*map(np.concatenate, zip(self, other, strict=True)))
        order = np.lexsort(both[::-1])
        clusters = both.clusters[order]
        places = np.arange(len(clusters)) - np.searchsorted(clusters, clusters)
        best = order[places < TYPICAL_ROWS]
        return TypicalRows(*(each[best] for each in both))

    def by_cluster(self, n_clusters: int) -> list[Array]:
        """Return each cluster's row numbers, most typical first."""
        return np.split(self.rows, np.searchsorted(self.clusters, np.arange(1, n_clusters)))


@kernel
def _keep_best(
    X: Floats, clusters: Array, distances: Floats, rows: Array, n_missing: Array
) -> None:
    """Insert each row in its cluster's sorted line of `rows` and `n_missing`, if it has a place."""
    last = rows.shape[1] - 1
    for i in range(len(X)):
        k = np.uint64(clusters[i])
        bound = np.inf if n_missing[k, last] else distances[rows[k, last]]
        if distances[i] >= bound:
            continue
        count, place = 0, last + 1
        for j in range(X.shape[1]):
            count += np.isnan(X[i, j])
        while place:
            ahead, its_count = rows[k, place - 1], n_missing[k, place - 1]
            if its_count < count or (its_count == count and distances[ahead] <= distances[i]):
                break
            if place <= last:
                rows[k, place], n_missing[k, place] = ahead, its_count
            place -= 1
        if place <= last:
            rows[k, place], n_missing[k, place] = i, count
