"""The exact search of one tree, on one thread.

Queries that lie near each other walk the tree together, one to a vector lane. At a leaf, a
float32 product under a rigorous error bound rules out nearly all rows; float64 ranks the rest.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import FEW_VALUES, run_tasks
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import squared_distance
from prefect_kscout.validity.core.simd import (
    LANES,
    add_squared_gap,
    at_most,
    in_order,
    load,
    splat,
    store,
    times,
)
from prefect_kscout.validity.search.neighbors.dense import beats_a_tree, dense_knn
from prefect_kscout.validity.search.neighbors.instructions import (
    QUAD,
    STEP,
    TILE,
    box_gaps,
    insert,
    lowest_bit,
    screen,
    store_narrowed,
)
from prefect_kscout.validity.search.neighbors.tree import Tree, build_tree, tolerance

NOBODY = np.iinfo(np.int64).max  # the id in an empty place, which loses every tie
_NEARBY = 64  # rows, and three more for each neighbour, that give a first bound
_BATCH = 2**17  # queries whose rows and results stay in the cache


class Nearest(NamedTuple):
    """The best rows so far for each query, nearest first: two arrays of (queries, k)."""

    distances: Floats
    ids: Array

    @classmethod
    def empty(cls, n: int, k: int, within: Floats | float = np.inf) -> "Nearest":
        """Places for rows that are no farther than `within`."""
        return cls(np.full((n, k), np.reshape(within, (-1, 1))), np.full((n, k), NOBODY))


class _Asked(NamedTuple):
    X: Floats
    own: Array  # the id that each must not take
    order: Array  # those to search, near ones together
    homes: Array  # in that order, the leaf in which each lies


class _Scratch(NamedTuple):
    """The state of the LANES queries under way. The last axis runs over them, unless stated."""

    group: Floats  # (columns, LANES): their values
    gaps: Floats  # for each node on the stack, their squared distances to its box
    home: Floats  # the number of each one's own leaf
    worst: Floats  # the distance within which each still takes rows
    reach: Floats  # its square, rounded up
    to_center: Floats  # squared, rounded down
    shifted: Array  # the group in float32, as the leaf's tiles see it
    limits: Array  # what `screen` compares with: reach less to_center, in the leaf's scale
    best: Floats  # (LANES, places): each one's ranking
    best_ids: Array
    ladder: Floats  # (rungs, LANES): the least squared distances to a few rows nearby
    stack: Array  # of nodes
    active: Array  # the lanes that reach the leaf

    @classmethod
    def sized(cls, d: int, k: int, rungs: int, depth: int) -> "_Scratch":
        ranking = LANES, -(-k // STEP) * STEP
        floats, narrow = aligned((d + depth + 4, LANES)), aligned((d + 1, LANES), np.float32)
        home, worst, reach, to_center = floats[-4:]
        return cls(
            group=floats[:d],
            gaps=floats[d:-4],
            home=home,
            worst=worst,
            reach=reach,
            to_center=to_center,
            shifted=narrow[:d],
            limits=narrow[d],
            best=aligned(ranking),
            best_ids=aligned(ranking, np.int64),
            ladder=aligned((rungs, LANES)),
            stack=np.zeros(depth, np.int64),
            active=np.zeros(LANES + QUAD, np.int64),
        )


def knn(X: Floats, k: int, parallel: bool = False) -> Nearest:
    """Distances to, and numbers of, the k nearest other rows of each row.

    With `parallel` the search uses this process's threads, so not from inside a task.
    """
    check_enough_rows(len(X), k)
    X, parallel = ready(X), parallel and X.size > FEW_VALUES
    if beats_a_tree(len(X), X.shape[1], k):
        distances, ids, unsettled = dense_knn(X, k, parallel)
        if len(unsettled):
            again = Nearest.empty(len(unsettled), k, distances[unsettled, -1])
            improve(again, build_tree(X, k, n_queries=len(unsettled)), X[unsettled], unsettled)
            distances[unsettled], ids[unsettled] = again
        return Nearest(distances, ids)
    tree, found = build_tree(X, k), Nearest(np.empty((len(X), k)), np.empty((len(X), k), np.int64))

    def search(rows: slice) -> None:
        found.distances[tree.ids[rows]], found.ids[tree.ids[rows]] = search_own(tree, rows, k)

    step = max(len(X) // 16, 512) if parallel else len(X)
    run_tasks([partial(search, slice(i, i + step)) for i in range(0, len(X), step)])
    return found


def query(points: Floats, queries: Floats, k: int) -> Nearest:
    """Distances to, and numbers of, the k nearest `points` of each query."""
    if not 0 < k <= len(points):
        raise InputError(f"There are no {k} nearest among {len(points):,} points.")
    found = Nearest.empty(len(queries), k)
    improve(found, build_tree(points, k), queries)
    return found


def check_enough_rows(n_rows: int, k: int) -> None:
    if not 0 < k < n_rows:
        raise InputError(
            f"n_neighbors is {k}, but each of the {n_rows:,} rows has only {n_rows - 1:,} others. "
            "Lower n_neighbors or give more rows."
        )


def search_own(tree: Tree, rows: slice, k: int) -> Nearest:
    """The nearest other rows for a stretch of the tree's own."""
    queries = tree.X[rows]
    found = Nearest.empty(len(queries), k)
    _run(found, tree, queries, tree.ids[rows], np.arange(len(queries)), tree.homes[rows])
    return found


def improve(
    found: Nearest,
    tree: Tree,
    queries: Floats,
    own: Array | None = None,
    which: Array | None = None,
) -> None:
    """Let the tree's rows compete for the places in `found`, of all queries or those in `which`.

    No query takes its `own` id.
    """
    queries = ready(queries)
    own = np.full(len(queries), NOBODY) if own is None else ready(own, np.int64)
    rank = np.zeros(len(tree.stop), np.min_scalar_type(len(tree.stop)))  # 16 bits sort by radix
    leaves = tree.splits.leaves()
    rank[leaves] = np.arange(len(leaves))
    which = np.arange(len(queries)) if which is None else which
    for first in range(0, len(which), _BATCH):
        batch = which[first : first + _BATCH]
        homes = tree.splits.leaf_of(queries.take(batch, axis=0))
        order = np.argsort(rank[homes], kind="stable")
        _run(found, tree, queries, own, batch[order], homes[order])


def _run(
    found: Nearest, tree: Tree, queries: Floats, own: Array, order: Array, homes: Array
) -> None:
    d, k = queries.shape[1], found.ids.shape[1]
    rungs = k + int(own[order].min() != NOBODY)  # a query may meet itself
    scratch = _Scratch.sized(d, k, rungs, tree.splits.depth + 2)
    _search(found, tree, _Asked(queries, own, order, homes), scratch, tolerance(d))


@kernel(inline=True)
def _fill_ladder(group: Floats, X: Floats, first: int, last: int, ladder: Floats) -> None:
    """Fill `ladder` with each lane's least squared distances to these rows, in rising order."""
    for rung in range(ladder.shape[0]):
        store(ladder, rung * LANES, splat(np.inf))
    for row in range(first, last):
        total = splat(0.0)
        for j in range(X.shape[1]):
            total = add_squared_gap(total, load(group, j * LANES), splat(X[np.uint64(row), j]))
        for rung in range(ladder.shape[0]):
            least, total = in_order(total, load(ladder, rung * LANES))
            store(ladder, rung * LANES, least)


@kernel
def _search(found: Nearest, tree: Tree, asked: _Asked, scratch: _Scratch, slack: float) -> None:
    """Improve `found`. It is one function with local arrays, since calls would count references."""
    (distances, neighbors), (queries, own, order, homes) = found, asked
    splits, X, ids, _, stop, low, high, center, radius, first_tile, tiles = tree
    start, child = splits.start, splits.child
    group, gaps, home, worst, reach, to_center, shifted, limits = scratch[:8]
    best, best_ids, ladder, stack, active = scratch[8:]
    d, k, places = X.shape[1], distances.shape[1], best.shape[1]
    u = np.uint64  # an unsigned index is not checked for wrapping round
    for first in range(0, order.shape[0], LANES):
        width = min(LANES, order.shape[0] - first)
        store(reach, 0, splat(-1.0))
        for lane in range(width):
            q = u(order[u(first + lane)])
            for j in range(d):
                group[j, lane] = queries[q, j]

        # A first bound from a few rows nearby, for all lanes at once, saves most insertions.
        begin, end = start[homes[first]], stop[homes[first + width - 1]]
        _fill_ladder(group, X, begin, min(end, begin + _NEARBY + 3 * k), ladder)
        for lane in range(width):
            q, bound = u(order[u(first + lane)]), np.sqrt(ladder[-1, lane]) * (1.0 + slack)
            for j in range(places):
                kept = j < k and distances[q, j] <= bound
                best[lane, j] = distances[q, j] if kept else bound
                best_ids[lane, j] = neighbors[q, j] if kept else NOBODY
            home[lane], worst[lane] = homes[u(first + lane)], best[lane, u(k - 1)]
            reach[lane] = worst[lane] * worst[lane] * (1.0 + slack)
        store(gaps, 0, splat(0.0))
        stack[0], top, settled = 0, 1, 0

        while top:
            # Each query sees its own leaf first, which gives it a short reach for the walk.
            at_home = settled < width
            if at_home:
                node, lanes = homes[u(first + settled)], 0
                while settled < width and homes[u(first + settled)] == node:
                    lanes |= 1 << settled
                    settled += 1
            else:
                top -= 1
                node, lanes = stack[u(top)], at_most(load(gaps, top * LANES), load(reach, 0))
                if not lanes:
                    continue

            left = child[u(node)]
            if left:
                for side in range(2):
                    box_gaps(gaps, (top + side) * LANES, group, low, high, left + side, d)
                    stack[u(top + side)] = left + side
                leader = u(lowest_bit(lanes))
                if gaps[u(top), leader] < gaps[u(top + 1), leader]:  # the nearer goes on top
                    total = load(gaps, (top + 1) * LANES)
                    store(gaps, (top + 1) * LANES, load(gaps, top * LANES))
                    store(gaps, top * LANES, total)
                    stack[u(top)], stack[u(top + 1)] = left + 1, left
                top += 2
                continue

            scale, total = 1.0 / radius[u(node)], splat(0.0)
            for j in range(d):
                x, middle = load(group, j * LANES), splat(center[u(node), j])
                store_narrowed(shifted, j * LANES, x, middle, splat(scale))
                total = add_squared_gap(total, x, middle)
            total = times(total, splat(1.0 - slack))
            store(to_center, 0, total)
            store_narrowed(limits, 0, load(reach, 0), total, splat(scale * scale))
            if not at_home:
                ball = add_squared_gap(splat(0.0), load(worst, 0), splat(-radius[u(node)]))
                away = add_squared_gap(splat(0.0), load(home, 0), splat(np.float64(node)))
                lanes &= at_most(total, ball) & at_most(splat(1.0), away)
            count = 0
            while lanes:
                active[u(count)] = lowest_bit(lanes)
                lanes &= lanes - 1
                count += 1

            for at in range(0, count, QUAD):
                quad = active[u(at)], active[u(at + 1)], active[u(at + 2)], active[u(at + 3)]
                real = -1 if count - at >= QUAD else (1 << (TILE * (count - at))) - 1
                tile, end = first_tile[u(node)], stop[u(node)]
                for base in range(start[u(node)], end, TILE):
                    hits = screen(tiles, tile, shifted, limits, quad, d) & real
                    tile += 1
                    while hits:
                        bit = lowest_bit(hits)
                        hits &= hits - 1
                        lane, row = active[u(at + bit // TILE)], base + bit % TILE
                        query = order[u(first + lane)]
                        if row >= end or ids[u(row)] == own[u(query)]:
                            continue
                        distance = np.sqrt(squared_distance(queries, query, X, row, d))
                        insert(best, best_ids, lane, places, distance, ids[u(row)])
                        worst[u(lane)] = distance = best[u(lane), u(k - 1)]
                        reach[u(lane)] = squared = distance * distance * (1.0 + slack)
                        limits[u(lane)] = (squared - to_center[u(lane)]) * (scale * scale)

        for lane in range(width):
            q = u(order[u(first + lane)])
            for j in range(k):
                distances[q, j], neighbors[q, j] = best[lane, j], best_ids[lane, j]
