"""Lloyd's iterations on every row: each pass advances all the counts that still move."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers, step
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.cluster_sums import cluster_bounds, cluster_sums
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass, add
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.core.sample import Sample

# A count is done when a step saves less than these shares of its inertia and of the total scatter.
_OF_INERTIA, _OF_SCATTER = 2e-4, 5e-6
# Passes are allowed until they have read about this many rows, within the limits below. Data that
# is larger still gets one pass: the sample's centres have converged, and it removes their noise.
_ROW_BUDGET = 4_000_000
_FEWEST_PASSES, _MOST_PASSES = 3, 40


def refine(
    data: Dataset, sample: Sample, starts: Sequence[Floats], *others: Pass
) -> tuple[list[Floats], list[Any]]:
    """Move each set of centres, fitted on `sample`, to the means of the whole data.

    Returns the centres, and the totals of the `others`, which share the first read of the data.
    """
    spherical = data.metric == "cosine"
    centers = [np.array(start) for start in starts]
    means = [np.array(start) for start in starts]
    scatter = _mean_cost(sample, np.average(sample.X, axis=0, weights=sample.weights)[None])
    limits = [
        min(_OF_INERTIA * _mean_cost(sample, start), _OF_SCATTER * scatter) for start in starts
    ]
    passes = int(np.clip(_ROW_BUDGET // data.n_rows, _FEWEST_PASSES, _MOST_PASSES))
    passes = passes if data.n_rows <= _ROW_BUDGET else 1
    moving, other_totals = list(range(len(starts))), list[Any]()
    for done in range(passes):
        if not moving:
            break
        report("refining on every row", done / passes)
        sets = [centers[i] for i in moving]
        summing = Pass(_assign_and_sum, add, (sets,))
        (_, masses, sums), *more = data.reduce(summing, *(() if done else others))
        other_totals += more
        cuts = cluster_bounds([len(each) for each in sets])[1:-1]
        totals = zip(list(moving), np.split(sums, cuts), np.split(masses, cuts), strict=True)
        for i, total, mass in totals:
            gain = step(centers[i], total.copy(), mass.copy(), means[i], spherical, done > 0)
            if gain <= limits[i] * mass.sum():
                moving.remove(i)
    # A centre that keeps a sampled row cannot be empty in the whole data.
    labels = nearest_centers(sample.X, means)
    kept = [
        moved if np.bincount(row, minlength=len(moved)).all() else start
        for start, moved, row in zip(starts, means, labels, strict=True)
    ]
    return kept, other_totals


def _assign_and_sum(block: Block, sets: Sequence[Floats]) -> tuple[Floats, Floats, Floats]:
    labelled = block._replace(labels=nearest_centers(block.X, sets))
    return cluster_sums(labelled, cluster_bounds([len(each) for each in sets]))


def _mean_cost(sample: Sample, centers: Floats) -> float:
    # A tolerance needs only the order of magnitude.
    every = slice(None, None, len(sample.X) // 1024 + 1)
    X = sample.X[every]
    gaps = X - centers[nearest_centers(X, [centers])[0]]
    return float(np.average(np.square(gaps).sum(axis=1), weights=sample.weights[every]))
