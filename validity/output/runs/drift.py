"""Whether the rows that a model has labelled still look like those it was trained on."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.output.runs.group_names import GroupNames
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.record import DriftRecord

_USUAL_OUTLIERS, _FAR_MORE, _FEWEST_ROWS = 0.01, 5, 3
_MOVED = 0.1  # a change in a share of the rows that is drift, beyond sampling noise
_REMEDY = "Check the input, or run kscout again."


@dataclass
class _Counts:
    """The rows of a labels file."""

    cells: Counter[tuple[str | None, int | None]]  # by group, as the run spells it, and cluster
    outliers: int = 0
    incomplete: int = 0  # labelled although some features are missing


class _Tallied(NamedTuple):
    """Numbers of rows, over all the models."""

    labelled: int
    unusable: int
    moved: float  # that would have to change cluster to give the shares of training
    noise: float  # what sampling alone would add to `moved`
    expected_outliers: float


def measure_drift(
    run: Run | GroupedRun, labels: pq.ParquetFile, by: str | None
) -> tuple[DriftRecord, list[Notice]]:
    """Return the share of outliers and how far the clusters' shares have moved, and any warnings.

    `by` is the column of the labels file that holds the groups, if there are any.
    """
    models: Mapping[str, Run] = {"": run} if isinstance(run, Run) else run.groups
    counts = _count(labels, by, GroupNames([]) if isinstance(run, Run) else run.group_names)
    totals = _totals(models, counts)
    warnings = list(_drift_notices(run, totals, counts))
    drifted = bool(warnings)
    if unknown := sum(n for (group, _), n in counts.cells.items() if group and group not in models):
        text = f"{unknown:,} rows are in groups that have no model, so they have no cluster."
        warnings.append(Notice("unknown_groups", text))
    is_judged = totals.labelled and all(model.extent for model in models.values())
    ids = run.cluster_ids if isinstance(run, Run) else []
    return {
        "cluster_ids": ids,
        "sizes": [counts.cells["", i] for i in ids],
        "outlier_share": counts.outliers / totals.labelled if is_judged else None,
        "share_moved": totals.moved / totals.labelled if totals.labelled else 0.0,
        "drifted": drifted,
    }, warnings


def _totals(models: Mapping[str, Run], counts: _Counts) -> _Tallied:
    labelled, unusable, moved, noise, expected = 0, counts.cells[None, None], 0.0, 0.0, 0.0
    for group, model in models.items():
        sizes = np.array([counts.cells[group, i] for i in model.cluster_ids])
        trained, n = model.sizes, int(sizes.sum())
        labelled += n
        unusable += counts.cells[group, None]
        moved += float(np.abs(sizes - n * trained / trained.sum()).sum() / 2)
        noise += math.sqrt(len(sizes) * (n + n * n / trained.sum())) / 2
        expected += n * model.extent.outlier_share if model.extent else 0.0
    return _Tallied(labelled, unusable, moved, noise, expected)


def _drift_notices(run: Run | GroupedRun, totals: _Tallied, counts: _Counts) -> Iterator[Notice]:
    n, n_outliers, expected = totals.labelled, counts.outliers, totals.expected_outliers
    usual = max(expected, _USUAL_OUTLIERS * n)
    most = min(_FAR_MORE * usual, usual + _MOVED * n) + 3 * math.sqrt(usual)
    if n_outliers >= _FEWEST_ROWS and n_outliers > most:
        yield Notice(
            "drift_outliers",
            f"{n_outliers / n:.1%} of the rows lie outside their cluster, against "
            f"{expected / n:.1%} in training. The column `outlier` marks them. {_REMEDY}",
        )
    if totals.moved > _MOVED * n + totals.noise:
        yield Notice(
            "drift_shares",
            f"The clusters' shares have moved: {totals.moved / n:.1%} of the rows would have to "
            f"change cluster to give those of training. {_REMEDY}",
        )
    n_read, n_lacking = n + totals.unusable, totals.unusable + counts.incomplete
    dropped, incomplete = run.result.get("n_dropped", 0), run.result.get("n_incomplete", 0)
    before = (dropped + incomplete) / (dropped + run.n_rows)
    most = (before + _MOVED) * n_read + 3 * math.sqrt(before * n_read)
    if n_lacking >= _FEWEST_ROWS and n_lacking > most:
        yield Notice(
            "drift_missing",
            f"{n_lacking / n_read:.1%} of the rows have missing values, against {before:.1%} in "
            f"training. {_REMEDY}",
        )


def _count(labels: pq.ParquetFile, by: str | None, names: GroupNames) -> _Counts:
    counts = _Counts(Counter())
    wanted = ["cluster", "outlier", "n_missing", *([by] if by else [])]
    for batch in labels.iter_batches(columns=wanted):
        groups = batch[by].cast(pa.string()) if by else pa.repeat("", len(batch))
        table = pa.table({"group": groups, "cluster": batch["cluster"]})
        sizes = table.group_by(table.column_names).aggregate([([], "count_all")])
        for row in sizes.to_pylist():
            group = row["group"] and names.find(row["group"])
            counts.cells[group, row["cluster"]] += row["count_all"]
        counts.outliers += batch["outlier"].true_count
        n_missing = batch["n_missing"].filter(batch["cluster"].is_valid())
        counts.incomplete += pc.greater(n_missing, 0).true_count
    return counts
