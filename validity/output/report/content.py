"""A result's JSON as typed values, since saved runs and flows give only JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self, get_args

from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.indices.base import Score, Status

Json = Mapping[str, Any]


class CandidateScores(NamedTuple):
    algorithm: str
    c: int
    is_feasible: bool
    scores: Mapping[str, Score]  # for each index, "auto" and "inertia"


@dataclass(frozen=True, kw_only=True)
class _Parsed:
    """Takes each field from the JSON key of its name."""

    warnings: Sequence[Notice] = ()

    @classmethod
    def of(cls, result: Json) -> Self:
        return cls(**cls._values(result))

    @classmethod
    def _values(cls, result: Json) -> dict[str, Any]:
        values = {each.name: result[each.name] for each in fields(cls) if each.name in result}
        return values | {"warnings": [Notice.parse(each) for each in result.get("warnings", ())]}


@dataclass(frozen=True, kw_only=True)
class Context(_Parsed):
    """What any command says about its input, and its warnings."""

    source: str | None = None
    created: str | None = None
    n_rows: int = 0
    sample_rows: int | None = None
    columns: Sequence[str] | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)
    scaling_note: str = ""


@dataclass(frozen=True, kw_only=True)
class Answer(Context):
    """The count, and the evidence for it. docs/outputs.md explains the fields."""

    n_clusters: int
    algorithm: str
    rule: str
    clarity: str
    explanation: str
    runner_up: int | None
    picks: Mapping[str, int | None]
    estimated_picks: Sequence[str]
    directions: Mapping[str, bool]
    candidates: Sequence[CandidateScores]
    natural: bool | None = None  # None in an old folder
    cluster_ids: Sequence[int] = ()
    sizes: Sequence[int] = ()
    names: Sequence[str] = ()

    @classmethod
    def _values(cls, result: Json) -> dict[str, Any]:
        names = [*result["directions"], "inertia"]
        candidates = [
            CandidateScores(
                row["algorithm"],
                row["c"],
                row["status"] == "ok",
                {name: _score_in(row, name) for name in names},
            )
            for row in result["scores"]
        ]
        return super()._values(result) | {"candidates": candidates}

    def is_winner(self, candidate: CandidateScores) -> bool:
        return (candidate.algorithm, candidate.c) == (self.algorithm, self.n_clusters)


@dataclass(frozen=True, kw_only=True)
class Group(_Parsed):
    """One group of a run with `by`. If it has an `error`, only its rows are known."""

    n_rows: int
    n_clusters: int | None
    error: str = ""
    clarity: str = ""
    algorithm: str = ""
    agreement: float | None = None
    cluster_ids: Sequence[int] = ()
    names: Sequence[str] = ()

    @classmethod
    def _values(cls, result: Json) -> dict[str, Any]:
        agreement = (result.get("comparison") or {}).get("agreement")
        return super()._values(result) | {"agreement": agreement}


@dataclass(frozen=True, kw_only=True)
class GroupedAnswer(Context):
    by: str
    explanation: str
    groups: Mapping[str, Group]
    changes: Mapping[str, int]  # the changed, new and gone groups; empty with no previous run

    @classmethod
    def _values(cls, result: Json) -> dict[str, Any]:
        change = result["comparison"]
        return super()._values(result) | {
            "groups": {name: Group.of(each) for name, each in result["groups"].items()},
            "changes": {x: change[f"n_{x}_groups"] for x in ("changed", "new", "gone") if change},
        }


@dataclass(frozen=True, kw_only=True)
class HistoryRow(_Parsed):
    """A run that an output folder keeps."""

    run_id: str
    job: str | None
    n_clusters: int
    n_rows: int
    clarity: str
    agreement: float | None
    status: str
    held: Sequence[str]


def read_score(value: float | None, status: str, error: float | None, log: float | None) -> Score:
    """Return the score that JSON holds as these values, where what is not finite is None."""
    words = status.partition(":")[0].split(", ")  # "overflow, lower_bound", "undefined: why"
    kind: Status = next((each for each in get_args(Status) if each in words), "exact")
    if value is None and "overflow" not in words:
        return Score(math.nan, "undefined")
    return Score(math.inf if value is None else value, kind, error, log=log)


def _score_in(row: Json, name: str) -> Score:
    status = row.get(f"{name}_status", "exact")
    return read_score(row[name], status, row.get(f"{name}_se"), row.get(f"log_{name}"))
