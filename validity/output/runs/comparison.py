"""Give clusters the ids that they had in the previous run, and say what changed."""

from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.runs.prediction import NO_CLUSTER
from prefect_kscout.validity.output.runs.profile import Glimpse, Profile

if TYPE_CHECKING:
    from prefect_kscout.validity.output.runs.run import Run

_FAR = 0.5  # standard deviations in one column


def compare(previous: "Run", run: "Run", glimpse: Glimpse | None) -> tuple[Array, dict[str, Any]]:
    """Return an id for each of `run`'s clusters, which count from 0, and the comparison.

    Clusters are paired so that most rows keep the id that the previous model would give them,
    which also suits rings that share one centroid. Centroid distance breaks ties, and decides
    alone when the previous model cannot read these rows.
    """
    now = {name: i for i, name in enumerate(run.columns)}
    before = {name: i for i, name in enumerate(previous.columns)}
    shared = [name for name in now if name in before]
    comparison: dict[str, Any] = {
        "previous_run_id": previous.id,
        "previous_created": previous.result["created"],
        "previous_n_rows": previous.result["n_rows"],
        "previous_n_clusters": previous.n_clusters,
        "changed": previous.n_clusters != run.n_clusters,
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
    unmatched = np.arange(run.n_clusters), comparison
    if not shared:
        return unmatched

    new, old = _on(run.profile, shared, now), _on(previous.profile, shared, before)
    units = new.units()
    squares = np.stack([(((old.means - mean) / units) ** 2).sum(axis=1) for mean in new.means])
    cost = squares / (squares.sum() or 1.0)  # all of it together weighs no more than one row
    overlap = _overlap(previous, run, glimpse) if len(shared) == len(before) else None
    rows, partners = _pairs(cost if overlap is None else cost - overlap)

    old_ids = np.array(previous.cluster_ids)
    unused = (i for i in count() if i not in previous.cluster_ids)
    matched = dict(zip(rows.tolist(), old_ids[partners].tolist(), strict=True))
    ids = [matched[i] if i in matched else next(unused) for i in range(run.n_clusters)]
    shifts = np.abs(new.means[rows] - old.means[partners]) / units
    other_source = previous.result.get("source") != run.result.get("source")
    if other_source and max(ids) >= len(ids) and np.median(shifts.max(axis=1)) > _FAR:
        return unmatched  # other data under the same names: gaps in the ids would serve nobody
    clusters = []
    for j, i, column in sorted(zip(partners, rows, shifts.argmax(axis=1), strict=True)):
        clusters.append(
            {
                "cluster": ids[i],
                "drift": float(np.sqrt(squares[i, j])),
                "previous_size": previous.result["sizes"][j],
                "column": shared[column],
                "previous_mean": float(old.means[j, column]),
            }
        )
    return np.array(ids), comparison | {
        "matched_by": "centroids" if overlap is None else "rows",
        "agreement": None
        if overlap is None
        else float(overlap[rows, partners].sum() / overlap.sum()),
        "max_drift": max(each["drift"] for each in clusters),
        "clusters": clusters,
        "new_clusters": sorted(set(ids) - set(previous.cluster_ids)),
        "gone_clusters": sorted(set(previous.cluster_ids) - set(ids)),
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
    return Profile(profile.means[:, keep], profile.overall[keep], spread)


def _overlap(previous: "Run", run: "Run", glimpse: Glimpse | None) -> Floats | None:
    """How many sampled rows are in each new cluster and each previous one."""
    if glimpse is None or not len(glimpse.labels):
        return None
    position = {name: i for i, name in enumerate(run.columns)}
    try:
        old = previous.predict(glimpse.originals[:, [position[n] for n in previous.columns]])
    except InputError:  # such as values too large for the previous model
        return None
    if not (known := old != NO_CLUSTER).any():
        return None
    overlap = np.zeros((run.n_clusters, previous.n_clusters))
    partners = np.searchsorted(previous.cluster_ids, old[known])
    np.add.at(overlap, (glimpse.labels[known], partners), 1)
    return overlap
