"""Xie-Beni, crisp: W / (n x the least squared distance between centroids). Lower is better.

W is the inertia and n the total weight. One linear pass. Undefined where two centroids coincide.
"""

from prefect_kscout.validity.core.arrays import Floats, Matrix, Vector
from prefect_kscout.validity.core.cluster_sums import Spread
from prefect_kscout.validity.indices.base import Index, Score
from prefect_kscout.validity.indices.centroids import centroid_index
from prefect_kscout.validity.indices.driver import score_one
from prefect_kscout.validity.search.pairs.centers import gaps_by_strip


def _finalize(masses: Floats, centroids: Floats, spread: Spread) -> Score:
    if (gap := min(gaps.min() for _, gaps in gaps_by_strip(centroids))) == 0:
        return Score.undefined("two clusters have the same centroid")
    return Score(float(spread.squares.sum() / masses.sum() / gap**2))


XIE_BENI: Index = centroid_index("xie_beni", _finalize, higher_is_better=False)


def xie_beni_score(
    X: Matrix, labels: Vector, *, metric: str = "euclidean", sample_weight: Vector | None = None
) -> float:
    """The crisp Xie-Beni index of X (rows, columns) under labels (rows,)."""
    return score_one(XIE_BENI, X, labels, metric=metric, sample_weight=sample_weight).value
