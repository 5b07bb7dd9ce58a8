"""Choosing the number of clusters: fit the candidates, score them, apply the rule."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from prefect_kscout.validity.concluding import conclude
from prefect_kscout.validity.core.arrays import Matrix, Vector
from prefect_kscout.validity.core.dataset import Dataset
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import matrix_rows
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.core.settings import Estimator, Settings
from prefect_kscout.validity.core.sparse import COMPONENTS, needs_reduction, reduce_rows
from prefect_kscout.validity.fitting import Fitted, fit
from prefect_kscout.validity.indices.base import Index, Score
from prefect_kscout.validity.indices.catalog import indices_of
from prefect_kscout.validity.indices.driver import score_labelling
from prefect_kscout.validity.result import Selection
from prefect_kscout.validity.scoreboard import score_candidates

__all__ = ["Fitted", "check_request", "fit", "score", "score_labels", "select"]

MIN_ROWS = 3


@dask_owns_the_cores()
def select(
    X: Matrix,
    clusters: Iterable[int] | str | None = None,
    algorithm: str | Estimator = "auto",
    rule: str = "auto",
    indices: Iterable[str | Index] | None = None,
    n_neighbors: int = 10,
    linkage: str = "single",
    diameter: str = "complete",
    sigma: float | None = None,
    metric: str = "euclidean",
    sample_weight: Vector | None = None,
    exact: bool = False,
    random_state: int = 0,
    min_share: float = 0.0,
) -> Selection:
    """Find how many clusters X has.

    Args:
        X: (rows, columns): a NumPy or Dask array, a pandas or Dask DataFrame, an Arrow table or a
            SciPy sparse matrix. The active Dask client does the work if there is one, else threads.
        clusters: The counts that the answer may be. None means 1 to 20, widened if the structure
            lies beyond.
        algorithm: "auto" (K-means and spectral clustering compete), "kmeans", "spectral",
            "dask-ml", or an estimator with an `n_clusters` or `n_components` parameter.
        rule: "auto", which may answer 1, or the name of the index that decides.
        indices: The indices to compute, as names or Index objects. NNI is always among them.
        n_neighbors: NNI's k. Keep it below the size of the smallest cluster.
        linkage: How Dunn measures between clusters.
        diameter: How Dunn measures within one.
        sigma: The width of the dense spectral affinity. None gives the self-tuning sparse one.
        metric: "euclidean" or "cosine".
        sample_weight: (rows,): an integer weight acts as that many copies of its row.
        exact: Forbid estimated indices, whatever it costs.
        random_state: The seed. The same rows and seed give the same result, however chunked.
        min_share: No cluster holds less than this share of the rows, or of their weight.
    """
    settings = Settings(
        clusters=clusters,
        algorithm=algorithm,
        rule=rule,
        indices=indices,
        n_neighbors=n_neighbors,
        linkage=linkage,
        diameter=diameter,
        sigma=sigma,
        metric=metric,
        exact=exact,
        random_state=random_state,
        min_share=min_share,
    )
    reduction = None
    if needs_reduction(X):
        check_request(cast(int, X.shape[0]), COMPONENTS, settings)
        reduction, X = reduce_rows(X, sample_weight, metric == "cosine", settings.random_state)
    rows = matrix_rows(X)
    check_request(len(rows), rows.n_columns, settings)
    data = as_dataset(rows, sample_weight, metric, seed=settings.random_state)
    result = score(data, fit(data, settings), settings).with_labels_of(rows)
    if reduction:
        return replace(result, reduction=reduction, warnings=[*result.warnings, reduction.notice])
    return result


def check_request(n_rows: int, n_columns: int, settings: Settings) -> None:
    """Refuse, before any work, what is impossible or past a limit."""
    if n_rows < MIN_ROWS:
        raise InputError(f"Too few rows to cluster: there are {n_rows}, and it takes {MIN_ROWS}.")
    if settings.clusters and settings.clusters[0] > n_rows:
        raise InputError(
            f"Too few rows: {n_rows:,} cannot make {settings.clusters[0]:,} clusters. "
            "Lower the range."
        )
    for index in indices_of(settings):
        if index.check:
            index.check(n_rows, n_columns, settings)


@dask_owns_the_cores()
def score(data: Dataset, fitted: Fitted, settings: Settings) -> Selection:
    """Compute every index for every candidate on all the rows, and apply the rule."""
    report("labelling")
    return conclude(fitted, score_candidates(data, fitted.to_score(settings), settings), settings)


def score_labels(
    X: Matrix, labels: Vector, settings: Settings, sample_weight: Vector | None = None
) -> dict[str, Score]:
    """Every index in `settings` for a clustering made elsewhere."""
    return score_labelling(indices_of(settings), X, labels, settings, sample_weight)
