"""The neighbour graph that spectral clustering cuts and the default rule measures."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.search.neighbors import knn

NEIGHBORS = 10
# The least affinity: it keeps isolated rows attached and their degrees invertible.
_FAINTEST = 1e-6


class Cut(NamedTuple):
    """How much of the graph a partition severs, as shares from 0 to 1."""

    total: float  # of all affinity
    worst: float  # of the smaller cluster's flow, at the pair that leaks most
    normalised: float  # of each cluster's flow, summed over the clusters


@dataclass(frozen=True, eq=False)
class Graph:
    """Directed edges from each row to its nearest neighbours; every array is (rows, k).

    affinity = exp(-d^2 / (s(i) s(j))), with s the distance to the 7th neighbour, has no units.
    flow is the affinity faded where rows are sparser than the median, so that background noise
    and thin bridges do not join what the eye sees as apart.
    """

    distances: Floats
    neighbors: Array
    affinity: Floats
    flow: Floats
    volume: Floats  # (rows,): the flow in and out of each row

    @classmethod
    def of(cls, X: Floats) -> "Graph":
        k = int(np.clip(len(X) // 3, min(3, len(X) - 1), NEIGHBORS))
        distances, neighbors = knn(X, k)
        # Rows can be distinct and still too close for their squared distance to register.
        lengths = np.maximum(distances / (distances.max() or 1.0), 1e-60)
        scale, radius = lengths[:, round(0.7 * k) - 1], lengths.mean(axis=1)
        affinity = np.maximum(np.exp(-(lengths**2) / scale[:, None] / scale[neighbors]), _FAINTEST)
        density = np.minimum(np.median(radius) / radius, 1.0) ** 2
        flow = affinity * np.maximum(density[:, None] * density[neighbors], 1e-4)
        volume = flow.sum(axis=1) + np.bincount(neighbors.ravel(), flow.ravel(), len(X))
        return cls(distances, neighbors, affinity, flow, volume)

    def __len__(self) -> int:
        return len(self.neighbors)

    def crossing(self, labels: Array) -> tuple[Array, Array, Array]:
        """The edges between clusters: their flat positions, and the cluster at each end."""
        ends = labels.take(self.neighbors)
        edges = np.flatnonzero(ends != labels[:, None])
        return edges, labels[edges // ends.shape[1]], ends.take(edges)

    def cut(self, labels: Array) -> Cut:
        edges, tails, heads = self.crossing(labels)
        volumes = np.bincount(labels, self.volume)
        a, b, flows = bundled(tails, heads, self.flow.take(edges), len(volumes))
        return Cut(
            float(self.affinity.take(edges).sum() / self.affinity.sum()),
            float((flows / np.minimum(volumes[a], volumes[b])).max(initial=0.0)),
            float((flows / volumes[a] + flows / volumes[b]).sum()),
        )


def bundled(tails: Array, heads: Array, flows: Floats, count: int) -> tuple[Array, Array, Floats]:
    """One edge for each linked pair among `count` nodes, with the flow of both directions."""
    keys = np.minimum(tails, heads).astype(np.int64) * count + np.maximum(tails, heads)
    if count**2 <= 16 * len(keys):
        totals = np.bincount(keys, flows)
        pairs = np.flatnonzero(totals)
        return pairs // count, pairs % count, totals[pairs].astype(float)
    pairs, slots = np.unique(keys, return_inverse=True)
    return pairs // count, pairs % count, np.bincount(slots, flows).astype(float)
