"""A close foreign pair and a far own pair for every labelling, from a sample, in linear time.

Where clusters touch, the closest pair lies close together in a tree's order of the rows. Where
they do not, it is among the clusters' outer rows, as the farthest pair is.
"""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.neighbors.splits import split
from prefect_kscout.validity.search.pairs.centers import own_distances
from prefect_kscout.validity.search.pairs.scan import Extremes, scan
from prefect_kscout.validity.search.pairs.tiles import Runs, order_by_labels

_WINDOW = 32  # rows that follow a row in the tree's order and are measured against it
_OUTER_ROWS = 320


class Guess(NamedTuple):
    """Distances between sampled rows, one for each labelling."""

    near: Floats
    far: Floats
    contacts: Floats  # (labellings, columns): a place where two clusters come close
    outer: Block  # the sample's outer rows


def first_guess(sample: Block, centroids: list[Floats]) -> Guess:
    """Return upper bounds on the closest foreign pairs, and lower bounds on the diameters."""
    assert sample.labels is not None
    counts = [len(each) for each in centroids]
    extremes, ends = Extremes.unknown(len(counts)), np.zeros((len(counts), 2), np.int64)
    order = split(sample.X, _WINDOW).order
    _closest_in_windows(sample.X, ready(sample.labels.T, np.int32), order, extremes.near, ends)

    finest = int(np.argmax(counts))
    outer = sample.subset(_outer_rows(sample.X, sample.labels[finest], centroids[finest]))
    scan(Runs.grouped(outer, cluster_bounds(counts)), extremes)
    return Guess(np.sqrt(extremes.near), np.sqrt(extremes.far), sample.X[ends].mean(axis=1), outer)


def _outer_rows(X: Floats, labels: Array, centroids: Floats) -> Array:
    """Return the rows that are farthest from their centroids: overall, and within each cluster."""
    inwards = np.argsort(-own_distances(X, labels, centroids))
    by_cluster = inwards[order_by_labels(labels[None, inwards])]
    sizes = np.bincount(labels)
    ranks = np.arange(len(X)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    outermost = by_cluster[order_by_labels(ranks[None])[:_OUTER_ROWS]]
    return np.union1d(inwards[:_OUTER_ROWS], outermost)


@kernel(fast=True)
def _closest_in_windows(X: Floats, labels: Array, order: Array, near: Floats, ends: Array) -> None:
    """Lower each labelling's squared `near`, and keep that pair's rows in `ends`."""
    below = np.inf
    for place in range(len(order)):
        a = np.uint64(order[place])
        for b in order[place + 1 : place + 1 + _WINDOW]:
            foreign = 0
            for k in range(len(near)):
                foreign |= labels[a, k] ^ labels[np.uint64(b), k]
            if not foreign:
                continue
            square = 0.0
            for j in range(X.shape[1]):
                square += (X[a, j] - X[np.uint64(b), j]) ** 2
            closer = 0
            for k in range(len(near) if square < below else 0):
                closer += (square < near[k]) & (labels[a, k] != labels[np.uint64(b), k])
            if closer:
                below = 0.0
                for k in range(len(near)):
                    if square < near[k] and labels[a, k] != labels[b, k]:
                        near[k], ends[k, 0], ends[k, 1] = square, a, b
                    below = max(below, near[k])
