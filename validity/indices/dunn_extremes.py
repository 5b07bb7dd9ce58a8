"""Dunn's single linkage and complete diameter: the closest foreign and the farthest own pair.

Few rows are scanned pair by pair. Otherwise a sample sets first records, one pass outlines the
clusters, and a second shortlists the rows likeliest to beat the records. A record that those rows
do not prove final is a bound, or, if it must be exact, every row that could beat it is searched.
"""

from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.cluster_sums import Spread, cluster_bounds
from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.centroids import spread
from prefect_kscout.validity.search.pairs.budget import affordable_rows, all_rows
from prefect_kscout.validity.search.pairs.measure import Measure, Measuring, without_rounding
from prefect_kscout.validity.search.pairs.outline import Outline, can_outline, outlining
from prefect_kscout.validity.search.pairs.scan import scan
from prefect_kscout.validity.search.pairs.search import closest_foreign, greatest_diameter
from prefect_kscout.validity.search.pairs.sieve import Shortlist, Sieve, sift, sifting
from prefect_kscout.validity.search.pairs.tiles import Runs
from prefect_kscout.validity.search.pairs.zoom import meeting_places, zooming


class _Records(NamedTuple):
    """For each candidate, the best distances found so far and how far they could still move."""

    low: Floats
    near: Floats
    far: Floats
    high: Floats


def single_and_complete(scoring: Scoring, exact: bool) -> Measuring:
    # A side that is not asked for starts with a record that nothing beats.
    several = np.greater(scoring.counts, 1)
    near = np.where(several & (scoring.settings.linkage == "single"), np.inf, 0.0)
    far = np.where(several & (scoring.settings.diameter == "complete"), 0.0, np.inf)
    if scoring.data.n_rows <= affordable_rows(scoring.data.n_columns):
        job = constant((scoring.counts, near, far))
        near, far = delayed(_scanned)(all_rows(scoring), job).compute()
        return _measures(_Records(near, near, far, far))

    records, outlines = yield from _first_records(scoring, near, far)
    if outlines:
        sieves = list(map(Sieve.of, outlines, records.near, records.far))
        (lists,) = yield (sifting(sieves, _shortlist_length(scoring), len(scoring.data.values)),)
        inner, outer = lists[::2], lists[1::2]
        jobs = zip(inner, outer, records.near, records.far, strict=True)
        found = dask.compute(*(delayed(partial(_search, *job), traverse=False)() for job in jobs))
        near, far = np.transpose(found)
        low = np.clip([each.limit for each in inner], 0, near)
        high = np.maximum(far, np.minimum([-each.limit for each in outer], records.high))
        records = _Records(low, near, far, high)
    return _measures(_settled(scoring, records, outlines) if exact else records)


def _first_records(
    scoring: Scoring, near: Floats, far: Floats
) -> Generator[Any, Any, tuple[_Records, list[Outline]]]:
    """What a sample and one pass give. Too many clusters get no outlines."""
    assert scoring.sample is not None
    stride = 4 * len(scoring.sample.X) // affordable_rows(scoring.data.n_columns) + 1
    few = scoring.sample.subset(slice(None, None, stride))
    near, far = _scanned(few, (scoring.counts, near, far))
    flat = [each.has_centers for each in scoring.candidates or ()] or [False] * len(near)
    curved = [j for j, gap in enumerate(near) if gap and not flat[j]]
    places = meeting_places(few, curved)
    passes = spread(scoring), zooming(places, _shortlist_length(scoring))
    spreads, zooms, *outlines = yield passes + (outlining(scoring),) * can_outline(scoring)

    for j, rows in zip(places, zooms, strict=True):
        near[j] = closest_foreign(rows.X, rows.labels, near[j])
    # Rare rows escape a sample, but not the sums over all rows.
    spreads = list(map(without_rounding, spreads, scoring.centroids))
    for j, each in enumerate(spreads):
        near[j] = min(
            near[j], _some_foreign_distance(scoring.centroids[j], each, scoring.masses[j])
        )
    radii = np.array([each.radius.max() for each in spreads])
    far = np.maximum(far, radii)
    records = _Records(np.zeros(len(near)), near, far, np.maximum(far, 2 * radii))
    return records, outlines[0] if outlines else []


def _some_foreign_distance(centroids: Floats, spread: Spread, masses: Floats) -> float:
    """The least root-mean-square distance from the first cluster to another."""
    scatters = spread.squares / masses
    squares = np.square(centroids[1:] - centroids[0]).sum(axis=1) + scatters[1:] + scatters[0]
    return float(np.sqrt(squares.min(initial=np.inf)))


def _settled(scoring: Scoring, records: _Records, outlines: list[Outline]) -> _Records:
    """Search every row that could still beat a record, in a task for each candidate."""
    jobs = {}
    for j, (low, near, far, high) in enumerate(zip(*records, strict=True)):
        if low == near and far == high:
            continue
        if outlines:
            sieve = Sieve.of(
                outlines[j], near if low < near else 0.0, far if far < high else np.inf
            )
            parts = scoring.data.map(sift, {j: sieve}, scoring.data.n_rows)
        else:
            parts = scoring.data.map(_unsifted, j)
        jobs[j] = delayed(_search_parts)(near, far, *parts)
    near, far = records.near.copy(), records.far.copy()
    for j, found in dask.compute(jobs)[0].items():
        near[j], far[j] = found
    return _Records(near, near, far, far)


def _measures(records: _Records) -> dict[str, list[Measure]]:
    low, near, far, high = (each.tolist() for each in records)
    return {
        "linkage": list(map(Measure, near, low, near)),
        "diameter": list(map(Measure, far, far, high)),
    }


def _shortlist_length(scoring: Scoring) -> int:
    """As long as keeps all the lists within megabytes, and their search cheaper than a pass."""
    fitting = 2**19 // (len(scoring.counts) * scoring.data.n_columns)
    return scoring.sample_size or int(
        np.clip(min(fitting, max(scoring.data.n_rows // 200, 512)), 64, 2048)
    )


def _scanned(block: Block, job: tuple[list[int], Floats, Floats]) -> tuple[Floats, Floats]:
    counts, near, far = job[0], job[1] ** 2, job[2] ** 2
    scan(Runs.grouped(block, cluster_bounds(counts)), None, near, far)
    return np.sqrt(near), np.sqrt(far)


def _unsifted(block: Block, j: int) -> list[Shortlist]:
    assert block.labels is not None
    return [Shortlist(np.empty(0), block.X, block.labels[j], np.inf)] * 2


def _search(inner: Shortlist, outer: Shortlist, near: float, far: float) -> tuple[float, float]:
    near = closest_foreign(inner.X, inner.labels, near)
    return near, greatest_diameter(outer.X, outer.labels, far)


def _search_parts(near: float, far: float, *parts: Any) -> tuple[float, float]:
    inner, outer = (Shortlist.joined(side) for side in zip(*parts, strict=True))
    return _search(inner, outer, near, far)
