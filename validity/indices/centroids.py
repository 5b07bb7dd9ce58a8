"""The passes that the centroid indices are made of."""

from collections.abc import Callable, Sequence

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.cluster_sums import (
    Spread,
    cluster_bounds,
    cluster_sums,
)
from prefect_kscout.validity.core.dataset import Block, Pass, add
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import squared_distance
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.base import Index, Plan, Score

# Unit rows that are closer than this have the same direction, but for rounding.
LEAST_CHORD = 2.0**-36


def summing(counts: Sequence[int]) -> Pass:
    """Return the pass whose total is `cluster_sums` of all the rows."""
    return Pass(cluster_sums, add, (cluster_bounds(counts),))


def spread(scoring: Scoring) -> Pass:
    """The pass whose total is a Spread per candidate. Indices that yield it together share it."""
    args = np.vstack(scoring.centroids), cluster_bounds(scoring.counts)
    shared: Pass = scoring.shared.setdefault("spread", Pass(_spreads, _merge_spreads, args))
    return shared


def without_rounding(scoring: Scoring, spreads: list[Spread]) -> list[Spread]:
    """Return the same spreads, but exactly zero for each cluster of copies of one row.

    Copies are all equally far from their mean, and no farther than its rounding error. The error
    alone would also take in narrow clusters that are far from the origin.
    """
    cleaned: list[Spread] = scoring.shared.setdefault("spreads without rounding", [])
    if cleaned:
        return cleaned
    for j, each in enumerate(spreads):
        rounding = (scoring.sizes[j] + 1) * np.finfo(float).eps
        copies = each.radius <= rounding * np.linalg.norm(scoring.centroids[j], axis=1)
        copies &= each.total >= (1 - 2 * rounding) * scoring.masses[j] * each.radius
        if scoring.data.metric == "cosine":
            copies |= each.radius < LEAST_CHORD
        cleaned.append(Spread(*(np.where(copies, 0.0, field) for field in each)))
    return cleaned


def centroid_index(
    name: str, finalize: Callable[[Floats, Floats, Spread], Score], *, higher_is_better: bool
) -> Index:
    """An index that is `finalize(masses, centroids, spread)` for two clusters or more."""

    def plan(scoring: Scoring) -> Plan:
        spreads = without_rounding(scoring, (yield spread(scoring)))
        return [
            finalize(masses, centroids, each)
            if len(masses) > 1
            else Score.undefined("there is only one cluster")
            for masses, centroids, each in zip(
                scoring.masses, scoring.centroids, spreads, strict=True
            )
        ]

    return Index(name, higher_is_better, plan)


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


@kernel(fast=True)
def _sum_distances(
    X: Floats, weights: Floats, labels: Array, bounds: Array, centroids: Floats, out: Floats
) -> None:
    for i in range(X.shape[0]):
        weight = weights[i]
        for candidate in range(labels.shape[0]):
            cluster = np.uint64(bounds[candidate] + labels[candidate, i])
            squared = squared_distance(X, i, centroids, cluster, X.shape[1])
            distance = np.sqrt(squared)
            out[cluster, 0] += weight * distance
            out[cluster, 1] += weight * squared
            out[cluster, 2] = max(out[cluster, 2], distance)
