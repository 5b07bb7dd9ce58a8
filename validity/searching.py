"""The search on a sample: measure labellings for the rule, and make candidates of the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.carrying import carry
from prefect_kscout.validity.clustering.candidates import Candidate, Model, label_rows
from prefect_kscout.validity.clustering.external import Fitter
from prefect_kscout.validity.clustering.min_share import MOST_IGNORED, LeastShare
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.rule.choosing import Choice, choose, contenders
from prefect_kscout.validity.rule.constants import STAY_FACTOR
from prefect_kscout.validity.rule.counts import judged_counts, shown_counts
from prefect_kscout.validity.rule.evidence import evidence
from prefect_kscout.validity.rule.judging import Carried, Findings, judge
from prefect_kscout.validity.surveying import Sweep

_RIVALS = 6  # the best contenders, among whose clusters a newly arrived group is sought


class Previous(NamedTuple):
    """A job's last model, and the origin of the working space that the new sample is in."""

    model: Model
    origin: Floats


@dataclass(frozen=True)
class Search:
    """What the rule judges by, and the candidates for the rows of its table that may win."""

    findings: Findings | None = None  # None if all rows are equal
    candidates: dict[int, Candidate] = field(default_factory=dict)
    movable: tuple[int, ...] = ()  # the rows whose centres may be refined on all the data
    least_share: LeastShare | None = None


def search(
    sample: Sample, settings: Settings, fit: Fitter | None = None, previous: Previous | None = None
) -> Search:
    """Fit and measure every count. `fit(counts)` stands in for kscout's own algorithms."""
    if len(sample.X) == 1:
        return Search()
    sweep, counted = _sweep_without_small_groups(sample, settings)
    judged = judged_counts(sweep.table, len(sweep.pool.sample.X))
    structure, carried = sweep.structure, None
    if previous:
        carried = _add_previous(sweep, previous, judged)
        if carried.row is not None:
            judged = sorted({*judged, int(sweep.table.counts[carried.row])})
        # Near the threshold, the last verdict stands.
        structure *= STAY_FACTOR if carried.c > 1 else 1 / STAY_FACTOR
    theirs = _add_external(sweep, fit, settings.clusters, judged) if fit else {}

    names = {
        "auto": ("kmeans", "spectral") if structure > 1 else ("kmeans",)
    }  # a blob has no shapes
    if fit:
        usable = np.isin(np.arange(len(sweep.table.counts)), list(theirs))
    else:
        usable = np.isin(sweep.table.algorithms, names.get(settings.algorithm, settings.algorithm))
    usable &= [sweep.pool.is_whole(each) for each in sweep.labellings]
    small_share = float(sample.weights[~counted].sum() / sample.weights.sum())
    n_outliers = sweep.pool.prepared.n_outliers
    found = Findings(sweep.table, structure, judged, usable, n_outliers, carried, small_share)
    if settings.min_share:
        axes, seed = sweep.pool.prepared.axes, settings.random_state
        least = LeastShare(sample, counted, axes, settings.min_share, seed)
        return _with_least_share(sweep, found, theirs, least, settings)
    if fit:
        return Search(found, theirs)
    # Spectral candidates cost nothing to keep, and a request for another count may want one.
    spare = contenders(found.table, evidence(found.table), usable & ~found.table.is_kmeans)
    rows = sorted({*judge(found, settings).evidence, *spare.tolist()})
    return Search(found, *_candidates(sweep, rows))


def _best(sweep: Sweep, judged: Sequence[int]) -> Choice:
    """The choice among all labellings, whatever was asked."""
    return choose(sweep.table, evidence(sweep.table), np.isin(sweep.table.counts, judged))


def _candidates(sweep: Sweep, rows: Sequence[int]) -> tuple[dict[int, Candidate], tuple[int, ...]]:
    """The candidate for each of these rows of the table, and the rows that may be refined."""
    kmeans = [row for row in rows if sweep.table.is_kmeans[row]]
    made = {row: sweep.pool.on_landmarks(sweep.labellings[row]) for row in {*rows} - {*kmeans}}
    settled = sweep.pool.settled([sweep.labellings[row] for row in kmeans])
    made |= dict(zip(kmeans, settled, strict=True))
    # Outliers, left out of the fit on purpose, would drag these centres away on all the rows too.
    fixed = {row: sweep.pool.without_outliers(sweep.labellings[row], made[row]) for row in kmeans}
    made |= {row: judged for row, judged in fixed.items() if judged}
    return made, tuple(row for row in kmeans if not fixed[row])


def _add_previous(sweep: Sweep, previous: Previous, judged: Sequence[int]) -> Carried:
    """Measure the previous clusters, with any group that has arrived since."""
    c = previous.model.candidate.c
    rivals = (*_best(sweep, judged).rows[:_RIVALS], *np.flatnonzero(sweep.table.counts == c + 2))
    labelling, grew = carry(*previous, sweep.pool, [sweep.labellings[row] for row in rivals])
    return Carried(c, sweep.add([labelling])[0] if labelling.c > 1 else None, grew)


def _add_external(
    sweep: Sweep, fit: Fitter, asked: Sequence[int] | None, judged: Sequence[int]
) -> dict[int, Candidate]:
    """Another library's candidates by row of the table, at the counts that ours would have."""
    wanted = asked or shown_counts(sweep.table, _best(sweep, judged), judged)
    feasible = [c for c in wanted if c in sweep.table.counts and c <= len(sweep.pool.sample.X)]
    theirs = fit(feasible) if feasible else []
    return dict(zip(sweep.add(sweep.pool.labelled_by(theirs)), theirs, strict=True))


def _sweep_without_small_groups(sample: Sample, settings: Settings) -> tuple[Sweep, Array]:
    """The sweep, and which rows it had. Groups under `min_share` are left out if they are few:
    they can be no cluster, and would pass for structure."""
    sweep, every = Sweep(sample, settings), np.ones(len(sample.X), bool)
    if not settings.min_share or sweep.structure <= 1:
        return sweep, every
    winner = _best(sweep, judged_counts(sweep.table, len(sample.X))).winner
    labels = label_rows([_candidates(sweep, [winner])[0][winner]], sample.X)[0]
    shares = np.bincount(labels, sample.weights) / sample.weights.sum()
    counted = shares[labels] >= settings.min_share
    enough_left = counted.sum() > min(2 * max(settings.clusters or [1]), len(counted) // 2)
    if not (0 < shares[shares < settings.min_share].sum() <= MOST_IGNORED and enough_left):
        return sweep, every
    rest = replace(sample, X=sample.X[counted], weights=sample.weights[counted])
    return Sweep(rest, settings), counted


def _with_least_share(
    sweep: Sweep,
    found: Findings,
    theirs: dict[int, Candidate],
    least: LeastShare,
    settings: Settings,
) -> Search:
    """The search in which only candidates that meet `min_share` may win. K-means' are mended."""
    table = found.table
    wanted = np.isin(table.counts, [*found.judged, *(settings.clusters or ())])
    wanted &= found.usable & (table.counts * settings.min_share <= 1)
    wanted &= ~table.is_kmeans | (table.kmeans_rows == np.arange(len(wanted)))
    rows = np.flatnonzero(wanted).tolist()
    made, movable = ({row: theirs[row] for row in rows}, ()) if theirs else _candidates(sweep, rows)

    others = [row for row in rows if not table.is_kmeans[row]]
    holds = least.holds_for([made[row] for row in others])
    kept = {row: made[row] for row, fine in zip(others, holds, strict=True) if fine}
    mended = {row: least.mended(made[row]) for row in rows if table.is_kmeans[row]}
    kept |= {row: made[row] for row, each in mended.items() if each is made[row]}
    changed = [each for row, each in mended.items() if each and row not in kept]
    kept |= dict(zip(sweep.add(sweep.pool.labelled_by(changed)), changed, strict=True))

    found = replace(
        found,
        table=sweep.table,
        usable=np.isin(np.arange(len(sweep.table.counts)), list(kept)),
        forced=tuple(row for row, each in kept.items() if least.is_forced(each)),
    )
    movable = tuple(row for row in movable if row in kept and not found.small_share)
    return Search(found, kept, movable, least)
