"""Exact NNI from the whole neighbour graph.

NNI is the sum over clusters of exp(delta) x (sum of exp(-d) over the crossing edges), so the
sums and the medians are found apart. The clusters of all candidates are numbered in one series.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import Block, Dataset, join, tree_reduce
from prefect_kscout.validity.core.execution import run_tasks
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.intake import is_small
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.neighbors.graph import RegionRows, build_graph
from prefect_kscout.validity.search.neighbors.search import Nearest, knn

_CELLS = 2**15  # in the histograms of all clusters together
_SORTED_EDGES = 2**19  # up to which sorting them is quicker than rounds of histograms
_FEW_EDGES = 2**19  # times the candidates, which threads would not finish any sooner
_SAFE_EXPONENT = 600.0  # exp(-this) is a float64 with all its digits


class _Lengths(NamedTuple):
    """A stretch's edges. Floats that are not negative order as their bits do."""

    bits: Array  # (rows, k) int64, ascending in each row
    labels: Array  # (rows, candidates)


class _Summary(NamedTuple):
    log_sums: Floats  # per cluster, of exp(-d) over crossing edges
    edges: Array  # per cluster
    least: int  # the bits of the shortest edge
    most: int


class _LabelledEdges(NamedTuple):
    """Some rows' edges, and every candidate's labels at both ends."""

    distances: Floats  # (rows, k)
    ends: Array  # (rows, k): places in `theirs`
    ours: Array  # (rows, candidates)
    theirs: Array  # (rows that the edges may reach, candidates)


def exact_logs(
    data: Dataset, counts: Sequence[int], k: int, region_rows: int | None = None
) -> list[float]:
    """Return log NNI for each candidate."""
    bounds = ready(cluster_bounds(counts), np.int64)
    # The shape alone decides: the two ways add in different orders.
    small = data.n_rows * k <= _SORTED_EDGES and is_small(data.n_rows, data.n_columns)
    if small and not region_rows:
        if data.whole:
            logs = _cluster_logs(bounds, k, True, data.whole)
        else:
            logs = delayed(_cluster_logs)(bounds, k, False, *data.blocks).compute()
    else:
        lengths, total = _tallied(data, bounds, k, region_rows)
        summary: _Summary = total.compute()
        logs = summary.log_sums + _medians(lengths, bounds, summary)
    return [float(log) for log in np.logaddexp.reduceat(logs, bounds[:-1])]


def _tallied(
    data: Dataset, bounds: Array, k: int, region_rows: int | None
) -> tuple[Sequence[Delayed], Delayed]:
    """Start computing each stretch's _Lengths and the whole _Summary. The graph is not kept."""
    tallies = [
        delayed(_tally, nout=2)(each.nearest, each.rows, bounds, *each.regions)
        for each in build_graph(data, k, region_rows)
    ]
    lengths, summaries = zip(*tallies, strict=True)
    lengths, total = dask.persist(lengths, tree_reduce(_merge_summaries, summaries))
    return lengths, total


def _cluster_logs(bounds: Array, k: int, parallel: bool, *blocks: Block) -> Floats:
    """The logarithm of each cluster's term, from all the blocks at once."""
    block = reduce(join, blocks)
    assert block.labels is not None
    labels = block.labels
    distances, ends = knn(block.X, k, parallel)
    ascending = np.argsort(distances, axis=None)
    lengths, owners = distances.ravel()[ascending], ascending // k

    def of_candidates(first: int, last: int) -> Floats:
        own_bounds = bounds[first : last + 1] - bounds[first]
        table = ready(labels[first:last].T, _label_type(bounds))
        log_sums, edges = _crossing_sums(_LabelledEdges(distances, ends, table, table), own_bounds)
        middles = np.zeros((own_bounds[-1], 2))
        _find_middles(lengths, owners, table, own_bounds, edges, middles)
        logs: Floats = log_sums + middles.sum(axis=1) / 2
        return logs

    m = len(labels)
    spans = [(0, m)] if m == 1 or m * len(lengths) <= _FEW_EDGES else [(0, m // 2), (m // 2, m)]
    return np.concatenate(run_tasks([partial(of_candidates, *span) for span in spans], parallel))


def _label_type(bounds: Array) -> np.dtype[np.unsignedinteger]:
    return np.min_scalar_type(int(np.diff(bounds).max()) - 1)


def _tally(
    found: Nearest, rows: slice, bounds: Array, *regions: RegionRows
) -> tuple[_Lengths, _Summary]:
    own, *others = regions
    ends, tables = RegionRows.places(found.ids), [own.labels]
    for region in others:
        here = region.holds(found.ids)
        tables.append(region.labels[ends[here]])
        ends[here] = sum(map(len, tables[:-1])) + np.arange(len(tables[-1]))
    table = ready(np.concatenate(tables) if others else own.labels, _label_type(bounds))
    labels, bits = table[rows].copy(), found.distances.view(np.int64)
    log_sums, edges = _crossing_sums(
        _LabelledEdges(ready(found.distances), ends, labels, table), bounds
    )
    return _Lengths(bits, labels), _Summary(log_sums, edges, bits[:, 0].min(), bits[:, -1].max())


def _crossing_sums(graph: _LabelledEdges, bounds: Array) -> tuple[Floats, Array]:
    """Each cluster's log of the sum of exp(-d) over its crossing edges, and its number of edges."""
    sums, edges = np.zeros((bounds[-1], 3)), np.zeros(bounds[-1], np.int64)
    sums[:, 2], least = np.inf, graph.distances[:, 0].min()
    _sum_crossing(graph, bounds, least, np.empty(len(bounds) - 1), sums, edges)
    with np.errstate(divide="ignore"):
        near, far = np.log(sums[:, :2]).T
    return np.logaddexp(near - least, far - sums[:, 2]), edges


def _merge_summaries(a: _Summary, b: _Summary) -> _Summary:
    log_sums = np.logaddexp(a.log_sums, b.log_sums)
    return _Summary(log_sums, a.edges + b.edges, min(a.least, b.least), max(a.most, b.most))


def _medians(lengths: Sequence[Delayed], bounds: Array, summary: _Summary) -> Floats:
    """The median edge of each cluster that has a crossing one, by narrowing histograms.

    A bin keeps its least and greatest value. So the range shrinks to one bin in each round,
    until that bin holds one value or the two middle edges fall into different bins.
    """
    medians = np.zeros(bounds[-1])
    open_ = np.flatnonzero(summary.log_sums > -np.inf)
    low, high = np.full(len(open_), summary.least), np.full(len(open_), summary.most)
    ranks = np.stack([summary.edges[open_] - 1, summary.edges[open_]]) // 2
    while len(open_):
        bins = int(np.clip(_CELLS // len(open_), 8, 1024))
        shift = np.frexp((high - low) // bins)[1]  # the bits to drop so that the range fits
        ranges = np.tile([1, 0, 0, 0], (bounds[-1], 1))  # no edge lies in a closed cluster's
        ranges[open_] = np.column_stack([low, high, shift, np.arange(len(open_))])
        shared = constant((ranges, bounds, (len(open_), bins)))
        partials = [delayed(_histograms)(each, shared) for each in lengths]
        counts, least, most = tree_reduce(_merge_histograms, partials).compute().transpose(2, 0, 1)

        each, through = np.arange(len(open_)), counts.cumsum(axis=1)
        lower, upper = (through <= ranks[:, :, None]).sum(axis=2)
        low, high = least[each, upper], most[each, lower]
        medians[open_] = (low.view(np.float64) + high.view(np.float64)) / 2
        ranks = ranks - (through - counts)[each, lower]
        left = low < high
        open_, low, high, ranks = open_[left], low[left], high[left], ranks[:, left]
    return medians


def _histograms(lengths: _Lengths, shared: tuple[Array, Array, tuple[int, int]]) -> Array:
    ranges, bounds, shape = shared
    cells = np.zeros((*shape, 3), np.int64)
    cells[:, :, 1] = np.iinfo(np.int64).max
    arrays = ready(lengths.bits, np.int64), ready(lengths.labels, lengths.labels.dtype)
    _count(*arrays, ready(bounds, np.int64), ready(ranges, np.int64), cells)
    return cells


def _merge_histograms(a: Array, b: Array) -> Array:
    merges = np.add, np.minimum, np.maximum
    return np.stack([merge(a[..., i], b[..., i]) for i, merge in enumerate(merges)], axis=-1)


@kernel
def _sum_crossing(
    graph: _LabelledEdges, bounds: Array, least: float, row_sums: Floats, sums: Floats, edges: Array
) -> None:
    """Add each crossing edge to one of its cluster's two sums.

    The first is of exp(least - d), which all candidates share. An edge so long that this would
    underflow goes to the second, of exp(shortest - d); the third column holds that shortest.
    """
    distances, ends, ours, theirs = graph
    u = np.uint64  # an unsigned index is not checked for wrapping round
    for i in range(distances.shape[0]):
        for candidate in range(ours.shape[1]):
            row_sums[candidate] = 0.0
        for j in range(distances.shape[1]):
            distance, end = distances[i, j], u(ends[i, j])
            if distance - least < _SAFE_EXPONENT:
                term = np.exp(least - distance)
                for candidate in range(ours.shape[1]):
                    row_sums[candidate] += term * (theirs[end, candidate] != ours[i, candidate])
                continue
            for candidate in range(ours.shape[1]):
                if theirs[end, candidate] != ours[i, candidate]:
                    cluster = u(bounds[candidate] + ours[i, candidate])
                    excess = distance - sums[cluster, 2]
                    if excess >= 0.0:
                        sums[cluster, 1] += np.exp(-excess)
                    else:
                        sums[cluster, 1] = sums[cluster, 1] * np.exp(excess) + 1.0
                        sums[cluster, 2] = distance
        for candidate in range(ours.shape[1]):
            cluster = u(bounds[candidate] + ours[i, candidate])
            edges[cluster] += distances.shape[1]
            sums[cluster, 0] += row_sums[candidate]


@kernel
def _find_middles(
    lengths: Floats, owners: Array, labels: Array, bounds: Array, edges: Array, middles: Floats
) -> None:
    """Walk up the sorted edges, and note each cluster's two middle ones. Overwrites `edges`."""
    u = np.uint64
    for edge in range(lengths.shape[0]):
        owner = u(owners[edge])
        for candidate in range(labels.shape[1]):
            cluster = u(bounds[candidate] + labels[owner, candidate])
            # The edges after this one less those before: 0 at the middle, or 1 and -1 around it.
            balance = edges[cluster] - 1
            edges[cluster] = balance - 1
            if u(balance + 1) <= u(2):
                if balance >= 0:
                    middles[cluster, 0] = lengths[edge]
                middles[cluster, 1] = lengths[edge]


@kernel
def _count(bits: Array, labels: Array, bounds: Array, ranges: Array, cells: Array) -> None:
    """Enter the edges within their cluster's range into its bins of (count, least, greatest)."""
    for i in range(bits.shape[0]):
        for candidate in range(labels.shape[1]):
            cluster = np.uint64(bounds[candidate] + labels[i, candidate])
            low, high = ranges[cluster, 0], ranges[cluster, 1]
            if low > high:
                continue
            shift, slot = ranges[cluster, 2], np.uint64(ranges[cluster, 3])
            for j in range(bits.shape[1]):
                value = bits[i, j]
                if np.uint64(value - low) <= np.uint64(high - low):
                    cell = np.uint64((value - low) >> shift)
                    least, most = cells[slot, cell, 1], cells[slot, cell, 2]
                    cells[slot, cell, 0] += 1
                    cells[slot, cell, 1] = value if value < least else least
                    cells[slot, cell, 2] = value if value > most else most
