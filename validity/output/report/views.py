"""The report's outline, and the forms in which it is shown."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.formatting import counted
from prefect_kscout.validity.output.report import (
    clusters,
    groups,
    html,
    levels,
    markdown,
    profiles,
    scores,
)
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run

if TYPE_CHECKING:
    from prefect_kscout.validity.indices.base import Score
    from prefect_kscout.validity.output.report.figures import Plot
    from prefect_kscout.validity.result import Selection


def to_html(run: Run | GroupedRun) -> str:
    """The report as one self-contained page."""
    if isinstance(run, Run):
        return html.page(f"kscout: {scores.headline(run.result)}", _outline(run, public=False))
    blocks = [*of_groups(run.result, public=False), *groups.profiles(run), *notes(run.result)]
    return html.page(f"kscout: {groups.headline(run.result)}", blocks)


def to_markdown(run: Run | GroupedRun) -> str:
    """The report for a Prefect artifact: aggregates only, with no id, category or word."""
    if isinstance(run, Run):
        return markdown.render(_outline(run, public=True))
    return markdown.render([*of_groups(run.result, public=True), *notes(run.result)])


def of_groups(result: Mapping[str, Any], public: bool) -> Iterator[doc.Block]:
    return groups.outline(result, subtitle(result), public)


def scores_markdown(values: Mapping[str, "Score"], context: Mapping[str, Any] | None = None) -> str:
    """The scores of a clustering made elsewhere. `context` has result.json's keys, all optional."""
    context = context or {}
    table = scores.scored_labels(scores.scores_rows(values), subtitle(context))
    return markdown.render([*table, *scores.alerts(context), *notes(context)])


def plot_curves(selection: "Selection") -> "Plot":
    """Every index against c, with its pick."""
    from prefect_kscout.validity.output.report.figures import curves

    return curves(selection.to_dict())


def selection_html(selection: "Selection") -> str:
    """The answer and the curves, for a notebook."""
    result = selection.to_dict()
    evidence = scores.evidence(result, plot_curves(selection).drawing())
    answer = [*scores.answer(result, subtitle(result)), *scores.alerts(result)]
    return html.fragment([*answer, *evidence, *notes(result)])


def _outline(run: Run, public: bool) -> Iterator[doc.Block]:
    # Drawn first, so that a failure is among the warnings below.
    curves = _drawn(run, "curves", run.result) if run.result["scores"] else None
    picture = _drawn(run, "picture", run.density) if run.density else None
    points = run.result.get("timeline", ())
    timeline = _drawn(run, "timeline", points) if len(points) > 1 else None
    yield from scores.answer(run.result, subtitle(run.result))
    yield from scores.alerts(run.result)
    yield from profiles.overview(run, public)
    yield from clusters.picture(run, picture)
    yield from profiles.details(run, public)
    yield from levels.splits(run, public)
    yield from clusters.comparison(run)
    if timeline:
        yield doc.Heading("Over time")
        yield doc.Picture(timeline, "The job's count and cluster sizes at each run")
    yield from scores.evidence(run.result, curves)
    yield from notes(run.result)
    yield doc.Heading("Timings")
    timings = run.result["timings"]
    longest = max(timings.values()) or 1.0
    names = {
        stage: f"{stage} (kept from an earlier run)" for stage in run.result.get("resumed", ())
    }
    rows: list[list[str | doc.Cell]] = [
        [names.get(stage, stage), doc.Cell(f"{seconds:,.2f} s", bar=seconds / longest)]
        for stage, seconds in timings.items()
    ]
    yield doc.Table(["Stage", "Time"], rows, "lr")
    yield doc.Paragraph(f"kscout run {run.id}", minor=True)


def _drawn(run: Run, name: str, data: Any) -> doc.Drawing | None:
    """A figure, drawn once for each run; None, and a warning, if that fails."""
    if name not in run.figures:
        try:
            from prefect_kscout.validity.output.report import figures
            from prefect_kscout.validity.output.report.timeline import timeline

            draw: Any = {"curves": figures.curves, "picture": figures.picture, "timeline": timeline}
            run.figures[name] = draw[name](data).drawing()
        except Exception as error:  # the rest of the report is still worth having
            run.figures[name] = None
            run.warn("plot_failed", f"The report's {name} could not be drawn", error)
    return run.figures[name]


def subtitle(result: Mapping[str, Any]) -> str:
    parts = [
        result.get("source"),
        result.get("n_rows") and counted(result["n_rows"], "row"),
        result.get("columns") and counted(len(result["columns"]), "column"),
        result.get("created") and clusters.when(result["created"]),
    ]
    return " \u00b7 ".join(str(part) for part in parts if part)


def notes(result: Mapping[str, Any]) -> Iterator[doc.Block]:
    """What was used, left out or estimated."""
    lines, n_rows = [], result.get("n_rows", 0)
    if columns := result.get("columns"):
        lines.append(f"Columns used: {listing(columns)}.")
    scaling = result.get("scaling_note")
    if scaling and not any(scaling in each for each in result.get("warnings", ())):
        lines.append(scaling)
    by_reason: dict[str, list[str]] = {}
    for column, reason in result.get("left_out", {}).items():
        by_reason.setdefault(reason, []).append(column)
    lines += [f"Left out ({reason}): {listing(names, 50)}." for reason, names in by_reason.items()]
    if (sampled := result.get("sample_rows", n_rows)) < n_rows:
        lines.append(
            f"Candidates were sought and judged by the default rule on {sampled:,} sampled rows. "
            "Labels, sizes and means cover every row."
        )
    if lines := lines + scores.warnings(result, routine=True):
        yield doc.Heading("What was used, left out or estimated")
        yield doc.Bullets(lines)
