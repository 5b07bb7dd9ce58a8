"""The parts of a report about the choice: the answer, the indices and their values."""

import math
from collections.abc import Iterator, Mapping, Sequence

from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output.formatting import counted, number
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.candidates import candidates_of, read_score
from prefect_kscout.validity.output.report.context import subtitle
from prefect_kscout.validity.output.report.wording import (
    algorithm_title,
    index_meaning,
    index_title,
)
from prefect_kscout.validity.record import CandidateRecord, Context, IndexRecord, SelectionRecord
from prefect_kscout.validity.result import strict_json

_SIGNS = {"estimate": "\u2248 ", "lower_bound": "\u2265 ", "upper_bound": "\u2264 "}
_DIGITS = 4


def headline(n_clusters: int) -> str:
    return "No clusters: one group" if n_clusters == 1 else f"{n_clusters} clusters"


def opening(answer: SelectionRecord) -> Iterator[doc.Element]:
    """The count, why it won, and the headline facts."""
    picks = [pick for name, pick in answer["picks"].items() if name != "auto" and pick]
    runner_up = answer["runner_up"]
    facts = {
        "Kind": _kind(answer),
        "Clarity": answer["clarity"].capitalize(),
        "Runner-up": counted(runner_up, "cluster") if runner_up else "None",
        "Indices that agree": f"{picks.count(answer['n_clusters'])} of {len(picks)}",
        "Algorithm": algorithm_title(answer["algorithm"]),
        "Decided by": index_title(answer["rule"]),
    }
    if answer["n_clusters"] == 1:  # no index can answer 1
        del facts["Kind"], facts["Indices that agree"]
    elif len({each["c"] for each in answer["scores"]}) == 1:  # the indices had no choice
        del facts["Runner-up"], facts["Indices that agree"]
    yield doc.Title(headline(answer["n_clusters"]), subtitle(answer))
    yield doc.Paragraph(answer["explanation"])
    yield doc.Facts({name: value for name, value in facts.items() if value})


def _kind(answer: SelectionRecord) -> str:
    if "natural" not in answer:
        return ""
    if answer["natural"]:
        return "Natural clusters"
    is_blob = any(each.code == "no_structure" for each in answer["warnings"])
    return "Cuts of one blob" if is_blob else "Cuts, not natural clusters"


def evidence(answer: SelectionRecord, curves: doc.Drawing | None) -> Iterator[doc.Element]:
    if not answer["scores"]:
        return
    yield doc.Heading("What each index says")
    if answer["n_clusters"] == 1:
        yield doc.Paragraph(
            "Only the default rule can answer 1; every other index must pick a split."
        )
    if unscored := _far_counts(answer):
        yield doc.Paragraph(
            f"The default rule has no score at {listing(unscored)}, where only "
            "small, far groups are told from the rest. Higher counts also split the rest."
        )
    if curves:
        yield doc.Picture(curves, "Each index against the number of clusters")
    rows: list[doc.Row] = []
    for name, pick in answer["picks"].items():
        text = "none" if pick is None else str(pick)
        note = " (from estimates)" if name in answer["estimated_picks"] else ""
        chosen = doc.Cell(text + note, strong=pick == answer["n_clusters"])
        rows.append([index_title(name), chosen, index_meaning(name)])
    yield doc.TextTable(["Index", "Its pick", "What it measures"], rows, "lll", "Each index's pick")
    yield all_scores(answer)


def _far_counts(answer: SelectionRecord) -> list[str]:
    """The feasible counts with no evidence: see "Small, far groups" in docs/choosing.md."""
    rows = answer["scores"]
    return [
        str(each["c"]) for each in rows if each["status"] == "ok" and each.get("auto", 0) is None
    ]


def all_scores(answer: SelectionRecord) -> doc.TextTable:
    names = [*answer["directions"], "inertia"]
    rows = []
    for each in candidates_of(answer):
        texts = [_text(each.scores[name]) for name in names]
        if not each.is_feasible:
            texts = ["infeasible", *[""] * (len(names) - 1)]
        texts = [algorithm_title(each.algorithm), str(each.c), *texts]
        rows.append([doc.Cell(text, strong=each.is_chosen) for text in texts])
    header = ["Algorithm", "c", *map(index_title, names)]
    return doc.TextTable(header, rows, "l" + "r" * (len(header) - 1), "Every score")


def candidate_rows(answer: SelectionRecord) -> list[CandidateRecord]:
    """Every index for every candidate, rounded for a table artifact, with the winner marked."""
    return [
        {"chosen": candidate.is_chosen}
        | {k: float(f"{v:.{_DIGITS}g}") if isinstance(v, float) else v for k, v in row.items()}
        for candidate, row in zip(candidates_of(answer), answer["scores"], strict=True)
    ]


def _text(score: Score) -> str:
    sign = _SIGNS.get(score.status, "")
    if math.isfinite(score.value):
        error = f" \u00b1 {number(score.error, 2)}" if score.error else ""
        return sign + number(score.value, _DIGITS) + error
    if score.status == "undefined":
        return "undefined"
    return f"{sign}infinite" if score.log is None else f"{sign}exp({number(score.log, _DIGITS)})"


def index_rows(scores: Mapping[str, Score]) -> list[IndexRecord]:
    """A row of strict JSON values for each index of one clustering."""
    return [strict_json(_index_row(name, score)) for name, score in scores.items()]


def _index_row(name: str, score: Score) -> IndexRecord:
    overflows = math.isinf(score.value) and score.status == "exact"
    return IndexRecord(
        index=name,
        value=float(score.value),
        status="overflow" if overflows else score.status,
        standard_error=None if score.error is None else float(score.error),
        log=None if score.log is None else float(score.log),
        reason=score.reason,
    )


def scored_labels(
    indices: Sequence[IndexRecord], context: Context
) -> tuple[doc.Title, doc.TextTable]:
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
    return doc.Title("Cluster validity scores", subtitle(context)), doc.TextTable(
        header, rows, "lrll"
    )
