"""One pass that outlines every cluster with planes and balls, whatever made the labels.

Between two clusters stands the plane that bisects their centres. A row's margin is its signed
distance to that plane, so two rows on either side are at least the sum of their margins apart.
The clusters of the finest candidate serve as cells, whose balls cover any cluster piece by piece.
"""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.simd import LANES, if_less, load, splat, store, subtract
from prefect_kscout.validity.search.pairs.tiles import Columns

_MAX_TABLE = 2**21


class Outline(NamedTuple):
    """The clusters of one candidate."""

    centers: Floats
    floors: Floats  # [a, b]: the least of |x - centre b|^2 - |x - centre a|^2 over the x in a
    cells: Floats  # the cells' centres
    # [a, g]: the radius of the part of a in cell g, or minus infinity if there is none.
    # The last column holds the radius of all of a about its own centre.
    radii: Floats


def can_outline(scoring: Scoring) -> bool:
    return sum(scoring.counts) * max(scoring.counts) <= _MAX_TABLE


def outlining(scoring: Scoring) -> Pass:
    """The pass whose total is an Outline per candidate."""
    centers = list(scoring.centroids)
    convex = [False] * len(centers)
    for j, candidate in enumerate(scoring.candidates or ()):
        if candidate.has_centers:  # then the planes are the very borders
            centers[j], convex[j] = candidate.prototypes[candidate.cluster_of.argsort()], True
    finest = max(range(len(centers)), key=lambda j: (convex[j], scoring.counts[j]))
    return Pass(_outlines, _merge, (centers, finest))


def _outlines(block: Block, centers: list[Floats], finest: int) -> list[Outline]:
    assert block.labels is not None
    bounds = cluster_bounds([len(each) for each in centers])
    floors = np.full((bounds[-1], -(-np.diff(bounds).max() // LANES) * LANES), np.inf)
    squares = np.full((bounds[-1], len(centers[finest]) + 1), -1.0)
    for first, tile in Columns(np.vstack(centers)).tiles(block.X):
        _extend(tile, first, block.labels, bounds, finest, floors, squares)
    radii = np.where(squares < 0, -np.inf, np.sqrt(np.abs(squares)))
    return [
        Outline(own, floors[start:stop, : len(own)], centers[finest], radii[start:stop])
        for own, start, stop in zip(centers, bounds[:-1], bounds[1:], strict=True)
    ]


def _merge(left: list[Outline], right: list[Outline]) -> list[Outline]:
    return [
        a._replace(floors=np.minimum(a.floors, b.floors), radii=np.maximum(a.radii, b.radii))
        for a, b in zip(left, right, strict=True)
    ]


@kernel
def _extend(
    tile: Floats,
    first: int,
    labels: Array,
    bounds: Array,
    finest: int,
    floors: Floats,
    squares: Floats,
) -> None:
    """Lanes past a candidate's last centre fill the padding of `floors` with nonsense."""
    cells, whole = np.uint64(bounds[finest]), np.uint64(squares.shape[1] - 1)
    for i in range(np.uint64(tile.shape[0])):
        row = np.uint64(first) + i
        cell = np.uint64(labels[finest, row])
        to_cell = tile[i, cells + cell]
        for candidate in range(labels.shape[0]):
            start, stop = np.uint64(bounds[candidate]), np.uint64(bounds[candidate + 1])
            slot = start + np.uint64(labels[candidate, row])
            own = tile[i, slot]
            for other in range(0, np.int64(stop - start), LANES):
                at = np.int64(slot) * floors.shape[1] + other
                gaps = subtract(
                    load(tile, np.int64(i) * tile.shape[1] + np.int64(start) + other), splat(own)
                )
                least = load(floors, at)
                store(floors, at, if_less(gaps, least, gaps, least))
            if to_cell > squares[slot, cell]:
                squares[slot, cell] = to_cell
            if own > squares[slot, whole]:
                squares[slot, whole] = own
