"""Array type names, and the one form in which kernels take arrays."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]


class Shaped(Protocol):
    """A Dask collection, a DataFrame or Series, an Arrow table or a sparse matrix."""

    @property
    def shape(self) -> tuple[object, ...]: ...


# What users pass: rows and columns, and one value for each row.
Matrix = ArrayLike | Shaped
Vector = ArrayLike | Shaped | Sequence[object]


def ready(values: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """Return `values` C-contiguous and writable, copied only if need be.

    Numba compiles again for every other combination of dtype, layout and writability.
    """
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.behaved else array.copy()


def aligned(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Zeros that begin on a cache line: a vector load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    skip = -memory.__array_interface__["data"][0] % 64
    return memory[skip : skip + size].view(dtype).reshape(shape)


def compact(labels: Array) -> Array:
    """Labels in the narrowest type that holds them."""
    return labels.astype(np.min_scalar_type(labels.max(initial=0)))
