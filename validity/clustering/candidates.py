"""Clusterings that can label any row: each row goes where its nearest prototype belongs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, ready
from prefect_kscout.validity.core.errors import check_width
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.inputs import Rows, map_rows, matrix_rows
from prefect_kscout.validity.core.intake import check_values
from prefect_kscout.validity.core.sparse import Reduction

_NEAR_TIE = 1e-9  # of the coordinates' size: far more than a projection's rounding


@dataclass(frozen=True, eq=False)
class Candidate:
    """One algorithm's clustering into c clusters, in the working space."""

    algorithm: str
    c: int
    prototypes: Floats  # centres, or landmarks that several candidates share
    cluster_of: Array  # each prototype's cluster
    axes: Floats | None = None  # (prototypes' columns, columns), if rows are projected first

    @property
    def has_centers(self) -> bool:
        """Whether the prototypes are one point of the working space for each cluster."""
        return len(self.prototypes) == self.c and self.axes is None

    @property
    def has_bonuses(self) -> bool:
        """Whether its boundaries were moved to meet a least share: see `min_share.py`."""
        return self.axes is not None and not self.axes[-1].any()

    def project(self, X: Floats) -> Floats:
        """Return rows of the working space in the prototypes' columns."""
        return X if self.axes is None else X @ self.axes.T

    @classmethod
    def from_centers(cls, algorithm: str, centers: Floats) -> "Candidate":
        """Return the candidate whose cluster i is the rows nearest to centers[i]."""
        return cls(algorithm, len(centers), centers, np.arange(len(centers), dtype=np.int32))

    @classmethod
    def from_landmarks(
        cls, algorithm: str, landmarks: Floats, labels: Array, axes: Floats | None = None
    ) -> "Candidate":
        """Return the candidate that gives each row the label of its nearest landmark.

        Clusters are renumbered from the largest, as with K-means, and empty ones are dropped.
        """
        sizes = np.bincount(labels)
        first = np.full(len(sizes), len(labels))
        np.minimum.at(first, labels, np.arange(len(labels)))
        # Equal sizes go by their first landmark: the eigenvectors' order is down to rounding.
        rank = np.argsort(np.lexsort((first, -sizes))).astype(np.int32)
        return cls(algorithm, int(np.count_nonzero(sizes)), landmarks, rank[labels], axes)


def label_rows(candidates: Sequence[Candidate], X: Floats) -> Array:
    """Return every candidate's labels for X, as (candidates, rows) int32."""
    centered = [each for each in candidates if each.has_centers]
    to_centers = nearest_centers(X, [each.prototypes for each in centered])
    if len(centered) == len(candidates) and all(_in_order(each) for each in centered):
        return to_centers
    nearest = {id(each.prototypes): row for each, row in zip(centered, to_centers, strict=True)}
    labels = np.empty((len(candidates), len(X)), np.int32)
    for row, each in zip(labels, candidates, strict=True):
        if id(each.prototypes) not in nearest:
            nearest[id(each.prototypes)] = _nearest_prototypes(each, X)
        row[:] = each.cluster_of[nearest[id(each.prototypes)]]
    return labels


def _nearest_prototypes(candidate: Candidate, X: Floats) -> Array:
    """Return the position of each row's nearest prototype, whatever other rows come with it."""
    from prefect_kscout.validity.search.neighbors import query

    prototypes, axes = candidate.prototypes, candidate.axes
    if axes is None:
        return query(prototypes, X, 1).ids[:, 0]
    if len(axes) > X.shape[1]:  # they only add the bonuses' column, which rounds nothing
        return np.asarray(nearest_centers(X @ axes.T, [prototypes])[0])
    distances, ids = query(prototypes, X @ axes.T, 2)
    # BLAS rounds a row's product by the shape of its block, which would decide the ties that
    # one-hot rows have. einsum is slower, but sums every row in the same order.
    first, second = distances.T
    tied = second - first <= _NEAR_TIE * (second + np.abs(prototypes).max())
    if tied.any():
        ids[tied, :1] = query(prototypes, np.einsum("ij,kj->ik", ready(X[tied]), axes), 1).ids
    return ids[:, 0]


def _in_order(candidate: Candidate) -> bool:
    return bool((candidate.cluster_of == np.arange(candidate.c)).all())


@dataclass(frozen=True, eq=False)
class Model:
    """The chosen candidate, applied to rows in the input's own coordinates."""

    candidate: Candidate
    origin: Floats
    metric: str
    reduction: Reduction | None = None  # from a sparse matrix to the columns of `origin`

    def features(self, X: Matrix) -> Rows:
        """Return any input that `select` takes in the columns that were clustered."""
        rows = matrix_rows(self.reduction.transform(X) if self.reduction else X)
        check_width(rows.n_columns, len(self.origin))
        return rows

    def label(self, X: Matrix) -> Any:
        """Return the cluster of each row of any such input; lazy for Dask input."""
        return map_rows(self.features(X), self.predict)

    def predict(self, X: Array) -> Array:
        """Return the cluster of each row of an array of features."""
        check_width(X.shape[1], len(self.origin))
        if not len(X):
            return np.empty(0, np.int32)
        check_values(X, self.metric)
        labels: Array = label_rows([self.candidate], to_working_space(X, self.origin, self.metric))
        return labels.reshape(-1)

    def renumbered(self, ids: Array) -> "Model":
        """Return the same model, with cluster i called ids[i]."""
        cluster_of = np.asarray(ids, np.int32)[self.candidate.cluster_of]
        return replace(self, candidate=replace(self.candidate, cluster_of=cluster_of))

    def to_parts(self) -> dict[str, Any]:
        """Return the arrays and JSON values from which `from_parts` makes the same model."""
        reduction = {"reduction": self.reduction._asdict()} if self.reduction else {}
        return {**vars(self.candidate), "origin": self.origin, "metric": self.metric, **reduction}

    @classmethod
    def from_parts(
        cls, origin: Floats, metric: str, reduction: dict[str, Any] | None = None, **candidate: Any
    ) -> "Model":
        return cls(
            Candidate(**candidate), origin, metric, Reduction(**reduction) if reduction else None
        )
