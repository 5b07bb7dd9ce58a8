"""A cluster's shape: the few directions in which its rows vary most, and which so count for less.

With variances v along those axes and a floor f, an offset x has the squared length

    |x|^2 - sum over the axes a of (a . x)^2 v / (v + f),

which is Mahalanobis' up to a factor, for that covariance of low rank plus f in every direction.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.output.predicting.kernels import distances_to_point

_AXES = 8
_FLOOR = 0.3  # as a share of the mean variance of a column
_MOST_ROWS, _ROWS_PER_AXIS = 128, 4  # on which a shape is fitted
_FOLDS = 4


def discounted_lengths(offsets: Floats, shape: Floats) -> Floats:
    """Return the length of each of `offsets`, (rows, columns), by the formula above."""
    return distances_to_point(offsets, np.zeros(offsets.shape[1]), shape)


def fit_shape(offsets: Floats) -> tuple[Floats, Floats]:
    """Return the shape of a cluster's offsets, and their lengths under shapes fitted without them.

    The shape is (axes, columns): each axis times sqrt(v / (v + f)), or zeros if rows are too few.
    """
    n_folds = 2 if len(offsets) >= 2 * _MOST_ROWS else _FOLDS
    rank = min(_AXES, offsets.shape[1], len(offsets) // _ROWS_PER_AXIS)
    numbers, lengths = np.arange(len(offsets)), np.empty(len(offsets))
    for k in range(n_folds):
        others = numbers[numbers % n_folds != k]
        shape = _shape(offsets, others, rank)
        lengths[k::n_folds] = discounted_lengths(offsets[k::n_folds], shape)
    if len(others) < _MOST_ROWS:  # more rows would give a better one
        shape = _shape(offsets, numbers, rank)
    return shape, lengths


def _shape(offsets: Floats, rows: Array, rank: int) -> Floats:
    shape = np.zeros((min(_AXES, offsets.shape[1]), offsets.shape[1]))
    if len(rows) > _MOST_ROWS:  # from all over, since the input may be sorted
        rows = rows[np.arange(_MOST_ROWS) * (len(rows) - 1) // (_MOST_ROWS - 1)]
    X = offsets[rows]
    if not (rank and (largest := max(X.max(initial=0), -X.min(initial=0)))):
        return shape
    X /= largest
    is_wide = X.shape[1] > len(X)  # then the rows' products make the smaller matrix
    values, vectors = np.linalg.eigh(X @ X.T if is_wide else X.T @ X)
    floor = _FLOOR * values.sum() / X.shape[1]
    values, vectors = np.maximum(values[-rank:, None], 0.0), vectors.T[-rank:]
    shape[:rank] = (vectors @ X if is_wide else vectors * np.sqrt(values)) / np.sqrt(values + floor)
    return shape
