"""Calinski-Harabasz: (B / (c - 1)) / (W / (n - c)). Higher is better.

B is the scatter of the centroids about the mean, W that of the rows about their centroids, and n
the total weight. One linear pass. Undefined where W is zero or n is at most c.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Floats, Matrix, Vector
from prefect_kscout.validity.core.cluster_sums import Spread
from prefect_kscout.validity.indices.base import Index, Score
from prefect_kscout.validity.indices.centroids import centroid_index
from prefect_kscout.validity.indices.driver import score_one


def _finalize(masses: Floats, centroids: Floats, spread: Spread) -> Score:
    n, c, within = masses.sum(), len(masses), spread.squares.sum()
    if n <= c:
        return Score.undefined("the rows weigh no more than one per cluster")
    if within == 0:
        return Score.undefined("every cluster is a single point")
    between = masses @ np.square(centroids - masses @ centroids / n).sum(axis=1)
    with np.errstate(over="ignore", divide="ignore"):  # an infinite score is marked as an overflow
        return Score(float(between / (c - 1) / (within / (n - c))))


CALINSKI_HARABASZ: Index = centroid_index("calinski_harabasz", _finalize, higher_is_better=True)


def calinski_harabasz_score(
    X: Matrix, labels: Vector, *, metric: str = "euclidean", sample_weight: Vector | None = None
) -> float:
    """The Calinski-Harabasz index of X (rows, columns) under labels (rows,)."""
    return score_one(CALINSKI_HARABASZ, X, labels, metric=metric, sample_weight=sample_weight).value
