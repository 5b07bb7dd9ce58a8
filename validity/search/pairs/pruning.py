"""Exact closest foreign and farthest own pairs of large data, given good pairs to beat.

One pass finds planes and balls that enclose every cluster. They rule out most rows, and the rest
are gathered and searched, a few labellings at a time so that the workers hold little at once.
"""

from collections.abc import Generator, Iterator
from itertools import pairwise
from operator import getitem
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.search.pairs.centers import center_gaps, own_distances
from prefect_kscout.validity.search.pairs.closest_pair import closest_foreign
from prefect_kscout.validity.search.pairs.farthest_pair import greatest_diameter
from prefect_kscout.validity.search.pairs.margins import Bisectors, can_tabulate

_VALUES_PER_TASK = 2**21
_VALUES_AT_ONCE = 2**24


class _LabelledRows(NamedTuple):
    X: Floats
    labels: Array


class _Enclosures(NamedTuple):
    """By labelling. The cells are the clusters of the finest labelling."""

    floors: dict[int, Floats]  # [a, b]: the least margin towards b among the rows of a
    radii: dict[int, Floats]  # [a, g]: of the part of a in cell g; minus infinity if there is none


class _Planes(NamedTuple):
    """Planes between one labelling's clusters, whose margins bound the distance to foreign rows."""

    labelling: int
    bisectors: Bisectors
    exempt: Array  # for each of its clusters, whether foreign rows lie on the same side too


class _CloserPair(NamedTuple):
    """The search for a foreign pair closer than `record`, in overlapping slices of one column."""

    labelling: int
    record: float
    planes: list[_Planes]
    column: int = 0
    cuts: tuple[float, ...] = ()

    def possible(self, block: Block) -> Array:
        """Return the numbers of the block's rows that could be in such a pair."""
        assert block.labels is not None
        X, rows = block.X, np.arange(len(block.X))
        for labelling, bisectors, exempt in self.planes:
            labels = block.labels[labelling, rows]
            kept = (bisectors.margins(X, labels[None])[0] < self.record) | exempt[labels]
            X, rows = X[kept], rows[kept]
        return rows

    def parts(self, block: Block) -> list[Array]:
        rows = self.possible(block)
        values = block.X[rows, self.column]
        ends = pairwise([-np.inf, *self.cuts, np.inf])
        return [rows[(values >= low) & (values <= high + self.record)] for low, high in ends]

    def sliced(self, X: Floats, n_slices: int) -> "_CloserPair":
        """Return the search in slices of equally many rows of X, each wider than its overlap."""
        column, cuts = int(X.var(axis=0).argmax()), [-np.inf]
        for cut in np.quantile(X[:, column], np.arange(1, n_slices) / n_slices):
            if cut > cuts[-1] + 2 * self.record:
                cuts.append(cut)
        return self._replace(column=column, cuts=tuple(cuts[1:]))


class _FartherPair(NamedTuple):
    """The search for a pair of one cluster that is farther apart than `record`."""

    labelling: int
    record: float
    centroids: Floats
    extents: Floats  # each cluster's radius about its centroid
    finest: int
    cells: Floats
    radii: Floats | None

    def possible(self, block: Block) -> Array:
        """Return the numbers of the block's rows that could be in such a pair."""
        assert block.labels is not None
        labels = block.labels[self.labelling]
        reach = own_distances(block.X, labels, self.centroids) + self.extents[labels]
        if self.radii is None:
            return np.flatnonzero(reach > self.record)
        # One ball fits a long or lumpy cluster badly; the balls of its parts do better.
        apart = center_gaps(self.cells)
        np.fill_diagonal(apart, 0.0)
        spans = np.array([(r[r >= 0, None] + apart[r >= 0]).max(axis=0) + r for r in self.radii])
        ends = spans > self.record
        rows = np.flatnonzero((reach > self.record) & ends[labels, block.labels[self.finest]])
        kept = np.zeros(len(rows), bool)
        for cell in np.flatnonzero(ends.any(axis=0)):
            mine = np.flatnonzero(ends[labels[rows], cell] & ~kept)
            to_cell = np.linalg.norm(block.X[rows[mine]] - self.cells[cell], axis=1)
            kept[mine] = to_cell + self.radii[labels[rows[mine]], cell] > self.record
        return rows[kept]

    def parts(self, block: Block) -> list[Array]:
        return [self.possible(block)]


_Search = _CloserPair | _FartherPair


def exact_extremes(
    scoring: Scoring, near: dict[int, float], far: dict[int, float], extents: list[Floats]
) -> Generator[Pass, _Enclosures, tuple[dict[int, float], dict[int, float]]]:
    """Return the least foreign and the greatest own distances, by labelling.

    `near` and `far` are distances that some pair is known to reach, and `extents` the radii of the
    clusters about their centroids.
    """
    centers, finest = scoring.centers, int(np.argmax(scoring.counts))
    cells, found = scoring.centroids[finest], _Enclosures({}, {})
    if can_tabulate(scoring.counts):
        separated = sorted({*near, finest}) if near else []
        bisectors = Bisectors.between([centers[j] for j in separated]) if near else None
        counts = {j: scoring.counts[j] for j in {*near, *far} - {finest}}
        found = yield Pass(_enclose, _merge, (bisectors, separated, counts, finest, cells))

    searches: list[_Search] = [
        _CloserPair(j, record, _planes(centers, found, j, finest)) for j, record in near.items()
    ]
    for j, record in far.items():
        balls = scoring.centroids[j], extents[j], finest, cells, found.radii.get(j)
        searches.append(_FartherPair(j, record, *balls))

    near, far = dict(near), dict(far)
    for batch in _batches(scoring, searches):
        for search, distance in _run(scoring, batch):
            if isinstance(search, _CloserPair):
                near[search.labelling] = min(near[search.labelling], distance)
            else:
                far[search.labelling] = distance
    return near, far


def _planes(centers: list[Floats], found: _Enclosures, j: int, finest: int) -> list[_Planes]:
    """Return labelling j's own planes, and those between cells, which fit lumpy clusters better."""
    if j not in found.floors:
        return []
    own = Bisectors.between([centers[j]], [found.floors[j].T])
    planes = [_Planes(j, own, np.zeros(len(centers[j]), bool))]
    if j != finest:
        present = found.radii[j] >= 0
        mixed, label = present.sum(axis=0) > 1, present.argmax(axis=0)
        offsets = np.where(mixed | (label != label[:, None]), found.floors[finest].T, np.inf)
        planes.append(_Planes(finest, Bisectors.between([centers[finest]], [offsets]), mixed))
    return planes


def _enclose(
    block: Block,
    planes: Bisectors | None,
    separated: list[int],
    counts: dict[int, int],
    finest: int,
    cells: Floats,
) -> _Enclosures:
    assert block.labels is not None
    floors = planes.floors(block.X, block.labels[separated]) if planes else []
    in_cell, radii = block.labels[finest], {}
    distances = own_distances(block.X, in_cell, cells)
    for j, count in counts.items():
        radii[j] = np.full((count, len(cells)), -np.inf)
        _widen(radii[j], block.labels[j], in_cell, distances)
    return _Enclosures(dict(zip(separated, floors, strict=True)), radii)


def _merge(a: _Enclosures, b: _Enclosures) -> _Enclosures:
    return _Enclosures(
        {j: np.minimum(each, b.floors[j]) for j, each in a.floors.items()},
        {j: np.maximum(each, b.radii[j]) for j, each in a.radii.items()},
    )


def _batches(scoring: Scoring, searches: list[_Search]) -> Iterator[list[_Search]]:
    """Slice and group the searches by how many rows the sample says that they will gather."""
    assert scoring.sample is not None
    batch: list[_Search] = []
    held = 0.0
    for search in searches:
        X = scoring.sample.X[search.possible(scoring.sample)]
        values = X.size * scoring.data.n_rows / len(scoring.sample.X)
        if isinstance(search, _CloserPair) and values > _VALUES_PER_TASK:
            search = search.sliced(X, int(values // _VALUES_PER_TASK) + 1)
        if batch and held + values > _VALUES_AT_ONCE:
            yield batch
            batch, held = [], 0.0
        batch.append(search)
        held += values
    yield batch


def _run(scoring: Scoring, batch: list[_Search]) -> Iterator[tuple[_Search, float]]:
    """Return the best distance in each part of each search."""
    gathered = scoring.data.map(_gather, batch)
    owners: list[_Search] = []
    tasks: list[Delayed] = []
    for search in batch:
        closer = isinstance(search, _CloserPair)
        for _ in range(len(search.cuts) + 1 if isinstance(search, _CloserPair) else 1):
            parts = (delayed(getitem)(each, len(tasks)) for each in gathered)
            tasks.append(delayed(_search_parts)(closer, search.record, *parts))
            owners.append(search)
    return zip(owners, dask.compute(*tasks), strict=True)


def _gather(block: Block, batch: list[_Search]) -> list[_LabelledRows]:
    assert block.labels is not None
    return [
        _LabelledRows(block.X[rows], block.labels[search.labelling, rows])
        for search in batch
        for rows in search.parts(block)
    ]


def _search_parts(closer: bool, record: float, *parts: _LabelledRows) -> float:
    X, labels = map(np.concatenate, zip(*parts, strict=True))
    return (closest_foreign if closer else greatest_diameter)(X, labels, record)


@kernel
def _widen(radii: Floats, labels: Array, cells: Array, distances: Floats) -> None:
    for i in range(len(distances)):
        radii[labels[i], cells[i]] = max(radii[labels[i], cells[i]], distances[i])
