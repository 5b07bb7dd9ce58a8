"""Make a run of a selection: profile its clusters, give them their ids, and name them."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Vector
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.describing.density import estimate_density
from prefect_kscout.validity.output.describing.names import Name, name_clusters
from prefect_kscout.validity.output.describing.profile import Profile
from prefect_kscout.validity.output.describing.profiling import LabelledSample, profile_clusters
from prefect_kscout.validity.output.predicting.distances import measure_spread
from prefect_kscout.validity.output.record import GENERATOR
from prefect_kscout.validity.output.runs.comparison import (
    Comparison,
    compare,
    preprocessing_changes,
)
from prefect_kscout.validity.output.runs.run import Run, stamp
from prefect_kscout.validity.result import Selection, Split, strict_json

_TIMELINE = 90  # runs
_RESIZED = 1.5  # the factor in a cluster's share of the rows that marks a split or a merger
_OUTLIER_HINT = " In the labels, the column `outlier` marks the rows far from their cluster."


@dask_owns_the_cores()
def build_run(
    selection: Selection,
    originals: Any = None,
    *,
    weights: Vector | None = None,
    preprocessing: Preprocessing | None = None,
    context: Mapping[str, Any] | None = None,
    previous: Run | None = None,
    next_id: int | None = None,
    pictured: bool = True,
) -> Run:
    """Describe the selection's clusters in one pass, and match their ids to `previous`.

    `originals` are the rows that were clustered, before `preprocessing`. `context` joins the
    result; its warnings and timings join the selection's. If `previous` is of the same job,
    `next_id` is the least id that the job has never used.
    """
    began = time.perf_counter()
    run = Run(_result(selection, preprocessing, context or {}), selection.model, preprocessing)
    sample = None
    if originals is None:
        profile = Profile.from_centers(run.centers, run.sizes)
    else:
        profile, sample, typical = profile_clusters(
            selection, preprocessing, originals, weights, run.readable_columns
        )
        run = replace(run, typical_positions=typical)
    run.result["profile"] = strict_json(profile.to_dict())
    ids = _matched_ids(run, previous, sample, next_id)
    run = _renumbered(run, ids)
    run.result["next_cluster_id"] = max(next_id or 0, max(run.cluster_ids) + 1)
    earlier = previous.timeline if previous and next_id is not None else []
    run.result["timeline"] = [*earlier, *run.timeline][-_TIMELINE:]
    if sample:
        run = _with_spread(run, sample.features, ids[sample.labels])
        run = _with_density(run, sample.features, ids[sample.labels]) if pictured else run
    name_run(run, previous)
    run.timings["describe"] = time.perf_counter() - began
    return run


def name_run(run: Run, previous: Run | None) -> None:
    """Put the clusters' names in the result. Those that `previous` also had may keep theirs."""
    earlier: dict[int, Name] = {}
    if previous and run.change and _described_columns(run) == _described_columns(previous):
        continued = _continued(run, run.change)
        named = zip(previous.cluster_ids, previous.saved_names, strict=False)
        earlier = {cluster: name for cluster, name in named if cluster in continued}
    names = name_clusters(run.summaries, run.cluster_ids, earlier, not run.has_vectors)
    run.result["names"] = [name.text for name in names]
    run.result["name_traits"] = strict_json([[t._asdict() for t in name.traits] for name in names])


def _continued(run: Run, change: Comparison) -> set[int]:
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


def _result(
    selection: Selection, preprocessing: Preprocessing | None, context: Mapping[str, Any]
) -> dict[str, Any]:
    result = {
        **GENERATOR,
        **selection.to_dict(),
        **stamp(),
        "scaling": preprocessing.scale if preprocessing else "none",
        **context,
        "columns": list(preprocessing.columns) if preprocessing else selection.columns,
        "categories": preprocessing.categories if preprocessing else {},
        "warnings": [*context.get("warnings", ()), *selection.warnings],
        "timings": {**context.get("timings", {}), **selection.timings},
        "cluster_ids": list(range(selection.n_clusters)),
        "comparison": None,
        "held": [],
    }
    return dict(strict_json(result))


def _matched_ids(
    run: Run, previous: Run | None, sample: LabelledSample | None, next_id: int | None
) -> Array:
    """Return an id for each of the run's clusters, and put any comparison in its result."""
    # With no previous run but ids in use, this is a group that has come back.
    ids = np.arange(run.n_clusters) + (next_id or 0)
    if previous:
        try:
            ids, change = compare(previous, run, sample, next_id)
            run.result["comparison"] = change
            run.result["warnings"] += preprocessing_changes(change, run.scaling)
        except Exception as error:  # an odd previous run must not stop every later one
            what = "Cluster ids were not matched to the previous run's"
            run.warn("comparison_failed", what, error)
    return ids


def _renumbered(run: Run, ids: Array) -> Run:
    """The run with cluster i called ids[i], and its lists in the order of those ids."""
    order = np.argsort(ids)
    reordered = {
        "cluster_ids": ids[order].tolist(),
        "sizes": run.sizes[order].tolist(),
        "centers": run.centers[order].tolist(),
        "profile": run.profile.of_clusters(order).to_dict(),
        "splits": [_reordered(split, order) for split in run.splits],
    }
    return replace(
        run,
        result=strict_json(run.result | reordered),
        model=run.model.renumbered(ids),
        typical_positions=[run.typical_positions[i] for i in order if run.typical_positions],
    )


def _reordered(split: Split, order: Array) -> Split:
    """The split, with the clusters of the chosen level in this order."""
    rows = np.array(split["rows"])
    rows = rows[order] if split["coarse"] == len(order) else rows
    rows = rows[:, order] if split["fine"] == len(order) else rows
    return {**split, "rows": rows.tolist()}


def _with_spread(run: Run, features: Array, clusters: Array) -> Run:
    run.result["warnings"] = [
        Notice(each.code, each.text + _OUTLIER_HINT * (each.code == "outliers"))
        for each in run.warnings
    ]
    return replace(run, spread=measure_spread(run.model, features, clusters, run.sizes))


def _with_density(run: Run, features: Array, clusters: Array) -> Run:
    try:
        X = to_working_space(features, run.model.origin, run.model.metric)
        return replace(run, density=estimate_density(X, clusters))
    except Exception as error:  # the result matters more than its picture
        run.warn("plot_failed", "The picture of the clusters could not be drawn", error)
        return run
