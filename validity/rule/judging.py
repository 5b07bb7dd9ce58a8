"""The rule's decisions, with all of their thresholds."""

from collections.abc import Mapping

import numpy as np

from prefect_kscout.validity.rule.survey import Evidence, Survey

# A valley this many standard errors deep is real; a candidate's shallowest seldom is by chance.
REAL_VALLEY, _DEEP_VALLEY = 3.5, 5.0
# Evidence, in natural logarithms.
FAIR, STRONG, _DECISIVE = 1.5, 2.0, 3.0
# What a single Gaussian or box of a few hundred rows or more reaches about once in 500 draws.
_CHANCE_SPLIT, _CHANCE_SHAPE = 4.1, 7.0
# The graph alone vouches fully for groups of this many rows; smaller ones form by chance.
_SURE_GROUP = 50
# With this share of its variance on one axis, data is a line, whose graph has chance gaps.
_LINE = 0.85
# Two labellings with this adjusted Rand index are the same clustering.
ALIKE = 0.9


def best(evidence: Mapping[int, Evidence]) -> int:
    return max(evidence, key=lambda c: evidence[c].total)


def is_solid(survey: Survey, c: int) -> bool:
    """Whether every boundary of K-means at c runs through a real valley."""
    return bool(survey.cells[c].depths.min() >= REAL_VALLEY)


def structure(survey: Survey) -> float:
    """How far the data is from one convex blob: above zero, further than chance takes it.

    Either some K-means solution has valleys at all its boundaries, or there is a deep valley
    somewhere, perhaps with groups in the graph.
    """
    splits = [survey.cells[c].depths.min() + max(e.total, 0) / 4 for c, e in survey.kmeans.items()]
    shape = max(cells.depths.max() for cells in survey.cells.values())
    if survey.shapes and not _is_line(survey):
        shape += max(
            max(each.graph, 0) * min(np.bincount(survey.groups[c]).min() / _SURE_GROUP, 1)
            for c, each in survey.shapes.items()
        )
    return float(max(max(splits, default=0.0) - _CHANCE_SPLIT, shape - _CHANCE_SHAPE))


def weigh(survey: Survey, *rivals: Mapping[int, Evidence]) -> list[dict[int, float]]:
    """Each rival's totals, after the finest count that stands on its own has had its due.

    Clusters at uneven distances form groups, whose wider gaps give more evidence. Such a coarser
    count is put at half the finer one's.
    """
    entries = [(c, each) for rival in rivals for c, each in rival.items()]
    enough = min(max((each.total for _, each in entries), default=0.0) / 2, _DECISIVE)
    finest, due = max(
        (
            (c, each.total)
            for c, each in entries
            if each.total >= enough > 0 and each.agreement > ALIKE and _stands(survey, c, each)
        ),
        default=(0, np.inf),
    )
    return [
        {c: due / 2 if c < finest and e.total >= due else e.total for c, e in rival.items()}
        for rival in rivals
    ]


def weigh_kmeans(survey: Survey) -> dict[int, float]:
    """K-means' totals. Where it cannot follow the shapes, their own count takes the lead."""
    (totals,) = weigh(survey, survey.kmeans)
    if not (totals and survey.shapes):
        return totals
    own, shaped = max(totals, key=totals.__getitem__), best(survey.shapes)
    # Boundaries in real valleys are worth keeping even if they miss some shape, and boundaries in
    # likely ones get a head start.
    head_start = max(survey.cells[own].depths.min() - 2, 0)
    if not is_solid(survey, own) and survey.shapes[shaped].total > totals[own] + head_start:
        totals[shaped] = survey.shapes[shaped].total
    return totals


def lies_beyond(survey: Survey) -> bool:
    """Whether even the finest solution has valleys at most boundaries, and no count says why."""
    depths = survey.cells[survey.finest].depths
    if np.median(depths) < REAL_VALLEY or not survey.kmeans:
        return False
    (totals,) = weigh(survey, survey.kmeans)
    c = max(totals, key=totals.__getitem__)
    # Each centre more than there are clusters puts a boundary through dense data.
    explained = (depths < REAL_VALLEY).sum() >= 0.8 * (survey.finest - c)
    return not (explained and totals[c] >= STRONG and c < survey.finest - 1)


def _stands(survey: Survey, c: int, evidence: Evidence) -> bool:
    """One of many small clusters may have a valley by chance, but not a deep one, or an elbow."""
    deep = survey.cells[c].depths.min() >= _DEEP_VALLEY
    return is_solid(survey, c) and bool(deep or evidence.elbow >= 1)


def _is_line(survey: Survey) -> bool:
    X = survey.view.X[survey.rows]
    X = X - X.mean(axis=0)
    return bool(np.square(X @ survey.axis).sum() >= _LINE * np.square(X).sum())
