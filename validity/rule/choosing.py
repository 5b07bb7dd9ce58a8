"""The choice among the labellings of a table, and how sure it is."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.rule import constants
from prefect_kscout.validity.rule.evidence import elbows, has_valleys, support
from prefect_kscout.validity.rule.table import MeasureTable
from prefect_kscout.validity.rule.verdict import Clarity


class Ranking(NamedTuple):
    """The labellings that a request allows, in the order of their evidence."""

    entries: Array  # each algorithm's best labelling at each count, best first
    evidence: Floats  # of each entry of the table
    runner_up: int | None  # the best other count
    margin: float  # the winner's evidence less the runner-up's
    support: float  # the winner's expected adjusted Rand index with the right labelling
    levels: list[int]

    @property
    def winner(self) -> int:
        return int(self.entries[0])

    @property
    def clarity(self) -> Clarity:
        met = (
            grade
            for grade, (margin, sure) in constants.GRADES.items()
            if self.margin >= margin and self.support >= sure
        )
        return next(met, "weak")


def choose(
    table: MeasureTable, evidence: Floats, allowed: Array, keep: int | None = None
) -> Ranking:
    """Return the `allowed` labellings ranked by evidence, with their margin. K-means wins ties.

    Spectral labellings drop out unless one comes near to winning, since labelling all the data by
    them costs a search for neighbours. The entry to `keep` wins whatever its evidence.
    """
    ranked = np.where(np.arange(len(evidence)) == keep, np.inf, evidence)
    entries = best_per_count(table, ranked, allowed)
    sure = float(support(table)[entries[0]])
    near = evidence[entries] > evidence[entries[0]] - constants.GRADES["clear"][0]
    near &= table.counts[entries] != table.counts[entries[0]]
    if table.is_kmeans[entries[0]] and table.is_kmeans[entries[near][:1]].all():
        entries = entries[table.is_kmeans[entries]]
    others = entries[table.counts[entries] != table.counts[entries[0]]]
    runner_up = int(table.counts[others[0]]) if len(others) else None
    if len(others):
        margin = float(evidence[entries[0]] - evidence[others[0]])
    else:  # the only count allowed is still judged against those that were fitted beside it
        rivals = evidence[table.counts != table.counts[entries[0]]]
        margin = max(float(evidence[entries[0]] - rivals.max()), 0.0) if len(rivals) else 0.0
    return Ranking(entries, evidence, runner_up, margin, sure, _levels(table, evidence, entries))


def continuation(table: MeasureTable, evidence: Floats, allowed: Array, carried: int) -> int | None:
    """Return the best allowed entry at the count of `carried`, preferring one that resembles it.

    Returns None if there is none, or if a rival leads it by more than sampling noise gives.
    """
    entries = _ranked(table, evidence, allowed & (table.counts == table.counts[carried]))
    if not len(entries):
        return None
    continued = int(entries[np.argmax(table.agreement[carried, entries] >= constants.SIMILAR)])
    best = _ranked(table, evidence, allowed)[0]
    sure = support(table)[best] >= constants.SURE
    stays = evidence[best] - evidence[continued] <= (constants.CLOSE if sure else constants.STAY)
    return continued if stays else None


def _ranked(table: MeasureTable, evidence: Floats, allowed: Array) -> Array:
    """The allowed entries, best first."""
    # Of two K-means labellings at one count, the later replaces the earlier.
    allowed = allowed & (~table.is_kmeans | (table.kmeans_entries == np.arange(len(allowed))))
    order = np.lexsort((~table.is_kmeans, -evidence))
    return np.asarray(order[allowed[order]])


def best_per_count(table: MeasureTable, evidence: Floats, allowed: Array) -> Array:
    """Return the best entry for each algorithm and count, best first."""
    best: dict[tuple[str, int], int] = {}
    for entry in _ranked(table, evidence, allowed):
        best.setdefault((table.algorithms[entry], table.counts[entry]), entry)
    return np.array(list(best.values()), int)


def _levels(table: MeasureTable, evidence: Floats, entries: Array) -> list[int]:
    """Return the winner's count, and those of unlike clusterings that have nearly its evidence,
    or real valleys and a sharp elbow."""
    sharp, levels = elbows(table.kmeans, table.n_observations), [entries[0]]
    for entry in entries:
        c = table.counts[entry]
        close = evidence[entry] > evidence[entries[0]] - constants.CLOSE
        stands = has_valleys(table, c) and sharp.get(c, 0) >= constants.SHARP_ELBOW
        new = (
            c not in table.counts[levels]
            and table.agreement[entry, levels].max() < constants.SIMILAR
        )
        if (close or stands) and new:
            levels.append(entry)
    return sorted(table.counts[levels[: constants.MOST_LEVELS]].tolist())
