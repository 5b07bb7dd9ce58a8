"""Work on a sample that the caller holds, shared among threads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from prefect_kscout.validity.core.execution import FEW_VALUES, run_tasks

T = TypeVar("T")
R = TypeVar("R")


def map_on_sample(function: Callable[[T], R], items: Sequence[T], n_values: int) -> list[R]:
    """Return `function` of each item, in order. `n_values` is the size of the rows worked on."""
    return run_tasks([partial(function, item) for item in items], n_values > FEW_VALUES)
