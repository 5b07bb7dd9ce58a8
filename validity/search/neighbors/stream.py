"""Exact neighbours among all rows for a few of them, in one pass that keeps no block."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, compact
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.search.neighbors.search import NOBODY, Nearest, improve
from prefect_kscout.validity.search.neighbors.tree import build_tree


class Edges(NamedTuple):
    """Each query's edges, shortest first."""

    distances: Floats  # (queries, k)
    crossing: Array  # (queries, k, bytes): a bit for each candidate that separates the two ends


def searching(X: Floats, rows: Array, labels: Array, within: Floats, k: int) -> Pass:
    """The pass whose total is the Edges of the rows X, which have these numbers and labels.

    `within` must be no less than each row's k-th distance. The tighter, the quicker.
    """
    return Pass(_edges, _shortest, (X, rows, compact(labels).T.copy(), within, k))


def _edges(block: Block, X: Floats, rows: Array, labels: Array, within: Floats, k: int) -> Edges:
    assert block.labels is not None
    found = Nearest.empty(len(X), k, within)
    improve(found, build_tree(block.X, k, block.start, len(X)), X, rows)
    real = found.ids != NOBODY
    theirs = block.labels.take(found.ids[real] - block.start, axis=1).T
    bits = np.packbits(theirs != labels.repeat(real.sum(axis=1), axis=0), axis=1)
    crossing = np.zeros((len(X), k, bits.shape[1]), np.uint8)
    crossing[real] = bits
    return Edges(np.where(real, found.distances, np.inf), crossing)


def _shortest(a: Edges, b: Edges) -> Edges:
    # Blocks merge in the order of their rows, so a stable sort settles ties by row number.
    n, k = a.distances.shape
    distances, crossing = np.hstack([a.distances, b.distances]), np.hstack([a.crossing, b.crossing])
    best = np.argsort(distances, axis=1, kind="stable")[:, :k] + 2 * k * np.arange(n)[:, None]
    return Edges(
        distances.take(best), crossing.reshape(2 * k * n, a.crossing.shape[2]).take(best, axis=0)
    )
