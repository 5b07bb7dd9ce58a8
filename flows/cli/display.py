"""The terminal: a progress bar and notices on stderr, the result on stdout."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import cast

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from prefect_kscout.tasks.failures import printable
from prefect_kscout.validity.core.progress import watch
from prefect_kscout.validity.output.formatting import counted, share
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report import groups, scores
from prefect_kscout.validity.output.report.context import alerts, notes
from prefect_kscout.validity.output.storing.history import CURRENT
from prefect_kscout.validity.record import (
    HELD,
    HistoryRecord,
    PredictionRecord,
    RunRecord,
    SavedRecord,
    ScoresRecord,
    parsed,
)


class _Notices(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__(logging.WARNING)
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        self.console.print(record.getMessage(), style="dim", soft_wrap=True)


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress(bar: bool) -> Iterator[None]:
    console = _console(stderr=True)
    log, notices = logging.getLogger("prefect_kscout"), _Notices(console)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    shown = bar and console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=not shown) as display:
        task = display.add_task("starting", total=1.0)
        log.addHandler(notices)
        log.propagate = False
        try:
            with watch(lambda stage, done: display.update(task, description=stage, completed=done)):
                yield
        finally:
            log.removeHandler(notices)
            log.propagate = True


def show(command: str, result: Mapping[str, object]) -> None:
    """Print the result of a command, which is what `--json` would print."""
    console = _console()
    if not console.is_terminal:
        console.width = 200
    for element in _elements(command, result):
        for part in _rendered(element):
            console.print(part, soft_wrap=isinstance(part, Text))


def _elements(command: str, result: Mapping[str, object]) -> Iterator[doc.Element]:
    if command == "history":
        return _history(cast(list[HistoryRecord], result["runs"]))
    record = parsed(result)  # a flow's warnings are plain strings
    if command == "score":
        return _label_scores(cast(ScoresRecord, record))
    return _choice(record) if command == "run" else _prediction(cast(PredictionRecord, record))


def _choice(result: SavedRecord) -> Iterator[doc.Element]:
    if "groups" in result:
        yield from groups.outline(result, public=False)
        yield from notes(result)
    else:
        yield from _answer(result)
        yield from _past(result)
    for kind, address in result["files"].items():
        yield doc.Facts({kind.capitalize(): address})


def _answer(answer: RunRecord) -> Iterator[doc.Element]:
    if answer["scores"]:
        yield _scores(answer)
    yield from scores.opening(answer)
    if answer["n_clusters"] > 1:
        yield _clusters(answer)
    yield from alerts(answer)
    yield from notes(answer)


def _past(result: RunRecord) -> Iterator[doc.Element]:
    if comparison := result["comparison"]:
        before = [counted(comparison["previous_n_clusters"], "cluster"), result.get("previous")]
        yield doc.Facts({"Previous run": ", ".join(filter(None, before))})
    if result["resumed"]:
        yield doc.Facts({"Resumed": ", ".join(result["resumed"])})


def _clusters(answer: RunRecord) -> doc.TextTable:
    clusters = zip(answer["cluster_ids"], answer["sizes"], answer["names"], strict=True)
    total = sum(answer["sizes"])
    rows = [[str(i), f"{size:,}", share(size / total), name] for i, size, name in clusters]
    return doc.TextTable(["Cluster", "Rows", "Share", "Name"], rows, "rrrl")


def _scores(answer: RunRecord) -> doc.TextTable:
    """The report's table of scores, narrowed for a terminal and ending in each index's pick."""
    table = scores.all_scores(answer)
    picks = [str(answer["picks"].get(name) or "none") for name in answer["directions"]]
    rows = [*table.rows, [doc.Cell(text, strong=True) for text in ("", "pick", *picks, "")]]
    one_algorithm = len({each["algorithm"] for each in answer["scores"]}) == 1
    kept = range(int(one_algorithm), len(table.header) - 1)  # the last column is the inertia
    return doc.TextTable(table.header, rows, table.align).with_columns(kept)


def _label_scores(result: ScoresRecord) -> Iterator[doc.Element]:
    title, table = scores.scored_labels(result["indices"], result)
    yield title
    yield table.with_columns(range(len(table.header) - 1))
    yield from alerts(result)
    yield from notes(result)


def _prediction(result: PredictionRecord) -> Iterator[doc.Element]:
    yield doc.Title(f"Labelled {counted(result['n_rows'], 'row')}", result["source"])
    yield from alerts(result)
    yield from notes(result)
    yield doc.Facts({"Labels": result["labels"]})


def _history(runs: list[HistoryRecord]) -> Iterator[doc.Element]:
    rows: list[doc.Row] = [
        [
            run["run_id"],
            run["job"] or "",
            str(run["n_clusters"]),
            f"{run['n_rows']:,}",
            run["clarity"],
            "" if run["agreement"] is None else share(run["agreement"]),
            doc.Cell(run["status"], strong=run["status"] == CURRENT),
        ]
        for run in runs
    ]
    header = ["Run", "Job", "Clusters", "Rows", "Clarity", "Agreement", "Status"]
    yield doc.TextTable(header, rows, "llrrlrl")
    for run in runs:
        if run["status"] == HELD:
            yield doc.Paragraph(f"{run['run_id']} was held: {'; '.join(run['held'])}.")


def _rendered(block: doc.Element) -> Iterable[Text | Table]:
    match block:
        case doc.Title(text, subtitle):
            return [Text.assemble(_text(text, "bold green"), "  ", _text(subtitle, "dim"))]
        case doc.Paragraph(text):
            return [_text(text)]
        case doc.Facts(items):
            return [_text("; ".join(f"{name}: {value}" for name, value in items.items()))]
        case doc.Bullets(items, alert):
            return [_text(f"Warning: {x}", "yellow") if alert else _text(x, "dim") for x in items]
        case doc.TextTable(header, rows, align):
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
            for name, side in zip((cell.text for cell in doc.cells(header)), align, strict=True):
                table.add_column(
                    Text(name.replace("-", "-\n").replace(" ", "\n")),
                    justify="right" if side == "r" else "left",
                    overflow="fold",
                    no_wrap=name == "Run",  # an id is there to be copied
                )
            for row in rows:
                table.add_row(*map(_cell, doc.cells(row)))
            return [table, Text()]
    return []


def _cell(cell: doc.Cell) -> Text:
    lines = [each for each in (cell, *cell.lines) if each.text]
    return Text("\n").join(_text(each.text, "bold" * each.strong) for each in lines)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
