"""Observations in few enough columns, without outliers, and the neighbour graph of some of them."""

from dataclasses import dataclass, replace

import numpy as np

from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.clustering.preparing.observations import Observations, observations
from prefect_kscout.validity.clustering.preparing.outliers import find_outliers
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.projection import principal_axes
from prefect_kscout.validity.core.sample import Sample, stream

MOST_COLUMNS = 64
# Thinning keeps this many rows of each rough cluster, so that a small, far group is not lost.
_ROUGH_CLUSTERS, _CLUSTER_ROWS = 22, 30


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows that the algorithms label and the rule measures."""

    X: Floats  # (observations, at most MOST_COLUMNS), centred if it was projected
    mass: Floats  # how much of one observation each row is
    source: Array  # the sampled row that each came from
    rows: Array  # those that are in the graph
    graph: Graph
    axes: Floats | None  # (MOST_COLUMNS, columns): the principal axes of a wider sample
    mean: Floats  # (columns,)
    n_outliers: int  # sampled rows that were left out

    def restore(self, points: Floats) -> Floats:
        """Return points of this space in the sample's columns."""
        return points if self.axes is None else points @ self.axes + self.mean

    def with_rows(self, X: Floats) -> "Prepared":
        """Return other rows of this space, such as a reference blob: unweighted, all in a graph."""
        return replace(self, X=X, mass=np.ones(len(X)), rows=np.arange(len(X)), graph=Graph.of(X))


def prepare(sample: Sample, seed: int, finest: int = 0) -> Prepared:
    """Return the sample, of two distinct rows or more, with rows enough for `finest` clusters."""
    rng = stream(seed, "observations")
    found = observations(sample, rng)
    mean, axes = found.mass @ found.X / found.mass.sum(), None
    if sample.X.shape[1] > MOST_COLUMNS:
        X, roots = found.X, np.sqrt(found.mass)[:, None]  # X is our own copy, and may be large
        X -= mean
        X *= roots
        axes = principal_axes(X, MOST_COLUMNS)
        found = found._replace(X=ready(X @ axes.T / roots))
    # Neighbours cost more to find in more columns, and thin shapes need more rows.
    size = max(_CLUSTER_ROWS * finest, 10_000 if found.X.shape[1] <= 3 else 5_000)
    rows = _thinned(found, size, max(finest, _ROUGH_CLUSTERS), rng)
    graph = Graph.of(found.X[rows])
    outliers = find_outliers(found.X[rows], graph)
    n_outliers = len(np.unique(found.source[rows[outliers]]))
    if not n_outliers or len(rows) - outliers.sum() <= max(finest, 3):
        return Prepared(*found, rows, graph, axes, mean, 0)
    found = found.take(rows[~outliers])
    return Prepared(*found, np.arange(len(found.X)), Graph.of(found.X), axes, mean, n_outliers)


def _thinned(found: Observations, size: int, fewest: int, rng: np.random.Generator) -> Array:
    """Return the positions of about `size` rows, and `fewest` at least, drawn by their mass."""
    presence = np.minimum(4 * found.mass, 1.0)
    if presence.sum() > size:
        points = Points(found.X, found.mass)
        cells = points.assign(points.seeds(_ROUGH_CLUSTERS, rng)).labels
        rate = np.maximum(
            size / presence.sum(), _CLUSTER_ROWS / np.bincount(cells, presence)[cells]
        )
        presence = presence * rate
    marks = rng.random(len(presence)) / presence
    return np.flatnonzero(marks <= max(1.0, np.sort(marks)[:fewest][-1]))
