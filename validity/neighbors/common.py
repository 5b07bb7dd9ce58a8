"""Small tools for arrays and task graphs."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.arrays import Array

_FAN_IN = 8


def aligned(shape: tuple[int, ...], dtype: type = np.float64) -> Array:
    """Zeros that begin on a cache line: a vector load across two lines costs double."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + size].view(dtype).reshape(shape)


def compact(labels: Array) -> Array:
    """Labels in the narrowest type that holds them."""
    return labels.astype(np.min_scalar_type(labels.max(initial=0)))


def tree_reduce(merge: Callable[[Any, Any], Any], partials: Sequence[Any]) -> Any:
    """Merge Delayed partials in their order, a few to a task."""
    while len(partials) > 1:
        groups = [partials[i : i + _FAN_IN] for i in range(0, len(partials), _FAN_IN)]
        partials = [delayed(reduce)(merge, group) for group in groups]
    return partials[0]
