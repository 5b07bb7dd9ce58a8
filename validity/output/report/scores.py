"""The parts of a report about the choice: the answer, the indices and their values."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output.formatting import counted, number
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.content import Answer, Context, Json, read_score
from prefect_kscout.validity.output.report.context import subtitle
from prefect_kscout.validity.output.report.wording import (
    algorithm_title,
    index_meaning,
    index_title,
)
from prefect_kscout.validity.result import strict_json

_SIGNS = {"estimate": "\u2248 ", "lower_bound": "\u2265 ", "upper_bound": "\u2264 "}
_DIGITS = 4


def headline(n_clusters: int) -> str:
    return "No clusters: one group" if n_clusters == 1 else f"{n_clusters} clusters"


def opening(answer: Answer) -> Iterator[doc.Block]:
    """The count, why it won, and the headline facts."""
    picks = [pick for name, pick in answer.picks.items() if name != "auto" and pick]
    facts = {
        "Kind": _kind(answer),
        "Clarity": answer.clarity.capitalize(),
        "Runner-up": counted(answer.runner_up, "cluster") if answer.runner_up else "None",
        "Indices that agree": f"{picks.count(answer.n_clusters)} of {len(picks)}",
        "Algorithm": algorithm_title(answer.algorithm),
        "Decided by": index_title(answer.rule),
    }
    if answer.n_clusters == 1:  # no index can answer 1
        del facts["Kind"], facts["Indices that agree"]
    elif len({each.c for each in answer.candidates}) == 1:  # the indices had no choice
        del facts["Runner-up"], facts["Indices that agree"]
    yield doc.Title(headline(answer.n_clusters), subtitle(answer))
    yield doc.Paragraph(answer.explanation)
    yield doc.Facts({name: value for name, value in facts.items() if value})


def _kind(answer: Answer) -> str:
    if answer.natural is None:
        return ""
    if answer.natural:
        return "Natural clusters"
    is_blob = any(each.code == "no_structure" for each in answer.warnings)
    return "Cuts of one blob" if is_blob else "Cuts, not natural clusters"


def evidence(answer: Answer, curves: doc.Drawing | None) -> Iterator[doc.Block]:
    if not answer.candidates:
        return
    yield doc.Heading("What each index says")
    if answer.n_clusters == 1:
        yield doc.Paragraph(
            "Only the default rule can answer 1; every other index must pick a split."
        )
    if curves:
        yield doc.Picture(curves, "Each index against the number of clusters")
    rows: list[doc.Row] = []
    for name, pick in answer.picks.items():
        text = "none" if pick is None else str(pick)
        note = " (from estimates)" if name in answer.estimated_picks else ""
        chosen = doc.Cell(text + note, strong=pick == answer.n_clusters)
        rows.append([index_title(name), chosen, index_meaning(name)])
    yield doc.Table(["Index", "Its pick", "What it measures"], rows, "lll", "Each index's pick")
    yield all_scores(answer)


def all_scores(answer: Answer) -> doc.Table:
    names = [*answer.directions, "inertia"]
    rows = []
    for each in answer.candidates:
        texts = [_text(each.scores[name]) for name in names]
        if not each.is_feasible:
            texts = ["infeasible", *[""] * (len(names) - 1)]
        texts = [algorithm_title(each.algorithm), str(each.c), *texts]
        rows.append([doc.Cell(text, strong=answer.is_winner(each)) for text in texts])
    header = ["Algorithm", "c", *map(index_title, names)]
    return doc.Table(header, rows, "l" + "r" * (len(header) - 1), "Every score")


def candidate_rows(result: Json) -> list[dict[str, Any]]:
    """Every index for every candidate, rounded for a table artifact, with the winner marked."""
    answer = Answer.of(result)
    return [
        {"chosen": answer.is_winner(candidate)}
        | {k: float(f"{v:.{_DIGITS}g}") if isinstance(v, float) else v for k, v in row.items()}
        for candidate, row in zip(answer.candidates, result["scores"], strict=True)
    ]


def _text(score: Score) -> str:
    sign = _SIGNS.get(score.status, "")
    if math.isfinite(score.value):
        error = f" \u00b1 {number(score.error, 2)}" if score.error else ""
        return sign + number(score.value, _DIGITS) + error
    if score.status == "undefined":
        return "undefined"
    return f"{sign}infinite" if score.log is None else f"{sign}exp({number(score.log, _DIGITS)})"


def index_rows(scores: Mapping[str, Score]) -> list[dict[str, Any]]:
    """A row of strict JSON values for each index of one clustering."""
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


def scored_labels(indices: Sequence[Json], context: Context) -> tuple[doc.Title, doc.Table]:
    """The indices of a clustering that was made elsewhere, from their `index_rows`."""
    rows = [
        [
            index_title(row["index"]),
            _text(read_score(row["value"], row["status"], row["standard_error"], row["log"])),
            row["reason"] or row["status"].replace("_", " "),
            index_meaning(row["index"]),
        ]
        for row in indices
    ]
    header = ["Index", "Value", "Status", "What it measures"]
    return doc.Title("Cluster validity scores", subtitle(context)), doc.Table(header, rows, "lrll")
