"""The silhouette (Rousseeuw 1987): the mean over rows of (b - a) / max(a, b). Higher is better.

a is a row's mean distance to the other rows of its cluster, and b the least of its mean distances
to another cluster. A row that is alone in its cluster scores 0, as does one with a = b = 0.
Euclidean distances cost a visit to every pair, so past a work budget the mean is estimated.
Cosine distances cost one pass, and are always exact.
"""

from collections.abc import Generator
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, Vector, ready
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import Block, Pass, add
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import DEFAULT_INDICES, Settings
from prefect_kscout.validity.indices.base import Index, Plan, Score
from prefect_kscout.validity.indices.centroids import LEAST_CHORD, spread
from prefect_kscout.validity.indices.driver import score_one
from prefect_kscout.validity.search.pairs.budget import check_exact, excess_cost, may_estimate
from prefect_kscout.validity.search.pairs.sampling import (
    FOLDS,
    MOMENTS,
    Queries,
    fold_variance,
    mean_and_variance,
    over_sampled_pairs,
)
from prefect_kscout.validity.search.pairs.sums import over_all_pairs, strips, without_self
from prefect_kscout.validity.search.pairs.tiles import Columns, Runs

# How often each fold of the references counts: in all of them, and in two independent halves.
_HALF = np.append(np.arange(FOLDS) % 2 * 2.0, 1.0)
_COUNTED = np.array([np.ones(FOLDS + 1), _HALF, 2 - _HALF])
# A sample's spread says nothing of rare rows that it missed. The error allows for this many.
_MISSED_ROWS = 1.5
# The error is itself estimated, from as few as 8 folds: about Student's t over the normal, at 95%.
_WIDENED = 1.15


class _ClusterMasses(NamedTuple):
    masses: Floats  # by slot
    bounds: Array


def silhouette_score(
    X: Matrix,
    labels: Vector,
    *,
    metric: str = "euclidean",
    sample_weight: Vector | None = None,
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
    data, settings = scoring.data, scoring.settings
    if _is_left_out(data.n_rows, data.n_columns, settings):
        cost = excess_cost(data.n_rows, data.n_columns, quadratic=True)
        return [Score.undefined(f"its exact value could need {cost}")] * len(scoring.counts)
    clusters = _ClusterMasses(np.hstack(scoring.masses), cluster_bounds(scoring.counts))
    if data.metric == "cosine":
        scatters = np.hstack([each.squares for each in (yield spread(scoring))]) / clusters.masses
        totals = yield Pass(_cosine, add, (clusters, np.vstack(scoring.centroids), scatters))
        scores = [Score(float(total / scoring.masses[0].sum())) for total in totals]
    elif may_estimate(scoring, "silhouette"):
        scores = yield from _estimates(scoring, clusters)
    else:
        totals = over_all_pairs(scoring, "silhouette", partial(_euclidean, clusters))
        scores = [Score(float(total / scoring.masses[0].sum())) for total in totals]
    for j, (sizes, mass) in enumerate(zip(scoring.sizes, scoring.masses, strict=True)):
        if len(sizes) < 2:
            scores[j] = Score.undefined("there is only one cluster")
        elif sizes.max() == 1 and mass.max() <= 1:
            scores[j] = Score.undefined("every row is a cluster of its own")
    return scores


def _check(n_rows: int, n_columns: int, settings: Settings) -> None:
    quadratic = settings.exact and settings.metric != "cosine"
    if quadratic and not _is_left_out(n_rows, n_columns, settings):
        check_exact("silhouette", n_rows, n_columns, quadratic=True)


def _is_left_out(n_rows: int, n_columns: int, settings: Settings) -> bool:
    """Whether it is too costly, and only a default beside another index that decides exactly."""
    unasked = settings.indices == DEFAULT_INDICES and settings.rule not in ("auto", "silhouette")
    quadratic = settings.exact and settings.metric != "cosine"
    return unasked and quadratic and bool(excess_cost(n_rows, n_columns, quadratic=True))


def _widths(a: Floats, b: Floats) -> Floats:
    """Return (b - a) / max(a, b), and 0 where that is not a number."""
    with np.errstate(invalid="ignore"):
        widths = (b - a) / np.maximum(a, b)
    return np.where(np.isnan(widths), 0.0, widths)


def _total(clusters: _ClusterMasses, sums: Floats, slots: Array, weights: Floats) -> Floats:
    """Return each candidate's weighted sum of widths, from (slots, rows) sums of distances."""
    masses, rows = clusters.masses, np.arange(len(weights))
    a = sums[slots, rows] / masses[slots] * without_self(masses[slots], weights)
    b = np.empty(a.shape)
    for j, (start, stop) in enumerate(pairwise(clusters.bounds)):
        means = sums[start:stop] / masses[start:stop, None]
        means[slots[j] - start, rows] = np.inf
        means.min(axis=0, out=b[j])
    total: Floats = _widths(a, b) @ weights
    return total


def _euclidean(clusters: _ClusterMasses, rows: Runs, sums: Floats) -> Floats:
    return _total(clusters, sums, ready(rows.slots.T, np.intp), rows.weights)


def _cosine(block: Block, clusters: _ClusterMasses, centroids: Floats, scatters: Floats) -> Floats:
    """Cosine distance is half the squared chord, whose mean needs only a centroid and a scatter."""

    def total(rows: Block) -> Floats:
        means = Columns(rows.X).squares(centroids) + scatters[:, None]
        # Among copies a and b are both rounding errors, whose ratio could be anything.
        means[means < LEAST_CHORD**2] = 0.0
        sums = means * clusters.masses[:, None]
        return _total(clusters, sums, rows.labels + clusters.bounds[:-1, None], rows.mass())

    return reduce(
        np.add, (total(block.subset(each)) for each in strips(len(block.X), len(scatters)))
    )


def _estimates(
    scoring: Scoring, clusters: _ClusterMasses
) -> Generator[Pass, list[Block], list[Score]]:
    """Return the mean width of the queries, measured against the references.

    The least of several noisy means is too low. Choosing the nearest cluster on one half of the
    references and measuring it on the other errs the opposite way, so the estimate lies midway
    and its error includes the distance to either end.
    """
    finish = partial(_sampled, clusters)
    sums = yield from over_sampled_pairs(scoring, "silhouette", finish, query_every_cluster=False)
    mass, noise = sums[0], sums[2]
    means, variances = mean_and_variance(sums[:MOMENTS])
    bias = sums[MOMENTS] / mass / 2
    variances += fold_variance(sums[MOMENTS + 1 :] / mass) + bias**2
    variances += (_MISSED_ROWS * noise / mass**2) ** 2  # the ratio is one query's share of the mean
    return [
        Score(float(value), "estimate", float(error))
        for value, error in zip(means + bias, _WIDENED * np.sqrt(variances), strict=True)
    ]


def _sampled(clusters: _ClusterMasses, queries: Queries) -> Floats:
    """Return (terms, candidates): the widths' moments, their rise when the nearest cluster is
    chosen and measured on different halves, and each fold's effect."""
    own, rows = queries.slots, np.arange(len(queries.weights))
    tallies = (_COUNTED @ queries.tallies).T
    factors = _COUNTED / np.where(tallies > 0, tallies, 1.0)[:, :, None]
    means = factors @ queries.sums.swapaxes(0, 1)  # (slots, whole and halves, rows)
    means[tallies == 0] = np.inf
    rival, by_even, by_odd = _nearest_others(means, ready(own, np.int64), clusters.bounds)

    to_others = without_self(clusters.masses[own], queries.weights)
    within, b = means[own, 0, rows], means[rival, 0, rows]
    a, crossed = within * to_others, (means[by_even, 2, rows] + means[by_odd, 1, rows]) / 2
    widths = _widths(a, b)
    rise = _widths(a, np.where(np.isfinite(crossed), crossed, b)) - widths
    with np.errstate(invalid="ignore", divide="ignore"):
        effects = a * queries.fold_effects(rival, b)
        effects -= b * to_others * queries.fold_effects(own, within)
        effects /= np.maximum(a, b) ** 2
    effects[~np.isfinite(effects)] = 0.0
    sums: Floats = queries.moments(widths, np.vstack([rise[None], effects])).sum(axis=-1)
    return sums


@kernel
def _nearest_others(means: Floats, own: Array, bounds: Array) -> Array:
    """Return (k, candidates, rows): the foreign slot whose (slots, k, rows) mean is least."""
    nearest = np.empty((means.shape[1], len(own), own.shape[1]), np.int64)
    least = np.empty(own.shape[1])
    for k in range(means.shape[1]):
        for candidate in range(len(own)):
            found, mine = nearest[k, candidate], own[candidate]
            for i in range(len(least)):
                least[i], found[i] = np.inf, mine[i]
            for slot in range(bounds[candidate], bounds[candidate + 1]):
                values = means[slot, k]
                for i in range(len(least)):
                    value = np.inf if mine[i] == slot else values[i]
                    found[i] += (value < least[i]) * (slot - found[i])
                    least[i] = min(least[i], value)
    return nearest


SILHOUETTE = Index("silhouette", True, _plan, check=_check)
