"""Stability (Lange, Roth, Braun and Buhmann 2004). Lower is better.

Cluster two disjoint halves, carry the first half's clustering over to the second, and count the
rows on which the two disagree. The share is divided by that of two random labellings. Among equal
scores the pick is the largest c, since merging stable clusters is often stable too.
"""

from dataclasses import replace

import numpy as np

from prefect_kscout.validity.clustering.candidates import label_rows
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.refitting import agreement, finest, refit, refitting_index


def _trial(scoring: Scoring, X: Floats, rng: np.random.Generator) -> Floats:
    first, second = np.array_split(rng.permutation(X), 2)
    values = np.full(len(scoring.counts), np.nan)
    fits = zip(refit(scoring, first, rng), refit(scoring, second, rng), strict=True)
    for i, (a, b) in enumerate(fits):
        if a and b:
            carried, own = label_rows([a, b], second)
            shuffled = rng.integers(a.c, size=(10, 2, len(second)))
            chance = np.mean([agreement(one, other, a.c) for one, other in shuffled])
            values[i] = (1 - agreement(carried, own, a.c)) / (1 - chance) if chance < 1 else np.nan
    return values


STABILITY = replace(refitting_index("stability", _trial, higher_is_better=False), pick=finest)
