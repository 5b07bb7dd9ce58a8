"""Random walks on the neighbour graph, drawn once and shared by every labelling."""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.rule.kernels import take_steps

_WALKERS = 12_000


def walk_ends(graph: Graph, lengths: Sequence[int], rng: np.random.Generator) -> Array:
    """Where walks end, as (lengths, walks per row, rows). They follow `shared` both ways."""
    n, k = graph.shared.shape
    tails, heads = np.repeat(np.arange(n), k), graph.shared_neighbors.ravel()
    tails, heads = np.append(tails, heads), np.append(heads, tails)
    order = np.argsort(tails.astype(np.min_scalar_type(n)), kind="stable")
    tails, heads, weights = tails[order], heads[order], np.tile(graph.shared.ravel(), 2)[order]
    starts = np.searchsorted(tails, np.arange(n + 1))
    limits = np.cumsum(weights / np.bincount(tails, weights)[tails]) - tails
    at, ends = np.tile(np.arange(n), max(1, _WALKERS // n)), []
    for steps in np.diff(lengths, prepend=0):
        take_steps(starts, heads, limits, rng.random((steps, len(at))), at)
        ends.append(at.reshape(-1, n).copy())
    return np.array(ends)


def retention(ends: Array, labels: Array) -> float:
    """The share of walks that end in the cluster where they began, less the share due to chance.

    This is Markov stability (Delvenne, Yaliraki and Barahona 2010). `ends` is (walks, rows).
    """
    reached, sizes = labels.take(ends), np.bincount(labels)
    chance = sizes @ np.bincount(reached.ravel(), minlength=len(sizes)) / len(labels)
    return float((np.count_nonzero(reached == labels) - chance) / reached.size)
