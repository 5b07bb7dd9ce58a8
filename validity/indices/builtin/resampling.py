"""Nearest-neighbour resampling (after Moller and Radke 2006). Lower is better.

Each row is moved in a random direction by its mean distance to its k nearest neighbours, as far
as the local density would let another sample differ. The score is the share of rows whose cluster
changes when the moved rows are clustered afresh. Among equal scores the pick is the largest c.
"""

from dataclasses import replace

import numpy as np

from prefect_kscout.validity.clustering.candidates import label_rows
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.refitting import agreement, finest, refit, refitting_index
from prefect_kscout.validity.search.neighbors import knn


def _trial(scoring: Scoring, X: Floats, rng: np.random.Generator) -> Floats:
    assert scoring.candidates is not None
    if "resampling" not in scoring.shared:
        distances, _ = knn(X, min(scoring.settings.n_neighbors, len(X) - 1))
        scoring.shared["resampling"] = distances.mean(axis=1), label_rows(scoring.candidates, X)
    reach, labels = scoring.shared["resampling"]
    moved = X + reach[:, None] * unit_rows(rng.standard_normal(X.shape))
    moved = unit_rows(moved) if scoring.settings.metric == "cosine" else moved
    return np.array(
        [
            1 - agreement(before, label_rows([fit], moved)[0], fit.c) if fit else np.nan
            for before, fit in zip(labels, refit(scoring, moved, rng), strict=True)
        ]
    )


RESAMPLING = replace(refitting_index("resampling", _trial, higher_is_better=False), pick=finest)
