"""The parts of a report about the clusters: where they lie, what they hold, how they changed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.formatting import counted, number, share
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.wording import color

if TYPE_CHECKING:
    from prefect_kscout.validity.output.runs import Run

# The mean of fewer rows comes close to showing them, and the report may go to a Prefect server.
FEWEST_ROWS = 5
_MOST_CLUSTERS, _MOST_COLUMNS, _MOST_TRAITS = 128, 8, 3
_NOTABLE = 0.25  # in standard deviations
_HIDDEN = f"not shown: fewer than {FEWEST_ROWS} rows"
_PREVIOUS = {
    "kept": "The previous clusters were kept, and refitted: no rival was plainly better.",
    "replaced": "The previous clusters were replaced by a rival that was plainly better.",
}


def picture(run: "Run", png: bytes | None) -> Iterator[doc.Block]:
    if not (png and run.density):
        return
    width = run.density.n_columns
    if width > 2:
        axes = (
            f"projected from {width:,} dimensions onto the two that best separate the clusters. "
            "Clusters that overlap here may be apart in the others"
        )
    elif width == len(run.columns) and not (
        run.preprocessing and run.preprocessing.components is not None
    ):
        axes = "with " + " and ".join(map("{} {}".format, run.columns, ("across", "upward")))
    else:
        axes = "along the principal components"
    rows = run.density.n_rows
    drawn = f"a sample of {rows:,} rows" if rows < run.result["n_rows"] else "the rows"
    yield doc.Picture(png, "Density of the rows, coloured by cluster")
    yield doc.Paragraph(
        f"Smoothed density of {drawn}, coloured by cluster, {axes}. Lone rows are not drawn.",
        minor=True,
    )


def profiles(run: "Run") -> Iterator[doc.Block]:
    if run.n_clusters == 1:
        return
    profile, sizes, ids = run.profile, np.array(run.result["sizes"]), run.cluster_ids
    units = profile.units()
    gaps = np.nan_to_num((profile.means - profile.overall) / units)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS])
    large = shown[sizes[shown] >= FEWEST_ROWS]

    def traits(i: int) -> str:
        columns = [
            j for j in np.argsort(-np.abs(gaps[i]))[:_MOST_TRAITS] if abs(gaps[i, j]) >= _NOTABLE
        ]
        return ", ".join(
            f"{'high' if gaps[i, j] > 0 else 'low'} {run.columns[j]} "
            f"({number(profile.means[i, j], unit=units[j])})"
            for j in columns
        )

    yield doc.Heading("What sets each cluster apart")
    rows: list[list[Any]] = [
        [
            _label(ids[i]),
            f"{sizes[i]:,}",
            doc.Cell(share(sizes[i] / sizes.sum()), bar=sizes[i] / sizes.max()),
            (traits(i) or "near the overall mean in every column") if i in large else _HIDDEN,
        ]
        for i in shown
    ]
    yield doc.Table(["Cluster", "Rows", "Share", "Most unusual means"], rows, "lrrl")
    if len(shown) < len(ids):
        yield doc.Paragraph(f"These are the {len(shown)} largest; result.json has all.", minor=True)
    if not len(large):
        return

    columns = np.argsort(-(sizes[large] @ gaps[large] ** 2), kind="stable")[:_MOST_COLUMNS]
    rows = [
        [_label(ids[i])]
        + [
            doc.Cell(
                number(profile.means[i, j], unit=units[j]), heat=np.clip(gaps[i, j] / 2, -1, 1)
            )
            for j in columns
        ]
        for i in large
    ]
    overall = [number(profile.overall[j], unit=units[j]) for j in columns]
    rows.append([doc.Cell(text, strong=True) for text in ("All rows", *overall)])
    if profile.spread is not None:
        rows.append(["Standard deviation", *(number(profile.spread[j]) for j in columns)])
    yield doc.Paragraph(
        f"Means in the original units, for the {len(columns)} most telling of "
        f"{len(run.columns):,} columns."
        if len(columns) < len(run.columns)
        else "Means in the original units, the most telling column first."
    )
    header = ["Cluster", *(run.columns[j] for j in columns)]
    yield doc.Table(header, rows, "l" + "r" * len(columns))


def comparison(run: "Run") -> Iterator[doc.Block]:
    if not (change := run.comparison):
        return
    before, now = change["previous_n_clusters"], run.n_clusters
    yield doc.Heading("Since the previous run")
    count = f"changed from {before} to {now}" if before != now else f"is still {now}"
    yield doc.Paragraph(
        f"The number of clusters {count}. The previous run, of {when(change['previous_created'])}, "
        f"had {counted(change['previous_n_rows'], 'row')}. {_matching(change)}"
    )
    if outcome := run.result.get("previous"):
        yield doc.Paragraph(_PREVIOUS[outcome])
    lists = {
        "New clusters": change["new_clusters"],
        "Clusters that are gone": change["gone_clusters"],
    }
    if notes := [f"{label}: {listing(items)}." for label, items in lists.items() if items]:
        yield doc.Bullets(notes)
    if change["clusters"]:
        most = sorted(change["clusters"], key=lambda each: -each["drift"])[:_MOST_CLUSTERS]
        rows = [_drift(run, each) for each in change["clusters"] if each in most]
        header = ["Cluster", "Rows before", "Rows now", "Drift", "Mean that moved most"]
        yield doc.Table(header, rows, "lrrrl")
        yield doc.Paragraph(
            "Drift is the distance that a centroid moved, with each column in standard deviations.",
            minor=True,
        )


def when(timestamp: str) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC"


def _matching(change: dict[str, Any]) -> str:
    if change["matched_by"] == "rows":
        return (
            f"Clusters keep their ids: {share(change['agreement'])} of sampled rows have the id "
            "that the previous model would give them."
        )
    if change["matched_by"] == "centroids":
        return "Clusters keep their ids, matched by their means in the columns of both runs."
    return "The runs are of different data, so their cluster ids are unrelated."


def _drift(run: "Run", moved: dict[str, Any]) -> list[str | doc.Cell]:
    i, j = run.cluster_ids.index(moved["cluster"]), run.columns.index(moved["column"])
    sizes = moved["previous_size"], run.result["sizes"][i]
    cells: list[str | doc.Cell] = [_label(moved["cluster"]), *(f"{size:,}" for size in sizes)]
    if min(sizes) < FEWEST_ROWS:
        return [*cells, "", _HIDDEN]
    means = moved["previous_mean"], run.profile.means[i, j]
    old, new = (number(mean, unit=run.profile.units()[j]) for mean in means)
    shift = "" if old == new else f"{moved['column']}: {old} \u2192 {new}"
    return [*cells, f"{moved['drift']:.2f}", shift]


def _label(cluster: int) -> doc.Cell:
    return doc.Cell(str(cluster), strong=True, swatch=color(cluster))
