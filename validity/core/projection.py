"""Principal axes, at a cost that grows with the size of the data and not with its square."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.execution import run_tasks
from prefect_kscout.validity.core.sample import stream

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_EXACT_COLUMNS = 512
_SPARE_AXES = 16
_GRAM_ROWS = 48  # for each axis


def principal_axes(X: "Array | csr_array", count: int, steps: int = 7) -> Floats:
    """Return the `count` leading right singular vectors of X, as (count, columns).

    X is used as it is: centre and weight its rows first. Past 512 columns they come from `steps` of
    subspace iteration (Halko, Martinsson and Tropp 2011). Each axis' largest element is positive.
    """
    largest = float(max(X.max(), -X.min())) or 1.0
    X = X if 1e-6 < largest < 1e6 else X / largest  # or its fourth power might leave the range
    if X.shape[1] <= max(_EXACT_COLUMNS, 2 * count):
        gram = X.T @ X
        axes = np.linalg.eigh(gram if isinstance(gram, np.ndarray) else gram.toarray())[1]
    else:
        basis = _leading_subspace(X, count + _SPARE_AXES, steps)
        inside = X @ basis.astype(X.dtype)
        axes = basis @ np.linalg.eigh(inside.T @ inside)[1]
    axes = axes.T[::-1][:count].astype(np.float64)
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return np.ascontiguousarray(axes * signs[:, None])


def _leading_subspace(X: "Array | csr_array", size: int, steps: int) -> Floats:
    """An orthonormal basis, (columns, size), near the leading right singular vectors."""
    rng, (n_rows, n_columns) = stream(0, "principal axes"), X.shape
    if isinstance(X, np.ndarray) and size <= n_rows <= min(n_columns, _GRAM_ROWS * size):
        # One product of the rows with each other costs less than two thin ones at each step.
        gram, basis = np.asarray(X @ X.T, np.float64), rng.standard_normal((n_rows, size))
        for _ in range(steps):
            basis = _orthonormal(gram @ basis)
        return _orthonormal(np.asarray(X.T @ basis.astype(X.dtype), np.float64))
    basis = rng.standard_normal((n_columns, size))
    for _ in range(steps):
        halves = np.array_split(basis, 2, axis=1)  # whatever the cores, so that sums agree
        basis = _orthonormal(np.hstack(run_tasks([partial(_scatter, X, h) for h in halves])))
    return basis


def _scatter(X: "Array | csr_array", basis: Floats) -> Floats:
    """X.T @ X @ basis, in the precision of X."""
    return np.asarray(X.T @ (X @ basis.astype(X.dtype)), np.float64)


def _orthonormal(basis: Floats) -> Floats:
    """Orthonormal columns with the same span. The quick way squares the condition number."""
    lengths, axes = np.linalg.eigh(basis.T @ basis)
    if lengths[0] > 1e-8 * lengths[-1]:
        return np.asarray(basis @ (axes / np.sqrt(lengths)))
    return np.asarray(np.linalg.qr(basis)[0])
