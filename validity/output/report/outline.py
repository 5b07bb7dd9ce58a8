"""The report's outline, and the forms in which it is shown."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from prefect_kscout.validity.indices.base import Score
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
from prefect_kscout.validity.output.report.context import alerts, notes
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.record import HELD, Context
from prefect_kscout.validity.result import Selection

if TYPE_CHECKING:
    from prefect_kscout.validity.output.report.figures import Plot

_Figure = Literal["curves", "picture", "timeline"]


def to_html(run: Run | GroupedRun) -> str:
    """The report as one self-contained page."""
    if isinstance(run, Run):
        return html.page(f"kscout: {scores.headline(run.n_clusters)}", _outline(run, public=False))
    answer = run.result
    blocks = *groups.outline(answer, public=False), *groups.profiles(run), *notes(answer)
    return html.page(f"kscout: {groups.headline(answer)}", blocks)


def without_held_warning(page: str) -> str:
    """A held run's page, once the run is accepted. A saved run cannot draw its picture again."""
    return html.without_bullets(page, HELD)


def to_markdown(run: Run | GroupedRun) -> str:
    """The report for a Prefect artifact: aggregates only, with no id, category or word."""
    if isinstance(run, Run):
        return markdown.render(_outline(run, public=True))
    answer = run.result
    return markdown.render([*groups.outline(answer, public=True), *notes(answer)])


def scores_markdown(values: Mapping[str, Score], context: Context) -> str:
    """The scores of a clustering made elsewhere."""
    table = scores.scored_labels(scores.index_rows(values), context)
    return markdown.render([*table, *alerts(context), *notes(context)])


def plot_curves(selection: Selection) -> "Plot":
    """Every index against c, with its pick."""
    from prefect_kscout.validity.output.report.figures import curves

    return curves(selection.to_dict())


def selection_html(selection: Selection) -> str:
    """The answer and the curves, for a notebook."""
    answer = selection.to_dict()
    evidence = scores.evidence(answer, plot_curves(selection).drawing())
    return html.fragment([*scores.opening(answer), *alerts(answer), *evidence, *notes(answer)])


def _outline(run: Run, public: bool) -> Iterator[doc.Element]:
    # Drawn first, so that a failure is among the warnings below.
    curves, picture, timeline = (
        _drawn(run, "curves"),
        _drawn(run, "picture"),
        _drawn(run, "timeline"),
    )
    answer = run.result
    yield from scores.opening(answer)
    yield from alerts(answer)
    yield from profiles.overview(run, public)
    yield from clusters.picture(run, picture)
    yield from profiles.details(run, public)
    yield from levels.splits(run, public)
    yield from clusters.comparison(run, public)
    if timeline:
        yield doc.Heading("Over time")
        yield doc.Picture(timeline, "The job's count and cluster sizes at each run")
    yield from scores.evidence(answer, curves)
    yield from notes(answer)
    yield _timings(run)
    yield doc.Paragraph(f"kscout run {run.id}", minor=True)


def _timings(run: Run) -> doc.TextTable:
    longest, resumed = max(run.timings.values()) or 1.0, run.result.get("resumed", ())
    rows: list[doc.Row] = [
        [
            stage + " (kept from an earlier run)" * (stage in resumed),
            doc.Cell(f"{seconds:,.2f} s", bar=seconds / longest),
        ]
        for stage, seconds in run.timings.items()
    ]
    return doc.TextTable(["Stage", "Time"], rows, "lr", "Timings")


def _drawn(run: Run, name: _Figure) -> doc.Drawing | None:
    """A figure, drawn once for each run. None if the run has none, or with a warning on failure."""
    if name in run.figures:
        return run.figures[name]
    try:
        if plot := _plot(run, name):
            run.figures[name] = plot.drawing()
    except Exception as error:  # the rest of the report is still worth having
        run.figures[name] = None
        run.warn("plot_failed", f"The report's {name} could not be drawn", error)
    return run.figures.get(name)


def _plot(run: Run, name: _Figure) -> "Plot | None":
    from prefect_kscout.validity.output.report import figures, timeline

    if name == "picture":
        return figures.picture(run.density) if run.density else None
    if name == "timeline":
        return timeline.timeline(run.timeline) if len(run.timeline) > 1 else None
    answer = run.result
    return figures.curves(answer) if answer["scores"] else None
