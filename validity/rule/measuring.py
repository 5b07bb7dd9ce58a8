"""Measure labellings of a prepared sample into the rule's table."""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.clustering.pool import Labelling
from prefect_kscout.validity.clustering.preparing import Prepared
from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.geometry import squared_distances
from prefect_kscout.validity.core.sample import stream
from prefect_kscout.validity.core.simd import LANES
from prefect_kscout.validity.rule import kernels
from prefect_kscout.validity.rule.constants import WALK_LENGTHS
from prefect_kscout.validity.rule.table import KMeansMeasures, Measures, MeasureTable
from prefect_kscout.validity.rule.valleys import measure_centers
from prefect_kscout.validity.rule.walks import retention, walk_ends

# Silhouettes and agreements are taken on so many of the graph's rows.
_SILHOUETTE_ROWS, _COMPARED_ROWS = 1024, 2048
_BATCH = 12  # labellings whose silhouettes share one read of the distances


class Measurer:
    """Holds what all the labellings of one prepared sample are measured against."""

    def __init__(self, prepared: Prepared, seed: int) -> None:
        self._prepared, rng = prepared, stream(seed, "measures")
        self._ends = walk_ends(prepared.graph, WALK_LENGTHS, rng)
        self._compared = rng.permutation(len(prepared.rows))[:_COMPARED_ROWS]
        self._distances = _tiled_distances(prepared.X[prepared.rows[self._compared]])
        self.labellings: list[Labelling] = []
        self._measures: list[Measures] = []
        self._agreement = np.empty((0, 0))
        self._dimension = prepared.graph.dimension()
        self._kmeans: dict[int, KMeansMeasures] = {}

    def add(self, labellings: Sequence[Labelling]) -> MeasureTable:
        """Measure more labellings, and return the table of all so far."""
        rows = self._prepared
        self.labellings += labellings
        batches = [labellings[i : i + _BATCH] for i in range(0, len(labellings), _BATCH)]
        for measures in map_on_sample(self.measure, batches, rows.graph.shared.size):
            self._measures += measures
        has_kmeans = any(each.fit for each in labellings)
        for c, new in kmeans_measures(rows, labellings).items() if has_kmeans else ():
            least = min(new.inertia, self._kmeans.get(c, new).inertia)
            self._kmeans[c] = new._replace(inertia=least)  # a second fit does not raise it
        compared = [each.labels[self._compared] for each in self.labellings]
        self._agreement = adjusted_rand(compared, self._agreement)
        return MeasureTable(
            algorithms=np.array([each.algorithm for each in self.labellings]),
            counts=np.array([each.c for each in self.labellings]),
            measures=list(self._measures),
            agreement=self._agreement,
            kmeans=dict(sorted(self._kmeans.items())),
            n_observations=len(rows.X),
            n_rows=len(rows.graph),
            n_columns=rows.X.shape[1],
            dimension=self._dimension,
        )

    def measure(self, labellings: Sequence[Labelling]) -> list[Measures]:
        """Return the measures of each labelling. Its clusters may be empty."""
        graph, found = self._prepared.graph, []
        labels = np.array([each.labels for each in labellings], np.int32)
        widths = np.empty((len(labels), min(len(self._compared), _SILHOUETTE_ROWS)))
        most = max(each.c for each in labellings)
        kernels.silhouettes(self._distances, labels.take(self._compared, axis=1), most, widths)
        means, misplaced = widths.mean(axis=1), (widths < 0).mean(axis=1)
        for i, (row, c) in enumerate(zip(labels, (each.c for each in labellings), strict=True)):
            cut, leak, _ = kernels.boundaries(graph.neighbors, graph.flow, row, c)
            measures = Measures(
                short_walk=retention(self._ends[0], row, c),
                walk=retention(self._ends[1], row, c),
                silhouette=float(means[i]),
                misplaced=float(misplaced[i]),
                smallest=max(np.bincount(row, minlength=c).min(), 0.5) * c / len(row),
                cut=cut,
                leak=leak,
                link=kernels.boundaries(graph.shared_neighbors, graph.shared, row, c)[2],
            )
            found.append(measures)
        return found


def kmeans_measures(
    prepared: Prepared, labellings: Sequence[Labelling]
) -> dict[int, KMeansMeasures]:
    """Return, by count, the measures of the K-means labellings among these, and of one cluster."""
    X, mass = prepared.X, prepared.mass
    fits = [each.fit for each in labellings if each.fit]
    found = map_on_sample(
        lambda fit: measure_centers(X, mass, fit.centers, fit.labels), fits, X.size
    )
    offsets = X - mass @ X / mass.sum()
    one = KMeansMeasures(float(mass @ np.einsum("ij,ij->i", offsets, offsets)), np.empty(0))
    return {1: one} | {len(fit.centers): each for fit, each in zip(fits, found, strict=True)}


def adjusted_rand(labellings: Sequence[Array], known: Floats | None = None) -> Floats:
    """Return Hubert and Arabie's index between every two labellings of the same rows.

    `known` is the result for the first few of them, which is then not computed again.
    """
    labels, done = ready(np.array(labellings), np.uint16), 0 if known is None else len(known)
    both, counts = np.zeros((len(labels),) * 2), labels.max(axis=1).astype(np.int64) + 1

    def count(a: int) -> None:
        cells = np.zeros(counts[a] * counts.max(), np.int32)
        kernels.count_pairs(labels, counts, a, cells, both[a, : a + 1])

    map_on_sample(count, range(done, len(labels)), labels.size // 8)
    both = np.maximum(both, both.T)
    starts = np.cumsum(counts) - counts
    sizes = np.bincount((labels + starts[:, None]).ravel())
    own = np.add.reduceat(sizes * (sizes - 1) / 2, starts)
    n = labels.shape[1]
    chance = np.outer(own, own) / (n * (n - 1) / 2)
    room = np.add.outer(own, own) / 2 - chance
    found: Floats = np.divide(both - chance, room, out=np.ones_like(both), where=room > 0)
    found[:done, :done] = known if done else 0
    return found


def _tiled_distances(X: Floats) -> Array:
    """From every row to the first few, as (tiles, rows, LANES) float32, and at most 1."""
    X = X - X[0]
    X /= 2 * np.sqrt(np.einsum("ij,ij->i", X, X).max()) or 1.0
    tiles = aligned((-(-min(len(X), _SILHOUETTE_ROWS) // LANES), len(X), LANES), np.float32)
    for t, tile in enumerate(tiles):
        some = X[t * LANES : (t + 1) * LANES]
        tile[:, : len(some)] = squared_distances(X, some)
    return np.sqrt(tiles, out=tiles)
