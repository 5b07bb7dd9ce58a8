"""Davies-Bouldin: the mean over clusters a of max over b of (s(a) + s(b)) / d(A, B).

s is a cluster's mean distance to its centroid, and A and B are centroids. Lower is better. One
linear pass. Undefined where two centroids coincide.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Floats, Matrix, Vector
from prefect_kscout.validity.core.cluster_sums import Spread
from prefect_kscout.validity.indices.base import Index, Score
from prefect_kscout.validity.indices.centroids import centroid_index
from prefect_kscout.validity.indices.driver import score_one
from prefect_kscout.validity.search.pairs.centers import gaps_by_strip


def _finalize(masses: Floats, centroids: Floats, spread: Spread) -> Score:
    widths, worst = spread.total / masses, np.empty(len(masses))
    for clusters, gaps in gaps_by_strip(centroids):
        if gaps.min() == 0:
            return Score.undefined("two clusters have the same centroid")
        worst[clusters] = (np.add.outer(widths[clusters], widths) / gaps).max(axis=1)
    return Score(float(worst.mean()))


DAVIES_BOULDIN: Index = centroid_index("davies_bouldin", _finalize, higher_is_better=False)


def davies_bouldin_score(
    X: Matrix, labels: Vector, *, metric: str = "euclidean", sample_weight: Vector | None = None
) -> float:
    """The Davies-Bouldin index of X (rows, columns) under labels (rows,)."""
    return score_one(DAVIES_BOULDIN, X, labels, metric=metric, sample_weight=sample_weight).value
