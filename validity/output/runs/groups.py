"""A run with one selection for each value of a column."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core import cells
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.inputs import named_columns
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.describing.profile import Profile
from prefect_kscout.validity.output.predicting.distances import Assignment, Extent, assign
from prefect_kscout.validity.output.predicting.prediction import NO_CLUSTER
from prefect_kscout.validity.output.runs.group_names import GroupNames
from prefect_kscout.validity.output.runs.run import BaseRun, Run
from prefect_kscout.validity.record import (
    FORMAT_VERSION,
    GENERATOR,
    Context,
    GroupedRecord,
    GroupsChange,
    SkippedRecord,
    new_id,
    now,
)
from prefect_kscout.validity.result import strict_json

if TYPE_CHECKING:
    import pandas as pd

_CLARITIES = ("weak", "moderate", "clear")


class Skipped(NamedTuple):
    """A group that could not be clustered."""

    n_rows: int
    error: str

    @property
    def result(self) -> SkippedRecord:
        return SkippedRecord(n_clusters=None, n_rows=self.n_rows, error=self.error)


Outcome = Run | Skipped


@dataclass(frozen=True, eq=False, repr=False)
class GroupedRun(BaseRun):
    """`preprocessing` names the columns. Each of `groups` has its own scaling and model; a group
    that could not be clustered is only in the result's `groups`."""

    result: GroupedRecord
    preprocessing: Preprocessing
    groups: Mapping[str, Run]

    @property
    def by(self) -> str:
        return self.result["by"]

    @property
    def comparison(self) -> GroupsChange | None:
        return self.result["comparison"]

    @property
    def columns(self) -> list[str]:
        return self.preprocessing.columns

    @cached_property
    def profile(self) -> Profile:
        """A row of means for each group, and how much each column varies within the groups."""
        profiles = [run.profile for run in self.groups.values()]
        sizes = [run.n_rows for run in self.groups.values()]
        means, spread, varied = (
            np.stack([getattr(each, name) for each in profiles])
            for name in ("overall", "spread", "varied")
        )
        return Profile(means, *(np.average(each, 0, sizes) for each in (means, spread, varied)))

    @property
    def assign_features(self) -> Callable[[Array, pa.Array], Assignment]:
        """A function of rows and their groups, which gives NO_CLUSTER where there is no model."""
        models = {
            name: (run.preprocessing, run.model, run.extent) for name, run in self.groups.items()
        }
        return partial(_assign, models, self.group_names)

    @cached_property
    def group_names(self) -> GroupNames:
        return GroupNames(self.result["groups"])

    def predict(self, X: "pd.DataFrame | pa.Table") -> Array:
        """Each row's cluster within its group, for a pandas DataFrame or an Arrow table.

        It is -1 for a row that a run would leave out, or whose group has no model.
        """
        groups = cells.plain(cells.to_table(named_columns(X, [self.by])).column(0))
        clusters = np.full(len(groups), NO_CLUSTER, np.int32)
        for name, rows in _rows_by_group(groups).items():
            if run := self.groups.get(self.group_names.find(name)):
                clusters[rows] = run.predict(X.take(rows))
        return clusters

    def __repr__(self) -> str:
        return f"GroupedRun(id={self.id!r}, by={self.by!r}, groups={len(self.groups)})"


def _rows_by_group(groups: pa.Array) -> dict[str, Array]:
    """Return the ascending positions of each value, as text. Nulls are in no group."""
    encoded = pc.dictionary_encode(groups.cast(pa.string()))
    codes = encoded.indices.fill_null(-1).to_numpy()
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(len(encoded.dictionary)))
    return dict(zip(encoded.dictionary.to_pylist(), np.split(order, starts)[1:], strict=True))


def _assign(
    models: Mapping[str, tuple[Preprocessing | None, Model, Extent | None]],
    names: GroupNames,
    X: Array,
    groups: pa.Array,
) -> Assignment:
    clusters = np.full(len(X), NO_CLUSTER, np.int32)
    distance, margin = np.full((2, len(X)), np.nan, np.float32)
    for name, rows in _rows_by_group(groups).items():
        if found := models.get(names.find(name)):
            view, model, extent = found
            features = view.transform(X[rows]) if view else X[rows]
            clusters[rows], distance[rows], margin[rows] = assign(model, extent, features)
    return Assignment(clusters, distance, margin)


def build_grouped_run(
    outcomes: Mapping[str, Outcome],
    preprocessing: Preprocessing,
    context: Context,
    previous: GroupedRun | None,
    next_ids: Mapping[str, int],
) -> GroupedRun:
    """Join the groups' outcomes into one run."""
    runs = {name: each for name, each in outcomes.items() if isinstance(each, Run)}
    counts, settings = [run.n_clusters for run in runs.values()], context["settings"]
    result: GroupedRecord = {
        "generator": GENERATOR,
        "format_version": FORMAT_VERSION,
        "run_id": new_id(),
        "created": now(),
        **strict_json(context),  # type: ignore[typeddict-item]  # `files` comes later
        "by": str(settings["by"]),
        "n_groups": len(outcomes),
        "n_clusters": sum(counts),
        "algorithm": str(settings["algorithm"]),
        "rule": str(settings["rule"]),
        "clarity": min((run.result["clarity"] for run in runs.values()), key=_CLARITIES.index),
        "explanation": (
            f"Each group was clustered on its own: the fewest clusters are {min(counts)}, "
            f"and the most {max(counts)}."
        ),
        "warnings": [*context["warnings"], *_notices(runs, len(outcomes))],
        "held": [],
        "comparison": _comparison(previous, runs) if previous else None,
        "next_cluster_ids": {
            **next_ids,
            **{name: run.result["next_cluster_id"] for name, run in runs.items()},
        },
        "groups": {name: each.result for name, each in outcomes.items()},
    }
    return GroupedRun(result, preprocessing, runs)


def _notices(runs: Mapping[str, Run], n_groups: int) -> Iterator[Notice]:
    where = "`groups` in result.json gives the reasons."
    if n_skipped := n_groups - len(runs):
        yield Notice(
            "groups_skipped",
            f"{n_skipped:,} of {n_groups:,} groups could not be clustered, so their rows have no "
            f"cluster. {where}",
        )
    if n_held := sum(bool(run.held) for run in runs.values()):
        yield Notice(
            "groups_held",
            f"The input of {n_held:,} of {n_groups:,} groups looks broken, so they keep their "
            f"last good clusters. {where} If the input is right, run again with --force.",
        )


def _comparison(previous: GroupedRun, runs: Mapping[str, Run]) -> GroupsChange:
    changes = [(run.n_rows, run.comparison) for run in runs.values() if run.comparison]
    known = [(n, each["agreement"]) for n, each in changes if each["agreement"] is not None]
    names = {previous.group_names.find(name) for name in runs}
    n_changed = sum(each["changed"] for _, each in changes)
    return GroupsChange(
        previous_run_id=previous.id,
        previous_created=previous.created,
        previous_n_rows=previous.n_rows,
        previous_n_clusters=previous.n_clusters,
        changed=bool(n_changed) or names != previous.groups.keys(),
        agreement=sum(n * a for n, a in known) / sum(n for n, _ in known) if known else None,
        n_changed_groups=n_changed,
        n_new_groups=len(names - previous.groups.keys()),
        n_gone_groups=len(previous.groups.keys() - names),
    )
