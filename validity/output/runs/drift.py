"""Whether the rows that a model has labelled still look like those it was trained on."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.output.runs.store import Place

_USUAL_OUTLIERS, _FAR_MORE, _FEWEST_OUTLIERS = 0.01, 5, 3
_MOVED = 0.1  # the share of rows that would have to change cluster, beyond sampling noise
_REMEDY = "Check the input, or run kscout again."

Counts = Counter[tuple[str, int | None]]  # rows by group and cluster


def measure_drift(
    run: Run | GroupedRun, labels: Place, by: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the share of outliers and how far the clusters' shares have moved, and any warnings.

    `by` is the column of the labels file that holds the groups, if there are any.
    """
    models: Mapping[str, Run] = {"": run} if isinstance(run, Run) else run.groups
    counts, n_outliers = _count(labels, by)
    n_rows, moved, noise, expected = 0, 0.0, 0.0, 0.0
    for group, model in models.items():
        sizes = np.array([counts[group, i] for i in model.cluster_ids])
        trained, n = np.array(model.result["sizes"]), int(sizes.sum())
        n_rows += n
        moved += float(np.abs(sizes - n * trained / trained.sum()).sum() / 2)
        noise += math.sqrt(len(sizes) * (n + n * n / trained.sum())) / 2
        expected += n * model.spread.outlier_share if model.spread else 0.0
    warnings, usual = [], max(expected, _USUAL_OUTLIERS * n_rows)
    most = min(_FAR_MORE * usual, usual + _MOVED * n_rows) + 3 * math.sqrt(usual)
    if n_outliers >= _FEWEST_OUTLIERS and n_outliers > most:
        warnings.append(
            f"drift_outliers: {n_outliers / n_rows:.1%} of the rows lie outside their cluster, "
            f"against {expected / n_rows:.1%} in training. The column `outlier` marks them. "
            + _REMEDY
        )
    if moved > _MOVED * n_rows + noise:
        warnings.append(
            f"drift_shares: The clusters' shares have moved: {moved / n_rows:.1%} of the rows "
            f"would have to change cluster to give those of training. {_REMEDY}"
        )
    if unknown := sum(n for (group, _), n in counts.items() if group and group not in models):
        warnings.append(
            f"unknown_groups: {unknown:,} rows are in groups that have no model, so they have no "
            "cluster."
        )
    is_judged = n_rows and all(model.spread for model in models.values())
    ids = run.cluster_ids if isinstance(run, Run) else []
    return {
        "cluster_ids": ids,
        "sizes": [counts["", i] for i in ids],
        "outlier_share": n_outliers / n_rows if is_judged else None,
        "share_moved": moved / n_rows if n_rows else 0.0,
        "drifted": any(each.startswith("drift_") for each in warnings),
    }, warnings


def _count(labels: Place, by: str | None) -> tuple[Counts, int]:
    counts, n_outliers = Counts(), 0
    with labels.fs.open(labels.path, "rb") as stream:
        wanted = ["cluster", "outlier", *([by] if by else [])]
        for batch in pq.ParquetFile(stream).iter_batches(columns=wanted):
            groups = batch[by].cast(pa.string()) if by else pa.repeat("", len(batch))
            table = pa.table({"group": groups, "cluster": batch["cluster"]})
            for row in (
                table.group_by(table.column_names).aggregate([([], "count_all")]).to_pylist()
            ):
                counts[row["group"], row["cluster"]] += row["count_all"]
            n_outliers += batch["outlier"].true_count
    return counts, n_outliers
