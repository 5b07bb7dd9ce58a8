"""Moves rows from blocks, which follow the input's order, into regions of space."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.arrays import Array, Floats, compact
from prefect_kscout.validity.core.dataset import Block, Dataset
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.search.neighbors.splits import Splits, split

_FAN = 8  # pieces into and out of one task of the shuffle
_SAMPLE_PER_REGION = 128
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread any run of row numbers evenly


class RoutedRows(NamedTuple):
    """Rows on their way to their regions."""

    X: Floats
    rows: Array
    labels: Array  # (rows, candidates)
    regions: Array


def gather(pieces: Sequence[RoutedRows]) -> RoutedRows:
    return RoutedRows(*map(np.concatenate, zip(*pieces, strict=True)))


def select(piece: RoutedRows, positions: Array) -> RoutedRows:
    return RoutedRows(*(field.take(positions, axis=0) for field in piece))


def partition(data: Dataset, region_rows: int) -> list[list[Delayed]]:
    """For each region of about `region_rows` rows or fewer, its Delayed Pieces."""
    if data.n_rows <= region_rows:
        return [data.map(_addressed, None, None)]
    size = _SAMPLE_PER_REGION * -(-data.n_rows // region_rows)
    sample = data.take(sample_rows(data.n_rows, size, stream(0, "regions"))).X
    leaf_rows = max(len(sample) * region_rows // data.n_rows, 1)
    splits = split(sample, leaf_rows)
    # Only identical rows overfill a leaf. They are dealt out over several regions.
    leaves = splits.leaves()
    shares = -(-(splits.stop - splits.start)[leaves] // leaf_rows)
    spans = np.zeros((2, len(splits.child)), np.int32)
    spans[:, leaves] = np.cumsum(shares) - shares, shares
    return _shuffle(data.map(_addressed, splits, spans), 0, int(shares.sum()))


def _shuffle(pieces: list[Delayed], first: int, last: int) -> list[list[Delayed]]:
    """Sort pieces by region in stages: a task for every block and region would be quadratic."""
    if last - first == 1:
        return [pieces]
    fan = min(_FAN, last - first)
    bounds = [first + (last - first) * i // fan for i in range(fan + 1)]
    # Pieces from far apart in the input share a task, so that sorted rows spread evenly too.
    count = -(-len(pieces) // fan)
    dealt = [delayed(_deal)(bounds, *pieces[i::count]) for i in range(count)]
    return [
        region
        for i, span in enumerate(pairwise(bounds))
        for region in _shuffle([shares[i] for shares in dealt], *span)
    ]


def _addressed(block: Block, splits: Splits | None, spans: Array | None) -> RoutedRows:
    rows = np.arange(block.start, block.start + len(block.X))
    labels = np.empty((0, len(rows)), np.uint8) if block.labels is None else compact(block.labels)
    regions = np.zeros(len(rows), np.int32)
    if splits is not None and spans is not None:
        first, shares = spans[:, splits.leaf_of(block.X)]
        regions = first + (rows * _GOLDEN % 1 * shares).astype(np.int32)
    return RoutedRows(block.X, rows, np.ascontiguousarray(labels.T), regions)


def _deal(bounds: Sequence[int], *pieces: RoutedRows) -> list[RoutedRows]:
    return [
        gather([select(p, np.flatnonzero((lo <= p.regions) & (p.regions < hi))) for p in pieces])
        for lo, hi in pairwise(bounds)
    ]
