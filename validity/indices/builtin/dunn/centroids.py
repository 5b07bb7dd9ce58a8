"""The parts of Dunn's index that are found from distances to centroids."""

from collections.abc import Sequence

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Block, Pass, add
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.builtin.dunn.parts import Distance, Distances, Part
from prefect_kscout.validity.indices.centroids import spread, without_rounding
from prefect_kscout.validity.search.pairs.budget import all_rows
from prefect_kscout.validity.search.pairs.closest_pair import closest_foreign
from prefect_kscout.validity.search.pairs.farthest_pair import farthest, rows_by_label
from prefect_kscout.validity.search.pairs.sums import distance_sums
from prefect_kscout.validity.search.pairs.tiles import Columns, Runs


def centroid_diameter(scoring: Scoring, exact: bool) -> Part:
    spreads = without_rounding(scoring, (yield spread(scoring)))
    widths = [2 * (s.total / mass).max() for s, mass in zip(spreads, scoring.masses, strict=True)]
    return Distances([], list(map(Distance.of, widths)))


def centroid_linkage(scoring: Scoring, exact: bool) -> Part:
    yield ()
    gaps = [closest_foreign(each, np.arange(len(each))) for each in scoring.centroids]
    return Distances(list(map(Distance.of, gaps)), [])


def average_centroid_linkage(scoring: Scoring, exact: bool) -> Part:
    tables = yield Pass(_sums_to_centroids, add, (scoring.centroids,))
    gaps = []
    for table, masses in zip(tables, scoring.masses, strict=True):
        np.fill_diagonal(table, np.inf)
        gaps.append(((table + table.T) / (masses + masses[:, None])).min())
    return Distances(list(map(Distance.of, gaps)), [])


def complete_linkage(scoring: Scoring, exact: bool) -> Part:
    """Return the least farthest pair of two clusters a and b, or bounds on it.

    With r the greatest distance from a row of a to centroid B, the pair is at least r apart, and at
    most r plus the radius of b.
    """
    outermost = yield Pass(_outermost, _merge_outermost, (scoring.centroids,))
    reaches = [np.sqrt(squares) for squares, _ in outermost]
    if exact:
        rows = all_rows(scoring)
    else:
        numbers = np.unique(np.hstack([numbers.ravel() for _, numbers in outermost]))
        rows = constant((yield scoring.data.taking(numbers)))
    jobs = [delayed(_least_farthest)(rows, j, constant(each)) for j, each in enumerate(reaches)]
    gaps = []
    for gap, reach in zip(dask.compute(*jobs), reaches, strict=True):
        ceilings = reach + reach.diagonal()
        np.fill_diagonal(ceilings, np.inf)
        gaps.append(Distance(gap, gap, gap if exact else max(gap, ceilings.min())))
    return Distances(gaps, [])


def _sums_to_centroids(block: Block, centroids: list[Floats]) -> list[Floats]:
    assert block.labels is not None
    return [
        distance_sums(Runs.of(block.X, block.mass(), labels[:, None]), points, len(points))
        for labels, points in zip(block.labels, centroids, strict=True)
    ]


def _outermost(block: Block, centroids: list[Floats]) -> list[tuple[Floats, Array]]:
    """[a, b]: the greatest squared distance from a row of a to centroid B, and which row."""
    assert block.labels is not None
    found = []
    for labels, points in zip(block.labels, centroids, strict=True):
        columns, shape = Columns(points), (len(points), len(points))
        squares, numbers = np.full(shape, -1.0), np.zeros(shape, np.int64)
        for a, rows in rows_by_label(labels).items():
            for first, padded in columns.tiles(block.X[rows]):
                tile = padded[:, : len(points)]
                best = tile.max(axis=0), block.start + rows[first + tile.argmax(axis=0)]
                squares[a], numbers[a] = _farther((squares[a], numbers[a]), best)
        found.append((squares, numbers))
    return found


def _farther(a: tuple[Floats, Array], b: tuple[Floats, Array]) -> tuple[Floats, Array]:
    return np.maximum(a[0], b[0]), np.where(a[0] >= b[0], a[1], b[1])


def _merge_outermost(
    left: Sequence[tuple[Floats, Array]], right: Sequence[tuple[Floats, Array]]
) -> list[tuple[Floats, Array]]:
    return list(map(_farther, left, right))


def _least_farthest(block: Block, j: int, reach: Floats) -> float:
    """Search pairs of clusters in the order of their lower bounds, until none can do better."""
    assert block.labels is not None
    members = rows_by_label(block.labels[j])
    a, b = np.triu_indices(len(reach), 1)
    floors, least = np.maximum(reach[a, b], reach[b, a]), np.inf
    for pair in floors.argsort():
        if floors[pair] >= least:
            break
        ends = block.X[members[a[pair]]], block.X[members[b[pair]]]
        least = min(least, farthest(*ends, record=floors[pair], enough=least))
    return float(least)
