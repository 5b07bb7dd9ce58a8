"""Small, tight groups far outside the other rows.

Left in, such a group distorts every measure of the rest, and yet is too small for the best
labelling to give it a cluster. So the rest is clustered alone, and each group is added after.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, Model
from prefect_kscout.validity.clustering.kmeans.local import Fit, Points
from prefect_kscout.validity.clustering.preparing import Prepared
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.geometry import cluster_means, to_working_space, unit_rows
from prefect_kscout.validity.core.sample import Sample

_FEWEST_ROWS = 20
# The most that one group, and that all of them, may hold of the weight.
_MOST_SHARE, _MOST_IN_ALL = 0.02, 0.1
_TIGHT = 0.25  # a group's radius, as a share of its distance from the middle of the data
_STRAYS = 0.25  # other rows on a group's side of the data, for each of its own


def find_far_groups(sample: Sample, prepared: Prepared) -> list[Array]:
    """Return the sampled rows of each far group, the largest first.

    A group is a component of the neighbour graph. It is far if hardly any other row is nearer to
    it than to the middle of the data, apart from those of other far groups.
    """
    part_of, sources = prepared.graph.components(), prepared.source[prepared.rows]
    X, shares = sample.X, sample.weights / sample.weights.sum()
    small = np.flatnonzero(np.bincount(part_of, shares[sources]) <= _MOST_SHARE)
    if not len(small):
        return []
    middle = np.median(X[:: len(X) // 512 + 1], axis=0)
    tight = [_around(X, np.unique(sources[part_of == part]), middle) for part in small]
    tight = [g for g in tight if len(g) >= _FEWEST_ROWS and shares[g].sum() <= _MOST_SHARE]
    groups: list[Array] = []
    left = np.ones(len(X), bool)
    # From the outside in, so that a group is not held back by one that lies beyond it.
    for group in sorted(tight, key=lambda g: -np.linalg.norm(X[g].mean(axis=0) - middle)):
        towards = X[group].mean(axis=0) - middle
        beyond = left & (X @ towards > (middle + towards / 2) @ towards)
        if beyond[group].all() and beyond.sum() <= (1 + _STRAYS) * len(group):
            groups.append(group)
            left[group] = False
    if shares[~left].sum() > _MOST_IN_ALL or left.sum() < _FEWEST_ROWS:
        return []
    return sorted(groups, key=lambda group: -shares[group].sum())


def _around(X: Floats, members: Array, middle: Floats) -> Array:
    """Return all the rows about these, which the graph may have thinned; none unless tight."""
    center = X[members].mean(axis=0)
    radius = np.quantile(np.linalg.norm(X[members] - center, axis=1), 0.9)
    distance = np.linalg.norm(center - middle)
    if radius > _TIGHT * distance:
        return members[:0]
    reach = min(3 * radius, 1.5 * _TIGHT * distance)
    return np.flatnonzero(np.linalg.norm(X - center, axis=1) <= reach)


class FarGroups:
    """Splits a sample into `rest` and the groups, and adds those to the candidates of `rest`.

    Attributes:
        rest: The sample without the groups.
        centers: (groups, columns): each group's mean.
    """

    def __init__(self, sample: Sample, groups: list[Array], spherical: bool) -> None:
        self._X, self._groups = sample.X, groups
        labels = np.zeros(len(sample.X), np.int64)
        for number, group in enumerate(groups, 1):
            labels[group] = number
        self.rest = replace(sample, X=sample.X[labels == 0], weights=sample.weights[labels == 0])
        means = cluster_means(sample.X, labels, len(groups) + 1, sample.weights)
        masses = ready(np.bincount(labels, sample.weights))
        self._means = Points(unit_rows(means) if spherical else means, masses)
        self.centers = self._means.X[1:]

    def added_to(self, candidates: Mapping[int, Candidate]) -> dict[int, Candidate]:
        """Return each candidate of `rest` with a further cluster for each group."""
        sizes, added = [len(group) for group in self._groups], {}
        shared: dict[int, tuple[Floats, Floats | None]] = {}  # so that one search serves all
        for entry, each in candidates.items():
            new = each.c + np.arange(len(sizes), dtype=np.int32)
            if each.has_centers:
                prototypes, axes = np.vstack([each.prototypes, self.centers]), None
            else:
                if id(each.prototypes) not in shared:
                    shared[id(each.prototypes)] = self._among_landmarks(each)
                (prototypes, axes), new = shared[id(each.prototypes)], new.repeat(sizes)
            cluster_of = np.append(each.cluster_of, new)
            added[entry] = Candidate(
                each.algorithm, each.c + len(sizes), prototypes, cluster_of, axes
            )
        return added

    def count_known(self, model: Model, origin: Floats) -> int:
        """Return how many of the groups an earlier model already has as clusters of their own."""
        earlier, labels = model.candidate, model.predict(self._X + origin)
        means = earlier.project(
            to_working_space(self._means.X + origin, model.origin, model.metric)
        )
        sizes, known = np.bincount(labels), set()
        for group, center in zip(self._groups, means[1:], strict=True):
            cluster = np.bincount(labels[group]).argmax()
            # A cluster whose own rows have gone may be the nearest to a new group.
            gap = np.linalg.norm(earlier.prototypes[earlier.cluster_of == cluster] - center, axis=1)
            is_there = gap.min() <= _TIGHT * np.linalg.norm(center - means[0])
            if is_there and sizes[cluster] <= (1 + _STRAYS) * len(group):
                known.add(cluster)
        return len(known)

    def coarse(self, algorithm: str, c: int) -> Candidate:
        """Return c clusters, at most one more than the groups, none of which divides `rest`."""
        means = self._means.X
        centers = self._means.merge(Fit(means, np.arange(len(means)), 0.0), c)
        return Candidate.from_centers(algorithm, centers)

    def _among_landmarks(self, candidate: Candidate) -> tuple[Floats, Floats | None]:
        """Return the landmarks followed by the groups' rows, and the axes that they lie on."""
        landmarks, axes = candidate.prototypes, candidate.axes
        rows = self._X[np.concatenate(self._groups)]
        if axes is None:
            return np.vstack([landmarks, rows]), None
        # A group may lie in a direction that the axes of the rest leave out.
        middle = self._means.X[0]
        further = np.linalg.qr(np.vstack([axes, self.centers - middle]).T)[0].T[len(axes) :]
        landmarks = np.hstack([landmarks, np.tile(further @ middle, (len(landmarks), 1))])
        axes = np.vstack([axes, further])
        return np.vstack([landmarks, rows @ axes.T]), axes
