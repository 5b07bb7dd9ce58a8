"""Spectral clustering after Ng, Jordan and Weiss (2002): one decomposition serves every count."""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.clustering.kmeans.descent import Descent
from prefect_kscout.validity.clustering.kmeans.local import Points, first_least
from prefect_kscout.validity.clustering.spectral.embedding import dense_embedding, sparse_embedding
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.clustering.spectral.merging import merged
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.search.neighbors import query

_DENSE_LANDMARKS = 2048
# The finest partition has this many cells more than the largest count, to merge from.
_SPARE_CELLS = 10
_DIFFUSION_STEPS = 16


def dense_labels(X: Floats, sigma: float, counts: Sequence[int], seed: int) -> dict[int, Array]:
    """The paper's algorithm. Rows that are isolated or past the limit follow their nearest."""
    size = max(_DENSE_LANDMARKS, 2 * counts[-1])
    landmarks = X[np.sort(np.random.default_rng(seed).permutation(len(X))[:size])]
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
        self.graph, self.finest = graph, finest
        width = max(finest, min(finest + _SPARE_CELLS, len(graph) // 8))
        self.values, self.vectors = sparse_embedding(graph, width)
        self._cells = _grouped(self.vectors, graph.volume, width)
        diffused = unit_rows(self.vectors * np.abs(self.values) ** _DIFFUSION_STEPS)
        self._diffusion = Descent(diffused, np.ones(len(graph)), seed)

    def direct(self, counts: Sequence[int]) -> dict[int, Array]:
        """The paper's labelling: K-means on the c leading eigenvectors."""
        return {c: _grouped(self.vectors, self.graph.volume, c) for c in counts}

    def labellings(self, counts: Sequence[int]) -> list[tuple[int, Array]]:
        """Up to three (count, labels) for each count, since no one way suits all data.

        The paper's labelling favours equal parts, and will halve a long cluster sooner than free
        a small one. A finer partition merged along its leakiest boundaries does the opposite.
        K-means on the diffusion map (Coifman and Lafon 2006) uses the later eigenvectors too,
        which matters where clusters overlap.
        """
        return [
            *self.direct(counts).items(),
            *merged(self.graph, self._cells, counts).items(),
            *((c, fit.labels) for c, fit in self._diffusion.fit(counts).items()),
        ]


def _grouped(embedding: Floats, volume: Floats, c: int) -> Array:
    """K-means on unit rows, started as the paper suggests from rows at right angles."""
    vectors = embedding[:, :c]
    walks = vectors / np.sqrt(volume)[:, None]
    left, basis, starts = np.square(walks).sum(axis=1), np.zeros((c, c)), []
    for step in range(c):
        starts.append(first_least(1 / np.maximum(left, 1e-300)))
        direction = walks[starts[-1]] - basis.T @ (basis @ walks[starts[-1]])
        basis[step] = direction / np.linalg.norm(direction)
        left -= np.square(walks @ basis[step])
    rows = unit_rows(vectors)
    return Points(rows, volume, False).lloyd(rows[starts], 1e-3).labels
