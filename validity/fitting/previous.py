"""Carry a job's previous clusters over to a new sample, where they compete with the fresh ones."""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.clustering.pool import Labelling, Pool
from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import cluster_means, to_working_space, unit_rows
from prefect_kscout.validity.rule import constants

_VOTING_ROUNDS, _FEWEST_ROWS = 2, 3


def carry(
    previous: Model, origin: Floats, pool: Pool, rivals: Sequence[Labelling]
) -> tuple[Labelling, bool]:
    """Return the previous model's labelling of the graph's rows, and whether a group has arrived.

    A new group gets a cluster of its own. It is one of the `rivals`' clusters that is apart in the
    graph and explains why the means have shifted. `origin` is that of the sample's working space.
    """
    prepared, candidate = pool.prepared, previous.candidate
    rows = pool.graph_rows() + origin
    ids, labels = np.unique(previous.predict(rows), return_inverse=True)
    X = candidate.project(to_working_space(rows, previous.origin, previous.metric))
    before = np.array([candidate.prototypes[candidate.cluster_of == i].mean(axis=0) for i in ids])
    if candidate.has_bonuses:  # their last column is no coordinate
        X, before = X[:, :-1], before[:, :-1]
    spherical = candidate.has_centers and previous.metric == "cosine"
    groups = [each.labels == cluster for each in rivals for cluster in range(each.c)]
    groups = [group for group in groups if _is_apart(prepared.graph, group)]
    carried, old = labels.copy(), np.ones(len(X), bool)
    while groups:
        shift, chance = _shift(X[old], labels[old], before, spherical)
        rests = [_shift(X[old & ~g], labels[old & ~g], before, spherical)[0] for g in groups]
        if shift - min(rests) < max(constants.NEW_SHIFT * chance, constants.NEW_SHARE * shift):
            break
        group = groups.pop(int(np.argmin(rests))) & old
        carried[group] = carried.max() + 1
        old &= ~group
    labels = np.unique(_by_vote(prepared.graph, carried), return_inverse=True)[1]
    return Labelling("spectral", int(labels.max()) + 1, labels), not old.all()


def _is_apart(graph: Graph, group: Array) -> bool:
    """Whether a minority of the rows keeps to itself in the graph."""
    flow, inside = graph.flow[group], group[graph.neighbors[group]]
    sized = constants.NEW_ROWS <= len(flow) <= len(graph) / 2
    return bool(sized and flow[~inside].sum() <= constants.NEW_LEAK * flow.sum())


def _shift(X: Floats, labels: Array, before: Floats, spherical: bool) -> tuple[float, float]:
    """Return the sum over rows of |their cluster's mean - before|^2, and its size by chance."""
    sizes = np.bincount(labels, minlength=len(before))
    means = cluster_means(X, labels, len(before))
    variance = np.square(X - means[labels]).sum() / max(len(X), 1)
    moved = np.square((unit_rows(means) if spherical else means) - before).sum(axis=1)
    # Both samples add a variance for each cluster. A few clusters' shifts vary a good deal more.
    return float(sizes @ moved), float(variance * (2 * len(before) + 8))


def _by_vote(graph: Graph, labels: Array) -> Array:
    """Return each row's most common label among its neighbours, which smooths the boundaries.

    The rows of a cluster that is left with fewer than three join the largest.
    """
    n, c = len(labels), labels.max() + 1
    for _ in range(_VOTING_ROUNDS):
        slots = np.arange(n)[:, None] * c + labels[graph.shared_neighbors]
        votes = np.bincount(slots.ravel(), graph.shared.ravel(), n * c)
        labels = votes.reshape(n, c).argmax(axis=1)
    sizes = np.bincount(labels)
    return np.where(sizes[labels] >= _FEWEST_ROWS, labels, sizes.argmax())
