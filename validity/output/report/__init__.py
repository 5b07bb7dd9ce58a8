"""One report, shown as a page, as a markdown artifact and in notebooks."""

from prefect_kscout.validity.output.report.outline import (
    plot_curves,
    scores_markdown,
    selection_html,
    to_html,
    to_markdown,
    without_held_warning,
)
from prefect_kscout.validity.output.report.scores import candidate_rows, index_rows

__all__ = [
    "candidate_rows",
    "index_rows",
    "plot_curves",
    "scores_markdown",
    "selection_html",
    "to_html",
    "to_markdown",
    "without_held_warning",
]
