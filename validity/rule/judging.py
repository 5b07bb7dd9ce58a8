"""The default rule's answer to a request, from measures alone: another request needs no refit."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.rule import blob, wording
from prefect_kscout.validity.rule.choosing import Ranking, choose, continuation
from prefect_kscout.validity.rule.constants import CLOSE, RELATED
from prefect_kscout.validity.rule.counts import shown_counts
from prefect_kscout.validity.rule.evidence import evidence, evidence_of_one_algorithm
from prefect_kscout.validity.rule.table import MeasureTable
from prefect_kscout.validity.rule.verdict import Verdict


class Carried(NamedTuple):
    """A job's previous clusters, on the new sample."""

    c: int  # how many there were
    entry: int | None  # of the table; None if one cluster is left
    grew: bool  # whether a group has arrived
    new_far: bool = False  # whether a far group has, which the table does not hold


@dataclass(frozen=True, eq=False)
class Findings:
    """All that the rule needs to know about a sample."""

    table: MeasureTable
    structure: float  # above 1 if the sample is more than a single blob
    judged: list[int]  # the counts that may win unasked
    usable: list[int]  # the entries of the table that may win
    n_outliers: int = 0  # sampled rows that had no say
    carried: Carried | None = None
    small_share: float = 0.0  # of the rows, in groups under `min_share`, which had no say
    n_far: int = 0  # far groups, which were set aside: the table and `judged` are of the other rows

    @property
    def counts(self) -> Array:
        """Each entry's number of clusters, with the far groups."""
        return self.table.counts + self.n_far

    @property
    def may_win(self) -> Array:
        """`usable` as a flag for each entry of the table."""
        return np.isin(np.arange(len(self.table.counts)), self.usable)


class Ruling(NamedTuple):
    """The rule's answer to one request."""

    counts: tuple[int, ...]  # those to show
    evidence: dict[
        int, float
    ]  # of the candidates to score, by entry of the table or `coarse_entry`
    winner: int | None  # a key of `evidence`, or None for one cluster
    verdict: Verdict


def coarse_entry(c: int) -> int:
    """Return the key of the candidate whose c clusters only tell far groups from the other rows.

    It is no entry of the table, all of whose labellings divide those rows.
    """
    return -c


def judge(found: Findings | None, settings: Settings) -> Ruling:
    """Return the winner, the verdict and the entries to score, among those that `settings` allow.

    `found` is None if all rows are equal. It is pure and cheap, so each stage asks again.
    """
    asked = settings.clusters or ()
    if found is None:
        return Ruling(asked or (1,), {}, None, Verdict(explanation=wording.ONE_ROW))
    table, carried, n_far = found.table, found.carried, found.n_far
    coarse = {coarse_entry(c): math.nan for c in range(2, n_far + 2) if not asked or c in asked}
    is_judged = np.isin(table.counts, found.judged)
    allowed = found.may_win & (np.isin(found.counts, asked) if asked else is_judged)
    if not allowed.any():
        if coarse:
            return Ruling(asked, coarse, min(coarse), _of_far_groups_alone(found, settings))
        why = wording.NO_SHARE if settings.min_share else wording.ONE_LEFT
        return Ruling(asked or (1,), {}, None, Verdict(explanation=why, clarity="weak"))
    mixed = settings.algorithm in ("auto", "spectral")
    values = evidence(table) if mixed else evidence_of_one_algorithm(table)
    continued = None
    if carried and carried.entry is not None:
        continued = continuation(table, values, allowed, carried.entry)
    ranking = choose(table, values, allowed, continued)
    shown = shown_counts(table, ranking, found.judged)
    counts = asked or (*range(2, n_far + 2), *(c + n_far for c in shown))
    ranking = ranking._replace(
        runner_up=ranking.runner_up and ranking.runner_up + n_far,
        levels=[c + n_far for c in ranking.levels],
    )

    is_one = found.structure <= 1 and (not asked or 1 + n_far in asked)
    if found.structure <= 1:
        verdict = _of_one_blob(found, ranking, is_one)
    else:
        verdict = _of_clusters(found, ranking, settings)
    verdict.warnings.extend(wording.left_out_notes(found.n_outliers, found.small_share))
    if carried:
        c = 1 if is_one else table.counts[ranking.winner]
        alike = continued is not None and table.agreement[continued, carried.entry] >= RELATED
        kept = c == carried.c and (c == 1 or (alike and not carried.grew))
        verdict = replace(verdict, previous="kept" if kept and not carried.new_far else "replaced")

    entries = [int(entry) for entry in ranking.entries if found.counts[entry] in counts]
    entries.sort(key=lambda entry: (not table.is_kmeans[entry], table.counts[entry]))
    winner = ranking.winner if not is_one else coarse_entry(1 + n_far) if n_far else None
    return Ruling(
        counts, coarse | {entry: float(values[entry]) for entry in entries}, winner, verdict
    )


def _of_far_groups_alone(found: Findings, settings: Settings) -> Verdict:
    """The verdict when no count that was asked for divides the rows outside the far groups."""
    asked, free = settings.clusters or (), judge(found, replace(settings, clusters=None))
    c = max(c for c in asked if c <= found.n_far + 1)
    assert free.winner is not None
    if free.winner == coarse_entry(c):
        return replace(free.verdict, levels=[c], runner_up=None)
    best = found.n_far + 1 if free.winner < 0 else int(found.counts[free.winner])
    return Verdict(
        explanation=f"With {c} clusters, only small, far groups are told from the other rows.",
        clarity="weak",
        levels=[c],
        natural=True,
        warnings=list(wording.range_notes(best, asked, is_ruled_out=True)),
    )


def _of_clusters(found: Findings, ranking: Ranking, settings: Settings) -> Verdict:
    """The verdict on data that has clusters, of which the request may allow another number."""
    table, asked = found.table, settings.clusters or ()
    is_open = np.isin(table.counts, found.judged) | np.isin(found.counts, asked)
    free = choose(table, ranking.evidence, found.may_win & is_open)
    best, c = int(found.counts[free.winner]), int(found.counts[ranking.winner])
    lead = ranking.evidence[free.winner] - ranking.evidence[ranking.winner]
    is_ruled_out = bool(asked and best not in asked and lead > CLOSE)
    warnings: list[Notice] = list(wording.range_notes(best, asked, is_ruled_out))
    in_doubt = bool(warnings)
    if not in_doubt and settings.algorithm in ("kmeans", "dask-ml"):
        warnings += wording.boundary_notes(table, ranking)
    return Verdict(
        explanation=wording.explain(
            table,
            ranking._replace(runner_up=None, margin=0.0) if in_doubt else ranking,
            found.n_far,
        ),
        clarity="weak" if in_doubt else ranking.clarity,
        runner_up=ranking.runner_up,
        margin=ranking.margin,
        levels=ranking.levels,
        natural=not (is_ruled_out and best < c),
        warnings=warnings,
    )


def _of_one_blob(found: Findings, ranking: Ranking, is_one: bool) -> Verdict:
    """The verdict on one blob and any far groups: just those, or else the best count asked for."""
    c, one = int(found.counts[ranking.winner]), 1 + found.n_far
    if not is_one:
        return Verdict(
            explanation=f"Of the counts asked for, {c} divides the data best.",
            clarity="weak",
            runner_up=ranking.runner_up,
            margin=ranking.margin,
            levels=[c],
            warnings=[wording.NO_STRUCTURE],
        )
    margin, clarity = blob.grade(found.structure, found.table.n_rows)
    return Verdict(
        explanation=wording.explain_blob(c, clarity, found.n_far),
        clarity=clarity,
        runner_up=c,
        margin=margin,
        levels=[one, c] if clarity == "weak" else [one],
        natural=one > 1,
    )
