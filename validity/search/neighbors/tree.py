"""The rows of a partition's leaves, with their bounds and their layout for the float32 screen."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import squared_distance, widen
from prefect_kscout.validity.search.neighbors.instructions import TILE
from prefect_kscout.validity.search.neighbors.splits import Splits, split

# Rows are divided by a radius for the float32 screen. A smaller one would let the screen tell apart
# rows whose squared distances underflow in float64, and so tie, and rule out some that should win.
LEAST_RADIUS = 1e-140
UNDERFLOW = 1e-30  # more than underflow, in either type, takes from a scaled squared distance
_CENTER_ROWS = 64  # of a leaf, from which its centre is found


class Tree(NamedTuple):
    """Rows in the order of their leaves, and what bounds the distance to each node."""

    splits: Splits
    X: Floats
    ids: Array  # what the search calls each row; the lower wins a tie
    homes: Array  # each row's leaf
    stop: Array  # where a leaf's useful rows end: of identical rows only the first few can win
    low: Floats  # (nodes, columns)
    high: Floats
    center: Floats  # of a leaf
    radius: Floats
    first_tile: Array
    tiles: Array  # (tiles, columns + 1, TILE): -2 p, then |p|^2, for p = (x - center) / radius


def tolerance(n_columns: int) -> float:
    """Twice the most that float32 can err in |p|^2 - 2 p.q, relative to |p|^2 + |q|^2."""
    return (n_columns + 8) * 2.0**-22


def build_tree(X: Floats, k: int, first_id: int = 0, n_queries: int | None = None) -> Tree:
    """Index the rows of X for searches of up to k neighbours. Row i is called `first_id + i`."""
    X = ready(X)
    d = X.shape[1]
    leaf_rows = max(int(np.clip(32 * d, 32, 512)), 2 * k)
    if n_queries:  # few queries do not repay a deep tree
        leaf_rows = max(leaf_rows, min(16 * len(X) // n_queries, 1024))
    splits = split(X, leaf_rows)
    X = X.take(splits.order, axis=0)
    sizes, leaves = splits.stop - splits.start, splits.leaves()
    useful = np.where(sizes > leaf_rows, k + 1, sizes)
    n_tiles = np.where(splits.child == 0, -(-useful // TILE), 0)
    stop, first_tile = splits.start + useful, np.cumsum(n_tiles) - n_tiles
    tree = Tree(
        splits=splits,
        X=X,
        ids=splits.order + first_id,
        homes=np.repeat(leaves, sizes[leaves]),
        stop=stop,
        low=np.zeros((len(sizes), d)),
        high=np.zeros((len(sizes), d)),
        center=np.zeros((len(sizes), d)),
        radius=np.zeros(len(sizes)),
        first_tile=first_tile,
        tiles=aligned((n_tiles.sum(), d + 1, TILE), np.float32),
    )
    _describe(tree, np.empty((1, d)), tolerance(d))
    return tree


@kernel(fast=True)
def _describe(tree: Tree, middle: Floats, slack: float) -> None:
    """Fill in the tree's boxes, balls and tiles. `middle` is scratch."""
    splits, X, _, _, stop, low, high, center, radius, first_tile, tiles = tree
    start, child = splits.start, splits.child
    d, u = X.shape[1], np.uint64
    for node in range(child.shape[0] - 1, -1, -1):
        left = child[node]
        if left:
            for j in range(d):
                low[node, j] = min(low[left, j], low[left + 1, j])
                high[node, j] = max(high[left, j], high[left + 1, j])
            continue
        first, size = start[node], stop[node] - start[node]
        for j in range(d):
            low[node, j], high[node, j] = np.inf, -np.inf
            a, b, c = X[first, j], X[first + size // 2, j], X[first + size - 1, j]
            middle[0, j] = max(min(a, b), min(max(a, b), c))
        # Outliers get little weight: a centre that they dragged off would blunt the screen.
        usual, mass, most = np.inf, 0.0, 0.0
        for i in range(size // 4, size, size // 2 + 1):
            usual = min(usual, squared_distance(X, first + i, middle, 0, d) + 1e-300)
        for i in range(0, size, size // _CENTER_ROWS + 1):
            weight = usual / max(usual, squared_distance(X, first + i, middle, 0, d))
            mass += weight
            for j in range(d):
                center[node, j] += weight * (X[first + i, j] - middle[0, j])
        for j in range(d):
            center[node, j] = middle[0, j] + center[node, j] / mass
        for i in range(size):
            most = max(most, squared_distance(X, first + i, center, node, d))
            widen(low, high, node, X, first + i, d)
        radius[node] = np.sqrt(most) + LEAST_RADIUS
        scale = 1.0 / radius[node]
        for i in range(size):
            tile, lane, squares = u(first_tile[node] + i // TILE), u(i % TILE), 0.0
            for j in range(d):
                p = (X[u(first + i), j] - center[u(node), j]) * scale
                tiles[tile, j, lane] = -2.0 * p
                squares += p * p
            tiles[tile, u(d), lane] = squares * (1.0 - slack) - UNDERFLOW
        for i in range(size, (size + TILE - 1) // TILE * TILE):
            tiles[first_tile[node] + i // TILE, d, i % TILE] = np.inf
