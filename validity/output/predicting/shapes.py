"""A cluster's shape: the few directions in which its rows vary most, and which so count for less.

With variances v along those axes and a floor f, an offset x has the squared length

    |x|^2 - sum over the axes a of (a . x)^2 v / (v + f),

which is Mahalanobis' up to a factor, for that covariance of low rank plus f in every direction.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.output.predicting.kernels import discounted_distances

_AXES = 8
_FLOOR = 0.3  # as a share of the mean variance of a column
_MOST_ROWS, _ROWS_PER_AXIS = 128, 4  # on which a shape is fitted
_FOLDS = 4


def discounted_lengths(offsets: Floats, shape: Floats) -> Floats:
    """Return the length of each of `offsets`, (rows, columns), by the formula above."""
    at, origin = np.zeros(len(offsets), np.int32), np.zeros((1, offsets.shape[1]))
    return discounted_distances(offsets, at, origin, shape[None])


def fit_shape(offsets: Floats) -> tuple[Floats, Floats]:
    """Return the shape of a cluster's offsets, and their lengths under shapes fitted without them.

    The shape is (axes, columns): each axis times sqrt(v / (v + f)), or zeros if rows are too few.
    """
    n_folds = 2 if len(offsets) >= 2 * _MOST_ROWS else _FOLDS
    rank = min(_AXES, offsets.shape[1], len(offsets) // _ROWS_PER_AXIS)
    fold, lengths = np.arange(len(offsets)) % n_folds, np.empty(len(offsets))
    for k in range(n_folds):
        shape = _shape(offsets, np.flatnonzero(fold != k), rank)
        lengths[fold == k] = discounted_lengths(offsets[fold == k], shape)
    if np.count_nonzero(fold != n_folds - 1) < _MOST_ROWS:  # more rows would give a better one
        shape = _shape(offsets, np.arange(len(offsets)), rank)
    return shape, lengths


def _shape(offsets: Floats, rows: Array, rank: int) -> Floats:
    shape = np.zeros((min(_AXES, offsets.shape[1]), offsets.shape[1]))
    # From all over, since the input may be sorted.
    X = offsets[rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).astype(int)]]
    if not (rank and X.any()):
        return shape
    X = X / np.abs(X).max()
    is_wide = X.shape[1] > len(X)  # then the rows' products make the smaller matrix
    values, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    floor = _FLOOR * values.sum() / X.shape[1]
    values, vectors = np.maximum(values[-rank:, None], 0.0), vectors.T[-rank:]
    shape[:rank] = (vectors @ X if is_wide else vectors * np.sqrt(values)) / np.sqrt(values + floor)
    return shape
