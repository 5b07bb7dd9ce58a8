"""Whether the rows that a model has labelled still look like those it was trained on."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.output.runs.store import Place

_USUAL_OUTLIERS, _FAR_MORE, _FEWEST_OUTLIERS = 0.01, 5, 3
_MOVED = 0.1  # the share of rows that would have to change cluster, beyond sampling noise


def measure_drift(run: Run, labels: Place) -> tuple[dict[str, Any], list[str]]:
    """Return the share of outliers and of each cluster in a labels file, and any warnings."""
    counts: Counter[int] = Counter()
    n_outliers = 0
    with labels.fs.open(labels.path, "rb") as stream:
        for batch in pq.ParquetFile(stream).iter_batches(columns=["cluster", "outlier"]):
            counts.update(
                dict(zip(*np.unique(batch[0].drop_null(), return_counts=True), strict=True))
            )
            n_outliers += batch[1].true_count
    sizes, trained = np.array([counts[i] for i in run.cluster_ids]), np.array(run.result["sizes"])
    n_rows = int(sizes.sum())
    moved = float(np.abs(sizes / n_rows - trained / trained.sum()).sum() / 2) if n_rows else 0.0
    warnings = []
    if run.spread and n_outliers >= _FEWEST_OUTLIERS:
        usual = max(run.spread.outlier_share, _USUAL_OUTLIERS)
        noise = 3 * math.sqrt(usual * n_rows)
        if n_outliers > min(_FAR_MORE * usual, usual + _MOVED) * n_rows + noise:
            warnings.append(
                f"drift_outliers: {n_outliers / n_rows:.1%} of the rows lie outside their cluster, "
                f"against {run.spread.outlier_share:.1%} in training. The column `outlier` marks "
                "them. Check the input, or run kscout again."
            )
    if n_rows and moved > _MOVED + math.sqrt(len(sizes) * (1 / n_rows + 1 / trained.sum())) / 2:
        warnings.append(
            f"drift_shares: The clusters' shares have moved: {moved:.1%} of the rows would have to "
            "change cluster to give those of training. Check the input, or run kscout again."
        )
    return {
        "cluster_ids": run.cluster_ids,
        "sizes": sizes.tolist(),
        "outlier_share": n_outliers / n_rows if run.spread and n_rows else None,
        "share_moved": moved,
        "drifted": bool(warnings),
    }, warnings
