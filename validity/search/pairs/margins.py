"""Margins: signed distances from a row to the plane midway between two centres.

    margin of a row x of cluster a, towards b = (|x - b|^2 - |x - a|^2) / (2 |a - b|)

Whatever made the labels, two rows of different clusters are at least the sum of their margins
apart. That still holds if a plane is shifted, so that one side gains what the other loses.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import (
    FEW_LANES,
    in_order,
    least_lane,
    load_few,
    plus,
    splat_few,
    store,
    subtract,
    times,
)
from prefect_kscout.validity.search.pairs.centers import center_gaps
from prefect_kscout.validity.search.pairs.tiles import Columns

_MAX_TABLE = 2**21
# Far more than the relative error of a squared distance, so that margins are rounded down.
_INFLATED = 1 + 1e-10


def can_tabulate(counts: Sequence[int]) -> bool:
    """Whether a table of all pairs of clusters is small enough for every task to hold."""
    return sum(counts) * max(counts) <= _MAX_TABLE


class Bisectors(NamedTuple):
    """The planes between the centres of each labelling. Tables are (slots, padded clusters)."""

    centers: Floats  # (slots, columns)
    bounds: Array
    scales: Floats  # 1 / (2 |a - b|)
    offsets: Floats  # added to the margin; infinite towards the cluster itself and in the padding

    @classmethod
    def between(
        cls, centers: Sequence[Floats], offsets: Sequence[Floats] | None = None
    ) -> "Bisectors":
        """Take each labelling's centres and, to add to a's margins towards b, its offsets[a, b]."""
        bounds = ready(cluster_bounds([len(each) for each in centers]), np.int64)
        shape = bounds[-1], -(-np.diff(bounds).max() // FEW_LANES) * FEW_LANES
        planes = cls(ready(np.vstack(centers)), bounds, aligned(shape), aligned(shape))
        planes.offsets[:] = np.inf
        tables = zip(planes._split(planes.scales), planes._split(planes.offsets), strict=True)
        for j, (scales, added) in enumerate(tables):
            gaps = center_gaps(centers[j])
            np.divide(0.5, gaps, out=scales, where=gaps > 0)  # equal centres have no plane
            added[:] = 0.0 if offsets is None else offsets[j]
            np.fill_diagonal(added, np.inf)
        return planes

    def margins(self, X: Floats, labels: Array) -> Floats:
        """Return each row's least margin, as (labellings, rows) like `labels`."""
        margins, labels = np.empty(labels.shape), ready(labels, np.int32)
        for first, tile in Columns(self.centers).tiles(X):
            _least_by_row(self, tile, first, labels, margins)
        return margins

    def floors(self, X: Floats, labels: Array) -> list[Floats]:
        """Return for each labelling [a, b]: the least margin towards b among the rows of a."""
        floors, labels = np.full(self.scales.shape, np.inf), ready(labels, np.int32)
        for first, tile in Columns(self.centers).tiles(X):
            _least_by_cluster(self, tile, first, labels, floors)
        return self._split(floors)

    def _split(self, table: Floats) -> list[Floats]:
        return [each[:, : len(each)] for each in np.split(table, self.bounds[1:-1])]


@kernel
def _least_by_row(
    planes: Bisectors, tile: Floats, first: int, labels: Array, margins: Floats
) -> None:
    _, bounds, scales, offsets = planes
    u = np.uint64  # an unsigned index is not checked for counting from the end
    for labelling in range(labels.shape[0]):
        start, count = bounds[labelling], bounds[labelling + 1] - bounds[labelling]
        for i in range(tile.shape[0]):
            slot = start + labels[labelling, u(first + i)]
            own, least = splat_few(tile[i, u(slot)] * _INFLATED), splat_few(np.inf)
            for lane in range(0, count, FEW_LANES):
                at = slot * scales.shape[1] + lane
                gaps = subtract(load_few(tile, i * tile.shape[1] + start + lane), own)
                found = plus(times(gaps, load_few(scales, at)), load_few(offsets, at))
                least, _ = in_order(least, found)
            margins[labelling, u(first + i)] = least_lane(least)


@kernel
def _least_by_cluster(
    planes: Bisectors, tile: Floats, first: int, labels: Array, floors: Floats
) -> None:
    _, bounds, scales, offsets = planes
    u = np.uint64
    for labelling in range(labels.shape[0]):
        start, count = bounds[labelling], bounds[labelling + 1] - bounds[labelling]
        for i in range(tile.shape[0]):
            slot = start + labels[labelling, u(first + i)]
            own = splat_few(tile[i, u(slot)] * _INFLATED)
            for lane in range(0, count, FEW_LANES):
                at = slot * scales.shape[1] + lane
                gaps = subtract(load_few(tile, i * tile.shape[1] + start + lane), own)
                margins = plus(times(gaps, load_few(scales, at)), load_few(offsets, at))
                store(floors, at, in_order(load_few(floors, at), margins)[0])
