"""The parts of a report about the choice: the answer, the indices and their values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from prefect_kscout.validity.output.formatting import counted, number
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.wording import (
    algorithm_title,
    index_meaning,
    index_title,
)
from prefect_kscout.validity.result import strict_json

if TYPE_CHECKING:
    from prefect_kscout.validity.indices.base import Score

Result = Mapping[str, Any]

_KINDS: dict[bool | None, str] = {True: "Natural clusters", False: "Cuts of one blob"}
_SIGNS = {"estimate": "\u2248 ", "lower_bound": "\u2265 ", "upper_bound": "\u2264 "}
# These say how the run was done. Any other warning bears on the answer, and goes beside it.
_ROUTINE = (
    *("estimated", "infeasible", "neighbors_cut", "no_header", "outliers", "range_cut"),
    *("rows_dropped", "scaled", "weights_ignored"),
)


def headline(result: Result) -> str:
    return (
        "No clusters: one group"
        if result["n_clusters"] == 1
        else f"{result['n_clusters']} clusters"
    )


def warnings(result: Result, routine: bool) -> list[str]:
    """The warnings of one kind, with their codes as words."""
    parts = (each.partition(": ") for each in result.get("warnings", ()))
    return [
        code.replace("_", " ").capitalize() + colon + text
        for code, colon, text in parts
        if (code in _ROUTINE) == routine
    ]


def answer(result: Result, subtitle: str) -> Iterator[doc.Block]:
    picks = [pick for name, pick in result["picks"].items() if name != "auto" and pick]
    facts = {
        "Kind": _KINDS.get(result.get("natural"), ""),
        "Clarity": result["clarity"].capitalize(),
        "Runner-up": counted(result["runner_up"], "cluster") if result["runner_up"] else "None",
        "Indices that agree": f"{picks.count(result['n_clusters'])} of {len(picks)}",
        "Algorithm": algorithm_title(result["algorithm"]),
        "Decided by": index_title(result["rule"]),
    }
    if result["n_clusters"] == 1:  # no index can answer 1
        del facts["Kind"], facts["Indices that agree"]
    yield doc.Title(headline(result), subtitle)
    yield doc.Paragraph(result["explanation"])
    yield doc.Facts({name: value for name, value in facts.items() if value})


def alerts(result: Result) -> Iterator[doc.Block]:
    if sentences := warnings(result, routine=False):
        yield doc.Bullets(sentences, alert=True)


def evidence(result: Result, curves: doc.Drawing | None) -> Iterator[doc.Block]:
    if not result["scores"]:
        return
    yield doc.Heading("What each index says")
    if result["n_clusters"] == 1:
        yield doc.Paragraph(
            "Only the default rule can answer 1; every other index must pick a split."
        )
    if curves:
        yield doc.Picture(curves, "Each index against the number of clusters")
    rows: list[list[str | doc.Cell]] = []
    for name, pick in result["picks"].items():
        text = "none" if pick is None else str(pick)
        note = " (from estimates)" if name in result["estimated_picks"] else ""
        chosen = doc.Cell(text + note, strong=pick == result["n_clusters"])
        rows.append([index_title(name), chosen, index_meaning(name)])
    yield doc.Table(["Index", "Its pick", "What it measures"], rows, "lll", "Each index's pick")
    yield all_scores(result)


def all_scores(result: Result) -> doc.Table:
    names = [*result["directions"], "inertia"]
    rows = []
    for row in result["scores"]:
        texts = [_score(row, name) for name in names]
        if row["status"] != "ok":
            texts = ["infeasible", *[""] * (len(names) - 1)]
        chosen = (row["algorithm"], row["c"]) == (result["algorithm"], result["n_clusters"])
        texts = [algorithm_title(row["algorithm"]), str(row["c"]), *texts]
        rows.append([doc.Cell(text, strong=chosen) for text in texts])
    header = ["Algorithm", "c", *map(index_title, names)]
    return doc.Table(header, rows, "l" + "r" * (len(header) - 1), "Every score")


def _score(row: Result, name: str) -> str:
    status = row.get(f"{name}_status", "exact")
    return _value(row[name], status, row.get(f"{name}_se"), row.get(f"log_{name}"))


def _value(value: float | None, status: str, error: float | None, log: float | None) -> str:
    sign = _SIGNS.get(status.removeprefix("overflow, "), "")
    if value is not None:
        return sign + number(value, 4) + (f" \u00b1 {number(error, 2)}" if error else "")
    if log is not None:
        return f"{sign}exp({number(log, 4)})"
    return f"{sign}infinite" if status.startswith("overflow") else "undefined"


def scores_rows(scores: Mapping[str, "Score"]) -> list[dict[str, Any]]:
    """A row of strict JSON values for each index."""
    return [
        strict_json(
            {
                "index": name,
                "value": float(score.value),
                "status": "overflow"
                if math.isinf(score.value) and score.status == "exact"
                else score.status,
                "standard_error": None if score.error is None else float(score.error),
                "log": None if score.log is None else float(score.log),
                "reason": score.reason,
            }
        )
        for name, score in scores.items()
    ]


def scored_labels(indices: Sequence[Result], subtitle: str) -> tuple[doc.Title, doc.Table]:
    """The indices of a clustering that was made elsewhere, from their `scores_rows`."""
    rows = [
        [
            index_title(row["index"]),
            _value(row["value"], row["status"], row["standard_error"], row["log"]),
            row["reason"] or row["status"].replace("_", " "),
            index_meaning(row["index"]),
        ]
        for row in indices
    ]
    header = ["Index", "Value", "Status", "What it measures"]
    return doc.Title("Cluster validity scores", subtitle), doc.Table(header, rows, "lrll")


def candidate_rows(result: Result) -> list[dict[str, Any]]:
    """Every index for every candidate, rounded for a table artifact, with the winner marked."""
    winner = result["algorithm"], result["n_clusters"]
    return [
        {"chosen": (row["algorithm"], row["c"]) == winner}
        | {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in row.items()}
        for row in result["scores"]
    ]
