"""How well a row fits its cluster, against that cluster's spread in training."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, Model
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.geometry import to_working_space

# Quantiles of the training rows' distances: within a cluster, and over all clusters.
_BULK, _EDGE = 0.9, 0.95
_INSIDE, _NEAR = 0.999, 0.993
_MOST_STRETCH = 4.0  # of the bulk's distance, so that far training rows are outliers too
_FEWEST_ROWS = 5
_ROUNDING = 1e-6  # relative to the size of the prototypes


class Spread(NamedTuple):
    """An entry for each cluster, by ascending id, in the model's working space."""

    radii: Floats
    centroids: Floats
    outlier_share: float  # of the sampled training rows


class Assignment(NamedTuple):
    """The columns of a labels table. Without a Spread, `distance` is NaN."""

    cluster: Array
    distance: Floats  # in radii of the cluster
    margin: Floats  # 1 - (distance to its own cluster) / (distance to the next)

    @property
    def outlier(self) -> Array:
        return self.distance > 1


def assign(model: Model, spread: Spread | None, features: Array) -> Assignment:
    """Return each row's cluster, and how well it fits there."""
    clusters = model.predict(features)
    X = to_working_space(features, model.origin, model.metric)
    own, other = _two_nearest(model.candidate, X)
    margin = 1 - np.divide(own, other, out=np.ones(len(X)), where=other > 0)
    if spread is None:
        return Assignment(clusters, np.full(len(X), np.nan), margin)
    at = np.searchsorted(np.unique(model.candidate.cluster_of), clusters)
    whole = np.hypot(own, _off_axes(model.candidate, X, spread.centroids, at))
    return Assignment(clusters, whole / spread.radii[at], margin)


def measure_spread(model: Model, features: Array, clusters: Array, sizes: Array) -> Spread:
    """Return the radii outside which under 1% of new rows fall, from a sample of training rows.

    A radius is the cluster's own 90th percentile of distance, times one factor for all clusters:
    a single cluster seldom has enough rows to show its far tail. That factor is too large for the
    widest clusters, so no radius goes beyond both its cluster's edge and nearly all the rows.
    """
    candidate = model.candidate
    X = to_working_space(features, model.origin, model.metric)
    at = np.searchsorted(np.unique(candidate.cluster_of), clusters)
    members = [np.flatnonzero(at == i) for i in range(candidate.c)]
    centroids = np.stack([X[rows if len(rows) else slice(None)].mean(axis=0) for rows in members])
    nearest = _query(candidate.prototypes, _projected(candidate, X), 2)
    off_axes = _off_axes(candidate, X, centroids, at)
    least = _ROUNDING * (np.abs(candidate.prototypes).max() or 1.0)

    # A training row drew its centre towards itself, or is itself a landmark. A new row is neither.
    inflation = (sizes / np.maximum(sizes - 1, 1))[at]
    if candidate.has_centers:
        held_out = nearest[:, 0] * inflation
    else:
        own = np.where(nearest[:, 0] > least, nearest[:, 0], nearest[:, -1])
        held_out = np.hypot(own, off_axes * inflation)
    bulk, edge = np.maximum(
        least,
        [
            np.quantile(held_out[rows] if len(rows) >= _FEWEST_ROWS else held_out, [_BULK, _EDGE])
            for rows in members
        ],
    ).T
    stretch = np.clip(np.quantile(held_out / bulk[at], _INSIDE), 1.0, _MOST_STRETCH)
    counts = np.maximum([len(rows) for rows in members], _FEWEST_ROWS)
    # Few rows understate the tail.
    radii = bulk * stretch * (1 + 2 / counts)
    radii = np.minimum(radii, np.maximum(edge * (1 + 2 / counts), np.quantile(held_out, _NEAR)))
    radii *= 1 + 5 / len(X)
    return Spread(radii, centroids, float(np.mean(held_out > radii[at])))


def _two_nearest(candidate: Candidate, X: Floats) -> tuple[Floats, Floats]:
    """Each row's distance to the nearest prototype, and to the nearest of another cluster."""
    rows = _projected(candidate, X)
    found = np.full((len(X), 2), np.inf)
    if candidate.has_centers:
        found[:, : min(2, candidate.c)] = _query(candidate.prototypes, rows, 2)
    else:
        for cluster in np.unique(candidate.cluster_of):
            distances = _query(candidate.prototypes[candidate.cluster_of == cluster], rows, 1)
            found = np.sort(np.hstack([found, distances]), axis=1)[:, :2]
    return found[:, 0], found[:, 1]


def _query(points: Floats, rows: Floats, k: int) -> Floats:
    from prefect_kscout.validity.search.neighbors import query

    return query(ready(points), rows, min(k, len(points))).distances


def _projected(candidate: Candidate, X: Floats) -> Floats:
    return ready(X if candidate.axes is None else X @ candidate.axes.T)


def _off_axes(candidate: Candidate, X: Floats, centroids: Floats, at: Array) -> Floats:
    """The part of each row's distance from its centroid that the projection hides."""
    if candidate.axes is None:
        return np.zeros(len(X))
    offsets = X - centroids[at]
    lengths: Floats = np.linalg.norm(offsets - offsets @ candidate.axes.T @ candidate.axes, axis=1)
    return lengths
