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
def count_pairs(labels: Array, order: Array, seen: Array, out: Floats) -> None:
    """Fill `out` with how many pairs of rows share a cluster in both of two labellings.

    `labels` is (labellings, rows), each row of `order` sorts one, and `seen` is zeros by cluster.
    """
    n = labels.shape[1]
    for a in range(labels.shape[0]):
        for b in range(a + 1):
            pairs, first = 0, 0
            while first < n:
                cluster, last = labels[a, order[a, first]], first
                while last < n and labels[a, order[a, last]] == cluster:
                    other = np.uint64(labels[b, order[a, last]])
                    pairs += seen[other]
                    seen[other] += 1
                    last += 1
                for place in range(first, last):
                    seen[np.uint64(labels[b, order[a, place]])] = 0
                first = last
            out[a, b] = out[b, a] = pairs
