"""Dunn's single linkage and complete diameter: the closest foreign and the farthest own pair.

Few rows are scanned pair by pair. Otherwise a sample sets first records, one pass outlines the
clusters, and a second shortlists the rows likeliest to beat the records. A record that those rows
do not prove final is a bound, or, if it must be exact, every row that could beat it is searched.
"""

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.arrays import Array, Floats
from prefect_kscout.validity.dataset import Block
from prefect_kscout.validity.indices.base import Scoring
from prefect_kscout.validity.indices.centroids import centroid_gaps, cluster_bounds, spread
from prefect_kscout.validity.inputs import constant
from prefect_kscout.validity.pairs.budget import affordable_rows, all_rows
from prefect_kscout.validity.pairs.measure import Measure, Measuring, without_rounding
from prefect_kscout.validity.pairs.outline import can_outline, outlining
from prefect_kscout.validity.pairs.scan import scan
from prefect_kscout.validity.pairs.search import closest_foreign, greatest_diameter
from prefect_kscout.validity.pairs.sieve import Shortlist, Sieve, sift, sifting
from prefect_kscout.validity.pairs.tiles import Runs


def single_and_complete(scoring: Scoring, exact: bool) -> Measuring:
    # A side that is not asked for starts with a record that nothing beats.
    near = np.full(len(scoring.counts), np.inf if scoring.settings.linkage == "single" else 0.0)
    far = np.full(len(near), 0.0 if scoring.settings.diameter == "complete" else np.inf)
    near[np.equal(scoring.counts, 1)], far[np.equal(scoring.counts, 1)] = 0.0, np.inf
    bounds, most = cluster_bounds(scoring.counts), affordable_rows(scoring.data.n_columns)
    if scoring.data.n_rows <= most:
        near, far = delayed(_scanned)(
            all_rows(scoring), *map(constant, (bounds, near, far))
        ).compute()
        return _measures(near, near, far, far)

    assert scoring.sample is not None
    few = scoring.sample.subset(slice(None, None, 4 * len(scoring.sample.X) // most + 1))
    near, far = _scanned(few, bounds, near, far)
    spreads, *outlines = yield spread(scoring), *([outlining(scoring)] * can_outline(scoring))
    spreads = list(map(without_rounding, spreads, scoring.centroids))
    # Rare rows escape a sample, but not the sums over all rows.
    radii = np.array([each.radius.max() for each in spreads])
    far = np.maximum(far, radii)
    if not outlines:
        near = np.minimum(near, np.linalg.norm(scoring.data.high - scoring.data.low))
        if not exact:
            return _measures(np.zeros(len(near)), near, far, np.maximum(far, 2 * radii))
        rows = all_rows(scoring)
        jobs = [delayed(_search_all)(rows, j, near[j], far[j]) for j in range(len(near))]
        near, far = np.transpose(dask.compute(*jobs))
        return _measures(near, near, far, far)

    for j, (centroids, masses) in enumerate(zip(scoring.centroids, scoring.masses, strict=True)):
        scatters = spreads[j].squares / masses
        mean_squares = centroid_gaps(centroids) ** 2 + scatters + scatters[:, None]
        near[j] = min(near[j], np.sqrt(mean_squares.min()))
    sieves = list(map(Sieve.of, outlines[0], near, far))
    (lists,) = yield (sifting(sieves, _shortlist_length(scoring)),)
    near, far = np.transpose(list(map(_search_lists, lists[::2], lists[1::2], near, far)))
    low = np.clip([each.limit for each in lists[::2]], 0, near)
    high = np.maximum(far, np.minimum([-each.limit for each in lists[1::2]], 2 * radii))
    if not exact:
        return _measures(low, near, far, high)

    jobs = {}
    for j in np.flatnonzero((low < near) | (far < high)):
        sieve = Sieve.of(
            outlines[0][j],
            near[j] if low[j] < near[j] else 0.0,
            far[j] if far[j] < high[j] else np.inf,
        )
        parts = scoring.data.map(sift, {j: sieve}, scoring.data.n_rows)
        jobs[j] = delayed(_search_parts)(parts, near[j], far[j])
    for j, records in dask.compute(jobs)[0].items():
        near[j], far[j] = records
    return _measures(near, near, far, far)


def _measures(low: Floats, near: Floats, far: Floats, high: Floats) -> dict[str, list[Measure]]:
    return {
        "linkage": list(map(Measure, near.tolist(), low.tolist(), near.tolist())),
        "diameter": list(map(Measure, far.tolist(), far.tolist(), high.tolist())),
    }


def _shortlist_length(scoring: Scoring) -> int:
    """As long as keeps all the lists together within a few megabytes."""
    fitting = 2**19 // (len(scoring.counts) * scoring.data.n_columns)
    return scoring.sample_size or int(np.clip(fitting, 64, 2048))


def _scanned(block: Block, bounds: Array, near: Floats, far: Floats) -> tuple[Floats, Floats]:
    near, far = near**2, far**2
    scan(Runs.grouped(block, bounds), None, near, far)
    return np.sqrt(near), np.sqrt(far)


def _search_all(block: Block, j: int, near: float, far: float) -> tuple[float, float]:
    assert block.labels is not None
    rows = block.X, block.labels[j]
    return closest_foreign(*rows, near), greatest_diameter(*rows, far)


def _search_lists(
    inner: Shortlist, outer: Shortlist, near: float, far: float
) -> tuple[float, float]:
    return closest_foreign(inner.X, inner.labels, near), greatest_diameter(
        outer.X, outer.labels, far
    )


def _search_parts(parts: Sequence[Any], near: float, far: float) -> tuple[float, float]:
    inner, outer = (Shortlist.joined(side) for side in zip(*parts, strict=True))
    return _search_lists(inner, outer, near, far)
