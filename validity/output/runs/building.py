"""Make a run of a selection: profile its clusters, give them their ids, and name them."""

import time
from dataclasses import replace

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, Vector
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.describing.density import estimate_density
from prefect_kscout.validity.output.describing.names import ClusterName, name_clusters
from prefect_kscout.validity.output.describing.profile import Profile
from prefect_kscout.validity.output.describing.profiling import LabelledSample, profile_clusters
from prefect_kscout.validity.output.predicting.distances import measure_extent
from prefect_kscout.validity.output.runs.comparison import compare, preprocessing_changes
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.record import (
    GENERATOR,
    ClustersChange,
    Context,
    RunRecord,
    Split,
    new_id,
    now,
)
from prefect_kscout.validity.result import Selection, strict_json

_TIMELINE = 90  # runs
_RESIZED = 1.5  # the factor in a cluster's share of the rows that marks a split or a merger
_OUTLIER_HINT = " In the labels, the column `outlier` marks the rows far from their cluster."


@dask_owns_the_cores()
def build_run(
    selection: Selection,
    originals: Matrix | None = None,
    *,
    weights: Vector | None = None,
    preprocessing: Preprocessing | None = None,
    context: Context | None = None,
    previous: Run | None = None,
    next_id: int | None = None,
    pictured: bool = True,
) -> Run:
    """Describe the selection's clusters in one pass, and match their ids to `previous`.

    `originals` are the rows that were clustered, before `preprocessing`. `context` joins the
    result; without one, the preprocessing's note and warnings do. If `previous` is of the same
    job, `next_id` is the least id that the job has never used.
    """
    began = time.perf_counter()
    run = Run(_record(selection, preprocessing, context), selection.model, preprocessing)
    sample = None
    if originals is not None:
        profile, sample, typical, reaches = profile_clusters(
            selection, preprocessing, originals, weights, run.readable_columns
        )
        run.result["profile"] = profile.to_dict()
        run = replace(run, typical_positions=typical)
    ids = _matched_ids(run, previous, sample, next_id)
    run = _renumbered(run, ids) if ids.tolist() != run.cluster_ids else run
    run.result["next_cluster_id"] = max(next_id or 0, max(run.cluster_ids) + 1)
    earlier = previous.timeline if previous and next_id is not None else []
    run.result["timeline"] = [*earlier, *run.timeline][-_TIMELINE:]
    if sample:
        clusters = ids[sample.labels]
        run = _with_extent(run, sample.features, clusters, reaches[np.argsort(ids)])
        run = _with_density(run, sample.features, clusters) if pictured else run
    name_run(run, previous)
    run.timings["describe"] = time.perf_counter() - began
    return run


def name_run(run: Run, previous: Run | None) -> None:
    """Put the clusters' names in the result. Those that `previous` also had may keep theirs."""
    earlier: dict[int, ClusterName] = {}
    if previous and run.comparison and _described_columns(run) == _described_columns(previous):
        continued = _continued(run, run.comparison)
        named = zip(previous.cluster_ids, previous.saved_names, strict=False)
        earlier = {cluster: name for cluster, name in named if cluster in continued}
    names = name_clusters(run.summaries, run.cluster_ids, earlier, not run.has_vectors)
    run.result["names"] = [name.text for name in names]
    run.result["name_traits"] = [[each.to_dict() for each in name.traits] for name in names]


def _continued(run: Run, change: ClustersChange) -> set[int]:
    """Return the ids of the clusters that both runs have, less those that were split or merged."""
    if run.n_clusters == change["previous_n_clusters"]:
        return {each["cluster"] for each in change["clusters"]}
    expected = run.sizes * change["previous_n_rows"] / run.n_rows
    sizes = dict(zip(run.cluster_ids, expected, strict=True))
    return {
        each["cluster"]
        for each in change["clusters"]
        if 1 / _RESIZED < each["previous_size"] / max(sizes[each["cluster"]], 1) < _RESIZED
    }


def _described_columns(run: Run) -> set[str]:
    return {each.column for each in run.described}


def _record(selection: Selection, view: Preprocessing | None, context: Context | None) -> RunRecord:
    """Return the record of clusters that count from 0, profiled by their centres alone."""
    found = selection.to_dict()
    given = strict_json(context) or Context(
        n_rows=selection.n_rows,
        columns=None,
        warnings=list(view.warnings) if view else [],
        timings={},
        scaling_note=view.note if view else "",
    )
    return {
        "generator": GENERATOR,
        **found,
        "run_id": new_id(),
        "created": now(),
        "scaling": view.scale if view else "none",
        **given,  # type: ignore[typeddict-item]  # the other optional keys come later
        "columns": list(view.columns) if view else found["columns"],
        "categories": {name: list(x) for name, x in view.categories.items()} if view else {},
        "warnings": [*given.get("warnings", ()), *found["warnings"]],
        "timings": {**given.get("timings", {}), **found["timings"]},
        "cluster_ids": list(range(selection.n_clusters)),
        "comparison": None,
        "held": [],
        "profile": Profile.from_centers(np.array(found["centers"]), selection.sizes).to_dict(),
    }


def _matched_ids(
    run: Run, previous: Run | None, sample: LabelledSample | None, next_id: int | None
) -> Array:
    """Return an id for each of the run's clusters, and put any comparison in its result."""
    # With no previous run but ids in use, this is a group that has come back.
    ids = np.arange(run.n_clusters) + (next_id or 0)
    if previous:
        try:
            ids, change = compare(previous, run, sample, next_id)
            run.result["comparison"] = strict_json(change)
            run.result["warnings"] += preprocessing_changes(change, run.scaling)
        except Exception as error:  # an odd previous run must not stop every later one
            what = "Cluster ids were not matched to the previous run's"
            run.warn("comparison_failed", what, error)
    return ids


def _renumbered(run: Run, ids: Array) -> Run:
    """The run with cluster i called ids[i], and its lists in the order of those ids."""
    order = np.argsort(ids)
    result: RunRecord = {
        **run.result,
        "cluster_ids": ids[order].tolist(),
        "sizes": run.sizes[order].tolist(),
        "centers": run.centers[order].tolist(),
        "profile": run.profile.of_clusters(order).to_dict(),
        "splits": [_reordered(split, order) for split in run.splits],
    }
    return replace(
        run,
        result=result,
        model=run.model.renumbered(ids),
        typical_positions=[run.typical_positions[i] for i in order if run.typical_positions],
    )


def _reordered(split: Split, order: Array) -> Split:
    """The split, with the clusters of the chosen level in this order."""
    rows = np.array(split["rows"])
    rows = rows[order] if split["coarse"] == len(order) else rows
    rows = rows[:, order] if split["fine"] == len(order) else rows
    return {**split, "rows": rows.tolist()}


def _with_extent(run: Run, features: Array, clusters: Array, reaches: Floats) -> Run:
    run.result["warnings"] = [
        Notice(each.code, each.text + _OUTLIER_HINT * (each.code == "outliers"))
        for each in run.warnings
    ]
    return replace(run, extent=measure_extent(run.model, features, clusters, run.sizes, reaches))


def _with_density(run: Run, features: Array, clusters: Array) -> Run:
    try:
        X = to_working_space(features, run.model.origin, run.model.metric)
        return replace(run, density=estimate_density(X, clusters))
    except Exception as error:  # the result matters more than its picture
        run.warn("plot_failed", "The picture of the clusters could not be drawn", error)
        return run
