"""Dunn's single linkage and complete diameter: the closest foreign and the farthest own pair.

Few rows are scanned pair by pair. Otherwise a sample gives a first guess, and one pass shortlists
the rows likeliest to improve on it. What those rows do not prove final is a bound, or, if it must
be exact, every row that could beat it is searched.
"""

from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.cluster_sums import Spread, cluster_bounds
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.base import Passes
from prefect_kscout.validity.indices.builtin.dunn.parts import Distance, Distances, Part
from prefect_kscout.validity.indices.centroids import spread, without_rounding
from prefect_kscout.validity.search.pairs.budget import (
    PRUNABLE_COLUMNS,
    all_rows,
    is_primary,
    within_budget,
)
from prefect_kscout.validity.search.pairs.centers import own_distances
from prefect_kscout.validity.search.pairs.closest_pair import closest_foreign
from prefect_kscout.validity.search.pairs.farthest_pair import greatest_diameter
from prefect_kscout.validity.search.pairs.first_guess import Guess, first_guess
from prefect_kscout.validity.search.pairs.pruning import exact_extremes
from prefect_kscout.validity.search.pairs.scan import Extremes, scan
from prefect_kscout.validity.search.pairs.shortlists import Shortlists, shortlisting
from prefect_kscout.validity.search.pairs.sums import visit_all_pairs
from prefect_kscout.validity.search.pairs.tiles import Runs

# Shortlisting costs rows x clusters of all candidates x (columns + 8). An index that is only
# reported looks at as many rows as either budget pays for.
_BUDGET, _BUDGET_PER_ROW = 2**31, 128
# Wide rows prune so little that, up to this many budgets, one scan beats a search per candidate.
_WIDE_BUDGETS = 400
_SCAN_TASKS = 8


class _Bounds(NamedTuple):
    """For each candidate: low <= linkage <= near, and far <= diameter <= high."""

    low: Floats
    near: Floats
    far: Floats
    high: Floats


class _Shortlisted(NamedTuple):
    """What the sample and one pass show."""

    spreads: list[Spread]
    guess: Guess
    lists: Shortlists
    saw_every_row: bool  # if not, the lists say nothing of the rows that are not on them


def single_and_complete(scoring: Scoring, exact: bool) -> Part:
    """Return the single linkages and the complete diameters. One not asked for has no meaning."""
    if exact and (extremes := _from_all_pairs(scoring)):
        near, far = np.sqrt(extremes)
        return _distances(_Bounds(near, near, far, far))
    bounds, spreads = yield from _bounded(scoring, exact or is_primary(scoring, "dunn"))
    low, near, far, high = bounds
    closer = {j: near[j] for j in np.flatnonzero(low < near).tolist()}
    farther = {j: far[j] for j in np.flatnonzero(far < high).tolist()}
    if exact and (closer or farther):
        extents = [each.radius for each in spreads]
        closer, farther = yield from exact_extremes(scoring, closer, farther, extents)
        near[list(closer)], far[list(farther)] = list(closer.values()), list(farther.values())
        bounds = _Bounds(near, near, far, far)
    return _distances(bounds)


def _from_all_pairs(scoring: Scoring) -> Extremes | None:
    """Return the extremes of one scan for all candidates, unless a search for each is cheaper."""
    if visit := visit_all_pairs(scoring, "dunn"):
        return visit.extremes
    wide = scoring.data.n_columns > PRUNABLE_COLUMNS and len(scoring.counts) > 1
    if not within_budget(scoring, "dunn", _WIDE_BUDGETS if wide else 1):
        return None
    rows = delayed(Runs.grouped)(all_rows(scoring), constant(cluster_bounds(scoring.counts)))
    scans = (delayed(_scanned)(rows, task) for task in range(_SCAN_TASKS))
    return Extremes.best_of(dask.compute(*scans))


def _scanned(rows: Runs, task: int) -> Extremes:
    return scan(rows, Extremes.unknown(rows.slots.shape[1]), task, _SCAN_TASKS)


def _bounded(scoring: Scoring, thorough: bool) -> Passes[tuple[_Bounds, list[Spread]]]:
    """Return bounds from the sample and one pass. A `thorough` pass looks at every row."""
    assert scoring.sample is not None
    guess, settings = first_guess(scoring.sample, scoring.centroids), scoring.settings
    # What is not asked for starts at a value that nothing improves on.
    alone = np.equal(scoring.counts, 1)
    guess.near[alone | (settings.linkage != "single")] = 0.0
    guess.far[alone | (settings.diameter != "complete")] = np.inf

    n_rows, work = scoring.data.n_rows, sum(scoring.counts) * (scoring.data.n_columns + 8)
    stride = 1 if thorough else min(n_rows * work // _BUDGET, work // _BUDGET_PER_ROW) + 1
    # The pass is worth its cost only if it looks at more rows than the guess has seen.
    if thorough or n_rows > (2 * stride - 1) * len(scoring.sample.X):
        spreads, lists = yield spread(scoring), shortlisting(scoring, guess, stride, thorough)
    else:
        spreads, lists = (yield spread(scoring)), Shortlists({}, {}, {})
    spreads = without_rounding(scoring, spreads)

    found = _Shortlisted(spreads, guess, lists, saw_every_row=stride == 1)
    bounds = [_linkage(scoring, j, found) + _diameter(scoring, j, found) for j in range(len(alone))]
    return _Bounds(*np.transpose(bounds)), spreads


def _linkage(scoring: Scoring, j: int, found: _Shortlisted) -> tuple[float, float]:
    """Return a lower bound on candidate j's closest foreign pair, and an upper bound."""
    spreads, guess, lists, saw_every_row = found
    # The sample may miss a rare cluster. The root-mean-square distance to cluster 0 misses none.
    centroids, scatters = scoring.centroids[j], spreads[j].squares / scoring.masses[j]
    squares = np.square(centroids[1:] - centroids[0]).sum(axis=1) + scatters[1:] + scatters[0]
    near = min(guess.near[j], np.sqrt(squares.min(initial=np.inf)))
    for kind in (lists.contact, lists.boundary):
        if j in kind:
            near = closest_foreign(kind[j].X, kind[j].labels, near)
    low = lists.boundary[j].least_sum() if saw_every_row and j in lists.boundary else 0.0
    return min(max(low, 0.0), near), near


def _diameter(scoring: Scoring, j: int, found: _Shortlisted) -> tuple[float, float]:
    """Return a lower bound on candidate j's farthest own pair, and an upper bound."""
    spreads, guess, lists, saw_every_row = found
    radii = spreads[j].radius
    far, high = max(guess.far[j], radii.max()), 2 * radii.max()
    if outer := lists.outer.get(j):
        assert guess.outer.labels is not None
        # The list may hold only one end of a lopsided cluster, so the sample's outer rows join it.
        X = np.vstack([outer.X, guess.outer.X])
        labels = np.append(outer.labels, guess.outer.labels[j])
        possible = own_distances(X, labels, scoring.centroids[j]) + radii[labels] > far
        far = greatest_diameter(X[possible], labels[possible], far)
        high = min(high, -outer.least_sum()) if saw_every_row else high
    return far, max(far, high)


def _distances(bounds: _Bounds) -> Distances:
    low, near, far, high = (each.tolist() for each in bounds)
    return Distances(list(map(Distance, near, low, near)), list(map(Distance, far, far, high)))
