"""Work on a sample that the caller holds, shared among Dask's threads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from dask.system import CPU_COUNT

from prefect_kscout.validity.core.execution import FEW_VALUES, run_tasks

T = TypeVar("T")
R = TypeVar("R")


def map_on_sample(function: Callable[[T], R], items: Sequence[T], n_values: int) -> list[R]:
    """Return `function` of each item, in order. `n_values` is the size of the rows worked on."""
    n_tasks = min(len(items), 2 * CPU_COUNT) if n_values > FEW_VALUES else 1

    def share(task: int) -> list[R]:
        return [function(item) for item in items[task::n_tasks]]

    shares = run_tasks([partial(share, task) for task in range(n_tasks)])
    return [shares[i % n_tasks][i // n_tasks] for i in range(len(items))]
