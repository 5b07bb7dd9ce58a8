"""The answer of a selection."""

import math
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats, Matrix
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import Rows, map_rows, named_columns
from prefect_kscout.validity.core.sparse import Reduction
from prefect_kscout.validity.record import FORMAT_VERSION, CandidateRecord, SelectionRecord, Split
from prefect_kscout.validity.rule.verdict import Verdict
from prefect_kscout.validity.rule.wording import BOUNDARIES_MOVED
from prefect_kscout.validity.scoreboard import Scoreboard, Scored, ScoreRow

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_CHECKED_ROWS = 1_000

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Verdict):
    """How many clusters there are, why, and which rows belong to them."""

    rule: str
    chosen: Scored
    rows: list[ScoreRow]  # of `scores`
    scoreboard: Scoreboard
    picks: dict[str, int | None]  # each index's own choice, if it has one
    estimated_picks: list[str]  # the indices whose pick rests on estimates or bounds
    directions: dict[str, bool]  # whether higher is better, for "auto" and each index
    sample_rows: int  # the rows on which candidates were sought and the default rule judged
    timings: dict[str, float] = field(default_factory=dict)  # seconds by stage
    reduction: Reduction | None = None  # of a sparse matrix
    labels: Any = None  # (rows,): lazy for Dask input
    answer: "Selection | None" = None  # the rule's own, if this is another count
    source: Rows | None = None  # the features that were clustered, for `at`; never pickled

    @property
    def n_clusters(self) -> int:
        return self.chosen.candidate.c

    @property
    def algorithm(self) -> str:
        return self.chosen.candidate.algorithm

    @property
    def sizes(self) -> Array:
        """The number of rows in each cluster."""
        return self.chosen.sizes

    @property
    def centers(self) -> Floats:
        """K-means' centres or else the means, as (n_clusters, columns)."""
        centers: Floats = self.chosen.centers + self.scoreboard.origin
        return self.reduction.restore(centers) if self.reduction else centers

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @property
    def columns(self) -> list[str] | None:
        return self.scoreboard.columns

    @property
    def model(self) -> Model:
        board = self.scoreboard
        return Model(self.chosen.candidate, board.origin, board.metric, self.reduction)

    @property
    def table(self) -> list[dict[str, str | int | float]]:
        """The rows of `scores`, as plain values."""
        indices = [name for name in self.directions if name != "auto"]
        return [row.record(indices) for row in self.rows]

    @cached_property
    def scores(self) -> "pd.DataFrame":
        """One row per candidate: every index, with its status and standard error."""
        import pandas as pd

        names = ["algorithm", "c", "status", "inertia", *self.directions, "log_nni"]
        return pd.DataFrame(self.table) if self.rows else pd.DataFrame(columns=names)

    @property
    def splits(self) -> list[Split]:
        """For each two consecutive `levels`, how many rows each two of their clusters share."""
        found = []
        for coarse, fine in pairwise(self.levels):
            a, b = (self._best_at(c).sample_labels.astype(np.int64) for c in (coarse, fine))
            shared = np.bincount(a * fine + b, minlength=coarse * fine) * (self.n_rows / len(a))
            rows = np.rint(shared).astype(int).reshape(coarse, fine).tolist()
            found.append(Split(coarse=coarse, fine=fine, rows=rows, estimated=len(a) < self.n_rows))
        return found

    def at(self, c: int) -> "Selection":
        """Return the result at another count of `scores`, or at 1, with no refit.

        Its `labels` come from the X that was clustered. After pickling they are None.
        """
        if self.answer:
            return self.answer.at(c)
        chosen = self._best_at(c)
        if chosen is self.chosen:
            return self
        c = chosen.candidate.c
        is_level = c in self.levels
        other = replace(
            self,
            answer=self,
            chosen=chosen,
            explanation=f"{c} was asked for; the {self.rule} rule chose {self.n_clusters}.",
            clarity="weak",
            runner_up=self.n_clusters,
            margin=0.0,
            levels=self.levels if is_level else [c],
            natural=self.natural and 1 < c <= max(self.levels),
            previous=None,
            labels=None,
        ).noting_bonuses()
        if self.source is None:
            return other
        if not other._has_labels_of(self.source):
            self._check_source(self.source)
        return other.with_labels_of(self.source)

    def noting_bonuses(self) -> "Selection":
        """Return the result with a warning if, and only if, its boundaries were moved."""
        warnings = [each for each in self.warnings if each != BOUNDARIES_MOVED]
        if self.chosen.candidate.has_bonuses:
            return replace(self, natural=False, warnings=[*warnings, BOUNDARIES_MOVED])
        return replace(self, warnings=warnings)

    def with_labels_of(self, source: Rows) -> "Selection":
        """Return the result with the labels of `source`, the features that were clustered."""
        if self._has_labels_of(source):
            return replace(self, source=source, labels=self.chosen.sample_labels.astype(np.int32))
        return replace(self, source=source, labels=map_rows(source, self.model.predict))

    def predict(self, X: Matrix) -> Any:
        """The cluster of each row of X: lazy for Dask input. Named columns may be in any order."""
        return self.model.label(named_columns(X, self.columns))

    def plot(self) -> "Figure":
        """Draw every index against c, with its pick."""
        from prefect_kscout.validity.output.report import plot_curves

        return plot_curves(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a run folder, which `load_run` and `kscout predict` open."""
        from prefect_kscout.validity.output.storing import save_selection

        save_selection(self, os.fspath(path))

    def to_dict(self) -> SelectionRecord:
        """The result as strict JSON values: a score that is not finite is None.

        The `centers` of a reduced sparse matrix are given in the reduced columns.
        """
        return SelectionRecord(
            format_version=FORMAT_VERSION,
            n_clusters=self.n_clusters,
            algorithm=self.algorithm,
            rule=self.rule,
            picks=dict(self.picks),
            estimated_picks=list(self.estimated_picks),
            explanation=self.explanation,
            clarity=self.clarity,
            runner_up=self.runner_up,
            margin=strict_json(self.margin),
            levels=list(self.levels),
            natural=self.natural,
            warnings=list(self.warnings),
            previous=self.previous,
            splits=self.splits,
            directions=dict(self.directions),
            n_rows=self.n_rows,
            sample_rows=self.sample_rows,
            columns=self.columns and list(self.columns),
            timings=dict(self.timings),
            sizes=self.sizes.tolist(),
            centers=json_values(self.chosen.centers + self.scoreboard.origin),
            scores=cast(list[CandidateRecord], strict_json(self.table)),
        )

    def _best_at(self, c: int) -> Scored:
        if c in (1, self.n_clusters):
            return self.chosen if c == self.n_clusters else self.scoreboard.whole
        fitted = [(row.evidence, row.scored) for row in self.rows if row.c == c and row.scored]
        if not fitted:
            counts = sorted({1, *(row.c for row in self.rows if row.scored)})
            raise InputError(
                f"No clustering into {c!r} was fitted. Choose from {', '.join(map(str, counts))}, "
                "or select again with that count among `clusters`."
            )
        return max(fitted, key=lambda each: each[0])[1]

    def _has_labels_of(self, source: Rows) -> bool:
        """Whether the scoring sample was every row."""
        return not source.lazy and len(self.chosen.sample_labels) == len(source)

    def _check_source(self, source: Rows) -> None:
        """Refuse to label an array that was changed in place since it was clustered."""
        some = slice(None, None, len(source) // _CHECKED_ROWS + 1)
        if (
            not source.lazy
            and (self.model.predict(source.pieces[0][some]) != self.labels[some]).any()
        ):
            raise InputError("X has changed since it was clustered. Select again.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}

    def __repr__(self) -> str:
        shown = ("n_clusters", "algorithm", "rule", "clarity", "runner_up", "picks", "warnings")
        return f"Selection({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def _repr_html_(self) -> str:
        from prefect_kscout.validity.output.report import selection_html

        return selection_html(self)


def json_values(values: Array) -> Any:
    """Return an array as nested lists, with None for infinities and NaN, which JSON lacks."""
    if not (finite := np.isfinite(values)).all():
        values = values.astype(object)
        values[~finite] = None
    return values.tolist()


def strict_json(value: T) -> T:
    """Return a copy with lists for tuples, and None for infinities and NaN."""
    return cast(T, _strict(value))


def _strict(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return value
