"""The search on a sample: survey it, let the rule choose, and make candidates of the contenders."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.clustering.external import Fitter
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.rule import blob, wording
from prefect_kscout.validity.rule.choosing import Choice, choose
from prefect_kscout.validity.rule.counts import judged_counts, shown_counts
from prefect_kscout.validity.rule.evidence import evidence, evidence_of_one_algorithm
from prefect_kscout.validity.surveying import Survey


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


def search(sample: Sample, settings: Settings, fit: Fitter | None = None) -> Search:
    """Fit and judge every count. `fit(counts)` stands in for kscout's own algorithms."""
    asked = settings.clusters or ()
    if len(sample.X) == 1:
        return Search(asked or (1,), [], [])
    survey = Survey(sample, settings)
    table, theirs = survey.table, []
    judged = judged_counts(table, len(sample.X))
    if fit:
        ours = choose(table, evidence(table), np.isin(table.counts, judged))
        wanted = asked or shown_counts(table, ours, judged)
        feasible = [c for c in wanted if c in table.counts and c <= len(sample.X)]
        theirs = fit(feasible) if feasible else []
        table = survey.measurer.add(survey.pool.labelled_by(theirs))
    own = _usable(survey, theirs[0].algorithm if theirs else settings.algorithm)
    allowed = own & np.isin(table.counts, asked or judged)
    if not allowed.any():
        return Search(asked or (1,), [], [], explanation=wording.ONE_BLOB)

    mixed = settings.algorithm in ("auto", "spectral")
    values = evidence(table) if mixed else evidence_of_one_algorithm(table)
    choice = choose(table, values, allowed)
    counts = asked or shown_counts(table, choice, judged)
    rows = [row for row in sorted(choice.rows) if table.counts[row] in counts]
    rows.sort(key=lambda row: (not table.is_kmeans[row], table.counts[row]))
    found = Search(
        counts=tuple(counts),
        candidates=_candidates(survey, rows, theirs),
        evidence=values[rows].tolist(),
        choice=rows.index(choice.winner),
        runner_up=choice.runner_up,
        margin=choice.margin,
        clarity=choice.clarity,
        levels=choice.levels,
        explanation=wording.explain(table, choice),
        warnings=list(wording.outlier_notes(survey.pool.prepared.n_outliers)),
    )
    if survey.structure <= 1:
        return _of_one_blob(found, survey.structure, may_be_one=not asked or 1 in asked)
    free = choose(table, values, own & np.isin(table.counts, [*judged, *asked]))
    notes = list(wording.range_notes(table, free, choice, asked))
    if notes:
        found = replace(found, clarity="weak")
    elif settings.algorithm in ("kmeans", "dask-ml"):
        notes = list(wording.boundary_notes(table, choice))
    return _trimmed(replace(found, warnings=notes + found.warnings), survey, choice)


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


def _of_one_blob(found: Search, structure: float, may_be_one: bool) -> Search:
    """The verdict on data with no clusters: 1, or else the best of the counts asked for."""
    assert found.choice is not None
    c = found.candidates[found.choice].c
    if not may_be_one:
        explanation, warning = wording.explain_cut_blob(c)
        warnings = [warning, *found.warnings]
        return replace(
            found, clarity="weak", levels=[c], explanation=explanation, warnings=warnings
        )
    margin, clarity = blob.grade(structure)
    return Search(
        found.counts,
        found.candidates,
        found.evidence,
        runner_up=c,
        margin=margin,
        clarity=clarity,
        explanation=wording.ONE_BLOB,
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
