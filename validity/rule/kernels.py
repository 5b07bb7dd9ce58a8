"""The inner loops that measure a labelling of the graph's rows."""

import numpy as np

from prefect_kscout.validity.core import simd
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES, load, splat, store


@kernel
def boundaries(
    neighbors: Array, weights: Floats, labels: Array, c: int
) -> tuple[float, float, float]:
    """Return three measures of the weight w between clusters, whose whole weights are v.

    They are sum(w) / sum(v), the greatest w(a, b) / v(a), and the greatest w(a, b) over its value
    by chance, v(a) v(b) / sum(v). Each edge counts in both directions.
    """
    between, volumes = np.zeros((c, c)), np.full(c, 1e-100)
    for i in range(len(neighbors)):
        own, inside = np.uint64(labels[i]), 0.0
        for slot in range(neighbors.shape[1]):
            other = np.uint64(labels[np.uint64(neighbors[i, slot])])
            if other == own:
                inside += weights[i, slot]
            else:
                between[own, other] += weights[i, slot]
        volumes[own] += 2 * inside
    crossing = total = leak = link = 0.0
    for a in range(c):
        for b in range(c):
            crossing += 2 * between[a, b]
            volumes[a] += between[a, b] + between[b, a]
        total += volumes[a]
    for a in range(c):
        for b in range(c):
            share = (between[a, b] + between[b, a]) / volumes[a]
            leak, link = max(leak, share), max(link, share / volumes[b])
    return crossing / total, leak, link * total


@kernel
def silhouettes(distances: Array, labels: Array, c: int, out: Floats) -> None:
    """Fill `out`, (labellings, some rows), with the silhouettes of the first rows.

    `distances` is (tiles, rows, LANES) float32, from every row to those, and at most 1. `labels` is
    (labellings, rows), and below `c`. A row that is alone, or has no other cluster, gets 0.
    """
    order, ends = np.empty(labels.shape, np.int32), np.zeros((len(labels), c + 1), np.int64)
    for each in range(len(labels)):  # a counting sort by cluster
        for label in labels[each]:
            ends[each, label + 1] += 1
        for cluster in range(c):
            ends[each, cluster + 1] += ends[each, cluster]
        for i in range(labels.shape[1]):
            order[each, ends[each, labels[each, i]]] = i
            ends[each, labels[each, i]] += 1
    sizes, means = np.empty(c, np.int64), np.empty((c + 2, LANES), np.float32)
    for t in range(len(distances)):
        tile = distances[t]  # it stays in the cache for all labellings
        for each in range(len(labels)):
            least, second, start = splat(np.float32(2)), splat(np.float32(2)), 0
            for cluster in range(c):
                end, total = ends[each, cluster], splat(np.float32(0))
                if end == start:
                    continue
                for slot in range(np.uint64(start), np.uint64(end)):
                    total = simd.plus(total, load(tile, np.int64(order[each, slot]) * LANES))
                mean = simd.times(total, splat(np.float32(1 / (end - start))))
                store(means, cluster * LANES, mean)
                least, greater = simd.in_order(least, mean)
                second = simd.in_order(second, greater)[0]
                sizes[cluster], start = end - start, end
            store(means, c * LANES, least)
            store(means, (c + 1) * LANES, second)
            for lane in range(min(LANES, out.shape[1] - t * LANES)):
                own = labels[each, t * LANES + lane]
                inside = means[own, lane] * sizes[own] / max(sizes[own] - 1, 1)
                outside = means[c + (means[own, lane] == means[c, lane]), lane]
                width = (outside - inside) / max(inside, outside, 1e-30)
                out[each, t * LANES + lane] = width if sizes[own] > 1 and outside < 2 else 0.0


@kernel
def count_pairs(labels: Array, counts: Array, a: int, cells: Array, out: Floats) -> None:
    """Set out[b] to how many pairs of rows share a cluster in both labellings a and b.

    `labels` is (labellings, rows), with `counts` clusters each. `cells` is room for a zero for
    each pair of their clusters.
    """
    for b in range(len(out)):
        width, pairs = np.uint64(counts[b]), 0
        for i in range(labels.shape[1]):
            cells[np.uint64(labels[a, i]) * width + np.uint64(labels[b, i])] += 1
        for cell in range(counts[a] * counts[b]):
            pairs += cells[cell] * (cells[cell] - 1)
            cells[cell] = 0
        out[b] = pairs // 2
