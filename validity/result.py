"""The answer of a selection."""

import math
import os
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.inputs import map_rows, matrix_rows, named_columns
from prefect_kscout.validity.core.packing import pack, unpack

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FORMAT_VERSION = 2


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """How many clusters there are, why, and which rows belong to them."""

    n_clusters: int
    algorithm: str
    rule: str
    centers: Floats  # (n_clusters, columns)
    sizes: Array  # rows per cluster
    picks: dict[str, int | None]  # each index's own choice, if it has one
    estimated_picks: list[str]  # the indices whose pick rests on estimates or bounds
    runner_up: int | None
    margin: float  # the lead over the runner-up, on the rule's own scale
    clarity: str  # "clear", "moderate" or "weak"
    levels: list[int]  # the counts that the data supports, coarse to fine, the answer among them
    explanation: str
    warnings: list[str]  # each is "code: sentence"
    table: list[dict[str, Any]]  # the rows of `scores`
    directions: dict[str, bool]  # whether higher is better, by index
    n_rows: int
    sample_rows: int  # the rows on which candidates were sought and the default rule judged
    columns: list[str] | None
    model: Model
    previous: str | None = None  # whether a job's previous clusters were "kept" or "replaced"
    timings: dict[str, float] = field(default_factory=dict)  # seconds by stage
    labels: Any = None  # (rows,): lazy for Dask input

    @cached_property
    def scores(self) -> "pd.DataFrame":
        """One row per candidate: every index, with its status and standard error."""
        import pandas as pd

        if self.table:
            return pd.DataFrame(self.table)
        names = ["algorithm", "c", "status", "inertia", *self.directions, "log_nni"]
        return pd.DataFrame(columns=names)

    def predict(self, X: Any) -> Any:
        """The cluster of each row of X: lazy for Dask input. Named columns may be in any order."""
        rows = matrix_rows(named_columns(X, self.columns))
        self.model.check_width(rows.n_columns)
        return map_rows(rows, self.model.predict)

    def plot(self) -> "Figure":
        """Draw every index against c, with its pick."""
        from prefect_kscout.validity.output.report import plot_curves

        return plot_curves(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a run folder, which `load_run` and `kscout predict` open."""
        from prefect_kscout.validity.output.runs import save_selection

        save_selection(self, os.fspath(path))

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON values: a score that is not finite is None."""
        left_out = ("table", "model", "labels", "centers", "sizes")
        values = {name: value for name, value in self._fields().items() if name not in left_out}
        arrays = {"sizes": self.sizes.tolist(), "centers": self.centers.tolist()}
        document = {"format_version": FORMAT_VERSION, **values, **arrays, "scores": self.table}
        return dict(strict_json(document))

    def to_bytes(self) -> bytes:
        """Everything but the labels."""
        return pack({**self._fields(), "model": self.model.to_parts(), "labels": None})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Selection":
        values = unpack(data)
        return cls(**{**values, "model": Model.from_parts(**values["model"])})

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __repr__(self) -> str:
        shown = ("n_clusters", "algorithm", "rule", "clarity", "runner_up", "picks", "warnings")
        return f"Selection({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def _repr_html_(self) -> str:
        from prefect_kscout.validity.output.report import selection_html

        return selection_html(self)


def strict_json(value: Any) -> Any:
    """`value` with None for infinities and NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
