"""Which counts to fit: the usual ones, then larger ones in steps, then those around the best."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.rule.choosing import Ranking
from prefect_kscout.validity.rule.constants import (
    CLOSE,
    EXPLAINED,
    EXTRA_COUNTS,
    FEW_DENSE,
    REACHES,
    REAL_VALLEY,
    STEP,
    TOP,
    USUAL_COUNT,
)
from prefect_kscout.validity.rule.evidence import evidence, thinness
from prefect_kscout.validity.rule.table import MeasureTable

_FIRST = USUAL_COUNT + EXTRA_COUNTS


def first_counts(asked: Collection[int], n_observations: int) -> list[int]:
    """Return the usual and the asked counts, with the neighbours that each is judged against."""
    beside = {c + step for c in asked for step in range(-1, EXTRA_COUNTS + 1)}
    return sorted(c for c in {*range(_FIRST + 1), *beside} if 2 <= c <= n_observations)


def further_counts(table: MeasureTable) -> list[int]:
    """Return the counts to fit next; none once the best has both of its neighbours."""
    values, counts = evidence(table), table.counts
    reach = searched_to(table)
    if reach < REACHES[-1] and _lies_beyond(table, values, reach):
        top = min(next(each for each in REACHES if each > reach), table.n_rows // 3)
        if steps := [c for c in _steps() if reach < c <= top and c not in table.kmeans]:
            return steps
    best = int(counts[np.argmax(values)])
    if best < USUAL_COUNT or best > reach:
        return []
    fitted = list(table.kmeans)
    beside = fitted[fitted.index(best) - 1 :][:3]
    return sorted({(best + c) // 2 for c in beside if c <= reach} - {*fitted})


def judged_counts(table: MeasureTable, n_distinct: int) -> list[int]:
    """Return the counts that may win if none is asked for: those with finer ones to compare."""
    most = min(max(USUAL_COUNT, searched_to(table) - EXTRA_COUNTS), n_distinct)
    return [c for c in table.kmeans if 2 <= c <= most]


def shown_counts(table: MeasureTable, ranking: Ranking, judged: Sequence[int]) -> list[int]:
    """Return the counts to score: the usual ones, and enough to show the winner's peak."""
    best = table.counts[ranking.winner]
    most = USUAL_COUNT if best < USUAL_COUNT else STEP**1.5 * best
    return [c for c in judged if c <= most or c in (ranking.runner_up, *ranking.levels)]


def searched_to(table: MeasureTable) -> int:
    """Return the count up to which no wide gap is left among those fitted."""
    fitted = np.array(list(table.kmeans))
    wide = fitted[1:] > np.maximum(fitted[:-1] + 1, STEP**2 * fitted[:-1])
    return int(fitted[np.append(wide, True).argmax()])


def _lies_beyond(table: MeasureTable, values: Floats, reach: int) -> bool:
    """Whether there may be more clusters than `reach`, going by the evidence in `values`."""
    counts = table.counts
    best, top = counts[np.argmax(values)], counts >= TOP * reach
    if values[top].max() > values.max() - CLOSE:
        return True
    # On a line or a sheet the silhouette rises with the count whether or not there are clusters.
    silhouette = table.column("silhouette")
    below = silhouette[~top & (counts >= TOP**3 * reach)]
    if thinness(table) < 0.5 and silhouette[top].max() > below.max(initial=0):
        return True
    # Each centre more than there are clusters puts a boundary through dense data.
    dense = table.kmeans[reach].valleys < REAL_VALLEY
    return bool(dense.mean() < FEW_DENSE and dense.sum() < EXPLAINED * (reach - best))


def _steps() -> list[int]:
    """Counts that grow by a like factor, and end on each reach."""
    ends = [_FIRST, *REACHES]
    return [
        round(c)
        for low, high in pairwise(ends)
        for c in np.geomspace(low, high, round(np.log(high / low) / np.log(STEP)) + 1)[1:]
    ]
