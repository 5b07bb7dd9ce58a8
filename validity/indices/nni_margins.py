"""Two bounds that show, without a search, that no edge of a row can cross to another cluster.

A row's margin is its least signed distance to the planes midway between its cluster's centre and
the others. Rows of different clusters are at least the sum of their margins apart, whatever the
labels. A row's reach is an upper bound on the distance to its k-th neighbour.
"""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.bisectors import bisector_scales
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.neighbors.search import Nearest, improve
from prefect_kscout.validity.search.neighbors.splits import split
from prefect_kscout.validity.search.neighbors.tree import build_tree

_ROUNDING = 1 + 1e-9
_PRODUCTS = 2**15  # held at once, so that they stay in the cache


class Margins:
    """The margins of rows under some of the candidates."""

    def __init__(self, center_sets: Sequence[Floats], which: Array) -> None:
        sets = [center_sets[j] for j in which]
        self.which, self.bounds = which, cluster_bounds([len(centers) for centers in sets])
        self.centers = np.vstack([center_sets[0][:0], *sets])
        # Half the inverse distances between centres. Two that coincide give a margin of zero.
        self.scales = np.zeros((len(self.centers), max(map(len, sets), default=0)))
        for first, centers in zip(self.bounds, sets, strict=False):
            c = len(centers)
            self.scales[first : first + c, :c] = bisector_scales(centers) / _ROUNDING + np.eye(c)

    def of(self, X: Floats, labels: Array) -> Floats:
        """Return (chosen candidates, rows), rounded down."""
        margins = np.empty((len(self.which), len(X)))
        if not len(self.which):
            return margins
        norms = np.einsum("ij,ij->i", self.centers, self.centers)
        tables = (
            norms,
            ready(self.scales),
            ready(self.bounds, np.int64),
            ready(labels[self.which], np.int32),
        )
        step, doubled = max(_PRODUCTS // len(norms), 256), -2 * self.centers.T
        squares = np.einsum("ij,ij->i", X, X)
        error = (X.shape[1] + 4) * 2.0**-50  # of a squared distance, relative to the two norms
        for first in range(0, len(X), step):
            _margins(X[first : first + step] @ doubled, first, squares, *tables, error, margins)
        return margins


class Reach:
    """Upper bounds on the k-th distance among all rows, from a sample of them."""

    def __init__(self, sample: Floats, k: int) -> None:
        self.k = k + 1  # one of the sampled rows may be the row itself
        self.tree = build_tree(sample, self.k)
        anchors = np.clip(
            4096 // sample.shape[1], 64, 512
        )  # in many columns more bring none nearer
        self.cells = split(sample, max(len(sample) // int(anchors), 2))
        leaves = self.cells.leaves()
        sums = np.add.reduceat(sample[self.cells.order], self.cells.start[leaves])
        self.anchors = sums / (self.cells.stop - self.cells.start)[leaves, None]
        self.anchor_of = np.zeros(len(self.cells.child), np.int64)
        self.anchor_of[leaves] = np.arange(len(leaves))
        self.radii = self.tight(self.anchors)

    def tight(self, X: Floats) -> Floats:
        """By a search of the sample."""
        found = Nearest.empty(len(X), self.k)
        improve(found, self.tree, X)
        return found.distances[:, -1] * _ROUNDING

    def quick(self, X: Floats) -> Floats:
        """By way of a nearby anchor, within whose radius there are enough rows."""
        anchor = self.anchor_of[self.cells.leaf_of(X)]
        gaps = self.anchors.take(anchor, axis=0)
        gaps -= X
        reach: Floats = np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) * _ROUNDING + self.radii[anchor]
        return reach


@kernel
def _margins(
    products: Floats,
    first: int,
    squares: Floats,
    norms: Floats,
    scales: Floats,
    bounds: Array,
    labels: Array,
    error: float,
    margins: Floats,
) -> None:
    """`products` holds -2 x.c for each centre and the rows from `first` on, and is spoiled."""
    u = np.uint64
    for i in range(products.shape[0]):
        for j in range(products.shape[1]):
            products[i, j] += norms[j] * (1.0 - error)
    for c in range(labels.shape[0]):
        begin, count = bounds[c], bounds[c + 1] - bounds[c]
        for i in range(products.shape[0]):
            own = u(begin + labels[c, u(first + i)])
            base = products[i, own] + 2.0 * error * (norms[own] + squares[u(first + i)])
            least = products[i, own] = np.inf
            for other in range(count):
                margin = (products[i, u(begin + other)] - base) * scales[own, other]
                least = margin if margin < least else least
            margins[c, u(first + i)] = least
