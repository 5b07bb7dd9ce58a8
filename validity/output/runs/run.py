"""A finished run: the selection, what it says about the original columns, and its model."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.runs.comparison import compare, preprocessing_changes
from prefect_kscout.validity.output.runs.density import Density, estimate_density
from prefect_kscout.validity.output.runs.distances import Assignment, Spread, assign, measure_spread
from prefect_kscout.validity.output.runs.layout import GENERATOR
from prefect_kscout.validity.output.runs.names import Name, name_clusters, public_names
from prefect_kscout.validity.output.runs.prediction import predict
from prefect_kscout.validity.output.runs.profile import LabelledSample, Profile, profile_clusters
from prefect_kscout.validity.output.runs.store import new_id
from prefect_kscout.validity.output.runs.summaries import (
    Shares,
    Summary,
    from_json,
    readable_columns,
    summarise_features,
)
from prefect_kscout.validity.output.runs.traits import Trait
from prefect_kscout.validity.result import Selection, strict_json

if TYPE_CHECKING:
    from prefect_kscout.validity.output.report.document import Drawing

# The mean of fewer rows comes close to showing them, so it is kept from the Prefect server.
FEWEST_ROWS = 5
_TIMELINE = 90  # runs
_OUTLIER_HINT = " In the labels, the column `outlier` marks the rows far from their cluster."


class Split(TypedDict):
    """How the clusters of one level divide among those of the next."""

    coarse: int
    fine: int
    rows: list[list[int]]  # (coarse, fine)


class Record:
    """What every kind of run reads from its result.json."""

    result: dict[str, Any]

    @property
    def id(self) -> str:
        return str(self.result["run_id"])

    @property
    def n_clusters(self) -> int:
        return int(self.result["n_clusters"])

    @property
    def warnings(self) -> list[str]:
        return list(self.result["warnings"])

    @property
    def comparison(self) -> dict[str, Any] | None:
        comparison: dict[str, Any] | None = self.result["comparison"]
        return comparison

    @property
    def held(self) -> list[str]:
        """Why the run is not to become current; empty if it is."""
        return list(self.result.get("held", ()))

    def warn(self, code: str, what: str, error: Exception) -> None:
        """Note a failure that the result survives. Its text might quote data, so is only logged."""
        logging.getLogger(__name__).debug(what, exc_info=error)
        if (warning := f"{code}: {what} ({type(error).__name__}).") not in self.warnings:
            self.result["warnings"].append(warning)


@dataclass(frozen=True, eq=False, repr=False)
class Run(Record):
    """`result` is result.json. Its lists with an entry per cluster follow `cluster_ids`."""

    result: dict[str, Any]
    model: Model
    preprocessing: Preprocessing | None
    spread: Spread | None = None  # known if the training rows were at hand
    density: Density | None = None  # not saved, except as the report's picture
    figures: dict[str, "Drawing | None"] = field(default_factory=dict)  # those already drawn

    @property
    def cluster_ids(self) -> list[int]:
        return list(self.result["cluster_ids"])

    @property
    def columns(self) -> list[str]:
        """The original columns; an array's are named by their position."""
        return self.result["columns"] or _positions(self.model)

    @cached_property
    def profile(self) -> Profile:
        return Profile.from_dict(self.result["profile"])

    @property
    def sizes(self) -> Array:
        return np.array(self.result["sizes"])

    @property
    def names(self) -> list[str]:
        """A short, distinct name for each cluster. It may hold cell values."""
        return [name.text for name in self._names()]

    @property
    def public_names(self) -> list[str]:
        """The names as the Prefect server may see them: made of column names alone."""
        return public_names(self._names(), self.cluster_ids, list(self.sizes < FEWEST_ROWS))

    @property
    def saved_names(self) -> list[Name]:
        """The names in the result: none in a folder from before there were names."""
        saved = zip(self.result.get("names", ()), self.result.get("name_traits", ()), strict=False)
        return [Name(text, [Trait(**each) for each in traits]) for text, traits in saved]

    def _names(self) -> list[Name]:
        return self.saved_names or name_clusters(
            self.summaries, self.cluster_ids, {}, not self.has_vectors
        )

    @property
    def typical_rows(self) -> list[list[dict[str, Any]]]:
        """For each cluster, the identifiers of the rows nearest its centre, if they were sought."""
        return list(self.result.get("typical_rows", ()))

    @property
    def splits(self) -> list[Split]:
        return list(self.result.get("splits", ()))

    @property
    def described(self) -> list[Summary]:
        """The summaries of the `--describe` columns."""
        return [from_json(each) for each in self.result.get("described", ())]

    @property
    def summaries(self) -> list[Summary]:
        """A summary of each feature that is not part of a vector, and of each described column."""
        features = {each.column for each in self.feature_summaries}
        return [*self.feature_summaries, *(x for x in self.described if x.column not in features)]

    @cached_property
    def feature_summaries(self) -> list[Summary]:
        return summarise_features(self.profile, self.columns, self.preprocessing)

    @property
    def has_vectors(self) -> bool:
        """Whether some features are parts of a vector, such as an embedding."""
        widths = (len(x.values) if isinstance(x, Shares) else 1 for x in self.feature_summaries)
        return sum(widths) < len(self.columns)

    @property
    def predict_features(self) -> Callable[[Array], Array]:
        """A function from preprocessed rows to cluster ids, light enough to send to workers."""
        return self.model.predict

    @property
    def assign_features(self) -> Callable[[Array], Assignment]:
        """Like `predict_features`, with each row's distance and margin."""
        return partial(assign, self.model, self.spread)

    def predict(self, X: Any) -> Any:
        """The cluster of each row of X, which is in the original columns and units.

        It is -1 for a row that a run would leave out, such as one with a missing value.
        """
        return predict(self.model, self.preprocessing, X)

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
    next_id: int | None = None,
    pictured: bool = True,
) -> Run:
    """Describe the selection's clusters in one pass, and match their ids to `previous`.

    `originals` are the rows that were clustered, before `preprocessing`. `context` joins the
    result; its warnings and timings join the selection's. If `previous` is of the same job,
    `next_id` is the least id that the job has never used.
    """
    began, context = time.perf_counter(), dict(context or {})
    columns = list(preprocessing.columns) if preprocessing else selection.columns
    sample = None
    if originals is None:
        profile = Profile.from_centers(selection.centers, selection.sizes)
    else:
        ranked = readable_columns(columns or _positions(selection.model), preprocessing)
        profile, sample = profile_clusters(
            selection.model, preprocessing, originals, weights, ranked
        )
    result = {
        **GENERATOR,
        **selection.to_dict(),
        **stamp(),
        "scaling": preprocessing.scale if preprocessing else "none",
        **context,
        "columns": columns,
        "warnings": [*context.get("warnings", ()), *selection.warnings],
        "timings": {**context.get("timings", {}), **selection.timings},
        "cluster_ids": list(range(selection.n_clusters)),
        "profile": profile.to_dict(),
        "comparison": None,
        "held": [],
    }
    run = Run(strict_json(result), selection.model, preprocessing)
    ids = np.arange(run.n_clusters)
    if next_id and not previous:  # a group that has come back
        run = _renumbered(run, ids := ids + next_id)
    if previous:
        try:
            ids, comparison = compare(previous, run, sample, next_id)
            run.result["comparison"] = comparison
            run.result["warnings"] += preprocessing_changes(comparison, run.result["scaling"])
            run = _renumbered(run, ids)
        except Exception as error:  # an odd previous run must not stop every later one
            run.warn(
                "comparison_failed", "Cluster ids were not matched to the previous run's", error
            )
    run.result["next_cluster_id"] = max(next_id or 0, max(run.cluster_ids) + 1)
    earlier = _timeline(previous) if previous and next_id is not None else []
    run.result["timeline"] = [*earlier, *_timeline(run)][-_TIMELINE:]
    if sample:
        sizes = np.array(run.result["sizes"])
        spread = measure_spread(run.model, sample.features, ids[sample.labels], sizes)
        run = replace(run, spread=spread)
        run.result["warnings"] = [
            each + _OUTLIER_HINT * each.startswith("outliers: ") for each in run.warnings
        ]
        run = _with_density(run, sample, ids) if pictured else run
    name_run(run, previous)
    run.result["timings"]["describe"] = time.perf_counter() - began
    return run


def name_run(run: Run, previous: Run | None) -> None:
    """Put the clusters' names in the result. Those that `previous` also had may keep theirs."""
    earlier: dict[int, Name] = {}
    described = [[each.column for each in r.described] for r in (run, previous) if r]
    if previous and run.comparison and described[0] == described[1]:
        continued = {each["cluster"] for each in run.comparison["clusters"]}
        named = zip(previous.cluster_ids, previous.saved_names, strict=False)
        earlier = {cluster: name for cluster, name in named if cluster in continued}
    names = name_clusters(run.summaries, run.cluster_ids, earlier, not run.has_vectors)
    run.result["names"] = [name.text for name in names]
    run.result["name_traits"] = strict_json([[t._asdict() for t in name.traits] for name in names])


def _positions(model: Model) -> list[str]:
    return [f"column {i}" for i in range(len(model.origin))]


def stamp() -> dict[str, str]:
    """Return a new run's id and time. The time orders the runs of one second."""
    return {"run_id": new_id(), "created": datetime.now(UTC).isoformat(timespec="milliseconds")}


def _timeline(run: Run) -> list[dict[str, Any]]:
    """The job's clusters at each run up to this one, or this one's alone if none are recorded."""
    point = {key: run.result[key] for key in ("run_id", "created", "cluster_ids", "sizes")}
    return list(run.result.get("timeline", [point]))


def _renumbered(run: Run, ids: Array) -> Run:
    order = np.argsort(ids)
    listed = {key: [run.result[key][i] for i in order] for key in ("sizes", "centers")}
    profile = run.profile.of_clusters(order).to_dict()
    listed["splits"] = [_reordered(split, order) for split in run.splits]
    result = {**run.result, **listed, "profile": profile, "cluster_ids": ids[order].tolist()}
    return replace(run, result=strict_json(result), model=run.model.renumbered(ids))


def _reordered(split: Split, order: Array) -> Split:
    """The split, with the clusters of the chosen level in this order."""
    rows = np.array(split["rows"])
    rows = rows[order] if split["coarse"] == len(order) else rows
    rows = rows[:, order] if split["fine"] == len(order) else rows
    return {**split, "rows": rows.tolist()}


def _with_density(run: Run, sample: LabelledSample, ids: Array) -> Run:
    try:
        X = to_working_space(sample.features, run.model.origin, run.model.metric)
        return replace(run, density=estimate_density(X, ids[sample.labels]))
    except Exception as error:  # the result matters more than its picture
        run.warn("plot_failed", "The picture of the clusters could not be drawn", error)
        return run
