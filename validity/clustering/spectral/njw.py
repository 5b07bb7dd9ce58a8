"""Spectral clustering after Ng, Jordan and Weiss (2002): one decomposition serves every count."""

from collections.abc import Sequence

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.clustering.kmeans.local import Points, first_least
from prefect_kscout.validity.clustering.spectral.embedding import dense_embedding, sparse_embedding
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.clustering.spectral.merging import merged
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.search.neighbors import query

_DENSE_LANDMARKS = 2048
# The finest partition has this many cells more than the largest count, to merge from.
_SPARE_CELLS = 10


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


def sparse_labels(graph: Graph, counts: Sequence[int]) -> dict[int, Array]:
    """The self-tuning form, for counts up to the number of rows.

    K-means on c eigenvectors favours equal parts, and will halve a long cluster sooner than free
    a small one. So each count also tries a finer partition merged along its leakiest boundaries,
    and keeps the one with the lower normalised cut, which is what the eigenvectors approximate.
    """
    finest = max(counts[-1], min(counts[-1] + _SPARE_CELLS, len(graph) // 8))
    shared = constant((sparse_embedding(graph, finest), graph.volume))
    *direct, cells = dask.compute(*(delayed(_grouped)(shared, c) for c in (*counts, finest)))
    joined = merged(graph, cells, counts)
    return {
        c: min(labels, joined.get(c, labels), key=lambda each: round(graph.cut(each).normalised, 9))
        for c, labels in zip(counts, direct, strict=True)
    }


def _grouped(embedding: tuple[Floats, Floats], c: int) -> Array:
    """K-means on unit rows, started as the paper suggests from rows at right angles."""
    vectors, volume = embedding[0][:, :c], embedding[1]
    walks = vectors / np.sqrt(volume)[:, None]
    left, basis, starts = np.square(walks).sum(axis=1), np.zeros((c, c)), []
    for step in range(c):
        starts.append(first_least(1 / np.maximum(left, 1e-300)))
        direction = walks[starts[-1]] - basis.T @ (basis @ walks[starts[-1]])
        basis[step] = direction / np.linalg.norm(direction)
        left -= np.square(walks @ basis[step])
    rows = unit_rows(vectors)
    return Points(rows, volume, False).lloyd(rows[starts], 1e-3).labels
