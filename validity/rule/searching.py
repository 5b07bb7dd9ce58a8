"""Make the candidates of a sweep on a sample, and choose among them."""

from dataclasses import dataclass, field, replace

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate
from prefect_kscout.validity.core.arrays import Array, ready
from prefect_kscout.validity.core.sample import Sample, distinct
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.rule import contenders, judging, special, wording
from prefect_kscout.validity.rule.contenders import Contender, Fitter
from prefect_kscout.validity.rule.scouting import REACHES, Scouted, Sweep, scout
from prefect_kscout.validity.rule.survey import Survey

# A widened range runs this far past the count that widened it, so that the curves show a peak.
_PAST = 4
# When the count plainly lies outside an explicit range, the nearest one is put this far ahead.
_NEAREST_LEAD = 0.5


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
    explanation: str = wording.ONE_ROW
    warnings: list[str] = field(default_factory=list)
    trimmed: bool = False  # the choice's centres ignore outliers, and refining would undo that


def search(sample: Sample, settings: Settings, fit: Fitter | None = None) -> Search:
    """Fit and judge every count. `fit(counts)` stands in for kscout's own algorithms."""
    points = len(sample.X)
    if points == 1:
        return Search(settings.clusters or (1,), [], [])
    sweep = Sweep(sample.X, sample.weights, settings)
    scouted = scout(sample, sweep, settings)
    survey = scouted.survey
    structured, totals = judging.structure(survey) > 0, judging.weigh_kmeans(survey)
    finding = special.repeated_points(sample, structured)
    if not (finding or structured):
        finding = special.overlapping_pair(survey)
    found = finding.c if finding else _leader(totals) if structured else 1

    top = REACHES[0] if found <= REACHES[0] else found + _PAST
    counts = settings.clusters or tuple(range(2, min(top, points) + 1))
    feasible = [c for c in counts if 2 <= c <= points]
    kmeans = [Candidate.from_centers("kmeans", each) for each in sweep.centers(feasible).values()]
    rivals = [Contender(kmeans, totals)]
    if fit:
        rivals = [contenders.external(survey, fit, feasible)]
    elif settings.algorithm != "kmeans":
        spectral, totals = contenders.spectral(
            sample, survey, feasible, max(top, *counts), settings
        )
        rivals = [Contender(kmeans, totals), spectral][settings.algorithm == "spectral" :]
        if structured and not finding:
            found = _leader(*(rival.totals for rival in rivals))
    candidates = [each for rival in rivals for each in rival.candidates]
    evidence = [rival.totals.get(each.c, 0.0) for rival in rivals for each in rival.candidates]
    lead = finding.lead if finding else None
    if not finding and found not in counts and totals.get(found, 0.0) >= judging.STRONG:
        lead = _NEAREST_LEAD
    if lead and candidates:
        nearest = min(
            range(len(candidates)), key=lambda i: (abs(candidates[i].c - found), -evidence[i])
        )
        evidence[nearest] = max(0.0, *evidence) + lead

    result = Search(counts, candidates, evidence, warnings=list(wording.outlier_notes(scouted)))
    if found == 1 or not candidates:
        return _one_cluster(result, survey)
    return _decided(result, found, finding, sample, scouted, settings)


def clarity(X: Array) -> tuple[int, float]:
    """The count in a small array, and a strength that can be compared between scalings of it."""
    found = search(Sample(*distinct(ready(X), np.ones(len(X))), len(X), True), Settings())
    if found.choice is None:
        return 1, 0.0
    return found.candidates[found.choice].c, found.evidence[found.choice]


def _leader(*rivals: dict[int, float]) -> int:
    """The count with the most evidence. Past the usual range, it must be fair at least."""
    entries = [
        (total, c)
        for totals in rivals
        for c, total in totals.items()
        if c <= REACHES[0] or total >= judging.FAIR
    ]
    return max(entries, default=(0.0, 1))[1]


def _decided(
    result: Search,
    found: int,
    finding: special.Finding | None,
    sample: Sample,
    scouted: Scouted,
    settings: Settings,
) -> Search:
    """`result` with its choice, which is `found` if the range holds that, and with the reasons."""
    candidates, evidence, survey = list(result.candidates), result.evidence, scouted.survey
    # Rounding differs with the units, and must not break a tie.
    choice, *rest = np.argsort(-np.round(evidence, 6), kind="stable").tolist()
    chosen, trimmed = candidates[choice], False
    others = ((candidates[i].c, evidence[i]) for i in rest if candidates[i].c != chosen.c)
    runner_up, second = next(others, (None, 0.0))
    margin = max(evidence[choice] - second, 0.0)
    explanation = wording.explain(survey, chosen, runner_up, margin)
    notes = list(wording.range_notes(scouted, result.counts, found))
    grade = "weak" if notes else wording.grade(margin)
    if finding and not notes:
        grade, explanation = wording.grade(finding.lead), finding.explanation
    elif not notes and settings.algorithm in ("kmeans", "dask-ml"):
        notes = list(wording.boundary_notes(survey, chosen.c))
    if chosen.algorithm == "kmeans":
        spherical = settings.metric == "cosine"
        candidates[choice], trimmed = contenders.as_judged(chosen, sample, survey, spherical)
    return Search(
        *(result.counts, candidates, evidence, choice, runner_up, margin, grade, explanation),
        warnings=notes + result.warnings,
        trimmed=trimmed,
    )


def _one_cluster(result: Search, survey: Survey) -> Search:
    """The margin is how far the data falls short of having structure."""
    runner_up = result.candidates[int(np.argmax(result.evidence))].c if result.candidates else None
    margin = max(-judging.structure(survey), 0.0)
    return replace(
        result,
        runner_up=runner_up,
        margin=margin,
        clarity=wording.grade(margin),
        explanation=wording.ONE_BLOB,
    )
