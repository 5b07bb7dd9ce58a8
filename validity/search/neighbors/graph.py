"""The exact neighbour graph of a data set, on all of Dask's threads or workers.

Each region of space gets a tree. A stretch of a region's rows is searched in that tree first,
and then only in the regions that its rows' k-th distances reach.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, ready
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.execution import dask_owns_the_cores, run_tasks
from prefect_kscout.validity.core.inputs import constant, matrix_rows
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.search.neighbors.cost import check_graph
from prefect_kscout.validity.search.neighbors.partition import RoutedRows, gather, partition, select
from prefect_kscout.validity.search.neighbors.search import (
    Nearest,
    check_enough_rows,
    improve,
    knn,
    search_own,
)
from prefect_kscout.validity.search.neighbors.tree import Tree, build_tree

# An id is a row number followed by the row's place in its region. Ids order as row numbers do,
# and finding a neighbour's labels takes no search.
_PLACE_BITS = 28
_VISITS = 4  # other regions' trees that one task holds
_ROUNDING = 1 + 1e-9


class RegionRows(NamedTuple):
    """A region's rows without their values, in the order of its tree."""

    ids: Array
    labels: Array  # (rows, candidates)

    @staticmethod
    def places(ids: Array) -> Array:
        """Where these rows are, each in its own region."""
        return np.asarray(ids & (2**_PLACE_BITS - 1))

    def holds(self, ids: Array) -> Array:
        return np.asarray(self.ids.take(self.places(ids), mode="clip") == ids)


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of one region, and the tasks that give their neighbours."""

    rows: slice
    nearest: Delayed  # a Nearest
    regions: list[Delayed]  # the RegionRows of every region with a neighbour, the own one first


@dask_owns_the_cores()
def nearest_neighbors(
    X: Matrix, n_neighbors: int = 10, metric: str = "euclidean"
) -> tuple[Floats, Array]:
    """Return the exact nearest other rows of every row, as `(distances, indices)`.

    Both are NumPy arrays of shape (rows, n_neighbors), nearest first. Equal distances rank by
    lower row number, and a duplicate of a row is its neighbour. With `metric="cosine"` the
    distances are one minus the cosine.
    """
    k = Settings(n_neighbors=n_neighbors, metric=metric).n_neighbors
    rows = matrix_rows(X)
    check_graph(len(rows), rows.n_columns, k, "Search fewer rows, columns or neighbours.")
    distances, indices = collect(as_dataset(rows, metric=metric), k)
    return distances**2 / 2 if metric == "cosine" else distances, indices


def collect(data: Dataset, k: int, region_rows: int | None = None) -> Nearest:
    """The whole graph in the caller's memory, by row number."""
    check_enough_rows(data.n_rows, k)
    if data.whole and not region_rows:
        return knn(data.whole.X, k, parallel=True)
    stretches = build_graph(data, k, region_rows)
    tasks = [delayed(_numbered)(s.nearest, s.regions[0], s.rows) for s in stretches]
    whole = Nearest(np.empty((data.n_rows, k)), np.empty((data.n_rows, k), np.int64))
    run_tasks([partial(_place, whole, *each) for each in dask.compute(*tasks)])
    return whole


def build_graph(data: Dataset, k: int, region_rows: int | None = None) -> list[Stretch]:
    """Cover the rows with Stretches, which depend on the data alone."""
    region_rows = region_rows or int(np.clip(2**22 // data.n_columns, 2**14, 2**20))
    built = [delayed(_indexed, nout=3)(k, *pieces) for pieces in partition(data, region_rows)]
    if len(built) == 1:
        tree, members, _ = built[0]
        return [
            Stretch(rows, delayed(search_own)(tree, rows, k), [members])
            for rows in _stretches(data.n_rows, k, 16)
        ]

    (regions,) = dask.persist([tuple(each) for each in built])
    outlines = dask.compute(*(outline for *_, outline in regions))
    trees, members, _ = zip(*(r for r, o in zip(regions, outlines, strict=True) if o), strict=True)
    sizes, lows, highs = map(np.array, zip(*filter(None, outlines), strict=True))
    boxes = constant((lows, highs))
    spans = [(i, rows) for i, size in enumerate(sizes) for rows in _stretches(int(size), k, 2)]
    local = [delayed(search_own)(trees[i], rows, k) for i, rows in spans]
    # Submitted together, so that each search's reach is taken before it can spill to disk.
    pairs = zip(local, spans, strict=True)
    reaching = [delayed(_reached)(found, trees[i], rows, boxes) for found, (i, rows) in pairs]
    local, reaching = dask.persist(local, reaching)

    stretches = []
    for found, (home, rows), near in zip(local, spans, dask.compute(*reaching), strict=True):
        others = [i for i in near if i != home]
        queries = delayed(_values)(trees[home], rows)
        for first in range(0, len(others), _VISITS):
            found = delayed(_visit)(found, queries, *(trees[i] for i in others[first:][:_VISITS]))
        stretches.append(Stretch(rows, found, [members[i] for i in (home, *others)]))
    return stretches


def _stretches(n_rows: int, k: int, least: int) -> list[slice]:
    """At least `least` where that leaves enough work in each, and none with too many edges."""
    count = max(min(least, n_rows // 2048), n_rows * k // 2**20 + 1)
    return [slice(*span) for span in pairwise(n_rows * i // count for i in range(count + 1))]


def _indexed(
    k: int, *pieces: RoutedRows
) -> tuple[Tree, RegionRows, tuple[int, Floats, Floats]] | tuple[None, None, None]:
    """A region's Tree, its rows, and their number and bounding box; Nones if it got no rows."""
    piece = gather(pieces)
    if not len(piece.rows):
        return None, None, None
    if (np.diff(piece.rows) < 0).any():  # of identical rows the tree keeps the first
        piece = select(piece, np.argsort(piece.rows, kind="stable"))
    tree = build_tree(piece.X, k)
    ids = piece.rows[tree.ids] << _PLACE_BITS | np.arange(len(tree.ids))
    members = RegionRows(ids, piece.labels.take(tree.ids, axis=0))
    return tree._replace(ids=ids), members, (len(ids), tree.low[0], tree.high[0])


def _values(tree: Tree, rows: slice) -> Floats:
    return tree.X[rows]


def _reached(found: Nearest, tree: Tree, rows: slice, boxes: tuple[Floats, Floats]) -> list[int]:
    """The regions that may hold a row as near as one of those found."""
    X, distances, near = ready(tree.X[rows]), ready(found.distances), np.empty(1, np.int64)
    return [
        i
        for i, (low, high) in enumerate(zip(*map(ready, boxes), strict=True))
        if _reaching(X, distances, low, high, near)
    ]


def _visit(found: Nearest, queries: Floats, *trees: Tree) -> Nearest:
    found = Nearest(found.distances.copy(), found.ids.copy())  # a task may run twice
    queries, near = ready(queries), np.empty(len(queries), np.int64)
    for tree in trees:
        count = _reaching(queries, found.distances, ready(tree.low[0]), ready(tree.high[0]), near)
        improve(found, tree, queries, which=near[:count])
    return found


@kernel
def _reaching(X: Floats, distances: Floats, low: Floats, high: Floats, near: Array) -> int:
    """List in `near`, until it is full, the rows whose k-th distance reaches a box; count them."""
    count = 0
    for i in range(X.shape[0]):
        squared = 0.0
        for j in range(X.shape[1]):
            squared += max(low[j] - X[i, j], X[i, j] - high[j], 0.0) ** 2
        if squared <= (distances[i, -1] * _ROUNDING) ** 2:
            near[count] = i
            count += 1
            if count == near.shape[0]:
                break
    return count


def _numbered(found: Nearest, members: RegionRows, rows: slice) -> tuple[Array, Floats, Array]:
    return members.ids[rows] >> _PLACE_BITS, found.distances, found.ids >> _PLACE_BITS


def _place(whole: Nearest, rows: Array, distances: Floats, neighbors: Array) -> None:
    whole.distances[rows], whole.ids[rows] = distances, neighbors
