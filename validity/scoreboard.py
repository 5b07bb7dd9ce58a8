"""Every index for each candidate, on all the rows."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.indices.base import Index, Plan, Score
from prefect_kscout.validity.indices.catalog import indices_of
from prefect_kscout.validity.indices.centroids import spread
from prefect_kscout.validity.indices.driver import evaluate, prepare

_CHEAP_VALUES = 2048  # in the prototypes of all candidates


@dataclass(frozen=True, eq=False)
class Scored:
    """A candidate and what all the rows say about it."""

    candidate: Candidate
    sizes: Array  # rows per cluster
    centers: Floats  # in the working space: K-means' own, or else the means
    inertia: float
    scores: dict[str, Score]  # by index
    sample_labels: Array  # of a uniform sample of the rows, the same for every candidate


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """The scored candidates, and the facts about the data that a result needs."""

    scored: dict[int, Scored]  # by entry of the rule's table
    whole: Scored  # all the rows as one cluster, which no index scores
    origin: Floats
    metric: str
    weighted: bool
    columns: list[str] | None
    seconds: float

    def has(self, candidates: Mapping[int, Candidate]) -> bool:
        """Whether these very candidates were scored."""
        return all(
            entry in self.scored
            and np.array_equal(self.scored[entry].candidate.prototypes, each.prototypes)
            and np.array_equal(self.scored[entry].candidate.cluster_of, each.cluster_of)
            for entry, each in candidates.items()
        )


class ScoreRow(NamedTuple):
    """One algorithm at one count."""

    algorithm: str
    c: int
    scored: Scored | None  # None if it is infeasible
    evidence: float = math.nan  # the default rule's
    why_infeasible: str = ""

    def record(self, indices: list[str]) -> dict[str, str | int | float]:
        """Return the row as `Selection.scores` and the JSON have it."""
        status = "ok" if self.scored else f"infeasible: {self.why_infeasible}"
        cells: dict[str, str | int | float] = {
            "algorithm": self.algorithm,
            "c": self.c,
            "status": status,
            "inertia": self.scored.inertia if self.scored else math.nan,
            "auto": self.evidence,
        }
        for name in indices:
            score = self.scored.scores[name] if self.scored else Score.undefined(status)
            cells[name] = float(score.value)
            if name == "nni":
                cells["log_nni"] = math.nan if score.log is None else float(score.log)
            cells[f"{name}_status"] = _status(score)
            cells[f"{name}_se"] = math.nan if score.error is None else float(score.error)
        return cells


def score_candidates(
    data: Dataset, candidates: Mapping[int, Candidate], settings: Settings
) -> Scoreboard:
    """Return the scores of `candidates`, of which there may be none."""
    began = time.perf_counter()
    one = Candidate.from_centers(settings.algorithm_name, np.zeros((1, data.n_columns)))
    listed = list(candidates.values()) or [one]
    settings = replace(settings, n_neighbors=max(1, min(settings.n_neighbors, data.n_rows - 1)))
    indices = [_INERTIA, *indices_of(settings)] if candidates else []
    labelled = data.with_labels(partial(label_rows, listed), len(listed), _costly(listed))
    scoring = prepare(labelled, settings, listed, indices=indices)
    scores = evaluate(indices, scoring)
    inertias = scores.pop(_INERTIA.name, [])
    assert scoring.sample is not None
    assert scoring.sample.labels is not None
    sample_labels = scoring.sample.labels.astype(np.uint16)

    scored, centers = {}, scoring.centers
    for i, (entry, each) in enumerate(candidates.items()):
        scored[entry] = Scored(
            candidate=each,
            sizes=scoring.sizes[i],
            centers=centers[i],
            inertia=inertias[i].value,
            scores={name: values[i] for name, values in scores.items()},
            sample_labels=sample_labels[i],
        )
    mean = scoring.masses[0][None] @ scoring.centroids[0] / scoring.masses[0].sum()
    one = replace(one, prototypes=mean)
    whole = Scored(one, np.array([data.n_rows]), mean, math.nan, {}, 0 * sample_labels[0])
    seconds = time.perf_counter() - began
    return Scoreboard(scored, whole, data.origin, data.metric, data.weighted, data.columns, seconds)


def _costly(candidates: list[Candidate]) -> bool:
    """Whether labelling a row twice takes longer than storing its labels."""
    return sum(each.prototypes.size for each in candidates) > _CHEAP_VALUES


def _status(score: Score) -> str:
    if score.status == "undefined":
        return f"undefined: {score.reason}"
    if math.isinf(score.value):
        return "overflow" if score.status == "exact" else f"overflow, {score.status}"
    return score.status


def _inertia(scoring: Scoring) -> Plan:
    spreads = yield spread(scoring)
    return [Score(float(each.squares.sum())) for each in spreads]


_INERTIA = Index("inertia", False, _inertia)
