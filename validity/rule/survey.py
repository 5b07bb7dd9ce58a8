"""The evidence for a partition: how much worse every finer one is.

    evidence = cut + leak + agreement x (elbow + valley)

Each term is the logarithm of a ratio, so it has no units and no weight to tune.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.clustering.spectral.merging import merged
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.execution import compute_on_sample
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.rule.valleys import Cells, measure
from prefect_kscout.validity.rule.view import View, thinned

_PART_ROWS = 4096
_TASKS = 4
# A cut counts as at least this share of one row's edges, so that two clean cuts tie.
_CLEAN_CUT = 0.1
# In one column every boundary crosses a few edges at most, and often none by chance.
_CLEAN_LINE_CUT = 3.0


class Evidence(NamedTuple):
    cut: float = 0.0  # finer partitions sever more of the graph
    leak: float = 0.0  # finer partitions have a leakier worst boundary
    elbow: float = 0.0  # the next cluster saves less inertia than this one did
    valley: float = 0.0  # finer partitions have a shallower worst valley
    agreement: float = 1.0  # with K-means, on whose centres the last two are measured

    @property
    def graph(self) -> float:
        return self.cut + self.leak

    @property
    def total(self) -> float:
        return self.graph + self.agreement * (self.elbow + self.valley)


class Survey:
    """K-means solutions measured on a view, and the neighbour graph of a thinned copy of it."""

    def __init__(
        self, view: View, centers: Mapping[int, Floats], seed: int, earlier: "Survey | None" = None
    ) -> None:
        self.view, self.centers = view, dict(centers)
        X, mass = view.X, view.mass
        spans = [slice(start, start + _PART_ROWS) for start in range(0, len(X), _PART_ROWS)]
        self._parts = parts = [Points(X[span], mass[span], False) for span in spans]
        known = earlier.cells if earlier else {}
        new, rows = [c for c in sorted(centers) if c not in known], constant((X, parts))
        shares = [{c: centers[c] for c in new[i::_TASKS]} for i in range(_TASKS)]
        tasks = (delayed(_measure)(rows, constant(each)) for each in shares)
        for share in compute_on_sample(tasks, X.size):
            known = known | share
        self.cells: dict[int, Cells] = dict(sorted(known.items()))
        mean = np.average(X, axis=0, weights=mass)[None]
        self.inertia = {c: cells.inertia for c, cells in self.cells.items()}
        self.inertia[1] = sum(float(p.squared_distances(mean)[0] @ p.weights) for p in parts)
        self.finest = max(centers)
        # Neighbours cost more to find in more columns.
        size = max(2048, 30 * self.finest, min(10_000, int(14_200 / np.sqrt(X.shape[1]))))
        self.rows = thinned(view, self.cells[self.finest].labels, size, np.random.default_rng(seed))
        self.graph = Graph.of(X[self.rows])
        self.labels = {c: cells.labels[self.rows] for c, cells in self.cells.items()}
        self._cuts = self._log_cuts(self.labels)

    @cached_property
    def kmeans(self) -> dict[int, Evidence]:
        """The evidence for each K-means solution, among the K-means solutions."""
        return self._evidence(self._cuts, [self._cuts], {})

    @cached_property
    def groups(self) -> dict[int, Array]:
        """The graph's own groups, of any shape: a quick stand-in for spectral clustering."""
        return merged(self.graph, np.arange(len(self.graph)), self.cells)

    @cached_property
    def shapes(self) -> dict[int, Evidence]:
        """The evidence for `groups`."""
        return self.judge(self.groups)[0]

    @cached_property
    def axis(self) -> Floats:
        """The direction in which K-means first splits the data."""
        axis: Floats = unit_rows(np.diff(self.centers[2], axis=0))[0]
        return axis

    def reseed(self, c: int, spherical: bool) -> None:
        """Restart K-means from the graph's groups, and keep the result if it leaks far less.

        The least inertia may lie in halving a large cluster, where the data has a small one.
        """
        X, groups = self.view.X[self.rows], self.groups[c]
        start = np.array([X[groups == group].mean(axis=0) for group in range(c)])
        found = Points(self.view.X, self.view.mass, spherical).lloyd(start, 1e-5)
        labels = found.labels[self.rows]
        cuts = self._log_cuts({c: labels})[c]
        if cuts[1] < self._cuts[c][1] - np.log(2):
            self.centers[c], self.labels[c], self._cuts[c] = found.centers, labels, cuts
            self.cells[c] = measure(self.view.X, self._parts, found.centers)
            vars(self).pop("kmeans", None)

    def judge(self, labels: Mapping[int, Array]) -> tuple[dict[int, Evidence], dict[int, Evidence]]:
        """The evidence for other labellings of the graph's rows, and for K-means beside them."""
        cuts = self._log_cuts(labels)
        agreement = {c: max(0.0, adjusted_rand(labels[c], self.labels[c])) for c in labels}
        rivals = [cuts, self._cuts]
        return self._evidence(cuts, rivals, agreement), self._evidence(self._cuts, rivals, {})

    def _log_cuts(self, labels: Mapping[int, Array]) -> dict[int, Floats]:
        floor = (_CLEAN_CUT if self.view.X.shape[1] > 1 else _CLEAN_LINE_CUT) / len(self.graph)
        return {c: np.log(np.add(self.graph.cut(each)[:2], floor)) for c, each in labels.items()}

    def _evidence(
        self,
        cuts: Mapping[int, Floats],
        rivals: Iterable[Mapping[int, Floats]],
        agreement: Mapping[int, float],
    ) -> dict[int, Evidence]:
        found = {}
        least, deepest = np.full(2, np.inf), 0.0  # over the finer partitions
        for c in reversed(self.cells):
            depth = float(np.log1p(self.cells[c].depths.min()))
            if c in cuts and c < self.finest:
                cut, leak = (least - cuts[c]).tolist()
                valley = max(depth - deepest, -1.0)
                found[c] = Evidence(cut, leak, self._elbow(c), valley, agreement.get(c, 1.0))
            least = np.min([least, *(rival[c] for rival in rivals if c in rival)], axis=0)
            deepest = max(deepest, depth)
        return dict(reversed(found.items()))

    def _elbow(self, c: int) -> float:
        if not {c - 1, c + 1} <= self.inertia.keys():
            return 0.0
        logs = np.log([self.inertia[c + step] + 1e-300 for step in (-1, 0, 1)])
        saved, next_saved = np.maximum(-np.diff(logs), 0.0)
        # What any further centre saves by chance: more when few rows are left to fit.
        chance = 0.05 / c + 1 / (len(self.view.X) - c)
        return float(np.log((saved + chance) / (next_saved + chance)))


def _measure(rows: tuple[Floats, list[Points]], centers: dict[int, Floats]) -> dict[int, Cells]:
    return {c: measure(*rows, each) for c, each in centers.items()}


def adjusted_rand(a: Array, b: Array) -> float:
    """Hubert and Arabie's index, without scikit-learn's import time."""
    both, in_a, in_b = (
        float(sizes @ (sizes - 1.0))
        for sizes in map(np.bincount, (a.astype(np.int64) * (b.max() + 1) + b, a, b))
    )
    chance = in_a * in_b / (len(a) * (len(a) - 1))
    room = (in_a + in_b) / 2 - chance
    return (both - chance) / room if room else 1.0
