"""A job's count and cluster sizes over time."""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.output.report.figures import PANEL_HEIGHT, Plot, label_axes
from prefect_kscout.validity.output.report.wording import color
from prefect_kscout.validity.record import TimelinePoint

_MOST_DATES = 4


def timeline(points: Sequence[TimelinePoint]) -> Plot:
    """Return two panels with a step for each run: the count, and the rows stacked by cluster."""
    figure = Plot(7.6, PANEL_HEIGHT)
    count, sizes = figure.add_panel(2), figure.add_panel(2)
    runs = np.arange(len(points))
    counts = [len(point["cluster_ids"]) for point in points]
    count.plot(runs, counts, marker="o", ms=3, lw=1.3, color=color(0), drawstyle="steps-mid")
    count.set_ylim(0, max(counts) + 1)
    by_id = [dict(zip(point["cluster_ids"], point["sizes"], strict=True)) for point in points]
    edges, below = np.arange(len(points) + 1) - 0.5, np.zeros(len(points))
    for cluster in sorted(set().union(*by_id)):
        above = below + [rows.get(cluster, 0) for rows in by_id]
        sizes.stairs(above, edges, baseline=below, fill=True, color=color(cluster))
        below = above
    label_axes(count, "Clusters", "at each run")
    label_axes(sizes, "Rows", "coloured by cluster")
    dated = np.unique(np.linspace(0, runs[-1], _MOST_DATES).round().astype(int))
    for axes in (count, sizes):
        axes.locator_params("y", integer=True)
        axes.set_xticks(dated, [points[i]["created"][5:16].replace("T", "\n") for i in dated])
    return figure
