"""The default rule's answer to a request, from measures alone: another request needs no refit."""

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

    @property
    def may_win(self) -> Array:
        """`usable` as a flag for each entry of the table."""
        return np.isin(np.arange(len(self.table.counts)), self.usable)


class Ruling(NamedTuple):
    """The rule's answer to one request."""

    counts: tuple[int, ...]  # those to show
    evidence: dict[int, float]  # by entry of the table, for the labellings to score, K-means' first
    winner: int | None  # an entry of the table, or None for one cluster
    verdict: Verdict


def judge(found: Findings | None, settings: Settings) -> Ruling:
    """Return the best labelling that `settings` allow. `found` is None if all rows are equal."""
    asked = settings.clusters or ()
    if found is None:
        return Ruling(asked or (1,), {}, None, Verdict(explanation=wording.ONE_ROW))
    table, carried = found.table, found.carried
    allowed = found.may_win & np.isin(table.counts, asked or found.judged)
    if not allowed.any():
        return Ruling(
            asked or (1,),
            {},
            None,
            Verdict(
                explanation=wording.NO_SHARE if settings.min_share else wording.ONE_LEFT,
                clarity="weak",
            ),
        )
    mixed = settings.algorithm in ("auto", "spectral")
    values = evidence(table) if mixed else evidence_of_one_algorithm(table)
    continued = None
    if carried and carried.entry is not None:
        continued = continuation(table, values, allowed, carried.entry)
    ranking = choose(table, values, allowed, continued)

    is_one = found.structure <= 1 and (not asked or 1 in asked)
    if found.structure <= 1:
        verdict = _of_one_blob(found, ranking, is_one)
    else:
        verdict = _of_clusters(found, ranking, settings)
    verdict.warnings.extend(wording.left_out_notes(found.n_outliers, found.small_share))
    if carried:
        c = 1 if is_one else table.counts[ranking.winner]
        alike = continued is not None and table.agreement[continued, carried.entry] >= RELATED
        kept = c == carried.c and (c == 1 or (alike and not carried.grew))
        verdict = replace(verdict, previous="kept" if kept else "replaced")

    counts = asked or tuple(shown_counts(table, ranking, found.judged))
    entries = [int(entry) for entry in ranking.entries if table.counts[entry] in counts]
    entries.sort(key=lambda entry: (not table.is_kmeans[entry], table.counts[entry]))
    shown = {entry: float(values[entry]) for entry in entries}
    return Ruling(counts, shown, None if is_one else ranking.winner, verdict)


def _of_clusters(found: Findings, ranking: Ranking, settings: Settings) -> Verdict:
    """The verdict on data that has clusters, of which the request may allow another number."""
    table, asked = found.table, settings.clusters or ()
    free = choose(
        table, ranking.evidence, found.may_win & np.isin(table.counts, [*found.judged, *asked])
    )
    best, c = int(table.counts[free.winner]), int(table.counts[ranking.winner])
    lead = ranking.evidence[free.winner] - ranking.evidence[ranking.winner]
    is_ruled_out = bool(asked and best not in asked and lead > CLOSE)
    warnings: list[Notice] = list(wording.range_notes(best, asked, is_ruled_out))
    in_doubt = bool(warnings)
    if not in_doubt and settings.algorithm in ("kmeans", "dask-ml"):
        warnings += wording.boundary_notes(table, ranking)
    return Verdict(
        explanation=wording.explain(
            table, ranking._replace(runner_up=None, margin=0.0) if in_doubt else ranking
        ),
        clarity="weak" if in_doubt else ranking.clarity,
        runner_up=ranking.runner_up,
        margin=ranking.margin,
        levels=ranking.levels,
        natural=not (is_ruled_out and best < c),
        warnings=warnings,
    )


def _of_one_blob(found: Findings, ranking: Ranking, is_one: bool) -> Verdict:
    """The verdict on data with no clusters: 1, or else the best of the counts asked for."""
    c = int(found.table.counts[ranking.winner])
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
        explanation=wording.explain_blob(c, clarity),
        clarity=clarity,
        runner_up=c,
        margin=margin,
        levels=[1, c] if clarity == "weak" else [1],
    )
