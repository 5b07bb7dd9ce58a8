"""Random walks on the neighbour graph, drawn once and shared by every labelling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel

_WALKERS = 12_000


class _Steps(NamedTuple):
    """Walker's alias tables: a step from row i picks one of its slots, then one of two heads."""

    starts: Array  # row i's slots are starts[i]:starts[i + 1]
    heads: Array  # (slots, 2)
    limits: Floats  # (slots,): the chance of the first head


def walk_ends(
    graph: Graph, lengths: Sequence[int], rng: np.random.Generator, walkers: int = _WALKERS
) -> Array:
    """Return where walks end, as (lengths, walks per row, rows). They follow `shared` both ways."""
    n, k = graph.shared.shape
    degrees = k + np.bincount(graph.shared_neighbors.ravel(), minlength=n)
    starts = np.append(0, np.cumsum(degrees))
    steps = _Steps(starts, np.empty((2 * n * k, 2), np.int32), np.empty(2 * n * k))
    _list_edges(graph.shared_neighbors, graph.shared, steps, starts[:-1].copy())
    _pair_slots(steps, np.empty(degrees.max(), np.int64))
    at, ends = np.tile(np.arange(n, dtype=np.int32), max(1, walkers // n)), []
    for count in np.diff(lengths, prepend=0):
        _walk(steps, rng.bit_generator.random_raw(len(at)), int(count), at)
        ends.append(at.reshape(-1, n).copy())
    return np.array(ends)


@kernel
def retention(ends: Array, labels: Array, c: int) -> float:
    """Return the share of walks that end in the cluster where they began, less that by chance.

    This is Markov stability (Delvenne, Yaliraki and Barahona 2010). `ends` is (walks, rows).
    """
    sizes, stayed, chance = np.zeros(c, np.int64), 0, 0
    for label in labels:
        sizes[label] += 1
    for walk in range(len(ends)):
        for i in range(len(labels)):
            reached = labels[np.uint64(ends[walk, i])]
            stayed += reached == labels[i]
            chance += sizes[np.uint64(reached)]
    return (stayed - chance / len(labels)) / ends.size


@kernel
def _list_edges(neighbors: Array, weights: Floats, steps: _Steps, free: Array) -> None:
    """Give each edge a slot at both of its ends, with its weight in `limits`."""
    for i in range(len(neighbors)):
        for k in range(neighbors.shape[1]):
            for tail, head in ((i, neighbors[i, k]), (neighbors[i, k], i)):
                steps.heads[free[tail], 0] = steps.heads[free[tail], 1] = head
                steps.limits[free[tail]] = weights[i, k]
                free[tail] += 1


@kernel
def _pair_slots(steps: _Steps, stack: Array) -> None:
    """Fill each light slot up from a heavy one (Vose 1991). Both kinds wait in `stack`."""
    starts, heads, limits = steps
    for i in range(len(starts) - 1):
        total, light, heavy = 0.0, 0, len(stack)
        for slot in range(starts[i], starts[i + 1]):
            total += limits[slot]
        for slot in range(starts[i], starts[i + 1]):
            limits[slot] *= (starts[i + 1] - starts[i]) / total
            if limits[slot] < 1.0:
                stack[light], light = slot, light + 1
            else:
                stack[heavy - 1], heavy = slot, heavy - 1
        while light and heavy < len(stack):
            slot, giver = stack[light - 1], stack[heavy]
            heads[slot, 1] = heads[giver, 0]
            limits[giver] -= 1.0 - limits[slot]
            if limits[giver] < 1.0:
                stack[light - 1], heavy = giver, heavy + 1
            else:
                light -= 1


@kernel
def _walk(steps: _Steps, states: Array, count: int, at: Array) -> None:
    """Move each walker in `at` so many steps. Its state is that of Knuth's 64-bit generator."""
    starts, heads, limits = steps
    for _ in range(count):
        for walker in range(len(at)):
            state = states[walker] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            states[walker], row = state, np.uint64(at[walker])
            first, degree = starts[row], starts[row + np.uint64(1)] - starts[row]
            draw = np.int64(state >> np.uint64(32)) * degree  # the slot, and 32 bits of a fraction
            slot = np.uint64(first + (draw >> 32))
            at[walker] = heads[slot, np.uint64((draw & 0xFFFFFFFF) * 2.0**-32 >= limits[slot])]
