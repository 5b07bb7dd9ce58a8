"""Dunn's index: the least distance between two clusters over the greatest diameter of one.

Higher is better. With A and B the centroids of clusters a and b:

    linkage           distance between a and b            diameter   of a
    single            the closest pair                    complete   the farthest pair
    complete          the farthest pair                   average    the mean over distinct pairs
    average           the mean over all pairs             centroid   2 x the mean distance to A
    centroid          d(A, B)
    average_centroid  the mean of d(x, B) over a and d(x, A) over b

Undefined for one cluster, or when every cluster is a single point. Past a work budget, least and
greatest distances become bounds and means over pairs become estimates.
"""

import math
from collections.abc import Callable

from prefect_kscout.validity.core.arrays import Matrix, Vector
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.base import Index, Plan, Score
from prefect_kscout.validity.indices.builtin.dunn import centroids, extremes, means
from prefect_kscout.validity.indices.builtin.dunn.parts import Distance, Part
from prefect_kscout.validity.indices.driver import score_one, side_by_side
from prefect_kscout.validity.search.pairs.budget import PRUNABLE_COLUMNS, check_exact, may_estimate

# Each takes the scoring and whether to be exact. One that is in both tables runs once.
_LINKAGES: dict[str, Callable[[Scoring, bool], Part]] = {
    "single": extremes.single_and_complete,
    "complete": centroids.complete_linkage,
    "average": means.averages,
    "centroid": centroids.centroid_linkage,
    "average_centroid": centroids.average_centroid_linkage,
}
_DIAMETERS: dict[str, Callable[[Scoring, bool], Part]] = {
    "complete": extremes.single_and_complete,
    "average": means.averages,
    "centroid": centroids.centroid_diameter,
}

# For the linkages that hold a table of all pairs of clusters.
_MAX_TABLED_CLUSTERS = 4096
# A bound that rests on an estimate is moved outward by so many standard errors.
_SAFETY = 3.0


def dunn_score(
    X: Matrix,
    labels: Vector,
    linkage: str = "single",
    diameter: str = "complete",
    *,
    metric: str = "euclidean",
    sample_weight: Vector | None = None,
    sample_size: int | None = None,
    random_state: int = 0,
) -> float:
    """Dunn's index of X (rows, columns) under labels (rows,), exact unless given `sample_size`."""
    return score_one(
        DUNN,
        X,
        labels,
        linkage=linkage,
        diameter=diameter,
        metric=metric,
        sample_weight=sample_weight,
        sample_size=sample_size,
        random_state=random_state,
    ).value


def _plan(scoring: Scoring) -> Plan:
    linkage, diameter = scoring.settings.linkage, scoring.settings.diameter
    if linkage not in ("single", "centroid") and max(scoring.counts) > _MAX_TABLED_CLUSTERS:
        raise InputError(
            f"{linkage} linkage compares all pairs of {max(scoring.counts):,} clusters; the limit "
            f"is {_MAX_TABLED_CLUSTERS:,} clusters. Use single or centroid linkage."
        )
    exact = scoring.must_be_exact("dunn") or not may_estimate(scoring, "dunn")
    parts = dict.fromkeys([_LINKAGES[linkage], _DIAMETERS[diameter]])
    found = yield from side_by_side([part(scoring, exact) for part in parts])
    return [
        _ratio(*pair) if count > 1 else Score.undefined("there is only one cluster")
        for count, *pair in zip(scoring.counts, found[0].linkages, found[-1].diameters, strict=True)
    ]


def _ratio(gap: Distance, width: Distance) -> Score:
    if width.value == 0:
        return Score.undefined("every cluster is a single point, so the greatest diameter is zero")
    value = gap.value / width.value
    low, high = gap.low / width.high, gap.high / width.low
    sampled = gap.error is not None or width.error is not None
    error = math.hypot(gap.error or 0, value * (width.error or 0)) / width.value
    if low == high:
        return Score(value, "estimate", error) if sampled else Score(value)
    if value == high:
        return Score(value + _SAFETY * error, "upper_bound")
    if value == low:
        return Score(max(value - _SAFETY * error, 0.0), "lower_bound")
    # One bound over another is neither: two such errors reach either end of what is possible.
    return Score(value, "estimate", max(value - low, high - value) / 1.96)


def _check(n_rows: int, n_columns: int, settings: Settings) -> None:
    used = {settings.linkage, settings.diameter}
    if (settings.exact or settings.rule == "dunn") and used & {"single", "complete", "average"}:
        check_exact(
            f"Dunn index ({settings.linkage} / {settings.diameter})",
            n_rows,
            n_columns,
            quadratic="average" in used or n_columns > PRUNABLE_COLUMNS,
        )


DUNN = Index("dunn", True, _plan, check=_check)
