"""From scores to what a person reads: the choice, each index's pick, the table and the notes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.fitting import Fitted
from prefect_kscout.validity.indices.base import Index, Score
from prefect_kscout.validity.rule.wording import NO_STRUCTURE

Scores = dict[str, list[Score]]

_UNCERTAIN = ("estimate", "lower_bound", "upper_bound")


@dataclass(frozen=True)
class Verdict:
    choice: int | None  # a candidate's position, or None for one cluster
    runner_up: int | None
    margin: float
    clarity: str
    levels: list[int]
    explanation: str
    warnings: list[str]
    picks: dict[str, int | None]
    estimated_picks: list[str]


def decide(fitted: Fitted, indices: Sequence[Index], scores: Scores, settings: Settings) -> Verdict:
    found = fitted.search
    counts = [each.c for each in found.candidates]
    if not counts and settings.clusters and 1 not in settings.clusters:
        raise InputError(
            f"No count from {settings.clusters[0]} to {settings.clusters[-1]} could be fitted; "
            f"the data has {fitted.distinct_rows:,} distinct rows. Lower the range."
        )
    best = {
        index.name: index.best(counts, scores[index.name]) if counts else None for index in indices
    }
    picks = {name: None if i is None else counts[i] for name, i in best.items()}
    verdict = Verdict(
        choice=found.choice,
        runner_up=found.runner_up,
        margin=found.margin,
        clarity=found.clarity,
        levels=found.levels,
        explanation=found.explanation,
        warnings=list(found.warnings),
        picks={"auto": 1 if found.choice is None else counts[found.choice], **picks},
        estimated_picks=[name for name in picks if _uncertain(scores[name])],
    )
    if settings.rule == "auto" or not counts:
        return verdict
    index = next(index for index in indices if index.name == settings.rule)
    return _by_index(verdict, index, counts, scores[index.name])


def _by_index(verdict: Verdict, index: Index, counts: list[int], scores: list[Score]) -> Verdict:
    choice = index.best(counts, scores)
    if choice is None:
        raise InputError(
            f"{index.name} cannot decide, since it is undefined for every count: "
            f"{scores[0].reason}. Use another rule."
        )
    # A rule that takes the finest of equals expects coarser counts to tie: they are no rivals.
    rest = [
        i
        for i, c in enumerate(counts)
        if c > counts[choice] or (c < counts[choice] and _relative_gap(scores[choice], scores[i]))
    ]
    second = index.best([counts[i] for i in rest], [scores[i] for i in rest]) if rest else None
    margin = 0.0 if second is None else _relative_gap(scores[choice], scores[rest[second]])
    basis = ", going by estimates" if _uncertain(scores) else ""
    warnings = [*[NO_STRUCTURE] * (verdict.choice is None), *verdict.warnings]
    is_blob = NO_STRUCTURE in warnings
    clarity = "clear" if margin >= 0.25 else "moderate" if margin >= 0.05 else "weak"
    return replace(
        verdict,
        choice=choice,
        runner_up=None if second is None else counts[rest[second]],
        margin=margin,
        clarity="weak" if is_blob else clarity,
        levels=[counts[choice]] if is_blob else sorted({*verdict.levels, counts[choice]}),
        explanation=f"The {index.name} index picks {counts[choice]} clusters{basis}.",
        warnings=warnings,
    )


def _relative_gap(a: Score, b: Score) -> float:
    """How far apart two scores are, as a share of the larger."""
    if a.log is not None and b.log is not None:
        return 0.0 if a.log == b.log else -math.expm1(-abs(a.log - b.log))
    if a.value == b.value:
        return 0.0
    larger = max(abs(a.value), abs(b.value))
    return 1.0 if math.isinf(larger) else abs(a.value - b.value) / larger


def score_table(fitted: Fitted, scores: Scores, algorithm: str) -> list[dict[str, Any]]:
    """A row for every count, fitted or not, of `algorithm` and of any other with candidates."""
    found = fitted.search
    position = {(each.algorithm, each.c): i for i, each in enumerate(found.candidates)}
    table = []
    for name in dict.fromkeys([algorithm, *(each.algorithm for each in found.candidates)]):
        for c in sorted(set(found.counts) - {1}):
            i = position.get((name, c))
            why = (
                "infeasible: more clusters than distinct rows"
                if c > fitted.distinct_rows
                else "infeasible: the algorithm could not make so many clusters"
            )
            row: dict[str, Any] = {
                "algorithm": name,
                "c": int(c),
                "status": why if i is None else "ok",
                "inertia": math.nan if i is None else scores["inertia"][i].value,
                "auto": math.nan if i is None else float(found.evidence[i]),
            }
            for index in scores:
                if index != "inertia":
                    row |= _cells(index, Score.undefined(why) if i is None else scores[index][i])
            table.append(row)
    return table


def _cells(name: str, score: Score) -> dict[str, Any]:
    status: str = score.status
    if status == "undefined":
        status = f"undefined: {score.reason}"
    elif math.isinf(score.value):
        status = "overflow" if status == "exact" else f"overflow, {status}"
    log = {"log_nni": math.nan if score.log is None else float(score.log)} if name == "nni" else {}
    error = math.nan if score.error is None else float(score.error)
    return {name: float(score.value), **log, f"{name}_status": status, f"{name}_se": error}


def notes(data: Dataset, fitted: Fitted, scores: Scores, settings: Settings) -> Iterator[str]:
    """What was cut to fit, left out or estimated."""
    counts, n = fitted.search.counts, data.n_rows
    if settings.clusters is None and max(counts, default=1) < 20:
        yield f"range_cut: the data allows counts up to {max(counts, default=1)} only."
    if beyond := [c for c in counts if c > fitted.distinct_rows]:
        yield (
            f"infeasible: counts from {beyond[0]} up exceed the {fitted.distinct_rows} distinct "
            "rows and were skipped."
        )
    if settings.n_neighbors >= n:
        yield f"neighbors_cut: n_neighbors was cut from {settings.n_neighbors} to {n - 1} to fit."
    if data.weighted:
        yield "weights_ignored: NNI counts each row once, since a neighbour is a row, not a weight."
    if estimated := [name for name, each in scores.items() if _uncertain(each)]:
        yield (
            f"estimated: some values of {', '.join(estimated)} are estimates or bounds, each "
            "marked in the scores."
        )
    if not isinstance(settings.algorithm, str) and fitted.sample_rows < n:
        yield (
            f"estimator_sampled: the estimator was fitted on {fitted.sample_rows:,} sampled rows; "
            "the others follow their nearest centre or sampled row."
        )


def _uncertain(scores: Sequence[Score]) -> bool:
    return any(score.status in _UNCERTAIN for score in scores)
