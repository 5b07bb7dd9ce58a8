"""Survey the sample as far as its structure reaches, past the asked range if need be."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.kmeans import fit_kmeans
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.rule.judging import STRONG, lies_beyond
from prefect_kscout.validity.rule.outliers import outliers_of
from prefect_kscout.validity.rule.survey import Survey
from prefect_kscout.validity.rule.view import view_of

REACHES = (20, 40, 72, 128)
# A count is judged against finer ones, so these many more are fitted.
_GUARDS = 2
_TRIMS = 3


class Sweep:
    """K-means centres for one set of rows, each count fitted when first wanted."""

    def __init__(self, X: Floats, weights: Floats, settings: Settings) -> None:
        self._rows, self._settings = (X, weights), settings
        self._centers: dict[int, Floats] = {}

    def centers(self, counts: Collection[int]) -> dict[int, Floats]:
        feasible = sorted(c for c in counts if 2 <= c <= len(self._rows[0]))
        new = [c for c in feasible if c not in self._centers]
        seed, spherical = self._settings.random_state, self._settings.metric == "cosine"
        for c, fit in fit_kmeans(*self._rows, new, seed, spherical).items():
            self._centers[c] = fit.centers
        return {c: self._centers[c] for c in feasible}


class Scouted(NamedTuple):
    survey: Survey
    outliers: int  # rows left out of the survey
    exhausted: bool  # whether there are still more clusters than were tried


def scout(sample: Sample, sweep: Sweep, settings: Settings) -> Scouted:
    seed, asked = settings.random_state, settings.clusters or ()
    view = view_of(sample, seed)
    beside = {c + step for c in asked for step in range(-1, _GUARDS + 1)}

    def counts(reach: int) -> set[int]:
        return beside | set(range(2, reach + _GUARDS + 1))

    survey, outliers = Survey(view, sweep.centers(counts(REACHES[0])), seed), 0
    for _ in range(_TRIMS):
        if not (strays := outliers_of(survey)).any():
            break
        view = view.take(survey.rows[~strays])
        outliers += len(np.unique(survey.view.source[survey.rows[strays]]))
        sweep = Sweep(view.X, view.mass, settings)
        survey = Survey(view, sweep.centers(counts(REACHES[0])), seed)
    for reach in REACHES[1:]:
        reach = min(reach, len(sample.X) // 3)
        if reach + _GUARDS > survey.finest and lies_beyond(survey):
            survey = Survey(view, sweep.centers(counts(reach)), seed, survey)
    for c, groups in survey.shapes.items():
        if groups.graph >= STRONG:
            survey.reseed(c, settings.metric == "cosine")
    return Scouted(survey, outliers, survey.finest > REACHES[-1] and lies_beyond(survey))
