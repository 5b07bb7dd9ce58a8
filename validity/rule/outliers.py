"""Rows that belong to no cluster, yet would take centres and leave true clusters to share one."""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.rule.judging import STRONG
from prefect_kscout.validity.rule.survey import Survey


def outliers_of(survey: Survey) -> Array:
    """Which of the graph's rows are strays, or failing those, background noise."""
    X = survey.view.X[survey.rows]
    alone = survey.graph.distances[:, :3].max(axis=1)
    if (found := _strays(survey, X, alone)).any():
        return found
    for c in (c for c, groups in survey.shapes.items() if groups.graph >= STRONG):
        groups = survey.groups[c]
        sparsest = groups == np.argmax(np.bincount(groups, alone) / np.bincount(groups))
        if _is_background(X, alone, sparsest):
            found |= sparsest
    return found


def _strays(survey: Survey, X: Floats, alone: Floats) -> Array:
    """Rows several cells' widths from a third neighbour, if such rows have their own centre."""
    cells = survey.labels[survey.finest]
    width = np.median(np.linalg.norm(X - survey.centers[survey.finest][cells], axis=1))
    if X.shape[1] == 1:  # cells along a line are far narrower than as many in a plane
        width *= np.sqrt(survey.finest)
    far = max(4 * width, 3 * np.quantile(alone, 0.9))
    # The tail of a Gaussian may reach `far`, but not twice that.
    taken = (2 * np.bincount(cells, alone > 2 * far) > np.bincount(cells)).any()
    found: Array = (alone > far) & taken
    return found


def _is_background(X: Floats, alone: Floats, group: Array) -> bool:
    """Whether a group is a sparse minority that lies all around the rest, and is not a shell."""
    if group.mean() > 0.25 or np.median(alone[group]) < 5 * np.median(alone):
        return False
    middle = X[group].mean(axis=0)
    inner, usual, outer = np.quantile(np.linalg.norm(X[group] - middle, axis=1), [0.1, 0.5, 0.9])
    return bool(
        inner < 0.8 * outer and np.median(np.linalg.norm(X[~group] - middle, axis=1)) < usual
    )
