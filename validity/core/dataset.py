"""A data set as canonical blocks, and reductions over them.

Block bounds depend on the data's shape alone and partials merge in a fixed order, so every
result is the same to the last bit for any chunking, scheduler or number of workers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.arrays import Array, Floats, compact, ready
from prefect_kscout.validity.core.execution import FEW_VALUES, fits_in_memory, run_tasks
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.inputs import constant

_FAN_IN = 8

T = TypeVar("T")
Merge = Callable[[Any, Any], Any]
Labeller = Callable[[Floats], Array]  # from (rows, columns) to (candidates, rows) int32


class Block(NamedTuple):
    """Consecutive rows, ready for kernels."""

    X: Floats  # (rows, columns), in the working space
    weights: Floats | None  # (rows,), positive
    start: int  # the first row's number
    labels: Array | None  # (candidates, rows), int32

    def mass(self) -> Floats:
        """Return (rows,): the weights, which are ones if none were given."""
        return np.ones(len(self.X)) if self.weights is None else self.weights

    def subset(self, rows: Array | slice) -> "Block":
        """Return these rows of the block. `start` stays as it is."""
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

    values: Sequence[Delayed]  # an array per block, as the input had it
    offsets: Array  # each block's first row number, then the number of rows
    origin: Floats  # subtracted from every row
    metric: str
    resident: bool  # kept in memory or on the workers' disks, so that the source is read once
    itemsize: int
    weights: Sequence[Delayed] | None = None
    labels: Sequence[Delayed] | None = None
    labeller: Labeller | None = None  # in place of labels that are not kept
    columns: list[str] | None = None
    # All the rows, if they are few and in this process: a pass over them then needs no graph.
    whole: Block | None = None
    # Ascending row numbers, and those rows with no labels, which the first read brought along.
    fetched: tuple[Array, Block] | None = None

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
    def _whole_blocks(self) -> list[Block] | None:
        """The blocks of `whole`, if there is one."""
        if self.whole is None:
            return None
        spans = pairwise(self.offsets.tolist())
        return [self.whole.subset(slice(a, b))._replace(start=a) for a, b in spans]

    @cached_property
    def blocks(self) -> list[Delayed]:
        """A Delayed Block for each block, for graphs other than reductions."""
        return self.map(_identity)

    def map(self, function: Callable[..., object], *args: object) -> list[Delayed]:
        """Return a Delayed `function(block, *args)` for each block."""
        if blocks := self._whole_blocks:
            return [delayed(_apply)(constant((function, each, args))) for each in blocks]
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

    def reduce(self, *passes: Pass, every: int = 1) -> tuple[Any, ...]:
        """Return the total of each pass, reading the data once for all of them.

        They see one block in `every`, from the first on.
        """
        if not (blocks := (self._whole_blocks or [])[::every]):
            merge = partial(_merge_each, [each.merge for each in passes])
            return tuple(tree_reduce(merge, self.map(_partials, passes)[::every]).compute())
        tasks = [partial(p.partial, block, *p.args) for p in passes for block in blocks]
        found, n = run_tasks(tasks, self._repays_threads), len(blocks)
        return tuple(
            _merge_in_groups(partial(_merge_all, each.merge), found[i * n : (i + 1) * n])
            for i, each in enumerate(passes)
        )

    @property
    def _repays_threads(self) -> bool:
        return self.n_rows * max(self.n_columns, 16) > FEW_VALUES

    def taking(self, rows: Array) -> Pass:
        """The pass whose total is a Block of the rows with these ascending numbers."""
        return Pass(_take, join, (np.asarray(rows),))

    def take(self, rows: Array) -> Block:
        """Return the rows with these ascending numbers, without a pass if they were fetched."""
        if self.whole:
            return _take(self.whole, rows)
        if self.labels is None and self.labeller:
            block = replace(self, labeller=None).take(rows)
            return block._replace(labels=ready(self.labeller(block.X), np.int32))
        if self.labels is None and self.fetched:
            numbers, block = self.fetched
            places = np.searchsorted(numbers, rows)
            if np.array_equal(numbers.take(places, mode="clip"), rows):
                return block.subset(places)
        return cast(Block, self.reduce(self.taking(rows))[0])

    def with_labels(self, labeller: Labeller, n_candidates: int, costly: bool = True) -> "Dataset":
        """Give blocks the labels `labeller(block.X)`.

        They are computed once if they are `costly` and there is room, and else at every pass.
        """
        if self.whole:
            # A row's label does not depend on its block, so a lone block can use two threads.
            cuts = max(len(self.values), 1 + self._repays_threads)
            tasks = [partial(labeller, X) for X in np.array_split(self.whole.X, cuts)]
            labels = ready(np.hstack(run_tasks(tasks, self._repays_threads)), np.int32)
            return replace(self, whole=self.whole._replace(labels=labels))
        row_bytes = self.itemsize * self.n_columns + n_candidates
        if not (costly and self.resident and fits_in_memory(self.n_rows * row_bytes)):
            return replace(self, labeller=labeller)
        return replace(self, labels=dask.persist(*self.map(_compact_labels, labeller)))


def tree_reduce(merge: Merge, partials: Sequence[Delayed]) -> Delayed:
    """Merge Delayed partials in their order, a few to a task."""
    # A group is not passed as a list, for which Dask would copy the graph behind it at every call.
    total: Delayed = _merge_in_groups(partial(delayed(_merge_all), merge), partials)
    return total


def _merge_in_groups(merge_all: Callable[..., T], partials: Sequence[T]) -> T:
    while len(partials) > 1:
        partials = [merge_all(*partials[i : i + _FAN_IN]) for i in range(0, len(partials), _FAN_IN)]
    return partials[0]


def join(a: Block, b: Block) -> Block:
    """Merge partials that are Blocks."""
    return Block(
        np.concatenate([a.X, b.X]),
        None if a.weights is None or b.weights is None else np.concatenate([a.weights, b.weights]),
        a.start,
        None if a.labels is None or b.labels is None else np.hstack([a.labels, b.labels]),
    )


def _on_block(
    shared: tuple[Callable[..., T], tuple[object, ...], Floats, str, Labeller | None],
    values: Array,
    weights: Array | None,
    labels: Array | None,
    start: int,
) -> T:
    function, args, origin, metric, labeller = shared
    X = to_working_space(values, origin, metric)
    if labeller is not None:
        labels = labeller(X)
    weights = None if weights is None else ready(weights)
    labels = None if labels is None else ready(labels, np.int32)
    return function(Block(X, weights, start, labels), *args)


def _apply(call: tuple[Callable[..., T], Block, tuple[object, ...]]) -> T:
    function, block, args = call
    return function(block, *args)


def _identity(block: Block) -> Block:
    return block


def _partials(block: Block, passes: Sequence[Pass]) -> list[object]:
    return [each.partial(block, *each.args) for each in passes]


def _merge_all(merge: Callable[[T, T], T], *partials: T) -> T:
    return reduce(merge, partials)


def _merge_each(merges: Sequence[Merge], left: list[T], right: list[T]) -> list[T]:
    return [merge(a, b) for merge, a, b in zip(merges, left, right, strict=True)]


def _take(block: Block, rows: Array) -> Block:
    first, last = np.searchsorted(rows, [block.start, block.start + len(block.X)])
    if last - first == len(block.X):
        return block
    return block.subset(rows[first:last] - block.start)


def _compact_labels(block: Block, labeller: Labeller) -> Array:
    return compact(labeller(block.X))
