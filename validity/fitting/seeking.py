"""The search on a sample: measure labellings for the rule, and make candidates of the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.clustering.candidates import Candidate, Model, label_rows
from prefect_kscout.validity.clustering.external import Fitter
from prefect_kscout.validity.clustering.far_groups import FarGroups, find_far_groups
from prefect_kscout.validity.clustering.min_share import MOST_IGNORED, MinShare
from prefect_kscout.validity.clustering.pool import Pool
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.core.settings import SHARE_ROUNDING, Settings
from prefect_kscout.validity.fitting.previous import carry
from prefect_kscout.validity.fitting.sweep import Sweep
from prefect_kscout.validity.rule.choosing import Ranking, best_per_count, choose
from prefect_kscout.validity.rule.constants import STAY_FACTOR
from prefect_kscout.validity.rule.counts import judged_counts, shown_counts
from prefect_kscout.validity.rule.evidence import evidence
from prefect_kscout.validity.rule.judging import Carried, Findings, coarse_entry, judge

_RIVALS = 6  # the best labellings, among whose clusters a newly arrived group is sought


class Previous(NamedTuple):
    """A job's last model, and the origin of the working space that the new sample is in."""

    model: Model
    origin: Floats
    c: int  # its clusters, less those of the far groups that are set aside


@dataclass(frozen=True)
class Sought:
    """What the rule judges by, and the candidates for the entries of its table that may win."""

    findings: Findings | None = None  # None if all rows are equal
    candidates: dict[int, Candidate] = field(default_factory=dict)
    movable: tuple[int, ...] = ()  # the entries whose centres may be refined on all the data
    min_share: MinShare | None = None
    fine_centers: Floats | None = None  # of K-means at a count that the request has no say in

    def unasked(self, settings: Settings) -> Candidate | None:
        """Return the candidate that would win if no counts were asked for; None for one cluster."""
        winner = _unasked(self.findings, settings)
        return None if winner is None else self.candidates[winner]


def _unasked(found: Findings | None, settings: Settings) -> int | None:
    return judge(found, replace(settings, clusters=None)).winner


def seek(
    sample: Sample,
    settings: Settings,
    fit_external: Fitter | None = None,
    previous: Previous | None = None,
) -> Sought:
    """Return the measures of every count's labellings, and candidates for those that may win.

    `fit_external(counts)` stands in for kscout's own algorithms.
    """
    if len(sample.X) == 1:
        return Sought()
    pool = Pool(sample, settings)
    # A least share leaves out small groups in its own way, and an estimator sees every row.
    if fit_external or settings.min_share or not (groups := find_far_groups(sample, pool.prepared)):
        return _seek(pool, fit_external, previous)
    far = FarGroups(sample, groups, settings.metric == "cosine")
    return _beside_far_groups(far, settings, previous)


def _beside_far_groups(far: FarGroups, settings: Settings, previous: Previous | None) -> Sought:
    """Return the search on the rest of the sample, with each group added to every candidate."""
    n_far = len(far.centers)
    asked = settings.clusters and {max(c - n_far, 2) for c in settings.clusters}
    pool = Pool(far.rest, replace(settings, clusters=asked))
    n_known = far.count_known(previous.model, previous.origin) if previous else 0
    found = _seek(pool, None, previous and previous._replace(c=max(previous.c - n_known, 1)))
    assert found.findings and found.fine_centers is not None
    carried = found.findings.carried and found.findings.carried._replace(new_far=n_known < n_far)
    coarse = {coarse_entry(c): far.coarse(settings.algorithm_name, c) for c in range(2, n_far + 2)}
    return Sought(
        replace(found.findings, n_far=n_far, carried=carried),
        coarse | far.added_to(found.candidates),
        (*coarse, *found.movable) if found.movable else (),
        fine_centers=np.vstack([found.fine_centers, far.centers]),
    )


def _seek(pool: Pool, fit_external: Fitter | None, previous: Previous | None) -> Sought:
    """Return the search on a sample that has no far groups to set aside."""
    sample, settings = pool.sample, pool.settings
    sweep, counted = _sweep_without_small_groups(pool)
    found = Findings(
        table=sweep.table,
        structure=sweep.structure,
        judged=judged_counts(sweep.table, len(sweep.pool.sample.X)),
        usable=[],
        n_outliers=sweep.pool.prepared.n_outliers,
        small_share=float(sample.weights[~counted].sum() / sample.weights.sum()),
    )
    fine_centers = _fine_centers(sweep, found.judged)
    if previous:  # near the threshold, the last verdict stands
        factor = STAY_FACTOR if previous.c > 1 else 1 / STAY_FACTOR
        found = replace(found, structure=found.structure * factor)
    names = _algorithms(settings, found.structure)
    usable = (
        _add_external(sweep, fit_external, found, settings)
        if fit_external
        else _own_entries(sweep, names)
    )
    found, min_share = replace(found, table=sweep.table, usable=usable), None
    if settings.min_share:
        axes, seed = sweep.pool.prepared.axes, settings.random_state
        min_share = MinShare(sample, counted, axes, settings.min_share, seed)
        found = _with_min_share(sweep, found, min_share, settings)
    if previous:
        found = _with_previous(sweep, found, previous, settings)
        new = [entry for entry in _own_entries(sweep, names) if entry >= len(found.table.counts)]
        new = min_share.meeting(sweep.candidates_at(new)) if min_share else new
        found = replace(found, table=sweep.table, usable=[*found.usable, *new])

    # Spectral candidates cost nothing to keep, and a request for another count may want one.
    table = found.table
    spare = best_per_count(table, evidence(table), found.may_win & ~table.is_kmeans).tolist()
    if settings.clusters and (unasked := _unasked(found, settings)) is not None:
        spare.append(unasked)
    entries = found.usable if min_share else sorted({*judge(found, settings).evidence, *spare})
    candidates = sweep.candidates_at(entries)
    # Small groups would drag centres away on all the rows.
    movable = (
        () if found.small_share else tuple(entry for entry in entries if entry in sweep.movable)
    )
    return Sought(found, candidates, movable, min_share, fine_centers)


def _algorithms(settings: Settings, structure: float) -> tuple[str, ...]:
    """Those of kscout's own algorithms that may win. A single blob has no shapes to follow."""
    if settings.algorithm == "auto":
        return ("kmeans", "spectral") if structure > 1 else ("kmeans",)
    return (settings.algorithm,) if settings.algorithm in ("kmeans", "spectral") else ()


def _own_entries(sweep: Sweep, algorithms: Sequence[str]) -> list[int]:
    """The entries of these algorithms' labellings that can become candidates."""
    labellings = enumerate(sweep.labellings)
    return [
        i for i, each in labellings if each.algorithm in algorithms and sweep.pool.is_whole(each)
    ]


def _best(sweep: Sweep, judged: Sequence[int]) -> Ranking:
    """Return the ranking of all labellings at the `judged` counts, whatever was asked for."""
    return choose(sweep.table, evidence(sweep.table), np.isin(sweep.table.counts, judged))


def _fine_centers(sweep: Sweep, judged: Sequence[int]) -> Floats:
    """K-means' centres at the finest count that a search with no range would show."""
    table = sweep.table
    c = max(shown_counts(table, _best(sweep, judged), judged))
    kmeans = sweep.labellings[table.kmeans_entries[table.counts == c][0]].fit
    assert kmeans
    return sweep.pool.prepared.restore(kmeans.centers)


def _with_previous(
    sweep: Sweep, found: Findings, previous: Previous, settings: Settings
) -> Findings:
    """Return the findings with `carried` set: to the winner if it has the previous clusters, else
    to the previous model's own labelling, which is added to the sweep."""
    c, winner = previous.c, judge(found, settings).winner
    if winner is not None and found.table.counts[winner] == c:
        X = sweep.pool.sample.X
        before = previous.model.predict(X + previous.origin)
        now = label_rows([sweep.candidates_at([winner])[winner]], X)[0]
        if len(np.unique(before * c + now)) == len(np.unique(before)) == c:
            return replace(found, carried=Carried(c, winner, grew=False))
    rivals = (
        *_best(sweep, found.judged).entries[:_RIVALS],
        *np.flatnonzero(sweep.table.counts == c + 2),
    )
    labelling, grew = carry(
        previous.model, previous.origin, sweep.pool, [sweep.labellings[entry] for entry in rivals]
    )
    if labelling.c == 1:
        return replace(found, carried=Carried(c, None, grew))
    (entry,) = sweep.add([labelling])
    return replace(
        found, carried=Carried(c, entry, grew), judged=sorted({*found.judged, labelling.c})
    )


def _add_external(
    sweep: Sweep, fit_external: Fitter, found: Findings, settings: Settings
) -> list[int]:
    """Fit external candidates at the counts that ours would have, and return their entries."""
    table, judged = found.table, found.judged
    wanted = settings.clusters or shown_counts(table, _best(sweep, judged), judged)
    feasible = [c for c in wanted if c in table.counts and c <= len(sweep.pool.sample.X)]
    return list(sweep.adopt(fit_external(feasible))) if feasible else []


def _sweep_without_small_groups(pool: Pool) -> tuple[Sweep, Array]:
    """Return the sweep, and a flag for each sampled row that it holds.

    Groups under `min_share` are left out if few: they can be no cluster, yet pass for structure.
    """
    sample, settings = pool.sample, pool.settings
    sweep, every = Sweep(pool), np.ones(len(sample.X), bool)
    if not settings.min_share or sweep.structure <= 1:
        return sweep, every
    winner = _best(sweep, judged_counts(sweep.table, len(sample.X))).winner
    labels = label_rows([sweep.candidates_at([winner])[winner]], sample.X)[0]
    shares = np.bincount(labels, sample.weights) / sample.weights.sum()
    counted = shares[labels] >= settings.min_share
    enough_left = counted.sum() > min(2 * max(settings.clusters or [1]), len(counted) // 2)
    if not (0 < shares[shares < settings.min_share].sum() <= MOST_IGNORED and enough_left):
        return sweep, every
    rest = replace(sample, X=sample.X[counted], weights=sample.weights[counted])
    return Sweep(Pool(rest, settings)), counted


def _with_min_share(
    sweep: Sweep, found: Findings, min_share: MinShare, settings: Settings
) -> Findings:
    """Return the findings with only candidates that meet `min_share`, as K-means' are made to."""
    table = found.table
    wanted = found.may_win & np.isin(table.counts, [*found.judged, *(settings.clusters or ())])
    wanted &= table.counts * settings.min_share * SHARE_ROUNDING <= 1
    is_latest = table.kmeans_entries == np.arange(len(wanted))
    kmeans = sweep.candidates_at(np.flatnonzero(wanted & is_latest).tolist())
    usable = min_share.meeting(
        sweep.candidates_at(np.flatnonzero(wanted & ~table.is_kmeans).tolist())
    )
    constrained = {entry: min_share.constrained(each) for entry, each in kmeans.items()}
    usable += [entry for entry in kmeans if constrained[entry] is kmeans[entry]]
    if changed := [each for entry, each in constrained.items() if each and entry not in usable]:
        usable += sweep.adopt(changed)
    return replace(found, table=sweep.table, usable=usable)
