"""The neighbours of a few thousand wide rows, among which a tree can rule out little.

One float32 matrix product for each pair of strips serves both of them, and shortlists a few more
than k rows for each row. Float64 ranks the shortlist. A row is settled if every row left out is
farther than its k-th even after the greatest possible rounding error.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned
from prefect_kscout.validity.core.execution import run_tasks
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import squared_distance
from prefect_kscout.validity.core.simd import LANES, at_most, in_order, load, splat, store, subtract
from prefect_kscout.validity.search.neighbors.instructions import lowest_bit
from prefect_kscout.validity.search.neighbors.splits import split
from prefect_kscout.validity.search.neighbors.tree import LEAST_RADIUS, UNDERFLOW, tolerance

_STRIP = 384  # rows, so that a product stays in the cache
_SPARE = 3  # places on a shortlist beyond k, and more in many columns, which round more


class _Screened(NamedTuple):
    """Rows, centred and scaled into float32, and each one's nearest so far.

    A key is half a squared distance in these units, rounded down by the greatest possible error.
    """

    X: Array  # (rows padded to whole vectors, columns)
    halves: Array  # half of each row's squared length, rounded down; infinite in the padding
    keys: Array  # (rows, places), ascending
    rows: Array  # (rows, places)
    limits: Array  # no row with a greater key is wanted


class _Ranked(NamedTuple):
    """The result, by row number."""

    distances: Floats  # (rows, k)
    ids: Array
    settled: Array  # (rows,): whether no row outside the shortlist can be as near as the k-th


def beats_a_tree(n_rows: int, n_columns: int, k: int) -> bool:
    """Whether to compare all pairs. The more rows and the fewer columns, the more a tree skips."""
    return n_columns >= 48 and 256 <= n_rows <= min(100 * n_columns, 12_000) and k <= 32


def dense_knn(X: Floats, k: int, parallel: bool) -> tuple[Floats, Array, Array]:
    """Return (rows, k) distances and row numbers, and the rows for which these are not certain."""
    n, d = X.shape
    padded, places = -(-n // LANES) * LANES, k + _SPARE + min(d // 256, 64)
    # Near rows share a strip, so that the limits are tight from the first product on.
    order = split(X, _STRIP // 4).order
    lists = _Screened(
        np.zeros((padded, d), np.float32),
        np.full(padded, np.inf, np.float32),
        np.full((padded, places), np.inf, np.float32),
        np.full((padded, places), -1, np.int32),
        np.full(padded, -1, np.float32),
    )
    scale = _narrow(X, order, X[:: n // 64 + 1].mean(axis=0), tolerance(d), lists)
    edges = [LANES * (padded // LANES * i // 4) for i in range(5)]
    a, b, c, e = quarters = [range(*span) for span in pairwise(edges)]
    # The tasks of a round share no rows, so they may write to the same arrays.
    within = [(each, each) for each in quarters]
    for pairs in within, [(a, b), (c, e)], [(a, c), (b, e)], [(a, e), (b, c)]:
        run_tasks([partial(_compare, lists, *pair) for pair in pairs], parallel)
    out = _Ranked(np.empty((n, k)), np.empty((n, k), np.int64), np.empty(n, bool))
    ranking = partial(_rank, X, order, lists, scale, out)
    run_tasks([partial(ranking, each.start, min(each.stop, n)) for each in quarters], parallel)
    return out.distances, out.ids, np.flatnonzero(~out.settled)


def _strips(rows: range) -> Iterator[slice]:
    vectors, count = len(rows) // LANES, len(rows) // _STRIP + 1
    edges = [rows.start + LANES * (vectors * i // count) for i in range(count + 1)]
    return (slice(*span) for span in pairwise(edges) if span[0] < span[1])


def _compare(lists: _Screened, ours: range, theirs: range) -> None:
    """Offer every pair of one of our rows and one of theirs to both shortlists."""
    memory = aligned(((_STRIP + LANES) ** 2,), np.float32)
    ladder = aligned((lists.keys.shape[1] + 1, LANES), np.float32)
    pairs = [(a, b) for a, b in product(_strips(ours), _strips(theirs)) if a.start <= b.start]
    for a, b in sorted(pairs, key=lambda pair: pair[1].start - pair[0].start):
        left, right = lists.X[a], lists.X[b]
        products = memory[: len(left) * len(right)].reshape(len(left), len(right))
        np.matmul(left, right.T, out=products)
        if a == b:
            _first_limits(products, a.start, lists, ladder)
        _offer(products, a.start, b.start, lists)


@kernel(fast=True)
def _narrow(X: Floats, order: Array, center: Floats, slack: float, lists: _Screened) -> float:
    """Fill `lists.X` and `lists.halves`; return the factor by which distances were scaled."""
    most = LEAST_RADIUS
    for i in range(X.shape[0]):
        squares = 0.0
        for j in range(X.shape[1]):
            squares += (X[i, j] - center[j]) ** 2
        most = max(most, np.sqrt(squares))
    scale, narrow = 1.0 / most, lists.X
    for i in range(X.shape[0]):
        row, squares = order[i], 0.0
        for j in range(X.shape[1]):
            value = (X[row, j] - center[j]) * scale
            narrow[i, j] = value
            squares += value * value
        lists.halves[i] = 0.5 * squares * (1.0 - slack) - UNDERFLOW
        lists.limits[i] = np.inf
    return scale


@kernel
def _first_limits(products: Array, first: int, lists: _Screened, ladder: Array) -> None:
    """Limit each row of a strip by its keys within the strip, which saves most insertions.

    `ladder` is scratch: each lane's least keys, in rising order.
    """
    halves, limits = lists.halves, lists.limits
    for start in range(0, products.shape[1], LANES):
        for rung in range(ladder.shape[0]):
            store(ladder, rung * LANES, splat(np.float32(np.inf)))
        theirs = load(halves, first + start)
        for i in range(products.shape[0]):
            keys = subtract(theirs, load(products, i * products.shape[1] + start))
            keys = subtract(keys, splat(-halves[first + i]))
            for rung in range(ladder.shape[0]):
                least, keys = in_order(keys, load(ladder, rung * LANES))
                store(ladder, rung * LANES, least)
        for lane in range(LANES):
            limits[first + start + lane] = min(limits[first + start + lane], ladder[-1, lane])


@kernel(inline=True)
def _enter(keys: Array, rows: Array, limits: Array, row: int, key: float, other: int) -> None:
    u = np.uint64  # an unsigned index is not checked for wrapping round
    last = place = keys.shape[1] - 1
    if key < keys[u(row), u(last)]:
        while place and keys[u(row), u(place - 1)] > key:
            keys[u(row), u(place)] = keys[u(row), u(place - 1)]
            rows[u(row), u(place)] = rows[u(row), u(place - 1)]
            place -= 1
        keys[u(row), u(place)], rows[u(row), u(place)] = key, other
        limits[u(row)] = min(limits[u(row)], keys[u(row), u(last)])


@kernel
def _offer(products: Array, ours: int, theirs: int, lists: _Screened) -> None:
    """`products` is between the rows from `ours` on and those from `theirs` on."""
    _, halves, keys, rows, limits = lists
    width = products.shape[1]
    for i in range(products.shape[0]):
        row = ours + i
        own = halves[row]
        for start in range(0, width, LANES):
            first = theirs + start
            found = subtract(load(halves, first), load(products, i * width + start))
            found = subtract(found, splat(-own))
            for_us = at_most(found, splat(limits[row]))
            for_them = at_most(found, load(limits, first)) if ours != theirs else 0
            hits = for_us | for_them
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                key = halves[first + lane] - products[i, start + lane] + own
                if for_us >> lane & 1 and first + lane != row:
                    _enter(keys, rows, limits, row, key, first + lane)
                if for_them >> lane & 1:
                    _enter(keys, rows, limits, first + lane, key, row)


@kernel
def _rank(
    X: Floats, order: Array, lists: _Screened, scale: float, out: _Ranked, first: int, last: int
) -> None:
    """Rank some shortlists by float64 distances, and say which of them are sure to be right."""
    distances, ids, settled = out
    k = ids.shape[1]
    for i in range(first, last):
        row = order[i]
        for place in range(k):
            distances[row, place], ids[row, place] = np.inf, -1
        reach = np.inf  # the key of the k-th, rounded up
        for entry in range(lists.rows.shape[1]):
            if lists.rows[i, entry] < 0 or lists.keys[i, entry] > reach:
                break
            other = order[lists.rows[i, entry]]
            distance, place = np.sqrt(squared_distance(X, row, X, other, X.shape[1])), k
            while place and (distance, other) < (distances[row, place - 1], ids[row, place - 1]):
                if place < k:
                    distances[row, place] = distances[row, place - 1]
                    ids[row, place] = ids[row, place - 1]
                place -= 1
            if place < k:
                distances[row, place], ids[row, place] = distance, other
            reach = 0.5 * (distances[row, k - 1] * scale) ** 2 * (1.0 + 1e-9)
        settled[row] = lists.limits[i] > reach
