"""A record's scores as values again, from the strings and nulls in which JSON holds them."""

import math
from collections.abc import Mapping
from typing import NamedTuple, get_args

from prefect_kscout.validity.indices.base import Score, Status
from prefect_kscout.validity.record import CandidateRecord, SelectionRecord


class CandidateScores(NamedTuple):
    algorithm: str
    c: int
    is_feasible: bool
    is_chosen: bool
    scores: Mapping[str, Score]  # for each index, "auto" and "inertia"


def candidates_of(answer: SelectionRecord) -> list[CandidateScores]:
    """Return the rows of the record's `scores`."""
    names, chosen = [*answer["directions"], "inertia"], (answer["algorithm"], answer["n_clusters"])
    return [
        CandidateScores(
            algorithm=str(row["algorithm"]),
            c=int(row["c"] or 0),
            is_feasible=row["status"] == "ok",
            is_chosen=(row["algorithm"], row["c"]) == chosen,
            scores={name: _score_in(row, name) for name in names},
        )
        for row in answer["scores"]
    ]


def read_score(value: float | None, status: str, error: float | None, log: float | None) -> Score:
    """Return the score that JSON holds as these values, where what is not finite is None."""
    words = status.partition(":")[0].split(", ")  # "overflow, lower_bound", "undefined: why"
    kind: Status = next((each for each in get_args(Status) if each in words), "exact")
    if value is None and "overflow" not in words:
        return Score(math.nan, "undefined")
    return Score(math.inf if value is None else value, kind, error, log=log)


def _score_in(row: CandidateRecord, name: str) -> Score:
    cells = (row.get(key) for key in (name, f"{name}_se", f"log_{name}"))
    value, error, log = (None if each is None else float(each) for each in cells)
    return read_score(value, str(row.get(f"{name}_status", "exact")), error, log)
