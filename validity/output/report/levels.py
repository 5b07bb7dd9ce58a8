"""The part of a report about how coarse clusters split into finer ones."""

from collections.abc import Iterator

import numpy as np

from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.wording import cluster_cell
from prefect_kscout.validity.output.runs.run import Run

_LEAST_SHARE = 0.05  # of a coarse cluster's rows, for a part to be listed
_MOST_OPEN = 12  # coarse clusters; a longer table is folded


def splits(run: Run, public: bool) -> Iterator[doc.Element]:
    if not (steps := [each for each in run.splits if each["coarse"] > 1]):
        return
    names = run.public_names if public else run.names

    def label(level: int, position: int, note: str = "") -> doc.Cell:
        if level == run.n_clusters:
            return cluster_cell(run.cluster_ids[position], names[position] + note, strong=False)
        return doc.Cell(f"{level}{_letters(position)}{note}")

    yield doc.Heading("Coarser and finer levels")
    yield doc.Paragraph(
        "The data supports more than one count; --clusters asks for another. The clusters of the "
        "other counts go by letters. Each share is of the coarser cluster's rows."
        + " Rows and shares are estimated from a sample."
        * any(x["estimated"] for x in steps),
        minor=True,
    )
    for step in steps:
        coarse, fine = step["coarse"], step["fine"]
        rows: list[doc.Row] = []
        for i, counts in enumerate(np.array(step["rows"])):
            total = counts.sum()
            parts = [label(fine, j, f": {counts[j] / total:.0%}") for j in _main_parts(counts)]
            rows.append([label(coarse, i), f"{total:,.0f}", doc.Cell("", lines=parts)])
        header = [f"One of {coarse}", "Rows", f"Its parts among the {fine}"]
        folded = f"From {coarse} to {fine} clusters" if coarse > _MOST_OPEN else ""
        yield doc.TextTable(header, rows, "lrl", folded)


def _main_parts(counts: Array) -> list[int]:
    """The finer clusters that hold a fair share of these rows, largest first."""
    least = max(1, min(_LEAST_SHARE * counts.sum(), counts.max() / 4))
    return [int(j) for j in np.argsort(-counts, kind="stable") if counts[j] >= least]


def _letters(position: int) -> str:
    """a to z, then aa, ab and so on."""
    rest, last = divmod(position, 26)
    return (_letters(rest - 1) if rest else "") + chr(ord("a") + last)
