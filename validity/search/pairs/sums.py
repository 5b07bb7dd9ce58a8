"""Each row's weighted sum of distances to every cluster, for all labellings at once."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Array, Floats, aligned
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import add, tree_reduce
from prefect_kscout.validity.core.execution import run_tasks
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.simd import LANES, load, plus, splat, square_root, store, times
from prefect_kscout.validity.search.pairs.budget import all_rows, held_rows, within_budget
from prefect_kscout.validity.search.pairs.scan import Extremes
from prefect_kscout.validity.search.pairs.tiles import WIDTH, Columns, Runs, padded

T = TypeVar("T")

_STRIP_VALUES = 2**20
_TABLE_VALUES = 2**23
_PAIRS_PER_TASK = 2**23
_VALUES_PER_THREAD = 2**27  # pairs x columns, from which a second thread is worth its table
_MAX_TASKS = 256
_MAX_TABLES = 8


class AllPairs(NamedTuple):
    """What one visit to every pair of rows finds."""

    rows: Runs
    sums: Floats  # (slots, rows)
    extremes: Extremes


def distance_sums(rows: Runs, points: Floats, n_slots: int) -> Floats:
    """Return the (slots, points) sums of distances from each point to the rows of each cluster."""
    sums = aligned((n_slots, padded(len(points))))
    for start in range(0, len(points), WIDTH):
        for first, tile in Columns(points[start : start + WIDTH]).tiles(rows.X):
            _add_rows(tile, rows.part(first, first + len(tile)), sums, start)
    return sums[:, : len(points)]


def without_self(masses: Floats, weights: Floats) -> Floats:
    """Return the factor from a row's mean over its whole cluster to its mean over the other rows.

    It is NaN for a row that is alone. A row's own copies count among the others.
    """
    others = masses - np.minimum(weights, 1.0)
    return masses / np.where(others > 0, others, np.nan)


def strips(n_rows: int, n_slots: int) -> Iterator[slice]:
    """Yield ranges of rows whose (slots, rows) sums stay in the cache."""
    width = int(np.clip(_STRIP_VALUES // n_slots, LANES, 4 * WIDTH)) // LANES * LANES
    return (slice(start, start + width) for start in range(0, n_rows, width))


def visit_all_pairs(scoring: Scoring, index: str) -> AllPairs | None:
    """Return the one visit that all indices share, or None if the data is too large for it."""
    block, bounds = held_rows(scoring), cluster_bounds(scoring.counts)
    fits = scoring.data.n_rows * bounds[-1] <= _TABLE_VALUES
    if block is None or not (fits and within_budget(scoring, index)):
        return None
    if "all pairs" not in scoring.shared:
        scoring.shared["all pairs"] = _visit(Runs.grouped(block, bounds), int(bounds[-1]))
    visit: AllPairs = scoring.shared["all pairs"]
    return visit


def over_all_pairs(
    scoring: Scoring, index: str, finish: Callable[[Runs, Floats], T], rivals: Array | None = None
) -> T:
    """Return the sum of `finish(rows, their exact (slots, rows) sums)` over parts of the rows.

    Given `rivals`, an array of (a, b) with a < b for a single labelling, only the sums within
    a cluster and between those pairs of clusters need be complete.
    """
    if visit := visit_all_pairs(scoring, index):
        return finish(visit.rows, visit.sums)
    n_rows, bounds = scoring.data.n_rows, cluster_bounds(scoring.counts)
    n_slots = int(bounds[-1])
    rows, job = delayed(Runs.grouped)(all_rows(scoring), constant(bounds)), constant(finish)
    tasks = min(n_rows**2 // _PAIRS_PER_TASK + 1, _MAX_TASKS)
    total: T
    if n_rows * n_slots <= _TABLE_VALUES:  # to measure each pair once, hold all sums at once
        tasks, wanted = min(tasks, _MAX_TABLES), constant(rivals)
        shares = (constant(slice(task, None, tasks)) for task in range(tasks))
        tables = [delayed(_each_pair_once)(rows, n_slots, share, wanted) for share in shares]
        total = delayed(_finish_table)(rows, job, tree_reduce(add, tables)).compute()
    else:
        parts = [delayed(_finish_strips)(rows, job, n_slots, task, tasks) for task in range(tasks)]
        total = tree_reduce(add, parts).compute()
    return total


def _visit(rows: Runs, n_slots: int) -> AllPairs:
    tasks = 1 if len(rows.X) * rows.X.size < _VALUES_PER_THREAD else 2
    found = [Extremes.unknown(rows.slots.shape[1]) for _ in range(tasks)]
    halves = [
        partial(_each_pair_once, rows, n_slots, slice(task, None, tasks), extremes=found[task])
        for task in range(tasks)
    ]
    sums = reduce(iadd, run_tasks(halves))
    return AllPairs(rows, sums, Extremes.best_of(found))


def _finish_strips(
    rows: Runs, finish: Callable[[Runs, Floats], T], n_slots: int, task: int, tasks: int
) -> T:
    mine = rows.part(len(rows.X) * task // tasks, len(rows.X) * (task + 1) // tasks)
    parts = (mine.part(strip.start, strip.stop) for strip in strips(len(mine.X), n_slots))
    return reduce(add, (finish(part, distance_sums(rows, part.X, n_slots)) for part in parts))


def _finish_table(rows: Runs, finish: Callable[[Runs, Floats], T], sums: Floats) -> T:
    return finish(rows, sums)


def _each_pair_once(
    rows: Runs,
    n_slots: int,
    share: slice,
    rivals: Array | None = None,
    extremes: Extremes | None = None,
) -> Floats:
    """Return what a `share` of the lower triangle's strips adds to the (slots, rows) sums."""
    sums = aligned((n_slots, padded(len(rows.X) + LANES)))
    for start in range(0, len(rows.X), WIDTH)[share]:
        stop = start + WIDTH
        strip = rows.part(start, stop)
        columns = Columns(strip.X)
        below = ((max(begin, stop), end) for begin, end in _partners(rows, strip, rivals))
        for begin, end in [(start, stop), *below]:
            for first, tile in columns.tiles(rows.X[:end], begin):
                part = rows.part(first, first + len(tile))
                if extremes:
                    extremes.update(tile, part, strip)
                _add_rows(tile, part, sums, start)
                if first >= stop:
                    _add_columns(tile, strip, sums, first)
    return sums[:, : len(rows.X)]


def _partners(rows: Runs, strip: Runs, rivals: Array | None) -> Array:
    """Return the (begin, end) ranges of rows that a strip must meet."""
    if rivals is None:
        return np.array([[0, len(rows.X)]])
    clusters = np.union1d(strip.slots[-1], rivals[np.isin(rivals[:, 0], strip.slots), 1])
    wanted = np.isin(rows.slots[:, 0], clusters)
    return np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2)


@kernel
def _add_rows(tile: Floats, rows: Runs, sums: Floats, start: int) -> None:
    """Take the tile's roots in place, and add each row to its clusters' sums from `start` on."""
    weights, slots, last = rows.weights, rows.slots, rows.last
    for lane in range(0, tile.shape[1], LANES):
        run = splat(0.0)
        for i in range(tile.shape[0]):
            distances = square_root(load(tile, i * tile.shape[1] + lane))
            store(tile, i * tile.shape[1] + lane, distances)
            run = plus(run, times(distances, splat(weights[i])))
            if last[i] or i == tile.shape[0] - 1:
                for labelling in range(slots.shape[1]):
                    at = slots[i, labelling] * sums.shape[1] + start + lane
                    store(sums, at, plus(load(sums, at), run))
                run = splat(0.0)


@kernel(fast=True)
def _add_columns(tile: Floats, columns: Runs, sums: Floats, first: int) -> None:
    """Add each column of distances to its clusters' sums from `first` on."""
    weights, slots, last = columns.weights, columns.slots, columns.last
    u = np.uint64  # an unsigned index is not checked for counting from the end
    totals = np.zeros(LANES)
    for top in range(0, tile.shape[0], LANES):
        height, begin = min(LANES, tile.shape[0] - top), 0
        totals[:] = 0.0
        for end in range(1, len(last) + 1):
            if not (last[end - 1] or end == len(last)):
                continue
            for i in range(height):
                total = 0.0
                for j in range(u(begin), u(end)):
                    total += weights[j] * tile[u(top + i), j]
                totals[i] = total
            run = load(totals, 0)
            for labelling in range(slots.shape[1]):
                at = slots[begin, labelling] * sums.shape[1] + first + top
                store(sums, at, plus(load(sums, at), run))
            begin = end
