"""Sums by cluster, for all candidates at once: what the centroid indices are made of.

Clusters of all candidates lie end to end in one array; `bounds` says where each candidate begins.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.arrays import Array, Floats, ready
from prefect_kscout.validity.dataset import Block, Pass, add
from prefect_kscout.validity.indices.base import Index, Plan, Score, Scoring
from prefect_kscout.validity.jit import kernel


class Spread(NamedTuple):
    """For each cluster of one candidate, over its rows' distances to its centroid."""

    total: Floats  # weighted sum
    squares: Floats  # weighted sum of squares
    radius: Floats  # the greatest


def cluster_bounds(counts: Sequence[int]) -> Array:
    return np.cumsum([0, *counts])


def cluster_sums(block: Block, bounds: Array) -> tuple[Floats, Floats, Floats]:
    """Each cluster's number of rows, weight, and weighted sum of rows."""
    assert block.labels is not None
    tallies, sums = np.zeros((bounds[-1], 2)), np.zeros((bounds[-1], block.X.shape[1]))
    _sum_rows(block.X, block.mass(), block.labels, ready(bounds, np.int64), tallies, sums)
    return tallies[:, 0].copy(), tallies[:, 1].copy(), sums


def summing(counts: Sequence[int]) -> Pass:
    return Pass(cluster_sums, add, (cluster_bounds(counts),))


def spread(scoring: Scoring) -> Pass:
    """The pass whose total is a Spread per candidate. Indices that yield it together share it."""
    args = np.vstack(scoring.centroids), cluster_bounds(scoring.counts)
    shared: Pass = scoring.shared.setdefault("spread", Pass(_spreads, _merge_spreads, args))
    return shared


def centroid_index(
    name: str, finalize: Callable[[Floats, Floats, Spread], Score], *, higher_is_better: bool
) -> Index:
    """An index that is `finalize(masses, centroids, spread)` for two clusters or more."""

    def plan(scoring: Scoring) -> Plan:
        spreads = yield spread(scoring)
        return [
            finalize(masses, centroids, each)
            if len(masses) > 1
            else Score.undefined("there is one cluster")
            for masses, centroids, each in zip(
                scoring.masses, scoring.centroids, spreads, strict=True
            )
        ]

    return Index(name, higher_is_better, plan)


def centroid_gaps(centroids: Floats) -> Floats:
    """Distances between centroids, infinite from one to itself."""
    gaps = np.array([np.sqrt(np.square(centroids - each).sum(axis=1)) for each in centroids])
    np.fill_diagonal(gaps, np.inf)
    return gaps


def _spreads(block: Block, centroids: Floats, bounds: Array) -> list[Spread]:
    assert block.labels is not None
    out = np.zeros((bounds[-1], 3))
    _sum_distances(
        block.X, block.mass(), block.labels, ready(bounds, np.int64), ready(centroids), out
    )
    return [Spread(*part.T) for part in np.split(out, bounds[1:-1])]


def _merge_spreads(left: list[Spread], right: list[Spread]) -> list[Spread]:
    return [
        Spread(a.total + b.total, a.squares + b.squares, np.maximum(a.radius, b.radius))
        for a, b in zip(left, right, strict=True)
    ]


@kernel
def _sum_rows(
    X: Floats, weights: Floats, labels: Array, bounds: Array, tallies: Floats, sums: Floats
) -> None:
    for i in range(X.shape[0]):
        weight = weights[i]
        for candidate in range(labels.shape[0]):
            cluster = np.uint64(bounds[candidate] + labels[candidate, i])
            tallies[cluster, 0] += 1.0
            tallies[cluster, 1] += weight
            for j in range(X.shape[1]):
                sums[cluster, j] += weight * X[i, j]


@kernel(fast=True)
def _sum_distances(
    X: Floats, weights: Floats, labels: Array, bounds: Array, centroids: Floats, out: Floats
) -> None:
    for i in range(X.shape[0]):
        weight = weights[i]
        for candidate in range(labels.shape[0]):
            cluster = np.uint64(bounds[candidate] + labels[candidate, i])
            squared = 0.0
            for j in range(X.shape[1]):
                gap = X[i, j] - centroids[cluster, j]
                squared += gap * gap
            distance = np.sqrt(squared)
            out[cluster, 0] += weight * distance
            out[cluster, 1] += weight * squared
            out[cluster, 2] = max(out[cluster, 2], distance)
