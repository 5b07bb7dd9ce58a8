"""The leading eigenvectors of D^-1/2 A D^-1/2, as (rows, count), the largest eigenvalue first."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import pdist, squareform

from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError

_DENSE_ROWS = 400


def dense_embedding(X: Floats, sigma: float, count: int) -> tuple[Array, Floats]:
    """The paper's Gaussian affinity. Returns the rows that it links at all, and their vectors."""
    affinity = squareform(np.exp(-pdist(X / sigma, "sqeuclidean") / 2))
    degrees = affinity.sum(axis=1)
    linked = np.flatnonzero(degrees > 1e-290)
    if len(linked) < max(2, len(X) / 2):
        raise InputError(
            f"sigma is {sigma:g}, so small that most rows have no neighbour within reach: "
            "raise it, or leave it out for the self-tuning affinity."
        )
    scale = degrees[linked] ** -0.5
    matrix = affinity[np.ix_(linked, linked)] * scale * scale[:, None]
    return linked, _dense_pairs(matrix, min(count, len(linked)))[1][:, ::-1]


def sparse_embedding(graph: Graph, count: int) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of the graph's flow.

    Each component is solved on its own: Lanczos would miss repeated eigenvalues.
    """
    scale = sparse.diags_array(graph.volume**-0.5)
    matrix, part_of = (scale @ graph.matrix() @ scale).tocsr(), graph.components()
    n, n_parts = len(graph), part_of.max() + 1
    pairs = []
    for part in np.argsort(-np.bincount(part_of), kind="stable")[:count]:
        rows = np.flatnonzero(part_of == part)
        wanted = int(np.clip(count - n_parts + 1, 1, len(rows)))
        values, vectors = _leading_pairs(matrix[rows][:, rows], wanted)
        values[values.argmax()] = 2.0  # every part has the eigenvalue 1: larger parts come first
        pairs += [(value, rows, vector) for value, vector in zip(values, vectors.T, strict=True)]
    values, embedding = np.zeros(count), np.zeros((n, count))
    for column, (value, rows, vector) in enumerate(
        sorted(pairs, key=lambda pair: -pair[0])[:count]
    ):
        values[column], embedding[rows, column] = min(value, 1.0), vector
    return values, embedding


def _leading_pairs(matrix: Any, count: int) -> Any:
    n = matrix.shape[0]
    if n <= max(_DENSE_ROWS, 5 * count):
        return _dense_pairs(matrix.toarray(), count)
    # A thin graph has crowded eigenvalues but factors cheaply; a thick one is the opposite.
    place = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    tails, heads = matrix.nonzero()
    thin = np.abs(place[tails] - place[heads]).max() < 8 * np.sqrt(n)
    mode = {"sigma": 1 + 1e-6} if thin else {"which": "LA"}
    return eigsh(matrix.tocsc(), count, v0=np.random.default_rng(0).random(n), tol=1e-5, **mode)


def _dense_pairs(matrix: Floats, count: int) -> Any:
    return linalg.eigh(matrix, subset_by_index=[len(matrix) - count, len(matrix) - 1])
