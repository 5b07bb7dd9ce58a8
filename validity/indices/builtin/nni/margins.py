"""Two bounds that show, without a search, that no edge of a row can cross to another cluster.

A row's margin is its least signed distance to the planes midway between its cluster's centre and
the others. Rows of different clusters are at least the sum of their margins apart, whatever the
labels. A row's reach is an upper bound on the distance to its k-th neighbour.
"""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.rows import squared_distance
from prefect_kscout.validity.search.neighbors.search import Nearest, improve
from prefect_kscout.validity.search.neighbors.splits import split
from prefect_kscout.validity.search.neighbors.tree import LEAST_RADIUS, build_tree
from prefect_kscout.validity.search.pairs.margins import Bisectors

_ROUNDING = 1 + 1e-9
_STRIP_ROWS = 8192  # whose margins stay in the cache


class Margins:
    """The margins of rows under the candidates at the positions `which`."""

    def __init__(self, center_sets: Sequence[Floats], which: Array) -> None:
        self.which = which
        centers = [center_sets[j] for j in which]
        # Squared distances that underflow would leave tiny margins too great.
        offsets = [np.full((len(each), len(each)), -LEAST_RADIUS) for each in centers]
        self._planes = Bisectors.between(centers, offsets) if centers else None

    def of(self, X: Floats, labels: Array) -> Floats:
        """Return (chosen candidates, rows), rounded down, given all candidates' labels."""
        if self._planes is None:
            return np.empty((0, len(X)))
        return self._planes.margins(X, labels[self.which])

    def least(self, X: Floats, labels: Array) -> tuple[Floats, Floats]:
        """Return each row's least margin, and each chosen candidate's."""
        by_row, by_candidate = np.empty(len(X)), np.full(len(self.which), np.inf)
        for first in range(0, len(X), _STRIP_ROWS):
            rows = slice(first, first + _STRIP_ROWS)
            margins = self.of(X[rows], labels[:, rows])
            by_row[rows] = margins.min(axis=0, initial=np.inf)
            np.minimum(by_candidate, margins.min(axis=1), out=by_candidate)
        return by_row, by_candidate


class Reach:
    """Upper bounds on the k-th distance among all rows, from a sample of them."""

    def __init__(self, sample: Floats, k: int) -> None:
        self.k = k + 1  # one of the sampled rows may be the row itself
        self.tree = build_tree(sample, self.k)
        # In many columns, more anchors would bring none nearer.
        anchors = np.clip(4096 // sample.shape[1], 64, 512)
        self.cells = split(sample, max(len(sample) // int(anchors), 2))
        leaves = self.cells.leaves()
        sums = np.add.reduceat(sample[self.cells.order], self.cells.start[leaves])
        self.anchors = sums / (self.cells.stop - self.cells.start)[leaves, None]
        self.anchor_of = np.zeros(len(self.cells.child), np.int64)
        self.anchor_of[leaves] = np.arange(len(leaves))
        self.radii = self.tight(self.anchors)

    def tight(self, X: Floats) -> Floats:
        """Return each row's reach, by a search of the sample."""
        found = Nearest.empty(len(X), self.k)
        improve(found, self.tree, X)
        return found.distances[:, -1] * _ROUNDING

    def quick(self, X: Floats) -> Floats:
        """Return a looser reach: to a nearby anchor, plus the radius that holds enough rows."""
        reach = np.empty(len(X))
        _via_anchors(
            ready(X), self.cells.leaf_of(X), self.anchor_of, self.anchors, self.radii, reach
        )
        return reach


@kernel
def _via_anchors(
    X: Floats, leaves: Array, anchor_of: Array, anchors: Floats, radii: Floats, reach: Floats
) -> None:
    for i in range(X.shape[0]):
        anchor = anchor_of[leaves[i]]
        gap = np.sqrt(squared_distance(X, i, anchors, anchor, X.shape[1]))
        reach[i] = gap * _ROUNDING + radii[anchor]
