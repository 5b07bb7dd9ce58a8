"""The choice among the labellings of a table, and how sure it is."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.rule import constants
from prefect_kscout.validity.rule.evidence import confidence, elbows, has_valleys
from prefect_kscout.validity.rule.table import Table
from prefect_kscout.validity.rule.verdict import Clarity


class Choice(NamedTuple):
    rows: Array  # the contenders: each algorithm's best labelling at each count, best first
    evidence: Floats  # of each row of the table
    runner_up: int | None  # the best other count
    margin: float  # the winner's evidence less the runner-up's
    confidence: float  # the winner's expected adjusted Rand index with the right labelling
    levels: list[int]

    @property
    def winner(self) -> int:
        return int(self.rows[0])

    @property
    def clarity(self) -> Clarity:
        met = (
            grade
            for grade, (margin, sure) in constants.GRADES.items()
            if self.margin >= margin and self.confidence >= sure
        )
        return next(met, "weak")


def choose(table: Table, evidence: Floats, allowed: Array, keep: int | None = None) -> Choice:
    """Choose the labelling with the most evidence among those `allowed`. K-means wins ties.

    Spectral labellings drop out unless one comes near to winning, since labelling all the data by
    them costs a search for neighbours. The row to `keep` wins whatever its evidence.
    """
    ranked = np.where(np.arange(len(evidence)) == keep, np.inf, evidence)
    rows = contenders(table, ranked, allowed)
    sure = float(confidence(table)[rows[0]])
    near = evidence[rows] > evidence[rows[0]] - constants.GRADES["clear"][0]
    near &= table.counts[rows] != table.counts[rows[0]]
    if table.is_kmeans[rows[0]] and table.is_kmeans[rows[near][:1]].all():
        rows = rows[table.is_kmeans[rows]]
    others = rows[table.counts[rows] != table.counts[rows[0]]]
    runner_up = int(table.counts[others[0]]) if len(others) else None
    if len(others):
        margin = float(evidence[rows[0]] - evidence[others[0]])
    else:  # the only count allowed is still judged against those that were fitted beside it
        rivals = evidence[table.counts != table.counts[rows[0]]]
        margin = max(float(evidence[rows[0]] - rivals.max()), 0.0) if len(rivals) else 0.0
    return Choice(rows, evidence, runner_up, margin, sure, _levels(table, evidence, rows))


def successor(table: Table, evidence: Floats, allowed: Array, carried: int) -> int | None:
    """The row that continues the `carried` labelling; None if a rival is better beyond noise."""
    rows = _ranked(table, evidence, allowed & (table.counts == table.counts[carried]))
    if not len(rows):
        return None
    heir = int(rows[np.argmax(table.agreement[carried, rows] >= constants.SIMILAR)])
    best = _ranked(table, evidence, allowed)[0]
    sure = confidence(table)[best] >= constants.SURE
    stays = evidence[best] - evidence[heir] <= (constants.CLOSE if sure else constants.STAY)
    return heir if stays else None


def _ranked(table: Table, evidence: Floats, allowed: Array) -> Array:
    """The allowed rows, best first."""
    # Of two K-means labellings at one count, the later replaces the earlier.
    allowed = allowed & (~table.is_kmeans | (table.kmeans_rows == np.arange(len(allowed))))
    order = np.lexsort((~table.is_kmeans, -evidence))
    return np.asarray(order[allowed[order]])


def contenders(table: Table, evidence: Floats, allowed: Array) -> Array:
    """The best row for each algorithm and count, best first."""
    best: dict[tuple[str, int], int] = {}
    for row in _ranked(table, evidence, allowed):
        best.setdefault((table.algorithms[row], table.counts[row]), row)
    return np.array(list(best.values()), int)


def _levels(table: Table, evidence: Floats, rows: Array) -> list[int]:
    """The winner's count, and those of other clusterings that come close or stand on their own."""
    sharp, levels = elbows(table.cells, table.n_observations), [rows[0]]
    for row in rows:
        c = table.counts[row]
        close = evidence[row] > evidence[rows[0]] - constants.CLOSE
        stands = has_valleys(table, c) and sharp.get(c, 0) >= constants.SHARP_ELBOW
        new = (
            c not in table.counts[levels] and table.agreement[row, levels].max() < constants.SIMILAR
        )
        if (close or stands) and new:
            levels.append(row)
    return sorted(table.counts[levels[: constants.MOST_LEVELS]].tolist())
