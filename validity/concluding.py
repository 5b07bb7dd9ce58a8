"""From the fit and the scores to the result. It reads no rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.fitting import Fitted
from prefect_kscout.validity.indices.base import Index, Score
from prefect_kscout.validity.indices.catalog import indices_of
from prefect_kscout.validity.result import Selection
from prefect_kscout.validity.rule.constants import USUAL_COUNT
from prefect_kscout.validity.rule.judging import Ruling, judge
from prefect_kscout.validity.rule.verdict import Clarity, Verdict
from prefect_kscout.validity.rule.wording import NO_STRUCTURE
from prefect_kscout.validity.scoreboard import Scoreboard, Scored, ScoreRow

_UNCERTAIN = ("estimate", "lower_bound", "upper_bound")
# The least relative lead of a deciding index for each grade.
_GRADES: dict[Clarity, float] = {"clear": 0.25, "moderate": 0.05, "weak": 0.0}


def conclude(fitted: Fitted, board: Scoreboard, settings: Settings) -> Selection:
    """Return the result for `settings`. `board` has the candidates that the rule wants for them."""
    ruling, indices = judge(fitted.findings, settings), indices_of(settings)
    scored = [board.scored[entry] for entry in ruling.evidence]
    if not scored and settings.clusters and 1 not in settings.clusters:
        raise InputError(_nothing_fits(fitted, settings))
    chosen = board.whole if ruling.winner is None else board.scored[ruling.winner]
    picks: dict[str, int | None] = {"auto": chosen.candidate.c}
    for index in indices:
        best = _best(index, scored)
        picks[index.name] = best.candidate.c if best else None
    estimated = [index.name for index in indices if _is_estimated(index, scored)]

    verdict = ruling.verdict
    if settings.rule != "auto" and scored:
        deciding = next(index for index in indices if index.name == settings.rule)
        chosen, verdict = _by_index(deciding, scored, ruling)
    notes = _notes(fitted, board, ruling.counts, estimated, settings)
    answer = Selection(
        **vars(replace(verdict, warnings=[*verdict.warnings, *notes])),
        rule=settings.rule,
        chosen=chosen,
        rows=list(_rows(fitted, board, ruling, settings)),
        scoreboard=board,
        picks=picks,
        estimated_picks=estimated,
        directions={"auto": True} | {index.name: index.higher_is_better for index in indices},
        sample_rows=fitted.sample_rows,
        timings={"fit": fitted.seconds, "score": board.seconds},
    )
    return answer.noting_bonuses()


def _best(index: Index, scored: Sequence[Scored]) -> Scored | None:
    counts, scores = [s.candidate.c for s in scored], [s.scores[index.name] for s in scored]
    best = index.best(counts, scores) if scored else None
    return None if best is None else scored[best]


def _is_estimated(index: Index, scored: Sequence[Scored]) -> bool:
    return any(each.scores[index.name].status in _UNCERTAIN for each in scored)


def _by_index(index: Index, scored: Sequence[Scored], ruling: Ruling) -> tuple[Scored, Verdict]:
    """Return the index's choice and a verdict on it, which keeps the default rule's warnings."""
    if not (chosen := _best(index, scored)):
        raise InputError(
            f"{index.name} cannot decide, since it is undefined for every count: "
            f"{scored[0].scores[index.name].reason}. Use another rule."
        )
    c, verdict = chosen.candidate.c, ruling.verdict

    def lead(other: Scored) -> float:
        return _relative_gap(chosen.scores[index.name], other.scores[index.name])

    # A rule that takes the finest of equals expects coarser counts to tie: they are no rivals.
    rivals = [s for s in scored if s.candidate.c > c or (s.candidate.c < c and lead(s))]
    second = _best(index, rivals)
    margin = lead(second) if second else 0.0
    warnings = [*[NO_STRUCTURE] * (ruling.winner is None), *verdict.warnings]
    is_blob = NO_STRUCTURE in warnings
    grades = (grade for grade, least in _GRADES.items() if margin >= least and not is_blob)
    basis = ", going by estimates" if _is_estimated(index, scored) else ""
    return chosen, Verdict(
        explanation=f"The {index.name} index picks {c} clusters{basis}.",
        clarity=next(grades, "weak"),
        runner_up=second.candidate.c if second else None,
        margin=margin,
        levels=[c] if is_blob else sorted({*verdict.levels, c}),
        natural=verdict.natural and c <= max(verdict.levels),
        warnings=warnings,
    )


def _relative_gap(a: Score, b: Score) -> float:
    """Return |a - b| / max(|a|, |b|), from the logarithms where the scores have them."""
    if a.log is not None and b.log is not None:
        return 0.0 if a.log == b.log else -math.expm1(-abs(a.log - b.log))
    if a.value == b.value:
        return 0.0
    larger = max(abs(a.value), abs(b.value))
    return 1.0 if math.isinf(larger) else abs(a.value - b.value) / larger


def _rows(
    fitted: Fitted, board: Scoreboard, ruling: Ruling, settings: Settings
) -> Iterator[ScoreRow]:
    """Yield a row for every count, feasible or not, of the asked algorithm and any other scored."""
    made = {}
    for entry, evidence in ruling.evidence.items():
        each = board.scored[entry].candidate
        made[each.algorithm, each.c] = ScoreRow(
            each.algorithm, each.c, board.scored[entry], evidence
        )
    for name in dict.fromkeys([settings.algorithm_name, *(name for name, _ in made)]):
        for c in sorted(set(ruling.counts) - {1}):
            why = _why_infeasible(c, fitted, settings)
            yield made.get((name, c), ScoreRow(name, int(c), None, why_infeasible=why))


def _why_infeasible(c: int, fitted: Fitted, settings: Settings) -> str:
    if c > fitted.distinct_rows:
        return "more clusters than distinct rows"
    if settings.min_share:
        return "a cluster would hold less than the least share"
    return "the algorithm could not make so many clusters"


def _nothing_fits(fitted: Fitted, settings: Settings) -> str:
    assert settings.clusters
    low, high = settings.clusters[0], settings.clusters[-1]
    if not settings.min_share or low > fitted.distinct_rows:
        return (
            f"No count from {low} to {high} could be fitted; the data has "
            f"{fitted.distinct_rows:,} distinct rows. Lower the range."
        )
    if settings.algorithm in ("auto", "kmeans"):
        remedy = "Whole or equal rows cannot be divided so evenly: lower the range or the share."
    else:
        remedy = 'Lower the range or the share, or use algorithm="auto", which evens clusters out.'
    return (
        f"No count from {low} to {high} leaves every cluster {settings.min_share:g} of the rows. "
        f"{remedy}"
    )


def _notes(
    fitted: Fitted,
    board: Scoreboard,
    counts: Sequence[int],
    estimated: Sequence[str],
    settings: Settings,
) -> Iterator[Notice]:
    """Yield a warning for each setting that was cut or ignored, and for estimates."""
    n, most = int(board.whole.sizes[0]), max(counts, default=1)
    if settings.clusters is None and most < USUAL_COUNT and not settings.min_share:
        yield Notice("range_cut", f"the data allows counts up to {most} only.")
    if beyond := [c for c in counts if c > fitted.distinct_rows]:
        yield Notice(
            "infeasible",
            f"counts from {beyond[0]} up exceed the {fitted.distinct_rows} distinct rows and were "
            "skipped.",
        )
    if settings.n_neighbors >= n:
        yield Notice(
            "neighbors_cut", f"n_neighbors was cut from {settings.n_neighbors} to {n - 1} to fit."
        )
    if board.weighted:
        yield Notice(
            "weights_ignored",
            "NNI counts each row once, since a neighbour is a row, not a weight.",
        )
    if estimated:
        yield Notice(
            "estimated",
            f"some values of {', '.join(estimated)} are estimates or bounds, each marked in the "
            "scores.",
        )
    if not isinstance(settings.algorithm, str) and fitted.sample_rows < n:
        yield Notice(
            "estimator_sampled",
            f"the estimator was fitted on {fitted.sample_rows:,} sampled rows; the others follow "
            "their nearest centre or sampled row.",
        )
