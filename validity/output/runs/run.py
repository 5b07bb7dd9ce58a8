"""A finished run: the selection, what it says about the original columns, and its model."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.runs.comparison import compare, preprocessing_changes
from prefect_kscout.validity.output.runs.density import Density, estimate_density
from prefect_kscout.validity.output.runs.layout import GENERATOR
from prefect_kscout.validity.output.runs.prediction import predict
from prefect_kscout.validity.output.runs.profile import Glimpse, Profile, survey
from prefect_kscout.validity.output.runs.store import new_id
from prefect_kscout.validity.result import Selection, strict_json


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`result` is result.json. Its lists with an entry per cluster follow `cluster_ids`."""

    result: dict[str, Any]
    model: Model
    preprocessing: Preprocessing | None
    density: Density | None = None  # not saved, except as the report's picture
    figures: dict[str, bytes | None] = field(default_factory=dict)  # PNGs already drawn

    @property
    def id(self) -> str:
        return str(self.result["run_id"])

    @property
    def n_clusters(self) -> int:
        return int(self.result["n_clusters"])

    @property
    def cluster_ids(self) -> list[int]:
        return list(self.result["cluster_ids"])

    @property
    def columns(self) -> list[str]:
        """The original columns; an array's are named by their position."""
        return self.result["columns"] or [f"column {i}" for i in range(len(self.model.origin))]

    @property
    def warnings(self) -> list[str]:
        return list(self.result["warnings"])

    @property
    def comparison(self) -> dict[str, Any] | None:
        comparison: dict[str, Any] | None = self.result["comparison"]
        return comparison

    @cached_property
    def profile(self) -> Profile:
        return Profile.from_dict(self.result["profile"])

    @property
    def predict_features(self) -> Callable[[Array], Array]:
        """A function from preprocessed rows to cluster ids, light enough to send to workers."""
        return self.model.predict

    def predict(self, X: Any) -> Any:
        """The cluster of each row of X, which is in the original columns and units.

        It is -1 for a row that a run would leave out, such as one with a missing value.
        """
        return predict(self.model, self.preprocessing, X)

    def warn(self, code: str, what: str, error: Exception) -> None:
        """Note a failure that the result survives. Its text might quote data, so is only logged."""
        logging.getLogger(__name__).debug(what, exc_info=error)
        if (warning := f"{code}: {what} ({type(error).__name__}).") not in self.warnings:
            self.result["warnings"].append(warning)

    def __repr__(self) -> str:
        return f"Run(id={self.id!r}, n_clusters={self.n_clusters})"


@dask_owns_the_cores()
def build_run(
    selection: Selection,
    originals: Any = None,
    *,
    weights: Any = None,
    preprocessing: Preprocessing | None = None,
    context: Mapping[str, Any] | None = None,
    previous: Run | None = None,
) -> Run:
    """Describe the selection's clusters in one pass, and match their ids to `previous`.

    `originals` are the rows that were clustered, before `preprocessing`. `context` joins the
    result; its warnings and timings join the selection's.
    """
    began, context = time.perf_counter(), dict(context or {})
    glimpse = None
    if originals is None:
        profile = Profile.from_centers(selection.centers, selection.sizes)
    else:
        profile, glimpse = survey(selection.model, preprocessing, originals, weights)
    result = {
        **GENERATOR,
        **selection.to_dict(),
        "run_id": new_id(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "scaling": preprocessing.scale if preprocessing else "none",
        **context,
        "columns": list(preprocessing.columns) if preprocessing else selection.columns,
        "warnings": [*context.get("warnings", ()), *selection.warnings],
        "timings": {**context.get("timings", {}), **selection.timings},
        "cluster_ids": list(range(selection.n_clusters)),
        "profile": profile.to_dict(),
        "comparison": None,
    }
    run = Run(strict_json(result), selection.model, preprocessing)
    ids = np.arange(run.n_clusters)
    if previous:
        try:
            ids, comparison = compare(previous, run, glimpse)
            run.result["comparison"] = comparison
            run.result["warnings"] += preprocessing_changes(comparison, run.result["scaling"])
            run = _renumbered(run, ids)
        except Exception as error:  # an odd previous run must not stop every later one
            run.warn(
                "comparison_failed", "Cluster ids were not matched to the previous run's", error
            )
    run = _with_density(run, glimpse, ids) if glimpse else run
    run.result["timings"]["describe"] = time.perf_counter() - began
    return run


def _renumbered(run: Run, ids: Array) -> Run:
    order = np.argsort(ids)
    listed = {key: [run.result[key][i] for i in order] for key in ("sizes", "centers")}
    profile = replace(run.profile, means=run.profile.means[order]).to_dict()
    result = {**run.result, **listed, "profile": profile, "cluster_ids": ids[order].tolist()}
    return replace(run, result=strict_json(result), model=run.model.renumbered(ids))


def _with_density(run: Run, glimpse: Glimpse, ids: Array) -> Run:
    try:
        X = to_working_space(glimpse.features, run.model.origin, run.model.metric)
        return replace(run, density=estimate_density(X, ids[glimpse.labels]))
    except Exception as error:  # the result matters more than its picture
        run.warn("plot_failed", "The picture of the clusters could not be drawn", error)
        return run
