"""The parts of a report about what each cluster holds.

A `public` report may go to a Prefect server, so it shows no id, category or word.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.output.describing.summaries import Means, Shares, Summary, Words
from prefect_kscout.validity.output.describing.traits import traits_of
from prefect_kscout.validity.output.formatting import number, share, shortened
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.wording import cluster_cell
from prefect_kscout.validity.output.runs.run import FEWEST_ROWS, Run

MOST_CLUSTERS = 128
HIDDEN = f"not shown: fewer than {FEWEST_ROWS} rows"
_ACROSS, _MOST_PROFILED = 8, 24  # clusters in one table of means, and in all of them
_MOST_COLUMNS, _MOST_VALUES, _MORE_TRAITS = 30, 8, 3
_LONGEST_CELL, _PHONE_WIDTH = 60, 56  # characters
_MOST_DECIMALS = 5


class _Line(NamedTuple):
    """A line of the table of means."""

    label: str
    texts: list[str]  # for each cluster
    heat: Floats  # for each cluster, from -1 to 1
    overall: str


def overview(run: Run, public: bool) -> Iterator[doc.Element]:
    """Each cluster's name, size and further traits."""
    if run.n_clusters == 1:
        return
    names, sizes = run.public_names if public else run.names, run.sizes
    summaries = shown_summaries(run, run.summaries, public)
    rows: list[doc.Row] = []
    stated = [name.traits for name in run.named]
    for i in _largest(sizes, MOST_CLUSTERS):
        phrases = (
            trait.public_phrase() if public and trait.values else trait.phrase()
            for trait in traits_of(summaries, i)
            if not any(each.resembles(trait) for each in stated[i])
        )
        more = [*dict.fromkeys(phrases)][:_MORE_TRAITS]
        rows.append(
            [
                cluster_cell(run.cluster_ids[i], names[i]),
                f"{sizes[i]:,}",
                doc.Cell(share(sizes[i] / sizes.sum()), bar=sizes[i] / sizes.max()),
                HIDDEN if public and sizes[i] < FEWEST_ROWS else ", ".join(more),
            ]
        )
    yield doc.TextTable(["Cluster", "Rows", "Share", "Also"], rows, "lrrl").without_empty_columns()
    if len(rows) < run.n_clusters:
        yield doc.Paragraph(f"These are the {len(rows)} largest; result.json has all.", minor=True)
    if run.has_vectors and not run.described:
        yield doc.Paragraph(
            "A vector's coordinates mean nothing one by one, so they name no cluster. To name the "
            "clusters by a column of text or categories, give it to --describe.",
            minor=True,
        )


def details(run: Run, public: bool) -> Iterator[doc.Element]:
    """The clusters column by column, and their typical rows."""
    if run.n_clusters == 1 and not run.described:
        return
    sections = {"Features": run.feature_summaries, "Other columns": run.described}
    for title, summaries in sections.items():
        numeric = [
            x
            for x in shown_summaries(run, summaries, public)
            if isinstance(x, Means if public else Means | Shares)
        ]
        if tables := [*_means(run, numeric, public)]:
            yield doc.Heading(f"{title}, cluster by cluster")
            yield from tables
    if public:
        if not all(isinstance(each, Means) for each in run.summaries):
            yield doc.Paragraph("Categories and words are only in the run folder.", minor=True)
        return
    for each in run.described:
        if isinstance(each, Words):
            yield from _words(run, each)
    yield from _typical(run)


def shown_summaries(run: Run, summaries: Sequence[Summary], public: bool) -> list[Summary]:
    """The summaries, in a public report without the means of a few values."""
    return [
        each.of_at_least(FEWEST_ROWS, run.sizes) if public and isinstance(each, Means) else each
        for each in summaries
    ]


def _largest(sizes: Array, most: int) -> Array:
    """The ascending positions of the `most` largest clusters."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])


def _means(run: Run, summaries: Sequence[Summary], public: bool) -> Iterator[doc.Element]:
    sizes = run.sizes
    shown = [i for i in _largest(sizes, _MOST_PROFILED) if sizes[i] >= FEWEST_ROWS or not public]
    summaries = [x.with_bulk(sizes) if isinstance(x, Means) else x for x in summaries]
    columns = [lines for each in summaries if (lines := list(_lines(each)))]
    if not (shown and columns):
        return

    def contrast(line: _Line) -> float:
        return float(sizes[shown] @ line.heat[shown] ** 2)

    columns.sort(key=lambda lines: sum(map(contrast, lines)), reverse=True)
    lines = [
        line
        for column in columns[:_MOST_COLUMNS]
        for line in sorted(nlargest(_MOST_VALUES, column, contrast), key=lambda line: line.label)
    ]
    has_shares = any(isinstance(each, Shares) for each in summaries)
    n_shown = len(shown) if len(shown) < len(sizes) else None
    yield doc.Paragraph(_caption(columns, has_shares, n_shown), minor=True)
    longest = max(len(text) for line in lines for text in (*line.texts, line.overall, "100%"))
    across = min(_ACROSS, max(1, _PHONE_WIDTH // longest - 1))
    for positions in np.array_split(shown, math.ceil(len(shown) / across)):
        part: list[int] = positions.tolist()
        rows: list[doc.Row] = [
            [
                line.label,
                *(doc.Cell(line.texts[i], heat=float(line.heat[i])) for i in part),
                line.overall,
            ]
            for line in lines
        ]
        header: doc.Row = ["Cluster", *(cluster_cell(run.cluster_ids[i]) for i in part), "All"]
        yield doc.TextTable(header, rows, "l" + "r" * (len(part) + 1), is_grid=True)


def _caption(columns: Sequence[Sequence[_Line]], has_shares: bool, n_shown: int | None) -> str:
    """Say what the table of means shows. `n_shown` counts its clusters, unless it has all."""
    shares = ", and shares of categories" if has_shares else ""
    sentences = [
        f"Means in the original units{shares}.",
        "Orange is above the usual level, and blue below.",
    ]
    if len(columns) > _MOST_COLUMNS:
        sentences.append(f"These {_MOST_COLUMNS} of {len(columns):,} columns differ the most.")
    else:
        sentences.append("The columns that differ most come first.")
    if max(map(len, columns)) > _MOST_VALUES:
        sentences.append(f"A column shows up to {_MOST_VALUES} categories.")
    if n_shown:
        sentences.append(f"Only the {n_shown} largest clusters are shown.")
    return " ".join(sentences)


def _lines(summary: Summary) -> Iterator[_Line]:
    if isinstance(summary, Means):
        *texts, overall = (_mean(summary, each) for each in (*summary.means, summary.overall))
        # Where the mean is on the other side from most rows, a colour would contradict it.
        agrees = summary.gaps * (summary.means - summary.level) > 0
        yield _Line(summary.column, texts, np.clip(summary.gaps / 1.5, -1, 1) * agrees, overall)
    elif isinstance(summary, Shares):
        for value, shares, usual in zip(
            summary.values, summary.shares.T, summary.overall, strict=True
        ):
            yield _Line(
                f"{summary.column}: {shortened(value, _LONGEST_CELL)}",
                ["" if np.isnan(each) else f"{each:.0%}" for each in shares],
                np.clip(2 * np.nan_to_num(shares - usual), -1, 1),
                f"{usual:.0%}",
            )


def _mean(summary: Means, mean: float) -> str:
    if np.isnan(mean):
        return ""
    # Only a column of zeros and ones has so wide a spread for its mean.
    is_flag = math.isclose(summary.spread**2, summary.overall * (1 - summary.overall))
    if is_flag and summary.spread:
        return f"{mean:.0%}"
    # One precision for the whole line, unless that would be very long.
    unit = min(summary.spread, np.abs(np.nan_to_num(summary.means)).max() / 2)
    if summary.bulk and summary.bulk[1]:
        unit = min(unit, summary.bulk[1])
    decimals = max(0, 1 - math.floor(math.log10(unit))) if unit > 0 else None
    if decimals is None or decimals > _MOST_DECIMALS or abs(mean) >= 1_000:
        return number(mean, unit=summary.spread)
    return f"{mean:z.{decimals}f}"


def _words(run: Run, summary: Words) -> Iterator[doc.Element]:
    yield doc.Heading(f"Distinctive words in {summary.column}")
    if not any(summary.words):
        yield doc.Paragraph("No word is much commoner in one cluster than in the others.")
        return
    yield doc.Paragraph(
        f"From {summary.n_rows:,} texts, with the share of a cluster's texts that hold the word.",
        minor=True,
    )
    yield _by_cluster(
        run,
        "Words",
        [
            ", ".join(f"{shortened(word, _LONGEST_CELL)} ({own:.0%})" for word, own, _ in words)
            for words in summary.words
        ],
    )


def _typical(run: Run) -> Iterator[doc.Element]:
    if not (first := next((rows[0] for rows in run.typical_rows if rows), None)):
        return
    yield doc.Heading("Typical rows")
    hint = " Rows count from 0; --id names them by a column." * ("row_number" in first)
    yield doc.Paragraph(f"The rows nearest each cluster's centre, nearest first.{hint}", minor=True)
    texts = [", ".join(map(_row_id, rows)) for rows in run.typical_rows]
    yield _by_cluster(run, " / ".join(first), texts)


def _row_id(row: Mapping[str, object]) -> str:
    return " / ".join(shortened(str(value), _LONGEST_CELL) for value in row.values())


def _by_cluster(run: Run, title: str, texts: Sequence[str]) -> doc.TextTable:
    names, ids = run.names, run.cluster_ids
    rows: list[doc.Row] = [
        [cluster_cell(ids[i], names[i]), texts[i]] for i in _largest(run.sizes, MOST_CLUSTERS)
    ]
    return doc.TextTable(["Cluster", title], rows, "ll")
