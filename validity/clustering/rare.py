"""Tight, far groups that are too rare to show in a uniform sample."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.core.sample import Sample, distinct, stream
from prefect_kscout.validity.search.pairs.centers import own_distances

_DRAWN = 1024
# Rows are drawn by this power of their distance. A plain cut-off would make a gap in any tail.
_POWER = 8
# The least group, and the most rows of one that join the sample.
_FEWEST, _MOST = 20, 100
_RARE = 1 / 550  # of the sample: the rule may overlook a group of less
# A group is tight within this many of the sample's cell radii, and apart if the ball of twice its
# radius holds little else.
_TIGHT, _APART = 4.0, 1.25


class Drawn(NamedTuple):
    """The rows with the highest keys so far."""

    keys: Floats
    X: Floats


class RareRows:
    """Draws the rows that `centers` explain worst, and finds the groups among them."""

    def __init__(self, sample: Sample, centers: Floats, seed: int) -> None:
        labels, distances = _nearest(sample.X, centers)
        sizes = np.bincount(labels, minlength=len(centers))
        self._sample, self._radius = sample, float(np.median(distances))
        self._enough = max(_FEWEST, _RARE * len(sample.X))
        # A centre of a few sampled rows would hide the very group that they come from.
        usual = centers[sizes >= min(self._enough, sizes.max())]
        self.drawing = Pass(_draw, _merge, (usual, seed))

    def added_to_sample(self, drawn: Drawn) -> Sample | None:
        """The sample with rows of each group that it misses; None if it misses none."""
        sample, X = self._sample, distinct(drawn.X, np.ones(len(drawn.X)))[0]
        if len(X) < _FEWEST:
            return None
        part_of = Graph.of(X).components(within=_TIGHT * self._radius)
        parts = (X[part_of == part] for part in np.flatnonzero(np.bincount(part_of) >= _FEWEST))
        groups = [part[:: -(-len(part) // _MOST)] for part in parts if self._is_missed(part, X)]
        if not groups:
            return None
        rows = np.vstack([sample.X, *groups])
        weights = np.append(sample.weights, [sample.weights.mean()] * (len(rows) - len(sample.X)))
        return Sample(*distinct(rows, weights), sample.n_rows, False)

    def _is_missed(self, group: Floats, drawn: Floats) -> bool:
        """Whether the group stands apart from the other drawn rows, and the sample has too few."""
        middle = group.mean(axis=0)
        reach = 2 * np.quantile(np.linalg.norm(group - middle, axis=1), 0.9)
        near, sampled = (
            np.count_nonzero(np.linalg.norm(rows - middle, axis=1) <= reach)
            for rows in (drawn, self._sample.X)
        )
        return bool(near <= _APART * len(group) and sampled < self._enough)


def _nearest(X: Floats, centers: Floats) -> tuple[Array, Floats]:
    """Each row's nearest centre, and its distance from it."""
    labels = nearest_centers(X, [centers])[0]
    return labels, own_distances(ready(X), labels, ready(centers))


def _draw(block: Block, centers: Floats, seed: int) -> Drawn:
    """A weighted draw without replacement (Efraimidis and Spirakis 2006)."""
    waits = stream(seed, "rare rows", block.start).standard_exponential(len(block.X))
    keys = _nearest(block.X, centers)[1]
    keys /= np.power(waits, 1 / _POWER, out=waits)
    return _highest(keys, block.X)


def _merge(a: Drawn, b: Drawn) -> Drawn:
    return _highest(np.append(a.keys, b.keys), np.vstack([a.X, b.X]))


def _highest(keys: Floats, X: Floats) -> Drawn:
    kept = np.argpartition(-keys, min(_DRAWN, len(keys)) - 1)[:_DRAWN]
    return Drawn(keys[kept], X[kept])
