"""The leading eigenvectors of D^-1/2 A D^-1/2, as (rows, count), the largest eigenvalue first."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import pdist, squareform

from prefect_kscout.validity.clustering.spectral import chebyshev
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.sample import stream

_DENSE_ROWS = 256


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
    wanted = max(len(linked) - count, 0), len(linked) - 1
    return linked, linalg.eigh(matrix, subset_by_index=wanted)[1][:, ::-1]


def sparse_embedding(graph: Graph, count: int) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of the graph's flow.

    Each component is solved on its own: Lanczos would miss repeated eigenvalues.
    """
    scale = sparse.diags_array(graph.volume**-0.5)
    matrix, part_of = (scale @ graph.matrix() @ scale).tocsr(), graph.components()
    n, n_parts = len(graph), part_of.max() + 1
    parts = []
    for part in np.argsort(-np.bincount(part_of), kind="stable")[:count]:
        rows = np.flatnonzero(part_of == part)
        wanted = int(np.clip(count - n_parts + 1, 1, len(rows)))
        values, vectors = _leading_pairs(matrix[rows][:, rows] if n_parts > 1 else matrix, wanted)
        values[values.argmax()] = 2.0  # every part has the eigenvalue 1: larger parts come first
        parts.append((rows, values, vectors))
    found = np.concatenate([values for _, values, _ in parts])
    columns = np.argsort(np.argsort(-found, kind="stable"))
    embedding, done = np.zeros((n, count)), 0
    for rows, values, vectors in parts:
        own, done = columns[done : done + len(values)], done + len(values)
        embedding[np.ix_(rows, own[own < count])] = vectors[:, own < count]
    leading = np.minimum(np.sort(found)[::-1][:count], 1.0)
    return np.pad(leading, (0, count - len(leading))), embedding


def _leading_pairs(matrix: sparse.csr_array, count: int) -> tuple[Floats, Floats]:
    """The `count` greatest eigenvalues, in any order, and their vectors."""
    n = matrix.shape[0]
    if n <= max(_DENSE_ROWS, 3 * chebyshev.block_width(count)):
        return _dense_pairs(matrix.toarray(), count)
    # A thin graph has crowded eigenvalues but factors cheaply; a thick one is the opposite.
    order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
    place, edges = np.argsort(order), matrix.tocoo()
    if np.abs(place[edges.row] - place[edges.col]).max() < 8 * np.sqrt(n):
        start = stream(0, "eigenvectors").random(n)
        values, vectors = eigsh(matrix.tocsc(), count, sigma=1 + 1e-6, v0=start, tol=1e-5)
        return values, vectors
    values, vectors = chebyshev.leading_pairs(matrix[order][:, order], count)  # neighbours nearby
    return values, vectors[place]


def _dense_pairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(matrix)
    return values[-count:], vectors[:, -count:]
