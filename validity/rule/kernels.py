"""The inner loops that measure a labelling of the graph's rows."""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel


@kernel
def sum_edges(neighbors: Array, weights: Floats, labels: Array, out: Floats) -> None:
    """Add each edge's weight to out[its tail's cluster, its head's cluster]."""
    for i in range(neighbors.shape[0]):
        own, inside = labels[i], 0.0
        for slot in range(neighbors.shape[1]):
            other = labels[np.uint64(neighbors[i, slot])]
            if other == own:
                inside += weights[i, slot]
            else:
                out[own, other] += weights[i, slot]
        out[own, own] += inside


@kernel
def take_steps(starts: Array, heads: Array, limits: Floats, draws: Floats, at: Array) -> None:
    """Move each walker in `at` once for each row of `draws`, which are uniform from 0 to 1.

    Row i's edges are at starts[i]:starts[i + 1], and `limits` are their cumulative chances.
    """
    for step in range(draws.shape[0]):
        for walker in range(at.shape[0]):
            first, last = starts[at[walker]], starts[at[walker] + 1] - 1
            edge = first
            for slot in range(first, last):
                edge += limits[np.uint64(slot)] < draws[step, walker]
            at[walker] = heads[edge]


@kernel(fast=True)
def sum_distances(distances: Array, labels: Array, out: Array) -> None:
    """Add each row of `distances` to its cluster's row of `out`."""
    for i in range(distances.shape[0]):
        cluster = np.uint64(labels[i])
        for j in range(distances.shape[1]):
            out[cluster, j] += distances[i, j]


@kernel
def count_pairs(labels: Array, a: int, seen: Array, out: Floats) -> None:
    """Set out[b] to how many pairs of rows share a cluster in both labellings a and b.

    `labels` is (labellings, rows), and `seen` is zeros for each pair of their clusters.
    """
    width = np.uint64(seen.shape[1])
    cells = seen.reshape(-1)
    for b in range(out.shape[0]):
        pairs = 0
        for i in range(labels.shape[1]):
            cell = np.uint64(labels[a, i]) * width + np.uint64(labels[b, i])
            pairs += cells[cell]
            cells[cell] += 1
        for i in range(labels.shape[1]):
            cells[np.uint64(labels[a, i]) * width + np.uint64(labels[b, i])] = 0
        out[b] = pairs
