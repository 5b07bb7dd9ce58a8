"""Measure labellings of a prepared sample into the rule's table."""

from collections.abc import Sequence

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.clustering.pool import Labelling
from prefect_kscout.validity.clustering.preparing import Prepared
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.execution import compute_on_sample
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.rule import kernels
from prefect_kscout.validity.rule.constants import WALK_LENGTHS
from prefect_kscout.validity.rule.table import Cells, Measures, Table
from prefect_kscout.validity.rule.valleys import measure_cells
from prefect_kscout.validity.rule.walks import retention, walk_ends

# Silhouettes and agreements are taken on so many of the graph's rows.
_SILHOUETTE_ROWS, _COMPARED_ROWS = 1024, 2048
_PART_ROWS, _TASKS = 4096, 4


class Measurer:
    """Holds what all the labellings of one prepared sample are measured against."""

    def __init__(self, prepared: Prepared, seed: int) -> None:
        self.prepared, rng = prepared, np.random.default_rng(seed)
        self.ends = walk_ends(prepared.graph, WALK_LENGTHS, rng)
        self.compared = rng.permutation(len(prepared.rows))[:_COMPARED_ROWS]
        X = prepared.X[prepared.rows[self.compared]]
        some = X[:_SILHOUETTE_ROWS]
        squared = Points(some, np.ones(len(some)), False).squared_distances(X)
        self.distances = np.sqrt(ready(squared / (squared.max() or 1.0), np.float32))
        self.labellings: list[Labelling] = []
        self._measures: list[Measures] = []
        self._agreement = np.empty((0, 0))
        self._dimension = prepared.graph.dimension()
        mean = np.average(prepared.X, axis=0, weights=prepared.mass)
        scatter = prepared.mass @ np.square(prepared.X - mean).sum(axis=1)
        self._cells = {1: Cells(float(scatter), np.empty(0))}

    def add(self, labellings: Sequence[Labelling]) -> Table:
        """Measure more labellings, and return the table of all so far."""
        rows = self.prepared
        self.labellings += labellings
        self._measures += [self.measure(each.labels, each.c) for each in labellings]
        centers = [each.centers for each in labellings if each.centers is not None]
        shared = constant((rows.X, rows.mass))
        tasks = (delayed(_cells)(shared, constant(centers[i::_TASKS])) for i in range(_TASKS))
        for share in compute_on_sample(tasks, rows.X.size):
            for c, cells in share.items():  # a second fit does not raise a count's least inertia
                least = min(cells.inertia, self._cells.get(c, cells).inertia)
                self._cells[c] = cells._replace(inertia=least)
        compared = [each.labels[self.compared] for each in self.labellings]
        self._agreement = adjusted_rand(compared, self._agreement)
        return Table(
            algorithms=np.array([each.algorithm for each in self.labellings]),
            counts=np.array([each.c for each in self.labellings]),
            measures=list(self._measures),
            agreement=self._agreement,
            cells=dict(sorted(self._cells.items())),
            n_observations=len(rows.X),
            n_rows=len(rows.graph),
            n_columns=rows.X.shape[1],
            dimension=self._dimension,
        )

    def measure(self, labels: Array, c: int) -> Measures:
        """The measures of one labelling of the graph's rows. Clusters may be empty."""
        graph, labels = self.prepared.graph, ready(labels, np.int32)
        flows, volumes = _between(graph.neighbors, graph.flow, labels, c)
        links, degrees = _between(graph.shared_neighbors, graph.shared, labels, c)
        silhouettes = self._silhouettes(labels[self.compared], c)
        return Measures(
            short_walk=retention(self.ends[0], labels),
            walk=retention(self.ends[1], labels),
            silhouette=float(silhouettes.mean()),
            misplaced=float((silhouettes < 0).mean()),
            smallest=max(np.bincount(labels, minlength=c).min(), 0.5) * c / len(labels),
            cut=float(flows.sum() / volumes.sum()),
            leak=float((flows / volumes).max()),
            link=float((links / degrees / degrees[:, None]).max() * degrees.sum()),
        )

    def _silhouettes(self, labels: Array, c: int) -> Floats:
        sums = np.zeros((c, self.distances.shape[1]), np.float32)
        kernels.sum_distances(self.distances, labels, sums)
        sizes = np.bincount(labels, minlength=c)
        own = labels[: sums.shape[1]], np.arange(sums.shape[1])
        inside = sums[own] / np.maximum(sizes[own[0]] - 1, 1)
        sums /= np.maximum(sizes, 1)[:, None]
        sums[own] = sums[sizes == 0] = 2.0  # no distance is as great
        outside = sums.min(axis=0)
        found: Floats = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-30)
        return np.where((sizes[own[0]] > 1) & (outside < 2), found, 0.0)


def adjusted_rand(labellings: Sequence[Array], known: Floats | None = None) -> Floats:
    """Hubert and Arabie's index between every two labellings of the same rows.

    `known` is the result for the first few of them, which is then not computed again.
    """
    labels, done = ready(np.array(labellings), np.uint16), 0 if known is None else len(known)
    both, seen = np.zeros((len(labels),) * 2), np.zeros((int(labels.max()) + 1,) * 2, np.int32)
    for a in range(done, len(labels)):
        kernels.count_pairs(labels, a, seen, both[a, : a + 1])
    both = np.maximum(both, both.T)
    own = np.array([sizes @ (sizes - 1) / 2 for sizes in map(np.bincount, labels)])
    n = labels.shape[1]
    chance = np.outer(own, own) / (n * (n - 1) / 2)
    room = np.add.outer(own, own) / 2 - chance
    found: Floats = np.divide(both - chance, room, out=np.ones_like(both), where=room > 0)
    found[:done, :done] = known if done else 0
    return found


def _between(neighbors: Array, weights: Floats, labels: Array, c: int) -> tuple[Floats, Floats]:
    """The weight between each two clusters, as (c, c), and each cluster's whole weight."""
    sums = np.zeros((c, c))
    kernels.sum_edges(neighbors, weights, labels, sums)
    sums = sums + sums.T
    totals = sums.sum(axis=1) + 1e-100
    np.fill_diagonal(sums, 0.0)
    return sums, totals


def _cells(rows: tuple[Floats, Floats], centers: Sequence[Floats]) -> dict[int, Cells]:
    X, mass = rows
    spans = [slice(start, start + _PART_ROWS) for start in range(0, len(X), _PART_ROWS)]
    parts = [Points(X[span], mass[span], False) for span in spans]
    return {len(each): measure_cells(X, parts, each) for each in centers}
