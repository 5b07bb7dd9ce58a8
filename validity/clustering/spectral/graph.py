"""The neighbour graph that spectral clustering cuts and the default rule measures."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.neighbors import knn
from prefect_kscout.validity.search.neighbors.search import Nearest

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEIGHBORS, SHARED_NEIGHBORS = 10, 15
# The least affinity: it keeps isolated rows attached and their degrees invertible.
_FAINTEST = 1e-6
_FEW_GROUPS, _JUMP = 20, 4.0


@dataclass(frozen=True, eq=False)
class Graph:
    """Directed edges from each row to its nearest neighbours, weighted in two ways.

    `flow` is exp(-d^2 / (s(i) s(j))), with s the distance to the 7th neighbour, faded where rows
    are sparser than the median, so that background noise and thin bridges join nothing.
    `shared` is the squared Jaccard index of the two rows' neighbourhoods, which still tells near
    from far in many columns, where all distances are alike. Neither has units.
    """

    distances: Floats  # (rows, 10)
    neighbors: Array  # (rows, 10)
    flow: Floats  # (rows, 10)
    volume: Floats  # (rows,): the flow in and out of each row
    shared_neighbors: Array  # (rows, 15)
    shared: Floats  # (rows, 15)

    @classmethod
    def of(cls, X: Floats) -> "Graph":
        found = _neighbors(X)
        wide, shared = ready(found.ids, np.int64), np.empty(found.ids.shape)
        _jaccard(wide, np.full(len(X), -1), shared)
        distances, neighbors = found.distances[:, :NEIGHBORS], ready(wide[:, :NEIGHBORS], np.int64)
        # Rows can be distinct and still too close for their squared distance to register.
        lengths = np.maximum(distances / (distances.max() or 1.0), 1e-60)
        scale, radius = lengths[:, round(0.7 * lengths.shape[1]) - 1], lengths.mean(axis=1)
        affinity = np.maximum(np.exp(-(lengths**2) / scale[:, None] / scale[neighbors]), _FAINTEST)
        density = np.minimum(np.median(radius) / radius, 1.0) ** 2
        flow = affinity * np.maximum(density[:, None] * density[neighbors], 1e-4)
        volume = flow.sum(axis=1) + np.bincount(neighbors.ravel(), flow.ravel(), len(X))
        return cls(distances, neighbors, flow, volume, wide, shared**2)

    def __len__(self) -> int:
        return len(self.neighbors)

    def matrix(self, within: float = np.inf) -> "csr_array":
        """The flow as a symmetric sparse matrix, without edges longer than `within`."""
        from scipy import sparse  # slow to import

        n, k = self.neighbors.shape
        flow = self.flow * (self.distances <= within)
        directed = sparse.csr_array(
            (flow.ravel(), self.neighbors.ravel(), np.arange(n + 1) * k), (n, n)
        )
        return directed + directed.T

    def components(self, within: float = np.inf) -> Array:
        """Each row's connected component, from 0, over the edges no longer than `within`."""
        from scipy.sparse.csgraph import connected_components

        return np.asarray(connected_components(self.matrix(within) > 0, directed=False)[1])

    def dimension(self) -> float:
        """How many directions the rows spread in locally, after Levina and Bickel (2004)."""
        logs = np.log(self.distances + 1e-300)
        growth = np.minimum((logs[:, -1:] - logs[:, :-1]).sum(axis=1) / max(len(logs.T) - 1, 1), 2)
        return float(1 / max(growth.mean(), 1e-3))


def _neighbors(X: Floats) -> Nearest:
    """Each row's neighbours: fewer in small data, and no more than its groups hold if those are
    few and tiny, which shows as a jump in the distances."""
    most = int(np.clip(np.sqrt(len(X)), min(3, len(X) - 1), SHARED_NEIGHBORS))
    found = knn(X, most, parallel=True)
    usual = np.median(found.distances, axis=0)
    for k in range(max(2, len(X) // _FEW_GROUPS), len(usual)):
        if usual[k] > _JUMP * usual[k - 1]:
            return Nearest(found.distances[:, :k], found.ids[:, :k])
    return found


@kernel
def _jaccard(neighbors: Array, marks: Array, out: Floats) -> None:
    """Fill `out` with each edge's Jaccard index. A row is part of its own neighbourhood."""
    n, k = neighbors.shape
    for i in range(n):
        marks[i] = i
        for slot in range(k):
            marks[neighbors[i, slot]] = i
        for slot in range(k):
            common = 1
            for other in range(k):
                common += marks[neighbors[neighbors[i, slot], other]] == i
            out[i, slot] = common / (2 * k + 2 - common)
