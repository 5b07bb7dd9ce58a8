"""The silhouette (Rousseeuw 1987): the mean over rows of (b - a) / max(a, b). Higher is better.

a is a row's mean distance to the other rows of its cluster, and b the least of its mean distances
to another cluster. A row that is alone in its cluster scores 0, as does one with a = b = 0.
Euclidean distances cost a visit to every pair, so past a work budget the mean is estimated.
Cosine distances cost one pass, and are always exact.
"""

from collections.abc import Generator
from functools import reduce
from typing import Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import Block, Pass, add
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.base import Index, Plan, Score
from prefect_kscout.validity.indices.centroids import spread
from prefect_kscout.validity.indices.driver import score_one
from prefect_kscout.validity.search.pairs.budget import affordable, check_exact
from prefect_kscout.validity.search.pairs.draws import (
    Queries,
    fold_variance,
    mean_and_variance,
    over_sampled_pairs,
)
from prefect_kscout.validity.search.pairs.sums import over_all_pairs, strips, without_self
from prefect_kscout.validity.search.pairs.tiles import Columns, Runs


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_weight: Any = None,
    sample_size: int | None = None,
    random_state: int = 0,
) -> float:
    """The mean silhouette of X's rows, exact unless `sample_size` is given."""
    return score_one(
        SILHOUETTE,
        X,
        labels,
        metric=metric,
        sample_weight=sample_weight,
        sample_size=sample_size,
        random_state=random_state,
    ).value


def _plan(scoring: Scoring) -> Plan:
    masses, bounds = np.hstack(scoring.masses), cluster_bounds(scoring.counts)
    if scoring.data.metric == "cosine":
        scatters = np.hstack([each.squares for each in (yield spread(scoring))]) / masses
        totals = yield Pass(_cosine, add, (np.vstack(scoring.centroids), scatters, masses, bounds))
        scores = [Score(float(total / scoring.masses[0].sum())) for total in totals]
    elif scoring.exact or affordable(scoring):
        totals = over_all_pairs(scoring, _euclidean, masses, bounds)
        scores = [Score(float(total / scoring.masses[0].sum())) for total in totals]
    else:
        scores = yield from _estimates(scoring, masses, bounds)
    for j, (sizes, mass) in enumerate(zip(scoring.sizes, scoring.masses, strict=True)):
        if len(sizes) < 2:
            scores[j] = Score.undefined("there is only one cluster")
        elif sizes.max() == 1 and mass.max() <= 1:
            scores[j] = Score.undefined("every row is a cluster of its own")
    return scores


def _check(n_rows: int, n_columns: int, settings: Settings) -> None:
    if settings.exact and settings.metric != "cosine":
        check_exact("silhouette", n_rows, n_columns, quadratic=True)


def _widths(a: Floats, b: Floats) -> Floats:
    """(b - a) / max(a, b), and 0 where that is not a number."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num((b - a) / np.maximum(a, b))


def _total(means: Floats, slots: Array, weights: Floats, masses: Floats, bounds: Array) -> Floats:
    """Each candidate's weighted sum of widths, from (slots, rows) mean distances."""
    own = slots, np.arange(len(weights))
    a = means[own] * without_self(masses[slots], weights)
    means[own] = np.inf
    b = np.array([each.min(axis=0) for each in np.split(means, bounds[1:-1])])
    total: Floats = _widths(a, b) @ weights
    return total


def _euclidean(rows: Runs, sums: Floats, masses: Floats, bounds: Array) -> Floats:
    return _total(sums / masses[:, None], rows.slots.T, rows.weights, masses, bounds)


def _cosine(
    block: Block, centroids: Floats, scatters: Floats, masses: Floats, bounds: Array
) -> Any:
    """Cosine distance is half the squared chord, whose mean needs only a centroid and a scatter."""
    totals = []
    for strip in strips(len(block.X), len(masses)):
        rows = block.subset(slice(*strip))
        means = Columns(rows.X).squares(centroids) + scatters[:, None]
        totals.append(_total(means, rows.labels + bounds[:-1, None], rows.mass(), masses, bounds))
    return reduce(add, totals)


def _estimates(scoring: Scoring, masses: Floats, bounds: Array) -> Generator[Any, Any, list[Score]]:
    """Estimate each cluster's mean width, and weigh those by the clusters' known masses.

    The least of several noisy means is too low. Choosing the nearest cluster on one half of the
    references and measuring it on the other errs the opposite way, so the estimate lies midway
    and its error includes the distance to either end.
    """
    spreads = yield spread(scoring)
    sums = yield from over_sampled_pairs(scoring, spreads, _sampled, masses, bounds)
    moments, doubts, sways = sums[:5], sums[5], sums[6:]
    means, variances = mean_and_variance(moments)
    shares = masses / scoring.masses[0].sum()

    def by_candidate(values: Floats) -> Floats:
        return np.add.reduceat(values * shares, bounds[:-1], axis=-1)

    bias = by_candidate(doubts / moments[0]) / 2
    variance = by_candidate(variances * shares) + fold_variance(by_candidate(sways / moments[0]))
    return [
        Score(float(value), "estimate", float(error))
        for value, error in zip(
            by_candidate(means) + bias, np.sqrt(variance + bias**2), strict=True
        )
    ]


def _sampled(queries: Queries, masses: Floats, bounds: Array) -> Floats:
    """By cluster: the widths' moments, their rise when cross-checked, and each fold's sway."""
    own, rows = queries.slots, np.arange(len(queries.weights))
    means = queries.means()
    even, odd = queries.halves()

    def nearest(means: Floats) -> Array:
        foreign = means.copy()
        foreign[own, rows] = np.inf
        parts = zip(bounds, np.split(foreign, bounds[1:-1]), strict=False)
        return np.array([start + each.argmin(axis=0) for start, each in parts])

    rival = nearest(means)
    factor = without_self(masses[own], queries.weights)
    a, b = means[own, rows] * factor, means[rival, rows]
    checked = (odd[nearest(even), rows] + even[nearest(odd), rows]) / 2
    widths = _widths(a, b)
    rise = _widths(a, np.where(np.isfinite(checked), checked, b)) - widths
    with np.errstate(invalid="ignore", divide="ignore"):
        sways = a * queries.sway(rival, means) - b * factor * queries.sway(own, means)
        sways = np.nan_to_num(sways / np.maximum(a, b) ** 2)
    return queries.by_cluster(queries.terms(widths, np.vstack([rise[None], sways])))


SILHOUETTE = Index("silhouette", True, _plan, check=_check)
