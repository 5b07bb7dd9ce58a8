"""Sparse matrices of any width, as dense rows in few columns (latent semantic analysis)."""

import sys
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import dask
import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, Shaped, Vector
from prefect_kscout.validity.core.errors import InputError, check_width
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.inputs import as_weights, check_some_weight, vector_rows
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.projection import principal_axes
from prefect_kscout.validity.core.sample import sample_rows, stream

if TYPE_CHECKING:
    from scipy.sparse import csr_array

COMPONENTS = 64
# A matrix within both limits is used as it is.
_NARROW, _SMALL = 512, 2**25
# The axes are fitted on so many rows, and on the columns that weigh most in them.
_FITTED_ROWS, _FITTED_COLUMNS = 100_000, 100_000
_STEPS = 4


class Reduction(NamedTuple):
    """features = X[:, columns] @ axes.T, scaled to length one if `unit_length`."""

    n_columns: int  # of X
    columns: Array
    axes: Array  # (components, len(columns)), float32
    unit_length: bool  # as the rows of X had, or the cosine metric implies

    def transform(self, X: object) -> Floats:
        """Return the features of sparse or dense rows."""
        rows = as_csr(X)
        check_width(rows.shape[1], self.n_columns)
        return self._features(rows)

    def _features(self, rows: "csr_array") -> Floats:
        features: Floats = _narrowed(rows, self.columns) @ self.axes.T.astype(np.float64, order="C")
        if not self.unit_length:
            return features
        # A row of unknown columns alone points along the first axis, as the average row does.
        largest = np.abs(features).max(axis=1, keepdims=True)
        features[(largest[:, 0] == 0) & (np.diff(rows.indptr) > 0), 0] = 1.0
        return unit_rows(features / np.where(largest > 0, largest, 1.0))

    def restore(self, features: Floats) -> Floats:
        """Return points of the reduced space in the columns of X."""
        restored = np.zeros((len(features), self.n_columns))
        restored[:, self.columns] = features @ self.axes
        return restored

    @property
    def notice(self) -> Notice:
        scaled = ", and its rows scaled to length one" if self.unit_length else ""
        return Notice(
            "reduced",
            f"the sparse matrix's {self.n_columns:,} columns were reduced to {len(self.axes)} by "
            f"truncated SVD{scaled}. The indices are measured there.",
        )


def needs_reduction(X: object) -> TypeGuard[Shaped]:
    """Whether X is a SciPy sparse matrix that is too wide or large to use as it is."""
    sparse = sys.modules.get("scipy.sparse")  # slow to import, and X cannot be one without it
    shape: tuple[int, ...] = getattr(X, "shape", ()) if sparse and sparse.issparse(X) else ()
    return len(shape) == 2 and (shape[1] > _NARROW or shape[0] * shape[1] > _SMALL)


def reduce_rows(
    X: Matrix, sample_weight: Vector | None, cosine: bool, seed: int
) -> tuple[Reduction, Floats]:
    """Return the reduction of a sparse matrix, and its rows' features."""
    rows = as_csr(X)
    weights = None if sample_weight is None else _weights(sample_weight, rows.shape[0])
    reduction = _fit(*_sample(rows, weights, seed), cosine)
    return reduction, reduction._features(rows)


def _weights(sample_weight: Vector, n_rows: int) -> Floats:
    given = vector_rows(sample_weight, "sample_weight", n_rows)
    weights = as_weights(np.concatenate(dask.compute(*given.pieces)))
    check_some_weight(int(np.count_nonzero(weights)))
    return weights


def _sample(rows: "csr_array", weights: Floats | None, seed: int) -> tuple["csr_array", Floats]:
    """At most _FITTED_ROWS rows that stand for all, and their weights, of which the most is 1."""
    n_rows, rng = rows.shape[0], stream(seed, "sparse reduction")
    if weights is None:
        rows = rows[sample_rows(n_rows, _FITTED_ROWS, rng)] if n_rows > _FITTED_ROWS else rows
        return rows, np.ones(rows.shape[0])
    if np.count_nonzero(weights) > _FITTED_ROWS:
        drawn = rng.choice(n_rows, _FITTED_ROWS, p=weights / weights.sum())
        weights = np.bincount(drawn).astype(np.float64)
    kept = np.flatnonzero(weights)
    return rows[kept], weights[kept] / weights.max()


def _fit(rows: "csr_array", weights: Floats, cosine: bool) -> Reduction:
    """The projection on the leading right singular vectors of the rows times sqrt(weights)."""
    n_columns, n_values = rows.shape[1], np.diff(rows.indptr)
    largest = float(np.abs(rows.data).max(initial=0)) or 1.0
    lengths = np.sqrt((rows / largest).power(2, np.float64).sum(axis=1)) * largest
    unit_length = cosine or bool(np.allclose(lengths[lengths > 0], 1, atol=1e-3))
    scales = np.maximum(lengths if cosine else lengths.max(), 1e-300)
    values = (rows.data * np.repeat(np.sqrt(weights) / scales, n_values)).astype(np.float32)
    used = np.unique(rows.indices) if rows.nnz else np.zeros(1, int)
    rows = _narrowed(type(rows)((values, rows.indices, rows.indptr), rows.shape), used)
    masses = np.bincount(rows.indices, np.square(rows.data), len(used))
    heaviest = np.sort(np.argsort(-masses, kind="stable")[:_FITTED_COLUMNS])
    rows, columns = rows[:, heaviest], used[heaviest]
    axes = principal_axes(rows, min(COMPONENTS, *rows.shape), _STEPS)
    return Reduction(n_columns, columns, axes.astype(np.float32), unit_length)


def _narrowed(rows: "csr_array", columns: Array) -> "csr_array":
    """rows[:, columns] for ascending columns. SciPy would need memory for each of the others."""
    slots = np.searchsorted(columns[:-1], rows.indices).astype(rows.indices.dtype)
    values = rows.data * (columns[slots] == rows.indices)
    return type(rows)((values, slots, rows.indptr), (rows.shape[0], len(columns)))


def as_csr(X: object) -> "csr_array":
    """Return sparse or dense rows of finite numbers in compressed rows."""
    from scipy.sparse import csr_array

    try:
        rows = csr_array(X)
    except (TypeError, ValueError):
        raise InputError("X must be a sparse matrix or an array of numbers.") from None
    if rows.ndim != 2 or rows.dtype.kind not in "biuf":
        raise InputError(
            f"X has {rows.ndim} dimension(s) of {rows.dtype}: it must have two, of reals."
        )
    if not (finite := np.isfinite(rows.data)).all():
        first = int(np.argmin(finite))
        row = np.searchsorted(rows.indptr, first, "right") - 1
        raise InputError(
            f"X is NaN or infinite at row {row:,}, column {rows.indices[first]}. "
            "Drop or replace such values."
        )
    if rows.dtype.kind != "f" or not rows.has_canonical_format or not rows.data.all():
        rows = rows.astype(np.float64, copy=True)  # SciPy would tidy the caller's own arrays
        rows.sum_duplicates()
        rows.eliminate_zeros()
    return rows
