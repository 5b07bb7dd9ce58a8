"""The rule's yes-or-no questions, with all of its thresholds."""

from collections.abc import Mapping

import numpy as np

from prefect_kscout.validity.rule.survey import Evidence, Survey
from prefect_kscout.validity.rule.view import grid_steps
from prefect_kscout.validity.sample import Sample

# Valleys, in standard errors. Chance reaches about 3 for a candidate's shallowest, and about 5
# for the deepest of the hundreds that a sweep looks at.
REAL_VALLEY = 3.5
_ANY_VALLEY = 5.0
# Evidence, in natural logarithms.
FAIR = 1.5
STRONG = 2.0
_DECISIVE = 4.0
CERTAIN = 25.0
# With this share of its variance on one axis, data is a line, whose graph has chance gaps.
_LINE = 0.85
_FEW_POINTS, _MOST_POINTS = 20, 128


def best(evidence: Mapping[int, Evidence]) -> int:
    return max(evidence, key=lambda c: evidence[c].total)


def is_solid(survey: Survey, c: int) -> bool:
    """Whether every boundary of K-means at c runs through a real valley."""
    return bool(survey.cells[c].depths.min() >= REAL_VALLEY)


def has_structure(survey: Survey) -> bool:
    """Whether the data is anything but one convex blob."""
    for c, cells in survey.cells.items():
        if is_solid(survey, c) or cells.depths.max() >= _ANY_VALLEY:
            return True
    return any(each.graph >= STRONG for each in survey.shapes.values()) and not _is_line(survey)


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
            if each.total >= enough > 0 and each.agreement > 0.9 and is_solid(survey, c)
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
    if totals and survey.shapes:
        own, shaped = max(totals, key=totals.__getitem__), best(survey.shapes)
        # Boundaries in real valleys are worth keeping, even if they miss some shape.
        head_start = np.clip(survey.cells[own].depths.min() - 2, 0, 3)
        if survey.shapes[shaped].total > survey.kmeans[own].total + head_start:
            totals[shaped] = survey.shapes[shaped].total
    return totals


def repeated_points(sample: Sample, structured: bool) -> bool:
    """Whether the data is a few points, each repeated, and so as many clusters."""
    points, weights = len(sample.X), sample.weights
    if points > _MOST_POINTS or (weights % 1).any():
        return False
    # Counts also repeat, but on a grid, and with rare values in their tails.
    if grid_steps(sample.X).any() and (points > _FEW_POINTS or weights.max() > 10 * weights.min()):
        return False
    if structured:
        return bool(points <= _FEW_POINTS and weights.min() >= 5)
    return bool(weights.min() >= max(2, points / 4))


def lies_beyond(survey: Survey) -> bool:
    """Whether even the finest solution has valleys at most boundaries, and no count says why."""
    depths = survey.cells[survey.finest].depths
    if np.median(depths) < REAL_VALLEY or not survey.kmeans:
        return False
    c = best(survey.kmeans)
    # Each centre more than there are clusters puts a boundary through dense data.
    explained = 2 * (depths < REAL_VALLEY).sum() >= survey.finest - c
    found = survey.kmeans[c]
    return not (explained and found.graph + found.valley >= STRONG and c < survey.finest - 1)


def _is_line(survey: Survey) -> bool:
    X = survey.view.X[survey.rows]
    X = X - X.mean(axis=0)
    axis = np.diff(survey.centers[2], axis=0)[0]
    return bool(np.square(X @ axis).sum() >= _LINE * (axis @ axis) * np.square(X).sum())
