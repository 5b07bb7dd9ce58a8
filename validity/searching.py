"""The search on a sample: survey it, let the rule choose, and make candidates of the contenders."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.carrying import carry
from prefect_kscout.validity.clustering.candidates import Candidate, Model
from prefect_kscout.validity.clustering.external import Fitter
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.rule import blob, wording
from prefect_kscout.validity.rule.choosing import Choice, choose, successor
from prefect_kscout.validity.rule.constants import RELATED, STAY_FACTOR
from prefect_kscout.validity.rule.counts import judged_counts, shown_counts
from prefect_kscout.validity.rule.evidence import evidence, evidence_of_one_algorithm
from prefect_kscout.validity.surveying import Survey

_RIVALS = 6  # the best contenders, among whose clusters a newly arrived group is sought


class Previous(NamedTuple):
    """A job's last model, and the origin of the working space that the new sample is in."""

    model: Model
    origin: Floats


@dataclass(frozen=True)
class Search:
    """The candidates of a sweep and the default rule's verdict on them."""

    counts: tuple[int, ...]  # the range finally searched
    candidates: list[Candidate]
    evidence: list[float]  # one per candidate; higher wins
    choice: int | None = None  # a position in `candidates`, or None for one cluster
    runner_up: int | None = None
    margin: float = 0.0
    clarity: str = "clear"
    levels: list[int] = field(default_factory=lambda: [1])
    explanation: str = wording.ONE_ROW
    warnings: list[str] = field(default_factory=list)
    trimmed: bool = False  # the choice's centres ignore outliers, and refining would undo that
    previous: str | None = None  # whether the previous run's clusters were "kept" or "replaced"


def search(
    sample: Sample, settings: Settings, fit: Fitter | None = None, previous: Previous | None = None
) -> Search:
    """Fit and judge every count. `fit(counts)` stands in for kscout's own algorithms."""
    asked = settings.clusters or ()
    if len(sample.X) == 1:
        return Search(asked or (1,), [], [])
    survey = Survey(sample, settings)
    judged = judged_counts(survey.table, len(sample.X))
    carried, grew = _add_previous(survey, previous, judged) if previous else (None, False)
    if carried is not None:
        judged = sorted({*judged, int(survey.table.counts[carried])})
    theirs = _add_external(survey, fit, asked, judged) if fit else []
    table, structure = survey.table, survey.structure
    if previous:  # near the threshold, the last verdict stands
        structure *= STAY_FACTOR if previous.model.candidate.c > 1 else 1 / STAY_FACTOR

    own = _usable(survey, theirs[0].algorithm if theirs else settings.algorithm)
    if structure <= 1 and settings.algorithm == "auto":
        own &= table.is_kmeans  # a single blob has no shapes to follow
    allowed = own & np.isin(table.counts, asked or judged)
    if not allowed.any():
        return Search(asked or (1,), [], [], clarity="weak", explanation=wording.ONE_LEFT)
    mixed = settings.algorithm in ("auto", "spectral")
    values = evidence(table) if mixed else evidence_of_one_algorithm(table)
    keep = None if carried is None else successor(table, values, allowed, carried)
    choice = choose(table, values, allowed, keep)
    found = _of_choice(survey, choice, asked or shown_counts(table, choice, judged), theirs)

    if structure <= 1:
        found = _of_one_blob(found, structure, table.n_rows, may_be_one=not asked or 1 in asked)
    else:
        free = choose(table, values, own & np.isin(table.counts, [*judged, *asked]))
        notes = list(wording.range_notes(table, free, choice, asked))
        if notes:
            explanation = wording.explain(table, choice._replace(runner_up=None, margin=0.0))
            found = replace(found, clarity="weak", explanation=explanation)
        elif settings.algorithm in ("kmeans", "dask-ml"):
            notes = list(wording.boundary_notes(table, choice))
        found = _trimmed(replace(found, warnings=notes + found.warnings), survey, choice)
    if previous:
        c = 1 if found.choice is None else found.candidates[found.choice].c
        alike = keep is not None and not grew and table.agreement[keep, carried] >= RELATED
        kept = c == previous.model.candidate.c and (c == 1 or alike)
        found = replace(found, previous="kept" if kept else "replaced")
    return found


def _add_previous(
    survey: Survey, previous: Previous, judged: Sequence[int]
) -> tuple[int | None, bool]:
    """Measure the previous clusters. Returns their row of the table, which is None for a single
    cluster, and whether a group has arrived."""
    table, labellings = survey.table, survey.measurer.labellings
    best = choose(table, evidence(table), np.isin(table.counts, judged)).rows[:_RIVALS]
    finer = np.flatnonzero(table.counts == previous.model.candidate.c + 2)
    carried, grew = carry(*previous, survey.pool, [labellings[row] for row in (*best, *finer)])
    if carried.c == 1:
        return None, grew
    survey.add([carried])
    return len(survey.table.counts) - 1, grew


def _add_external(
    survey: Survey, fit: Fitter, asked: Sequence[int], judged: Sequence[int]
) -> list[Candidate]:
    """Fit and measure another library's candidates, at the counts that ours would be shown at."""
    table = survey.table
    ours = choose(table, evidence(table), np.isin(table.counts, judged))
    wanted = asked or shown_counts(table, ours, judged)
    feasible = [c for c in wanted if c in table.counts and c <= len(survey.pool.sample.X)]
    theirs = fit(feasible) if feasible else []
    survey.add(survey.pool.labelled_by(theirs))
    return theirs


def _of_choice(
    survey: Survey, choice: Choice, counts: Sequence[int], theirs: Sequence[Candidate]
) -> Search:
    """The candidates at these counts, and the verdict if the data has clusters."""
    table = survey.table
    rows = [row for row in choice.rows if table.counts[row] in counts]
    rows.sort(key=lambda row: (not table.is_kmeans[row], table.counts[row]))
    return Search(
        counts=tuple(counts),
        candidates=_candidates(survey, rows, theirs),
        evidence=choice.evidence[rows].tolist(),
        choice=rows.index(choice.winner),
        runner_up=choice.runner_up,
        margin=choice.margin,
        clarity=choice.clarity,
        levels=choice.levels,
        explanation=wording.explain(table, choice),
        warnings=list(wording.outlier_notes(survey.pool.prepared.n_outliers)),
    )


def _usable(survey: Survey, algorithm: object) -> Array:
    """Which labellings are this algorithm's and can become candidates."""
    names = ("kmeans", "spectral") if algorithm == "auto" else (algorithm,)
    labellings = survey.measurer.labellings
    return np.array([each.algorithm in names and survey.pool.is_whole(each) for each in labellings])


def _candidates(
    survey: Survey, rows: Sequence[int], theirs: Sequence[Candidate]
) -> list[Candidate]:
    """The candidate for each of these rows of the table, in which K-means' come first."""
    labellings = [survey.measurer.labellings[row] for row in rows]
    if theirs:
        return [next(each for each in theirs if each.c == labelling.c) for labelling in labellings]
    kmeans = survey.pool.settled([each for each in labellings if each.algorithm == "kmeans"])
    return [*kmeans, *map(survey.pool.on_landmarks, labellings[len(kmeans) :])]


def _of_one_blob(found: Search, structure: float, n_rows: int, may_be_one: bool) -> Search:
    """The verdict on data with no clusters: 1, or else the best of the counts asked for."""
    assert found.choice is not None
    c = found.candidates[found.choice].c
    if not may_be_one:
        explanation = f"Of the counts asked for, {c} divides the data best."
        warnings = [wording.NO_STRUCTURE, *found.warnings]
        return replace(
            found, clarity="weak", levels=[c], explanation=explanation, warnings=warnings
        )
    margin, clarity = blob.grade(structure, n_rows)
    return Search(
        found.counts,
        found.candidates,
        found.evidence,
        runner_up=c,
        margin=margin,
        clarity=clarity,
        levels=[1, c] if clarity == "weak" else [1],
        explanation=wording.explain_blob(c, clarity),
        warnings=found.warnings,
    )


def _trimmed(found: Search, survey: Survey, choice: Choice) -> Search:
    """`found` with the centres that were judged, if its choice lost a cluster to outliers."""
    assert found.choice is not None
    winner, candidates = survey.measurer.labellings[choice.winner], list(found.candidates)
    if winner.centers is None:
        return found
    judged = survey.pool.without_outliers(winner, candidates[found.choice])
    candidates[found.choice] = judged or candidates[found.choice]
    return replace(found, candidates=candidates, trimmed=judged is not None)
