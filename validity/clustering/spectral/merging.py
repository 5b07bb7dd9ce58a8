"""Join the cells of an over-split graph across their leakiest boundaries first."""

from collections.abc import Collection

import numpy as np

from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats


def merged(graph: Graph, cells: Array, counts: Collection[int]) -> dict[int, Array]:
    """Nested labellings for the counts that do not exceed the number of `cells`.

    A boundary's leak is its flow over the volume of its smaller side. Far above the counts, the
    leakier half of the cells move at once, which keeps the cost near that of one sort.
    """
    volumes = np.bincount(cells, graph.volume)
    ends = cells.take(graph.neighbors)
    edges = np.flatnonzero(ends != cells[:, None])
    a, b = cells[edges // ends.shape[1]], ends.take(edges)
    # A chain of negligible links joins the graph's components last.
    chain = np.arange(1, len(volumes))
    a, b = np.append(a, chain - 1), np.append(b, chain)
    flows = np.append(graph.flow.take(edges), np.full(len(chain), 1e-30))
    found, lowest, highest = {}, min(counts), max(counts)
    while True:
        count = len(volumes)
        if count in counts:
            found[count] = cells
        if count <= lowest:
            return found
        a, b, flows = _bundled(a, b, flows, count)
        order = np.argsort(-flows / np.minimum(volumes[a], volumes[b]), kind="stable")
        group = _joined(a[order], b[order], count, max(1, (count - highest) // 2))
        cells, volumes = group[cells], np.bincount(group, volumes)
        a, b = group[a], group[b]
        apart = a != b
        a, b, flows = a[apart], b[apart], flows[apart]


def _joined(a: Array, b: Array, count: int, movers: int) -> Array:
    """Each cell's group, once the `movers` cells with the earliest edges have followed them."""
    parent = np.arange(count)
    if movers == 1:
        parent[b[0]] = a[0]
    else:
        first = np.full(count, len(a))
        for end in (a, b):
            np.minimum.at(first, end, np.arange(len(a)))
        moving = np.argsort(first, kind="stable")[:movers]
        parent[moving] = a[first[moving]] + b[first[moving]] - moving
        # The only cycles are two cells that chose each other.
        cells = np.arange(count)
        parent = np.where(parent[parent] == cells, np.minimum(parent, cells), parent)
        while (parent != parent[parent]).any():
            parent = parent[parent]
    group: Array = (np.cumsum(parent == np.arange(count)) - 1)[parent]
    return group


def _bundled(tails: Array, heads: Array, flows: Floats, count: int) -> tuple[Array, Array, Floats]:
    """One edge for each linked pair among `count` nodes, with the flow of both directions."""
    keys = np.minimum(tails, heads).astype(np.int64) * count + np.maximum(tails, heads)
    pairs, slots = np.unique(keys, return_inverse=True)
    return pairs // count, pairs % count, np.bincount(slots, flows).astype(float)
