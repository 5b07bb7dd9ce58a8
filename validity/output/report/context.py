"""The parts of a report about how the run was done: its input and its warnings."""

import re
from collections.abc import Iterator, Sequence

from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.formatting import counted
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.wording import code_title, when
from prefect_kscout.validity.record import HELD, Context

_MOST_COLUMNS = 50
_ELEMENT = re.compile(r"\[\d+\]$")
# These say how the run was done. Any other warning bears on the answer, and goes beside it.
_ROUTINE = (
    "estimated",
    "infeasible",
    "neighbors_cut",
    "no_header",
    "outliers",
    "range_cut",
    "reduced",
    "missing_values",
    "rows_dropped",
    "scaled",
    "small_groups",
    "weights_ignored",
)


def subtitle(context: Context) -> str:
    n_rows, columns, created = context["n_rows"], context["columns"], context.get("created")
    parts = [
        context.get("source"),
        n_rows and counted(n_rows, "row"),
        columns and counted(len(_inputs(columns)), "column"),
        created and when(created),
    ]
    return " \u00b7 ".join(str(part) for part in parts if part)


def alerts(context: Context) -> Iterator[doc.Element]:
    """The warnings that bear on the answer. That of a held run stands alone, to be removable."""
    if held := [_sentence(each) for each in context["warnings"] if each.code == HELD]:
        yield doc.Bullets(held, alert=True, anchor=HELD)
    if others := [_sentence(x) for x in context["warnings"] if x.code not in (HELD, *_ROUTINE)]:
        yield doc.Bullets(others, alert=True)


def notes(context: Context) -> Iterator[doc.Element]:
    """What was used, left out or estimated."""
    lines = []
    if columns := context["columns"]:
        lines.append(f"Columns used: {listing(_inputs(columns), _MOST_COLUMNS)}.")
    scaling = context.get("scaling_note")
    if scaling and not any(scaling in each.text for each in context["warnings"]):
        lines.append(scaling)
    by_reason: dict[str, list[str]] = {}
    for column, reason in context.get("left_out", {}).items():
        by_reason.setdefault(reason, []).append(column)
    lines += [f"Left out ({why}): {listing(x, _MOST_COLUMNS)}." for why, x in by_reason.items()]
    if (sampled := context.get("sample_rows")) and sampled < context["n_rows"]:
        lines.append(
            f"Candidates were sought and judged by the default rule on {sampled:,} "
            "sampled rows. Labels, sizes and means cover every row."
        )
    if lines := lines + [_sentence(each) for each in context["warnings"] if each.code in _ROUTINE]:
        yield doc.Heading("What was used, left out or estimated")
        yield doc.Bullets(lines)


def _inputs(columns: Sequence[str]) -> list[str]:
    """The names, with one for all the elements of a list or a category."""
    return [*dict.fromkeys(_ELEMENT.sub("", name) for name in columns)]


def _sentence(notice: Notice) -> str:
    return f"{code_title(notice.code)}: {notice.text}"
