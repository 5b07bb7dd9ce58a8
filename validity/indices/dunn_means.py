"""Dunn's average linkage and average diameter: means over pairs of rows, exact or sampled."""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.cluster_sums import centroid_gaps, cluster_bounds
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.centroids import spread
from prefect_kscout.validity.search.pairs.draws import (
    Queries,
    fold_variance,
    mean_and_variance,
    over_sampled_pairs,
)
from prefect_kscout.validity.search.pairs.measure import Measure, Measuring, without_rounding
from prefect_kscout.validity.search.pairs.sums import over_all_pairs, without_self
from prefect_kscout.validity.search.pairs.tiles import Runs


def averages(scoring: Scoring, exact: bool) -> Measuring:
    masses, bounds = np.hstack(scoring.masses), cluster_bounds(scoring.counts)
    linked = scoring.settings.linkage == "average"
    (spreads,) = yield (spread(scoring),)
    if exact:
        rivals = [
            _rivals(centroids, each.squares / mass) if linked else np.empty((0, 2), int)
            for centroids, each, mass in zip(
                scoring.centroids, spreads, scoring.masses, strict=True
            )
        ]
        only = rivals[0] if len(rivals) == 1 else None
        within, tables = over_all_pairs(scoring, _exact, masses, bounds, linked, rivals=only)
        widths = [Measure.of(each.max()) for each in np.split(within / masses, bounds[1:-1])]
        gaps = [
            Measure.of((table / mass[:, None])[tuple(pairs.T)].min(initial=np.inf))
            for table, mass, pairs in zip(tables, scoring.masses, rivals, strict=False)
        ]
        return {"linkage": gaps, "diameter": widths}

    within, tables = yield from over_sampled_pairs(
        scoring, spreads, _sampled, masses, bounds, linked
    )
    means, variances = mean_and_variance(within[:5])
    variances += fold_variance(within[5:] / within[0])
    # No mean over pairs is below the mean distance to the centroid, which misses no rare row.
    floors = [each.total for each in map(without_rounding, spreads, scoring.centroids)]
    means = np.maximum(means, np.hstack(floors) / masses)
    by_candidate = (np.split(each, bounds[1:-1]) for each in (means, variances))
    widths = [_greatest(*each) for each in zip(*by_candidate, strict=True)]
    return {"linkage": list(map(_least_gap, tables)), "diameter": widths}


def _rivals(centroids: Floats, scatters: Floats) -> Array:
    """The pairs of clusters that could be closest.

    A mean distance lies between the centroids' distance and the root of the mean square.
    """
    squares = centroid_gaps(centroids) ** 2
    return np.argwhere(np.triu(squares <= (squares + scatters + scatters[:, None]).min(), 1))


def _exact(rows: Runs, sums: Floats, masses: Floats, bounds: Array, linked: bool) -> list[object]:
    means, slots = sums / masses[:, None], rows.slots.T
    own = means[slots, np.arange(len(rows.X))] * _to_others(masses[slots], rows.weights)
    within = np.bincount(slots.ravel(), (own * rows.weights).ravel(), len(masses))
    return [within, _tables(means * rows.weights, slots, bounds) if linked else []]


def _sampled(queries: Queries, masses: Floats, bounds: Array, linked: bool) -> list[object]:
    """The moments and the folds' sways of the means within clusters, and of those between."""
    slots, rows, means = queries.slots, np.arange(len(queries.weights)), queries.means()
    factor = _to_others(masses[slots], queries.weights)
    within = queries.terms(means[slots, rows] * factor, queries.sway(slots, means) * factor)
    if not linked:
        return [queries.by_cluster(within), []]
    between = queries.terms(means, queries.sway(np.arange(len(masses))[:, None], means))
    return [queries.by_cluster(within), _tables(between, slots, bounds)]


def _to_others(masses: Floats, weights: Floats) -> Floats:
    return np.nan_to_num(without_self(masses, weights))


def _tables(values: Floats, slots: Array, bounds: Array) -> list[Floats]:
    """Sum (..., slots, rows) values into (..., the row's cluster, cluster) for each candidate."""
    return [
        (own == np.arange(start, stop)[:, None]) @ values[..., start:stop, :].swapaxes(-1, -2)
        for own, start, stop in zip(slots, bounds[:-1], bounds[1:], strict=True)
    ]


def _pairs(table: Floats) -> Floats:
    """For each pair of clusters, the mean of what either side found."""
    a, b = np.triu_indices(table.shape[-1], 1)
    return (table[..., a, b] + table[..., b, a]) / 2


def _least_gap(table: Floats) -> Measure:
    if table.shape[-1] < 2:
        return Measure.of(np.inf)
    means, variances = map(_pairs, mean_and_variance(table[:5]))
    least = _greatest(-means, variances / 2 + fold_variance(_pairs(table[5:] / table[0])))
    return Measure.of(-least.value, least.error)


def _greatest(means: Floats, variances: Floats) -> Measure:
    """The greatest of noisy means. It overshoots when others are close, so its error widens."""
    best = means.argmax()
    close = means + 2 * np.sqrt(variances + variances[best]) >= means[best]
    return Measure.of(means[best], np.sqrt(variances[close].max() * (1 + 2 * np.log(close.sum()))))
