"""Array type names, and the one form in which kernels take arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]


def ready(values: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """Return `values` C-contiguous and writable, copied only if need be.

    Numba compiles again for every other combination of dtype, layout and writability.
    """
    return np.require(values, dtype, ["C", "W", "A", "E"])
