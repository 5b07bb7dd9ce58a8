"""Principal axes, at a cost that grows with the size of the data and not with its square."""

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.sample import stream

_EXACT_COLUMNS = 512
_SPARE_AXES, _STEPS = 16, 7


def principal_axes(X: Floats, count: int) -> Floats:
    """The `count` leading right singular vectors of X, as (count, columns).

    X is used as it is: centre and weight its rows first. Past 512 columns they come from subspace
    iteration (Halko, Martinsson and Tropp 2011). Each axis' largest element is positive.
    """
    X = X / (abs(X).max() or 1.0)
    if X.shape[1] <= max(_EXACT_COLUMNS, 2 * count):
        gram = X.T @ X
        axes = np.linalg.eigh(gram if isinstance(gram, np.ndarray) else gram.toarray())[1].T[::-1][
            :count
        ]
    else:
        basis = stream(0, "principal axes").standard_normal((X.shape[1], count + _SPARE_AXES))
        for _ in range(_STEPS):
            basis = np.linalg.qr(X.T @ (X @ basis))[0]
        inside = X @ basis
        axes = (basis @ np.linalg.eigh(inside.T @ inside)[1]).T[::-1][:count]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return np.ascontiguousarray(axes * signs[:, None])
