"""Spectral clustering after Ng, Jordan and Weiss (2002): one decomposition serves every count."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import call

import numpy as np

from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.clustering.kmeans.descent import Descent
from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.clustering.kmeans.moves import TIE
from prefect_kscout.validity.clustering.spectral.embedding import dense_embedding, sparse_embedding
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.clustering.spectral.merging import merged
from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.search.neighbors import query

_DENSE_LANDMARKS = 2048
# The finest partition has this many cells more than the largest count, to merge from.
_SPARE_CELLS = 10
_DIFFUSION_STEPS = 16
_STARTING_ROWS = 512


def dense_labels(X: Floats, sigma: float, counts: Sequence[int], seed: int) -> dict[int, Array]:
    """The paper's algorithm. Rows that are isolated or past the limit follow their nearest."""
    size = max(_DENSE_LANDMARKS, 2 * counts[-1])
    landmarks = X[sample_rows(len(X), size, stream(seed, "landmarks"))]
    linked, vectors = dense_embedding(landmarks, sigma, counts[-1])
    nearest = query(landmarks[linked], X, 1)[1][:, 0]
    return {
        c: fit_kmeans(unit_rows(vectors[:, :c]), None, [c], seed)[c].labels[nearest]
        for c in counts
        if c <= len(linked)
    }


class Spectrum:
    """The self-tuning form: the graph's leading eigenvectors, for counts up to `finest`."""

    def __init__(self, graph: Graph, finest: int, seed: int) -> None:
        self.graph, self.finest, self._seed = graph, finest, seed
        width = max(finest, min(finest + _SPARE_CELLS, len(graph) // 8))
        self.values, self.vectors = sparse_embedding(graph, width)
        walks = self.vectors / np.sqrt(graph.volume)[:, None]
        # The rows that start the finest partition lie in every cluster, however small.
        spread = sample_rows(len(graph), _STARTING_ROWS, stream(seed, "spectral starts"))
        self._pivots = np.union1d(_pivots(walks), spread)
        self._walks = walks[self._pivots]

    @cached_property
    def _cells(self) -> Array:
        return self.direct(self.vectors.shape[1])

    @cached_property
    def _diffusion(self) -> Descent:
        diffused = unit_rows(self.vectors * np.abs(self.values) ** _DIFFUSION_STEPS)
        return Descent(diffused, np.ones(len(diffused)), stream(self._seed, "diffusion"))

    def direct(self, c: int) -> Array:
        """Return the paper's labels: K-means on the unit rows of the c leading eigenvectors."""
        rows = unit_rows(self.vectors[:, :c])
        starts = rows[self._pivots[_pivots(self._walks[:, :c])]]
        return Points(rows, self.graph.volume).lloyd(starts, 1e-3).labels

    def labellings(self, counts: Sequence[int]) -> list[tuple[int, Array]]:
        """Up to three (count, labels) for each count, since no one way suits all data.

        The paper's labelling favours equal parts, and will halve a long cluster sooner than free
        a small one. A finer partition merged along its leakiest boundaries does the opposite.
        K-means on the diffusion map (Coifman and Lafon 2006) uses the later eigenvectors too,
        which matters where clusters overlap.
        """
        size = self.vectors.size // 8
        ways: list[Callable[[], Iterable[tuple[int, Array]]]] = [
            lambda: list(zip(counts, map_on_sample(self.direct, counts, size), strict=True)),
            lambda: merged(self.graph, self._cells, counts).items(),
            lambda: [(c, fit.labels) for c, fit in self._diffusion.fit(counts).items()],
        ]
        return [each for found in map_on_sample(call, ways, size) for each in found]


def _pivots(rows: Floats) -> Array:
    """As many rows as there are columns, each the furthest from the span of those before it.

    The paper suggests such rows, nearly at right angles, to start K-means from.
    """
    chosen, rows = np.empty(rows.shape[1], np.int64), ready(rows)
    _choose_pivots(rows, np.einsum("ij,ij->i", rows, rows), np.zeros((len(chosen),) * 2), chosen)
    return chosen


@kernel(fast=True)
def _choose_pivots(rows: Floats, left: Floats, basis: Floats, chosen: Array) -> None:
    """`left` starts as the rows' squared lengths. It is brought up to date only where it leads."""
    c, seen = len(chosen), np.zeros(len(rows), np.int64)
    for step in range(c):
        most, best = 0.0, 0
        for i in range(len(rows)):
            while left[i] * TIE > most and seen[i] < step:
                product, axis = 0.0, np.uint64(seen[i])
                for j in range(c):
                    product += rows[i, j] * basis[axis, j]
                left[i] -= product**2
                seen[i] += 1
            if left[i] * TIE > most:
                most, best = left[i], i
        chosen[step], length = best, 1e-300
        for j in range(c):
            basis[step, j] = rows[best, j]
        for earlier in range(step):
            product = 0.0
            for j in range(c):
                product += basis[step, j] * basis[earlier, j]
            for j in range(c):
                basis[step, j] -= product * basis[earlier, j]
        for j in range(c):
            length += basis[step, j] ** 2
        for j in range(c):
            basis[step, j] /= np.sqrt(length)
