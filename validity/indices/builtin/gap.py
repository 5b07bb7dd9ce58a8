"""The gap statistic (Tibshirani, Walther and Hastie 2001): E log W*(c) - log W(c).

W is the inertia, and W* that of as many rows drawn uniformly from the box along the data's
principal axes. The pick is the least c with gap(c) >= gap(next c) - s(next c), where s is the
standard deviation of log W* times sqrt(1 + 1 / repeats).
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.core.arrays import Floats, ready
from prefect_kscout.validity.core.geometry import unit_rows
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.indices.refitting import REPEATS, refit, refitting_index


def _trial(scoring: Scoring, X: Floats, rng: np.random.Generator) -> Floats:
    if "gap" not in scoring.shared:
        scoring.shared["gap"] = _log_inertias(refit(scoring, X, rng), X)
    mean = X.mean(axis=0)
    axes = np.linalg.svd(X - mean, full_matrices=False)[2]
    turned = (X - mean) @ axes.T
    uniform = rng.uniform(turned.min(axis=0), turned.max(axis=0), turned.shape) @ axes + mean
    uniform = unit_rows(uniform) if scoring.settings.metric == "cosine" else uniform
    gaps: Floats = _log_inertias(refit(scoring, uniform, rng), uniform) - scoring.shared["gap"]
    return gaps


def _log_inertias(candidates: Sequence[Candidate | None], X: Floats) -> Floats:
    logs = np.full(len(candidates), np.nan)
    for i, candidate in enumerate(candidates):
        if candidate:
            (labels,) = label_rows([candidate], ready(X))
            clusters = (X[labels == cluster] for cluster in np.unique(labels))
            inertia = sum(len(rows) * (rows - rows[0]).var(axis=0).sum() for rows in clusters)
            logs[i] = np.log(inertia) if inertia > 0 else np.nan
    return logs


def _one_standard_error(counts: Sequence[int], scores: Sequence[Score]) -> int | None:
    defined = [i for i, score in enumerate(scores) if score.status != "undefined"]
    # Where two algorithms compete, each count is represented by its larger gap.
    best = {counts[i]: i for i in sorted(defined, key=lambda i: scores[i].value)}
    path = [best[c] for c in sorted(best)]
    for i, following in pairwise(path):
        margin = (scores[following].error or 0.0) * np.sqrt(REPEATS - 1) * np.sqrt(1 + 1 / REPEATS)
        if scores[i].value >= scores[following].value - margin:
            return i
    return path[-1] if path else None


GAP = replace(refitting_index("gap", _trial, higher_is_better=True), pick=_one_standard_error)
