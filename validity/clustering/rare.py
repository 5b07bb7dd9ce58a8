"""Tight, far groups that are too rare to show in a uniform sample."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.clustering.kmeans.kernels import nearest_centers
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass, add
from prefect_kscout.validity.core.sample import Sample, distinct, stream
from prefect_kscout.validity.search.pairs.centers import own_distances

_DRAWN = 1024
# Rows are drawn by this power of their distance. A plain cut-off would make a gap in any tail.
_POWER = 8
# The least group, and the most rows of one that join the sample.
_FEWEST, _MOST = 20, 100
_RARE = 1 / 550  # of the sample: the rule may overlook a group of less
# A group is tight within this many of the sample's cell radii. It is apart if a ball that is
# _AROUND times as wide as its own holds at most _APART times as many rows.
_TIGHT, _AROUND, _APART = 4.0, 2.5, 1.5


class Drawn(NamedTuple):
    """The rows with the highest keys so far."""

    keys: Floats
    X: Floats


class _Ball(NamedTuple):
    center: Floats
    radius: float

    @classmethod
    def of(cls, X: Floats) -> "_Ball":
        """Return the ball about the rows' mean that holds nine in ten of them."""
        center = X.mean(axis=0)
        return cls(center, float(np.quantile(np.linalg.norm(X - center, axis=1), 0.9)))


class Missed(NamedTuple):
    """Groups of which a sample had too few rows."""

    sample: Sample  # with the rows of `groups` added
    groups: list[Floats]

    def has_cluster_in(self, candidate: Candidate | None) -> bool:
        """Whether the candidate gives any of the groups a cluster that holds little else."""
        if candidate is None:
            return False
        sizes = np.bincount(label_rows([candidate], self.sample.X)[0], minlength=candidate.c)
        most = _MOST + _RARE * len(self.sample.X)
        return any(np.median(sizes[label_rows([candidate], g)[0]]) <= most for g in self.groups)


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

    def missed(self, drawn: Drawn, data: Dataset) -> Missed | None:
        """Return the groups among the drawn rows that the sample misses, if there are any."""
        sample, X = self._sample, distinct(drawn.X, np.ones(len(drawn.X)))[0]
        if len(X) < _FEWEST:
            return None
        part_of = Graph.of(X).components(within=_TIGHT * self._radius)
        parts = [X[part_of == part] for part in np.flatnonzero(np.bincount(part_of) >= _FEWEST)]
        parts = [
            part
            for part in parts
            if _is_apart(*_counts(X, _Ball.of(part)))
            and _counts(sample.X, _Ball.of(part))[1] < self._enough
        ]
        if not parts:
            return None
        # The end of a long tail is apart from the other drawn rows, but not from all the rows.
        (counts,) = data.reduce(Pass(_count_rows, add, (list(map(_Ball.of, parts)),)))
        groups = [
            part[:: -(-len(part) // _MOST)]
            for part, each in zip(parts, counts, strict=True)
            if _is_apart(*each)
        ]
        if not groups:
            return None
        rows = np.vstack([sample.X, *groups])
        weights = np.append(sample.weights, [sample.weights.mean()] * (len(rows) - len(sample.X)))
        return Missed(Sample(*distinct(rows, weights), sample.n_rows, False), groups)


def _counts(X: Floats, ball: _Ball) -> Array:
    """Return how many rows lie in the ball, and within _AROUND times its radius."""
    distances = own_distances(ready(X), np.zeros(len(X), np.int32), ball.center[None])
    return np.array([np.count_nonzero(distances <= times * ball.radius) for times in (1, _AROUND)])


def _count_rows(block: Block, balls: list[_Ball]) -> list[Array]:
    return [_counts(block.X, ball) for ball in balls]


def _is_apart(inside: int, around: int) -> bool:
    return around <= _APART * inside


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
