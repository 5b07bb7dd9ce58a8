"""The parts of a report about the clusters: where they lie, and how they changed."""

from collections.abc import Iterator

import numpy as np

from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output.describing.summaries import Means, Summary
from prefect_kscout.validity.output.formatting import counted, number, share
from prefect_kscout.validity.output.report import document as doc
from prefect_kscout.validity.output.report.profiles import HIDDEN, MOST_CLUSTERS, shown_summaries
from prefect_kscout.validity.output.report.wording import cluster_cell, when
from prefect_kscout.validity.output.runs.run import FEWEST_ROWS, Run
from prefect_kscout.validity.record import ClustersChange, ClusterShift

_PREVIOUS = {
    "kept": "The previous clusters were kept, and refitted: no rival was plainly better.",
    "replaced": "The previous clusters were replaced by a rival that was plainly better.",
}


def picture(run: Run, drawing: doc.Drawing | None) -> Iterator[doc.Element]:
    if not (drawing and run.density):
        return
    width = run.density.n_columns
    if width > 2:
        axes = (
            f"projected from {width:,} dimensions onto the two that best separate the clusters. "
            "Clusters that overlap here may be apart in the others"
        )
    elif (
        not run.has_vectors
        and width == len(run.columns)
        and not (run.preprocessing and run.preprocessing.components is not None)
    ):
        axes = "with " + " and ".join(map("{} {}".format, run.columns, ("across", "upward")))
    else:
        axes = "along the principal components"
    rows = run.density.n_rows
    drawn = f"a sample of {rows:,} rows" if rows < run.n_rows else "the rows"
    yield doc.Picture(drawing, "Density of the rows, coloured by cluster")
    caption = f"Smoothed density of {drawn}, coloured by cluster, {axes}. Lone rows are not drawn."
    if far := [str(each) for each in run.density.far_clusters]:
        which = f"Cluster {far[0]} lies" if len(far) == 1 else f"Clusters {listing(far)} lie"
        caption += f" {which} far outside the picture."
    yield doc.Paragraph(caption, minor=True)


def comparison(run: Run, public: bool) -> Iterator[doc.Element]:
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
        most = sorted(change["clusters"], key=lambda each: -each["drift"])[:MOST_CLUSTERS]
        names = dict(zip(run.cluster_ids, run.public_names if public else run.names, strict=True))
        columns = {x.column: x for x in shown_summaries(run, run.feature_summaries, public)}
        rows = [
            _drift(run, each, names[each["cluster"]], columns.get(each["column"]))
            for each in change["clusters"]
            if each in most
        ]
        header = ["Cluster", "Rows before", "Rows now", "Drift", "Mean that moved most"]
        yield doc.TextTable(header, rows, "lrrrl").without_empty_columns()
        yield doc.Paragraph(
            "Drift is the distance that a centroid moved, with each column in standard deviations.",
            minor=True,
        )


def _matching(change: ClustersChange) -> str:
    if change["agreement"] is not None:
        return (
            f"Clusters keep their ids: {share(change['agreement'])} of sampled rows have the id "
            "that the previous model would give them."
        )
    if change["matched_by"] == "centroids":
        return "Clusters keep their ids, matched by their means in the columns of both runs."
    return "The runs are of different data, so their cluster ids are unrelated."


def _drift(run: Run, moved: ClusterShift, name: str, summary: Summary | None) -> doc.Row:
    """`summary` is of the column that moved most, unless that is part of a vector or category."""
    i = run.cluster_ids.index(moved["cluster"])
    sizes = moved["previous_size"], run.sizes[i]
    cells: doc.Row = [cluster_cell(moved["cluster"], name), *(f"{size:,}" for size in sizes)]
    if min(sizes) < FEWEST_ROWS:
        return [*cells, "", HIDDEN]
    shift = ""
    if isinstance(summary, Means) and not np.isnan(summary.means[i]):
        old, new = (
            number(x, unit=summary.spread) for x in (moved["previous_mean"], summary.means[i])
        )
        shift = "" if old == new else f"{moved['column']}: {old} \u2192 {new}"
    return [*cells, f"{moved['drift']:.2f}", shift]
