"""Exact NNI from the whole neighbour graph.

NNI is the sum over clusters of exp(delta) x (sum of exp(-d) over the crossing edges), so the
sums and the medians are found apart. The clusters of all candidates are numbered in one series.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import Dataset, tree_reduce
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.neighbors.graph import Roster, build_graph
from prefect_kscout.validity.search.neighbors.search import Nearest

_CELLS = 2**15  # in the histograms of all clusters together
_LABELS = 2**18  # of neighbours, looked up at once


class _Lengths(NamedTuple):
    """A stretch's edges. Floats that are not negative order as their bits do."""

    bits: Array  # (rows, k) int64, ascending in each row
    labels: Array  # (rows, candidates)


class _Summary(NamedTuple):
    log_sums: Floats  # per cluster, of exp(-d) over crossing edges
    edges: Array  # per cluster
    least: int  # the bits of the shortest edge
    most: int


def exact_logs(
    data: Dataset, counts: Sequence[int], k: int, region_rows: int | None = None
) -> list[float]:
    """Return log NNI for each candidate."""
    bounds = cluster_bounds(counts)
    tallies = [
        delayed(_tally, nout=2)(each.nearest, each.rows, bounds, *each.rosters)
        for each in build_graph(data, k, region_rows)
    ]
    lengths, summaries = zip(*tallies, strict=True)
    lengths, total = dask.persist(lengths, tree_reduce(_merge_summaries, summaries))
    summary: _Summary = total.compute()
    logs = summary.log_sums + _medians(lengths, bounds, summary)
    return [float(log) for log in np.logaddexp.reduceat(logs, bounds[:-1])]


def _tally(
    found: Nearest, rows: slice, bounds: Array, *rosters: Roster
) -> tuple[_Lengths, _Summary]:
    own, *others = rosters
    labels = own.labels[rows].copy()
    shortest, sums = np.full(bounds[-1], np.inf), np.zeros(bounds[-1])
    edges = np.zeros(bounds[-1], np.int64)
    step = _LABELS // (found.ids.shape[1] * labels.shape[1]) + 1
    for some in (slice(first, first + step) for first in range(0, len(labels), step)):
        ids = found.ids[some]
        theirs = own.labels.take(Roster.places(ids), axis=0, mode="clip").astype(np.int32)
        for roster in others:
            here = roster.holds(ids)
            theirs[here] = roster.labels[Roster.places(ids[here])]
        ours = ready(found.distances[some]), ready(labels[some], np.int32)
        _sum_crossing(*ours, theirs, bounds, shortest, sums, edges)
    bits = found.distances.view(np.int64)
    with np.errstate(divide="ignore"):
        summary = _Summary(np.log(sums) - shortest, edges, bits[:, 0].min(), bits[:, -1].max())
    return _Lengths(bits, labels), summary


def _merge_summaries(a: _Summary, b: _Summary) -> _Summary:
    log_sums = np.logaddexp(a.log_sums, b.log_sums)
    return _Summary(log_sums, a.edges + b.edges, min(a.least, b.least), max(a.most, b.most))


def _medians(lengths: Sequence[Any], bounds: Array, summary: _Summary) -> Floats:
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
    arrays = ready(lengths.bits, np.int64), ready(lengths.labels, np.int32)
    _count(*arrays, ready(bounds, np.int64), ready(ranges, np.int64), cells)
    return cells


def _merge_histograms(a: Array, b: Array) -> Array:
    merges = np.add, np.minimum, np.maximum
    return np.stack([merge(a[..., i], b[..., i]) for i, merge in enumerate(merges)], axis=-1)


@kernel
def _sum_crossing(
    distances: Floats,
    ours: Array,
    theirs: Array,
    bounds: Array,
    shortest: Floats,
    sums: Floats,
    edges: Array,
) -> None:
    """Keep each cluster's shortest crossing edge, and the sum of exp(shortest - d) over all."""
    for i in range(distances.shape[0]):
        for candidate in range(ours.shape[1]):
            label = ours[i, candidate]
            cluster = np.uint64(bounds[candidate] + label)
            edges[cluster] += distances.shape[1]
            for j in range(distances.shape[1]):
                if theirs[i, j, candidate] != label:
                    excess = distances[i, j] - shortest[cluster]
                    if excess >= 0.0:
                        sums[cluster] += np.exp(-excess)
                    else:
                        sums[cluster] = sums[cluster] * np.exp(excess) + 1.0
                        shortest[cluster] = distances[i, j]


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
