"""How well a row fits its cluster, against that cluster's spread in training."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prefect_kscout.validity.clustering.candidates import Candidate, Model
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.errors import check_width
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.intake import check_values
from prefect_kscout.validity.output.predicting.kernels import (
    distances_to_centers,
    distances_to_point,
    nearest_and_margin,
)
from prefect_kscout.validity.output.predicting.prediction import NO_CLUSTER
from prefect_kscout.validity.output.predicting.shapes import fit_shape

_OUTSIDE = 0.008  # the share of new rows that the radii aim to leave out
_BULK, _EDGE = 0.9, 0.95  # quantiles of the distances within a cluster
_INSIDE = 0.999  # and of all distances, each over its cluster's bulk
_MOST_STRETCH = 4.0  # of the bulk's distance, so that far training rows are outliers too
_WIDTH_POWER = 0.25
_FEWEST_ROWS = 5
_ENOUGH_SAMPLED = 20  # rows, for the sample to show a cluster better than its `reaches` do
_FARTHEST = float(np.finfo(np.float32).max)
_ROUNDING = 1e-6  # relative to the size of the prototypes
# In so many columns, rows keep away from their overall mean, where a row of zeros may well lie.
_HOLLOW_COLUMNS, _HOLLOW_QUANTILE, _HOLLOW_SHARE = 16, 0.002, 0.7


class Extent(NamedTuple):
    """Where new rows are expected, in the model's working space. Clusters go by ascending id."""

    radii: Floats  # (clusters,)
    centroids: Floats  # (clusters, columns)
    outlier_share: float  # of the sampled training rows
    shapes: Floats | None = None  # (clusters, axes, columns), each from `fit_shape`
    mean: Floats | None = None  # (columns,), of all the rows
    hollow: float = 0.0  # the radius around `mean` within which no row is expected


class Assignment(NamedTuple):
    """The columns of a labels table, each (rows,). Without an Extent, `distance` is NaN."""

    cluster: Array  # int32
    distance: Array  # float32, in radii of the cluster
    margin: Array  # float32: 1 - (distance to its own cluster) / (distance to the next)

    @property
    def outlier(self) -> Array:
        return self.distance > 1

    @classmethod
    def of_no_rows(cls) -> "Assignment":
        return cls(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.float32))

    def columns(self, usable: Array) -> list[pa.Array]:
        """Return cluster, distance, margin and outlier, of which these are the `usable` rows.

        They are null in the other rows, and where a value is not known.
        """
        no_cluster, no_distance = self.cluster == NO_CLUSTER, np.isnan(self.distance)
        masks = no_cluster, no_distance, no_cluster, no_distance
        columns = [
            pa.array(values, mask=mask if mask.any() else None)
            for values, mask in zip((*self, self.outlier), masks, strict=True)
        ]
        if usable.all():
            return columns
        positions = pa.array(np.cumsum(usable) - 1, mask=~usable)
        return [each.take(positions) for each in columns]


def assign(model: Model, extent: Extent | None, features: Array) -> Assignment:
    """Return each row's cluster, and how well it fits there."""
    check_width(features.shape[1], len(model.origin))  # the kernels check no index
    candidate = model.candidate
    X = to_working_space(features, model.origin, model.metric)
    if _has_landmarks(candidate):
        clusters = model.predict(features)
        own, other = _two_nearest_clusters(candidate, X)
        margin = 1 - np.divide(own, other, out=np.ones(len(X)), where=other > 0)
    else:
        check_values(features, model.metric)
        nearest, margin = nearest_and_margin(_projected(candidate, X), candidate.prototypes)
        clusters = candidate.cluster_of.take(nearest)
    margin = margin.astype(np.float32, copy=False)
    if extent is None:
        return Assignment(clusters, np.full(len(X), np.nan, np.float32), margin)
    at, centers = _positions(candidate, clusters), _centers(candidate, extent.centroids)
    if not _has_landmarks(candidate):
        distance = distances_to_centers(X, at, centers, extent.shapes)
    elif candidate.axes is None:
        distance = own
    else:
        hidden = _hidden(candidate, X - centers[at])
        distance = np.hypot(own, distances_to_centers(hidden, at, 0 * centers, extent.shapes))
    distance /= extent.radii.take(at)
    if extent.mean is not None and extent.hollow:
        depth = 1 - distances_to_point(X, extent.mean) / extent.hollow
        distance = np.where(depth > 0, np.maximum(distance, 1 + depth), distance)
    return Assignment(clusters, np.minimum(distance, _FARTHEST, out=distance).astype("f4"), margin)


def measure_extent(
    model: Model, features: Array, clusters: Array, sizes: Array, reaches: Floats | None = None
) -> Extent:
    """Return the limits outside which under 1% of new rows fall, from a sample of training rows.

    Each row is measured as a new one would be: as if it had not drawn its centre towards itself,
    shaped its cluster or served as a landmark. `sizes` count all the rows of each cluster.
    One that the sample mostly misses is a ball, with its radius from `reaches`.
    """
    candidate = model.candidate
    X = to_working_space(features, model.origin, model.metric)
    at = _positions(candidate, clusters)
    members = _members(at, candidate.c)
    centroids = np.stack([X[rows if len(rows) else slice(None)].mean(axis=0) for rows in members])
    least = _ROUNDING * (np.abs(candidate.prototypes).max() or 1.0)

    distances, shapes = np.zeros(len(X)), None
    if _has_landmarks(candidate):
        nearest = _query(candidate.prototypes, _projected(candidate, X), 2)
        distances = np.where(nearest[:, 0] > least, nearest[:, 0], nearest[:, -1])
    # Landmarks in all the columns trace their clusters' shapes themselves.
    if not _has_landmarks(candidate) or candidate.axes is not None:
        fitted = []
        for rows, center, size in zip(members, _centers(candidate, centroids), sizes, strict=True):
            offsets = X[rows]
            offsets -= center
            shape, lengths = fit_shape(_hidden(candidate, offsets))
            distances[rows] = np.hypot(distances[rows], lengths * size / max(size - 1, 1))
            fitted.append(shape)
        shapes = np.stack(fitted)
    radii = _radii(np.maximum(distances, least), at, members)
    if reaches is not None and shapes is not None and candidate.has_centers:
        sampled = np.array([len(rows) for rows in members])
        missed = (sampled < _ENOUGH_SAMPLED) & (sizes >= np.maximum(2 * sampled, _FEWEST_ROWS))
        # Few rows understate the tail.
        radii[missed] = np.maximum(reaches[missed] * (1 + 2 / sizes[missed]), least)
        shapes[missed] = 0.0

    mean, hollow = X.mean(axis=0), 0.0
    if X.shape[1] >= _HOLLOW_COLUMNS:
        hollow = _HOLLOW_SHARE * np.quantile(distances_to_point(X, mean), _HOLLOW_QUANTILE)
    outlier_share = float(np.mean(distances > radii[at]))
    return Extent(radii, centroids, outlier_share, shapes, mean, float(hollow))


def _radii(distances: Floats, at: Array, members: list[Array]) -> Floats:
    """Each cluster's own 90th percentile of distance, times one factor for all clusters.

    A single cluster seldom has enough rows to show its far tail. The factor is too large for the
    widest clusters, which strange rows fall to, so beyond its cluster's edge a radius is capped
    by a limit that grows little with the cluster's width.
    """
    own = (distances[rows] if len(rows) >= _FEWEST_ROWS else distances for rows in members)
    bulk, edge = np.transpose([np.quantile(each, [_BULK, _EDGE]) for each in own])
    stretch = np.clip(np.quantile(distances / bulk[at], _INSIDE), 1.0, _MOST_STRETCH)
    counts = np.maximum([len(rows) for rows in members], _FEWEST_ROWS)
    widths = bulk**_WIDTH_POWER
    cap = widths * np.quantile(distances / widths[at], 1 - _OUTSIDE, method="weibull")
    # Few rows understate the tail.
    radii: Floats = np.minimum(bulk * stretch * (1 + 2 / counts), np.maximum(edge, cap))
    return radii * (1 + 2 / len(distances))


def _positions(candidate: Candidate, clusters: Array) -> Array:
    """The rank of each cluster id among the model's."""
    ranks = np.cumsum(np.bincount(candidate.cluster_of) > 0, dtype=np.int32) - 1
    positions: Array = ranks.take(clusters)
    return positions


def _members(at: Array, c: int) -> list[Array]:
    """The ascending positions in `at` of each of 0 to c - 1."""
    return np.split(np.argsort(at, kind="stable"), np.bincount(at, minlength=c).cumsum()[:-1])


def _two_nearest_clusters(candidate: Candidate, X: Floats) -> tuple[Floats, Floats]:
    """Each row's distance to the nearest landmark, and to the nearest of another cluster."""
    rows = _projected(candidate, X)
    found = np.full((len(X), 2), np.inf)
    for cluster in np.unique(candidate.cluster_of):
        distances = _query(candidate.prototypes[candidate.cluster_of == cluster], rows, 1)
        found = np.sort(np.hstack([found, distances]), axis=1)[:, :2]
    return found[:, 0], found[:, 1]


def _query(points: Floats, rows: Floats, k: int) -> Floats:
    from prefect_kscout.validity.search.neighbors import query

    return query(ready(points), rows, min(k, len(points))).distances


def _projected(candidate: Candidate, X: Floats) -> Floats:
    return ready(X if candidate.axes is None else X @ candidate.axes.T)


def _has_landmarks(candidate: Candidate) -> bool:
    return len(candidate.prototypes) > candidate.c


def _centers(candidate: Candidate, centroids: Floats) -> Floats:
    """By ascending id. Prototypes that are projected, or raised by --min-share, are no centres."""
    if candidate.has_centers:
        return candidate.prototypes[np.argsort(candidate.cluster_of)]
    return centroids


def _hidden(candidate: Candidate, offsets: Floats) -> Floats:
    """Reduce rows' offsets from their centres, in place, to what the landmarks' axes hide."""
    if _has_landmarks(candidate) and candidate.axes is not None:
        offsets -= offsets @ candidate.axes.T @ candidate.axes
    return offsets
