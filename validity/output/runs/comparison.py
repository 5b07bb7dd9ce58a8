"""Give clusters the ids that they had in the previous run, and say what changed."""

from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.describing.profile import Profile
from prefect_kscout.validity.output.describing.profiling import LabelledSample
from prefect_kscout.validity.output.predicting.prediction import NO_CLUSTER
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.record import ClustersChange, ClusterShift

_FAR = 0.5  # standard deviations in one column
_OUTLIER_WEIGHT = 0.01  # in the pairing: a far row says little about the cluster that it falls to
_LEAST_OVERLAP = 0.1  # of a cluster's rows, for it to be its partner's successor
_LEAST_AGREEMENT = 0.8


class _Overlap(NamedTuple):
    """Counts of sampled rows, as (new clusters, previous clusters)."""

    rows: Floats
    inside: Floats  # those that are no outliers of the previous cluster


class _Pairs(NamedTuple):
    """Positions of new clusters and of their partners, and how far apart they are."""

    new: Array
    old: Array
    shifts: Floats  # (pairs, shared columns), in standard deviations
    is_same: Array  # whether the new cluster continues its partner


def compare(
    previous: Run, run: Run, sample: LabelledSample | None, next_id: int | None
) -> tuple[Array, ClustersChange]:
    """Return an id for each of `run`'s clusters, which count from 0, and the comparison.

    A cluster with no partner gets an id from `next_id` up, which is None if `previous` is of
    another job.
    """
    now, before = _column_positions(run), _column_positions(previous)
    shared = [key for key in now if key in before]
    comparison = _unrelated(previous, run)
    if not shared:
        ids = np.arange(run.n_clusters) + (next_id or 0)
        if next_id is not None:
            comparison.update({"new_clusters": ids.tolist(), "gone_clusters": previous.cluster_ids})
        return ids, comparison

    names, columns = run.columns, [now[key] for key in shared]
    old = _restricted(previous.profile, [before[key] for key in shared])
    overlap = None
    if sample and len(shared) == len(before):
        order = [now[key] for key in before]
        is_as_before = order == list(range(len(now)))
        X = sample.originals if is_as_before else sample.originals[:, order]
        overlap = _overlap(previous, run, X, sample.labels)
    pairs = _pair(_restricted(run.profile, columns), old, overlap)
    is_far = np.median(pairs.shifts.max(axis=1)) > _FAR
    if next_id is None and previous.source != run.source and is_far:
        return np.arange(run.n_clusters), comparison  # other data under the same names
    pairs = _Pairs(*(each[pairs.is_same] for each in pairs))

    ids = np.full(run.n_clusters, -1)
    ids[pairs.new] = np.take(previous.cluster_ids, pairs.old)
    unused = max(next_id or 0, max(previous.cluster_ids) + 1)
    ids[ids < 0] = unused + np.arange(run.n_clusters - len(pairs.new))
    clusters = _shifts(previous, pairs, old, [names[j] for j in columns])
    agreement = None
    if overlap:
        agreement = float(overlap.rows[pairs.new, pairs.old].sum() / overlap.rows.sum())
    now_ids, ids_before = set(ids.tolist()), set(previous.cluster_ids)
    disagrees = agreement is not None and agreement < _LEAST_AGREEMENT
    return ids, {
        **comparison,
        "changed": now_ids != ids_before or disagrees,
        "matched_by": "rows" if overlap else "centroids",
        "agreement": agreement,
        "max_drift": max((each["drift"] for each in clusters), default=None),
        "clusters": clusters,
        "new_clusters": sorted(now_ids - ids_before),
        "gone_clusters": sorted(ids_before - now_ids),
    }


def _shifts(previous: Run, pairs: _Pairs, old: Profile, columns: list[str]) -> list[ClusterShift]:
    """Return how far each pair moved, by id. `old` is the previous profile in these `columns`."""
    ids, sizes = previous.cluster_ids, previous.sizes
    return [
        ClusterShift(
            cluster=ids[i],
            drift=float(np.linalg.norm(shift)),
            previous_size=int(sizes[i]),
            column=columns[shift.argmax()],
            previous_mean=float(old.means[i, shift.argmax()]),
        )
        for i, shift in sorted(zip(pairs.old, pairs.shifts, strict=True), key=lambda x: x[0])
    ]


def preprocessing_changes(comparison: ClustersChange, scaling: str) -> list[Notice]:
    """A warning, if the run does not see its data as the previous one did."""
    columns = {"added": comparison["columns_added"], "removed": comparison["columns_removed"]}
    changes = [f"columns {verb}: {listing(names)}" for verb, names in columns.items() if names]
    if comparison["previous_scaling"] != scaling:
        changes.append(f"scaling went from {comparison['previous_scaling']} to {scaling}")
    text = f"since the previous run, {'; '.join(changes)}. --columns and --scale hold them fixed."
    return [Notice("preprocessing_changed", text)] if changes else []


def _column_positions(run: Run) -> dict[tuple[str, str | None], int]:
    """Each column's position, by its name and category: a new category shifts those after it."""
    keys: list[tuple[str, str | None]] = [(name, None) for name in run.columns]
    if view := run.preprocessing:
        for name, values in view.categories.items():
            keys[view.places[name]] = [(name, value) for value in values]
    return {key: i for i, key in enumerate(keys)}


def _unrelated(previous: Run, run: Run) -> ClustersChange:
    """The comparison of two runs whose clusters have nothing to do with each other."""
    now, before = (
        dict.fromkeys(name for name, _ in _column_positions(each)) for each in (run, previous)
    )
    return ClustersChange(
        previous_run_id=previous.id,
        previous_created=previous.created,
        previous_n_rows=previous.n_rows,
        previous_n_clusters=previous.n_clusters,
        changed=True,
        columns_added=[name for name in now if name not in before],
        columns_removed=[name for name in before if name not in now],
        previous_scaling=previous.scaling,
        matched_by=None,
        agreement=None,
        max_drift=None,
        clusters=[],
        new_clusters=[],
        gone_clusters=[],
    )


def _pair(new: Profile, old: Profile, overlap: _Overlap | None) -> _Pairs:
    """Pair clusters so that most rows keep the id that the previous model would give them.

    That also suits rings that share one centroid. Centroid distance breaks ties, and decides
    alone when the previous model cannot read these rows.
    """
    units = new.units()
    squares = np.stack([(((old.means - mean) / units) ** 2).sum(axis=1) for mean in new.means])
    cost = squares / (squares.sum() or 1.0)  # all of it together weighs no more than one row
    if overlap:
        cost = cost * _OUTLIER_WEIGHT - overlap.inside - _OUTLIER_WEIGHT * overlap.rows
    rows, partners = _cheapest(cost)
    shifts = np.abs(new.means[rows] - old.means[partners]) / units
    # A cluster that is far from its partner, and outside it, is another cluster.
    is_same = shifts.max(axis=1) <= _FAR
    is_same |= squares[rows, partners] < _squares_to_nearest(old.means / units)[partners] / 4
    if overlap:
        sampled = overlap.rows.sum(axis=1)[rows]
        is_same |= overlap.inside[rows, partners] > sampled / 2
        is_same &= overlap.rows[rows, partners] >= _LEAST_OVERLAP * sampled
    return _Pairs(rows, partners, shifts, is_same)


def _cheapest(cost: Floats) -> tuple[Array, Array]:
    """The cheapest one-to-one pairing of rows and columns."""
    favourites = cost.argmin(axis=1)
    if len(set(favourites)) == len(cost):  # the usual rerun, which is spared a slow import
        return np.arange(len(cost)), favourites
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(cost)
    return rows, columns


def _restricted(profile: Profile, keep: list[int]) -> Profile:
    """The profile in these columns, with the overall mean where a cluster has no value."""
    spread = None if profile.spread is None else profile.spread[keep]
    overall, means = np.nan_to_num(profile.overall[keep]), profile.means[:, keep]
    return Profile(np.where(np.isnan(means), overall, means), overall, spread)


def _squares_to_nearest(means: Floats) -> Floats:
    """Each mean's squared distance to the nearest other; 0 if there is none."""
    others = (np.sort(((means - mean) ** 2).sum(axis=1))[:2] for mean in means)
    return np.array([nearest[-1] for nearest in others])


def _overlap(previous: Run, run: Run, X: Floats, labels: Array) -> _Overlap | None:
    """Count the rows X, which are in the previous run's columns, unless its model refuses them."""
    try:
        if not (known := previous.predict(X) != NO_CLUSTER).any():
            return None
        view = previous.preprocessing
        old = previous.assign_features(view.transform(X[known]) if view else X[known])
    except InputError:  # such as values too large for the previous model
        return None
    overlap, inside = np.zeros((2, run.n_clusters, previous.n_clusters))
    cells = labels[known], np.searchsorted(previous.cluster_ids, old.cluster)
    np.add.at(overlap, cells, 1)
    np.add.at(inside, cells, ~old.outlier)
    return _Overlap(overlap, inside)
