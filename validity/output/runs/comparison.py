"""Give clusters the ids that they had in the previous run, and say what changed."""

from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.runs.prediction import NO_CLUSTER
from prefect_kscout.validity.output.runs.profile import LabelledSample, Profile

if TYPE_CHECKING:
    from prefect_kscout.validity.output.runs.run import Run

_FAR = 0.5  # standard deviations in one column
_OUTLIER_WEIGHT = 0.01  # in the pairing: a far row says little about the cluster that it falls to
_LEAST_OVERLAP = 0.1  # of a cluster's rows, for it to be its partner's successor
_LEAST_AGREEMENT = 0.8


def compare(
    previous: "Run", run: "Run", sample: LabelledSample | None, next_id: int | None
) -> tuple[Array, dict[str, Any]]:
    """Return an id for each of `run`'s clusters, which count from 0, and the comparison.

    Clusters are paired so that most rows keep the id that the previous model would give them,
    which also suits rings that share one centroid. Centroid distance breaks ties, and decides
    alone when the previous model cannot read these rows. A cluster with no partner gets an id
    from `next_id` up, which is None if `previous` is of another job.
    """
    now = {name: i for i, name in enumerate(run.columns)}
    before = {name: i for i, name in enumerate(previous.columns)}
    shared = [name for name in now if name in before]
    comparison: dict[str, Any] = {
        "previous_run_id": previous.id,
        "previous_created": previous.result["created"],
        "previous_n_rows": previous.result["n_rows"],
        "previous_n_clusters": previous.n_clusters,
        "changed": True,
        "columns_added": [name for name in now if name not in before],
        "columns_removed": [name for name in before if name not in now],
        "previous_scaling": previous.result["scaling"],
        "matched_by": None,
        "agreement": None,
        "max_drift": None,
        "clusters": [],
        "new_clusters": [],
        "gone_clusters": [],
    }
    if not shared:
        ids = np.arange(run.n_clusters) + (next_id or 0)
        replaced = {"new_clusters": ids.tolist(), "gone_clusters": previous.cluster_ids}
        return ids, comparison if next_id is None else comparison | replaced

    new, old = _on(run.profile, shared, now), _on(previous.profile, shared, before)
    units = new.units()
    squares = np.stack([(((old.means - mean) / units) ** 2).sum(axis=1) for mean in new.means])
    cost = squares / (squares.sum() or 1.0)  # all of it together weighs no more than one row
    counted = _overlap(previous, run, sample) if len(shared) == len(before) else None
    overlap, inside = counted or (None, np.zeros_like(cost))
    if overlap is not None:
        cost = cost * _OUTLIER_WEIGHT - inside - _OUTLIER_WEIGHT * overlap
    rows, partners = _pairs(cost)

    shifts = np.abs(new.means[rows] - old.means[partners]) / units
    is_far = shifts.max(axis=1) > _FAR
    other_source = previous.result.get("source") != run.result.get("source")
    if next_id is None and other_source and np.median(shifts.max(axis=1)) > _FAR:
        return np.arange(run.n_clusters), comparison  # other data under the same names
    # A cluster that is far from its partner, and outside it, is another cluster.
    is_same = ~is_far | (squares[rows, partners] < _gaps(old.means / units)[partners] / 4)
    if overlap is not None:
        sampled = overlap.sum(axis=1)[rows]
        is_same |= inside[rows, partners] > sampled / 2
        is_same &= overlap[rows, partners] >= _LEAST_OVERLAP * sampled
    rows, partners, shifts = rows[is_same], partners[is_same], shifts[is_same]

    old_ids = np.array(previous.cluster_ids)
    unused = count(max(next_id or 0, max(previous.cluster_ids) + 1))
    matched = dict(zip(rows.tolist(), old_ids[partners].tolist(), strict=True))
    ids = np.array([matched[i] if i in matched else next(unused) for i in range(run.n_clusters)])
    clusters = []
    for j, i, column in sorted(zip(partners, rows, shifts.argmax(axis=1), strict=True)):
        clusters.append(
            {
                "cluster": int(ids[i]),
                "drift": float(np.sqrt(squares[i, j])),
                "previous_size": previous.result["sizes"][j],
                "column": shared[column],
                "previous_mean": float(old.means[j, column]),
            }
        )
    agreement = None if overlap is None else float(overlap[rows, partners].sum() / overlap.sum())
    now_ids, ids_before = set(ids.tolist()), set(previous.cluster_ids)
    return ids, comparison | {
        "changed": now_ids != ids_before
        or (agreement is not None and agreement < _LEAST_AGREEMENT),
        "matched_by": "centroids" if overlap is None else "rows",
        "agreement": agreement,
        "max_drift": max((each["drift"] for each in clusters), default=None),
        "clusters": clusters,
        "new_clusters": sorted(now_ids - ids_before),
        "gone_clusters": sorted(ids_before - now_ids),
    }


def preprocessing_changes(comparison: dict[str, Any], scaling: str) -> list[str]:
    """A warning, if the run does not see its data as the previous one did."""
    changes = [
        f"columns {verb}: {listing(names)}"
        for verb in ("added", "removed")
        if (names := comparison[f"columns_{verb}"])
    ]
    if comparison["previous_scaling"] != scaling:
        changes.append(f"scaling went from {comparison['previous_scaling']} to {scaling}")
    warning = (
        f"preprocessing_changed: since the previous run, {'; '.join(changes)}. "
        "--columns and --scale hold them fixed."
    )
    return [warning] if changes else []


def _pairs(cost: Floats) -> tuple[Array, Array]:
    """The cheapest one-to-one pairing of rows and columns."""
    favourites = cost.argmin(axis=1)
    if len(set(favourites)) == len(cost):  # the usual rerun, which is spared a slow import
        return np.arange(len(cost)), favourites
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(cost)
    return rows, columns


def _on(profile: Profile, names: list[str], position: dict[str, int]) -> Profile:
    keep = [position[name] for name in names]
    spread = None if profile.spread is None else profile.spread[keep]
    overall, means = np.nan_to_num(profile.overall[keep]), profile.means[:, keep]
    return Profile(np.where(np.isnan(means), overall, means), overall, spread)


def _gaps(means: Floats) -> Floats:
    """Each mean's squared distance to the nearest other; 0 if there is none."""
    others = (np.sort(((means - mean) ** 2).sum(axis=1))[:2] for mean in means)
    return np.array([nearest[-1] for nearest in others])


def _overlap(
    previous: "Run", run: "Run", sample: LabelledSample | None
) -> tuple[Floats, Floats] | None:
    """How many sampled rows are in each new cluster and each previous one: all of them, and
    those that are no outliers there."""
    if sample is None or not len(sample.labels):
        return None
    position = {name: i for i, name in enumerate(run.columns)}
    X = sample.originals[:, [position[name] for name in previous.columns]]
    try:
        if not (known := previous.predict(X) != NO_CLUSTER).any():
            return None
        view = previous.preprocessing
        old = previous.assign_features(view.transform(X[known]) if view else X[known])
    except InputError:  # such as values too large for the previous model
        return None
    overlap, inside = np.zeros((2, run.n_clusters, previous.n_clusters))
    cells = sample.labels[known], np.searchsorted(previous.cluster_ids, old.cluster)
    np.add.at(overlap, cells, 1)
    np.add.at(inside, cells, ~old.outlier)
    return overlap, inside
