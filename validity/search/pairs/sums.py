"""Each row's weighted sum of distances to every cluster, for all labellings at once."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import add, tree_reduce
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.search.pairs.budget import all_rows
from prefect_kscout.validity.search.pairs.tiles import WIDTH, Columns, Runs

# `finish(rows, sums, *args)` takes Runs and their (slots, rows) sums; its results are added up.
Finish = Callable[..., Any]

_STRIP_VALUES = 2**18
_TABLE_VALUES = 2**23
_PAIRS_PER_TASK = 2**23
_MAX_TASKS = 256
_MAX_TABLES = 8


def distance_sums(rows: Runs, points: Floats, n_slots: int) -> Floats:
    """The (slots, points) sums of distances from each point to the rows of each cluster."""
    sums = np.zeros((n_slots, len(points)))
    for start in range(0, len(points), WIDTH):
        columns = Columns(points[start : start + WIDTH])
        run = np.zeros(len(columns.points))
        for first, tile in columns.tiles(rows.X):
            _add_down(tile, first, rows.weights, rows.slots, rows.last, run, sums, start)
    return sums


def without_self(masses: Floats, weights: Floats) -> Floats:
    """What turns a mean over a row's whole cluster into one over the others; NaN if it is alone.

    A row's own copies stay among the others.
    """
    others = masses - np.minimum(weights, 1.0)
    return masses / np.where(others > 0, others, np.nan)


def strips(n_rows: int, n_slots: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows whose sums are small enough to hold."""
    width = int(np.clip(_STRIP_VALUES // n_slots, 32, 4 * WIDTH)) // 32 * 32
    return ((start, start + width) for start in range(0, n_rows, width))


def over_all_pairs(
    scoring: Scoring, finish: Finish, *args: Any, rivals: Array | None = None
) -> Any:
    """Add up `finish` over every row's exact sums.

    Given `rivals`, an array of (a, b) with a < b for a single labelling, only the sums within
    a cluster and between those pairs of clusters need be complete.
    """
    n_rows, bounds = scoring.data.n_rows, cluster_bounds(scoring.counts)
    n_slots = int(bounds[-1])
    rows = delayed(Runs.grouped)(all_rows(scoring), constant(bounds))
    job, wanted = constant((finish, args)), constant(rivals)
    tasks = min(n_rows**2 // _PAIRS_PER_TASK + 1, _MAX_TASKS)
    # Booking a pair for both of its rows needs everyone's sums at once, and pays only where
    # a distance costs more than the short runs that many labellings leave.
    if n_rows * n_slots <= _TABLE_VALUES and len(scoring.counts) <= scoring.data.n_columns // 2 + 1:
        tasks = min(tasks, _MAX_TABLES)
        tables = [
            delayed(_each_pair_once)(rows, n_slots, task, tasks, wanted) for task in range(tasks)
        ]
        return delayed(_finish_table)(rows, job, tree_reduce(add, tables)).compute()
    parts = [delayed(_finish_strips)(rows, job, n_slots, task, tasks) for task in range(tasks)]
    return tree_reduce(add, parts).compute()


def _finish_strips(rows: Runs, job: Any, n_slots: int, task: int, tasks: int) -> Any:
    finish, args = job
    mine = rows.part(len(rows.X) * task // tasks, len(rows.X) * (task + 1) // tasks)
    parts = (mine.part(*strip) for strip in strips(len(mine.X), n_slots))
    return reduce(add, (finish(p, distance_sums(rows, p.X, n_slots), *args) for p in parts))


def _finish_table(rows: Runs, job: Any, sums: Floats) -> Any:
    finish, args = job
    return finish(rows, sums, *args)


def _each_pair_once(
    rows: Runs, n_slots: int, task: int, tasks: int, rivals: Array | None
) -> Floats:
    """What this task's strips of the lower triangle add to the sums of all rows."""
    sums = np.zeros((n_slots, len(rows.X)))
    for start in range(task * WIDTH, len(rows.X), tasks * WIDTH):
        stop = start + WIDTH
        strip = rows.part(start, stop)
        sums[:, start:stop] += distance_sums(strip, strip.X, n_slots)
        ends = np.append(np.flatnonzero(strip.last[:-1]) + 1, len(strip.X))
        run = np.zeros(len(strip.X))
        columns = Columns(strip.X)
        for begin, end in _partners(rows, strip, rivals):
            for first, tile in columns.tiles(rows.X[:end], max(begin, stop)):
                _add_down(tile, first, rows.weights, rows.slots, rows.last, run, sums, start)
                _add_across(tile, strip.weights, strip.slots, ends, sums, first)
    return sums


def _partners(rows: Runs, strip: Runs, rivals: Array | None) -> Array:
    """The ranges of rows that a strip must meet. Under one labelling a cluster is one range."""
    if rivals is None:
        return np.array([[0, len(rows.X)]])
    clusters = np.union1d(strip.slots[-1], rivals[np.isin(rivals[:, 0], strip.slots), 1])
    wanted = np.isin(rows.slots[:, 0], clusters)
    return np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2)


@kernel(fast=True)
def _add_down(
    tile: Floats,
    first: int,
    weights: Floats,
    slots: Array,
    last: Array,
    run: Floats,
    sums: Floats,
    start: int,
) -> None:
    """Take the tile's roots in place and add its rows to their clusters' sums for each column."""
    for i in range(tile.shape[0]):
        weight = weights[first + i]
        for j in range(len(run)):
            distance = np.sqrt(tile[i, j])
            tile[i, j] = distance
            run[j] += weight * distance
        if last[first + i] or i == tile.shape[0] - 1:
            for labelling in range(slots.shape[1]):
                total = sums[slots[first + i, labelling], start:]
                for j in range(len(run)):
                    total[j] += run[j]
            for j in range(len(run)):
                run[j] = 0.0


@kernel(fast=True)
def _add_across(
    tile: Floats, weights: Floats, slots: Array, ends: Array, sums: Floats, first: int
) -> None:
    """Add the tile's columns, whose runs stop at `ends`, to their clusters' sums for each row."""
    begin = 0
    for end in ends:
        for i in range(tile.shape[0]):
            total = 0.0
            for j in range(np.uint64(begin), np.uint64(end)):
                total += weights[j] * tile[i, j]
            for labelling in range(slots.shape[1]):
                sums[np.uint64(slots[begin, labelling]), np.uint64(first + i)] += total
        begin = end
