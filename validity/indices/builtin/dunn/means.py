"""Dunn's average linkage and average diameter: means over pairs of rows, exact or sampled."""

from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.cluster_sums import Spread, cluster_bounds
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.builtin.dunn.parts import Distance, Distances, Part
from prefect_kscout.validity.indices.centroids import spread, without_rounding
from prefect_kscout.validity.search.pairs.centers import center_gaps
from prefect_kscout.validity.search.pairs.sampling import (
    MOMENTS,
    Queries,
    fold_variance,
    mean_and_variance,
    over_sampled_pairs,
)
from prefect_kscout.validity.search.pairs.sums import over_all_pairs, without_self
from prefect_kscout.validity.search.pairs.tiles import Runs

# Within each cluster, by slot; and for each candidate, between its clusters.
_Sums = tuple[Array, list[Floats]]


class _ClusterMasses(NamedTuple):
    masses: Floats  # by slot
    bounds: Array
    linked: bool  # whether the means between clusters are wanted too


def averages(scoring: Scoring, exact: bool) -> Part:
    """Return the average diameters, and the average linkages if the settings ask for them."""
    linked = scoring.settings.linkage == "average"
    clusters = _ClusterMasses(np.hstack(scoring.masses), cluster_bounds(scoring.counts), linked)
    return (_exact if exact else _estimated)(scoring, clusters)


def _exact(scoring: Scoring, clusters: _ClusterMasses) -> Part:
    spreads = yield spread(scoring)
    rivals = [
        _rivals(centroids, each, masses) if clusters.linked else np.empty((0, 2), int)
        for centroids, each, masses in zip(scoring.centroids, spreads, scoring.masses, strict=True)
    ]
    only = rivals[0] if len(rivals) == 1 else None
    within, tables = over_all_pairs(scoring, "dunn", partial(_exact_sums, clusters), only)
    means = np.split(within / clusters.masses, clusters.bounds[1:-1])
    linkages = [
        Distance.of((table / masses[:, None])[tuple(pairs.T)].min(initial=np.inf))
        for table, masses, pairs in zip(tables, scoring.masses, rivals, strict=False)
    ]
    return Distances(linkages, [Distance.of(each.max()) for each in means])


def _estimated(scoring: Scoring, clusters: _ClusterMasses) -> Part:
    finish = partial(_sampled_sums, clusters)
    within, tables = yield from over_sampled_pairs(
        scoring, "dunn", finish, query_every_cluster=True
    )
    means, variances = mean_and_variance(within[:MOMENTS])
    variances += fold_variance(within[MOMENTS:] / within[0])
    # No mean over pairs is below the mean distance to the centroid, which misses no rare row.
    spreads = without_rounding(scoring, (yield spread(scoring)))
    means = np.maximum(means, np.hstack([each.total for each in spreads]) / clusters.masses)
    by_candidate = (np.split(each, clusters.bounds[1:-1]) for each in (means, variances))
    return Distances(list(map(_least_linkage, tables)), list(map(_greatest, *by_candidate)))


def _rivals(centroids: Floats, spread: Spread, masses: Floats) -> Array:
    """Return the pairs (a, b) of clusters, with a < b, that could be closest.

    A mean distance lies between the centroids' distance and the root of the mean square.
    """
    squares, scatters = center_gaps(centroids) ** 2, spread.squares / masses
    return np.argwhere(np.triu(squares <= (squares + scatters + scatters[:, None]).min(), 1))


def _exact_sums(clusters: _ClusterMasses, rows: Runs, sums: Floats) -> _Sums:
    """Return the weighted sums of the rows' mean distances."""
    masses, bounds, linked = clusters
    means, slots = sums / masses[:, None], rows.slots.T
    own = means[slots, np.arange(len(rows.X))] * _to_others(masses[slots], rows.weights)
    within = np.bincount(slots.ravel(), (own * rows.weights).ravel(), len(masses))
    return within, _tables(means * rows.weights, slots, bounds) if linked else []


def _sampled_sums(clusters: _ClusterMasses, queries: Queries) -> _Sums:
    """Return the moments of the queries' mean distances, followed by the folds' effects."""
    masses, bounds, linked = clusters
    slots, means = queries.slots, queries.sums.sum(axis=0) / queries.tallies.sum(axis=0)[:, None]
    own = means[slots, np.arange(slots.shape[1])]
    factor = _to_others(masses[slots], queries.weights)
    terms = queries.moments(own * factor, queries.fold_effects(slots, own) * factor)
    within = np.array([np.bincount(slots.ravel(), each.ravel(), len(masses)) for each in terms])
    if not linked:
        return within, []
    every = np.broadcast_to(np.arange(len(masses))[:, None], means.shape)
    between = queries.moments(means, queries.fold_effects(every, means))
    return within, _tables(between, slots, bounds)


def _to_others(masses: Floats, weights: Floats) -> Floats:
    """Return `without_self`, but zero for a row that is alone, whose cluster has no diameter."""
    return np.nan_to_num(without_self(masses, weights))


def _tables(values: Floats, slots: Array, bounds: Array) -> list[Floats]:
    """Sum (..., slots, rows) values into (..., the row's cluster, cluster) for each candidate."""
    return [
        (own == np.arange(start, stop)[:, None]) @ values[..., start:stop, :].swapaxes(-1, -2)
        for own, start, stop in zip(slots, bounds[:-1], bounds[1:], strict=True)
    ]


def _pairs(table: Floats) -> Floats:
    """Return, for each pair of clusters, the mean of what either side found."""
    a, b = np.triu_indices(table.shape[-1], 1)
    return (table[..., a, b] + table[..., b, a]) / 2


def _least_linkage(table: Floats) -> Distance:
    if table.shape[-1] < 2:
        return Distance.of(np.inf)
    means, variances = map(_pairs, mean_and_variance(table[:MOMENTS]))
    least = _greatest(-means, variances / 2 + fold_variance(_pairs(table[MOMENTS:] / table[0])))
    return Distance.of(-least.value, least.error)


def _greatest(means: Floats, variances: Floats) -> Distance:
    """Return the greatest noisy mean. It overshoots when others are close, so its error widens."""
    best = means.argmax()
    close = means + 2 * np.sqrt(variances + variances[best]) >= means[best]
    return Distance.of(means[best], np.sqrt(variances[close].max() * (1 + 2 * np.log(close.sum()))))
