"""A data set as canonical blocks, and reductions over them.

Block bounds depend on the data's shape alone and partials merge in a fixed order, so every
result is the same to the last bit for any chunking, scheduler or number of workers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Array, Floats, compact, ready
from prefect_kscout.validity.core.execution import fits_in_memory
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.inputs import constant

_FAN_IN = 8

Merge = Callable[[Any, Any], Any]


class Block(NamedTuple):
    """Consecutive rows, ready for kernels."""

    X: Floats  # (rows, columns), in the working space
    weights: Floats | None  # (rows,), positive
    start: int  # the first row's number
    labels: Array | None  # (candidates, rows), int32

    def mass(self) -> Floats:
        """The weights, which are ones if none were given."""
        return np.ones(len(self.X)) if self.weights is None else self.weights

    def subset(self, rows: Any) -> "Block":
        return Block(
            ready(self.X[rows]),
            None if self.weights is None else ready(self.weights[rows]),
            self.start,
            None if self.labels is None else ready(self.labels[:, rows], np.int32),
        )


@dataclass(frozen=True, eq=False)
class Pass:
    """One reduction: `partial(block, *args)` for each block, then the associative `merge`."""

    partial: Callable[..., Any]
    merge: Merge
    args: tuple[Any, ...] = ()


def add(a: Any, b: Any) -> Any:
    """Merge partials that are sums: numbers, arrays, or tuples or lists of them."""
    if isinstance(a, tuple | list):
        return [add(x, y) for x, y in zip(a, b, strict=True)]
    return a + b


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows in non-empty blocks. `as_dataset` makes one."""

    values: Sequence[Any]  # a Delayed array per block, as the input had it
    offsets: Array  # each block's first row number, then the number of rows
    origin: Floats  # subtracted from every row
    low: Floats  # the least value of each column, in the working space
    high: Floats
    metric: str
    resident: bool  # held in memory, so that a further pass is cheap
    itemsize: int
    weights: Sequence[Any] | None = None
    labels: Sequence[Any] | None = None
    labeller: Callable[[Floats], Array] | None = None  # in place of labels too large to keep
    columns: list[str] | None = None

    @property
    def n_rows(self) -> int:
        return int(self.offsets[-1])

    @property
    def n_columns(self) -> int:
        return len(self.origin)

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @cached_property
    def blocks(self) -> list[Any]:
        """A Delayed Block for each block, for graphs other than reductions."""
        return self.map(_identity)

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Return a Delayed `function(block, *args)` for each block."""
        shared = constant((function, args, self.origin, self.metric, self.labeller))
        absent = [None] * len(self.values)
        task = delayed(_on_block, name="block")
        return [
            task(shared, *parts, int(start))
            for start, *parts in zip(
                self.offsets[:-1],
                self.values,
                self.weights or absent,
                self.labels or absent,
                strict=True,
            )
        ]

    def reduce(self, *passes: Pass) -> tuple[Any, ...]:
        """Return the total of each pass, reading the data once for all of them."""
        merge = partial(_merge_each, [each.merge for each in passes])
        return tuple(tree_reduce(merge, self.map(_partials, passes)).compute())

    def taking(self, rows: Array) -> Pass:
        """The pass whose total is a Block of the rows with these ascending numbers."""
        return Pass(_take, join, (np.asarray(rows),))

    def take(self, rows: Array) -> Block:
        block: Block = self.reduce(self.taking(rows))[0]
        return block

    def with_labels(self, labeller: Callable[[Floats], Array], n_candidates: int) -> "Dataset":
        """Give blocks the labels `labeller(block.X)`, computed once if there is room for them."""
        row_bytes = self.itemsize * self.n_columns + n_candidates
        if not (self.resident and fits_in_memory(self.n_rows * row_bytes)):
            return replace(self, labeller=labeller)
        return replace(self, labels=dask.persist(*self.map(_compact_labels, labeller)))


def tree_reduce(merge: Merge, partials: Sequence[Any]) -> Any:
    """Merge Delayed partials in their order, a few to a task."""
    while len(partials) > 1:
        groups = [partials[i : i + _FAN_IN] for i in range(0, len(partials), _FAN_IN)]
        # Not as a list, for which Dask would copy the graph behind it at every call.
        partials = [delayed(_merge_all)(merge, *group) for group in groups]
    return partials[0]


def join(a: Block, b: Block) -> Block:
    """Merge partials that are Blocks."""
    return Block(
        np.concatenate([a.X, b.X]),
        None if a.weights is None or b.weights is None else np.concatenate([a.weights, b.weights]),
        a.start,
        None if a.labels is None or b.labels is None else np.hstack([a.labels, b.labels]),
    )


def _on_block(shared: Any, values: Array, weights: Any, labels: Any, start: int) -> Any:
    function, args, origin, metric, labeller = shared
    X = to_working_space(values, origin, metric)
    if labeller is not None:
        labels = labeller(X)
    weights = None if weights is None else ready(weights)
    labels = None if labels is None else ready(labels, np.int32)
    return function(Block(X, weights, start, labels), *args)


def _identity(block: Block) -> Block:
    return block


def _partials(block: Block, passes: Sequence[Pass]) -> list[Any]:
    return [each.partial(block, *each.args) for each in passes]


def _merge_all(merge: Merge, *partials: Any) -> Any:
    return reduce(merge, partials)


def _merge_each(merges: Sequence[Merge], left: list[Any], right: list[Any]) -> list[Any]:
    return [merge(a, b) for merge, a, b in zip(merges, left, right, strict=True)]


def _take(block: Block, rows: Array) -> Block:
    first, last = np.searchsorted(rows, [block.start, block.start + len(block.X)])
    return block.subset(rows[first:last] - block.start)


def _compact_labels(block: Block, labeller: Callable[[Floats], Array]) -> Array:
    return compact(labeller(block.X))
