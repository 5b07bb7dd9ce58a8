"""`select` as a scikit-learn estimator."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import delayed
from scipy.spatial.distance import cdist
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, Vector
from prefect_kscout.validity.core.geometry import to_working_space
from prefect_kscout.validity.core.inputs import constant, named_columns
from prefect_kscout.validity.core.intake import check_values
from prefect_kscout.validity.indices.base import Index
from prefect_kscout.validity.selection import MIN_ROWS, select


class ClusterCountSearch(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    ClusterMixin,  # type: ignore[misc]
    BaseEstimator,  # type: ignore[misc]
):
    """Clusters data into the number of clusters that it has. The parameters are `select`'s.

    Attributes:
        n_clusters_: The chosen count.
        labels_: (rows,): lazy for Dask input.
        cluster_centers_: (n_clusters_, columns).
        result_: The whole Selection.
    """

    def __init__(
        self,
        clusters: Iterable[int] | str | None = None,
        *,
        algorithm: str | BaseEstimator = "auto",
        rule: str = "auto",
        indices: Iterable[str | Index] | None = None,
        n_neighbors: int = 10,
        linkage: str = "single",
        diameter: str = "complete",
        sigma: float | None = None,
        metric: str = "euclidean",
        exact: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        min_share: float = 0.0,
    ) -> None:
        self.clusters = clusters
        self.algorithm = algorithm
        self.rule = rule
        self.indices = indices
        self.n_neighbors = n_neighbors
        self.linkage = linkage
        self.diameter = diameter
        self.sigma = sigma
        self.metric = metric
        self.exact = exact
        self.random_state = random_state
        self.min_share = min_share

    def fit(
        self, X: Matrix, y: object = None, sample_weight: Vector | None = None
    ) -> "ClusterCountSearch":
        """Choose the count and cluster X. `y` is ignored."""
        options = self.get_params(deep=False)
        if self.random_state is None or hasattr(self.random_state, "randint"):
            options["random_state"] = int(check_random_state(self.random_state).randint(2**31))
        X = self._validated(X, reset=True, ensure_min_samples=MIN_ROWS)
        self.result_ = select(X, sample_weight=sample_weight, **options)
        self.n_clusters_ = self._n_features_out = self.result_.n_clusters
        self.labels_ = self.result_.labels
        self.cluster_centers_ = self.result_.centers
        return self

    def predict(self, X: Matrix) -> Any:
        """Return the cluster of each row of X, as (rows,): lazy for Dask input."""
        check_is_fitted(self)
        return self.result_.predict(self._validated(X, reset=False))

    def transform(self, X: Matrix) -> Any:
        """Return each row's distance to each centre, as (rows, n_clusters_): lazy for Dask input.

        Under the cosine metric rows are scaled to length one first, and a reduced sparse matrix is
        measured in its reduced columns.
        """
        check_is_fitted(self)
        result, X = self.result_, self._validated(X, reset=False)
        model, centers = result.model, result.chosen.centers
        rows = model.features(named_columns(X, result.columns))
        if not rows.lazy:
            return _distances(rows.pieces[0], model, centers)
        import dask.array as da

        parts = (delayed(_distances)(piece, constant(model), centers) for piece in rows.pieces)
        shapes = ((n, len(centers)) for n in rows.lengths)
        return da.concatenate(list(map(partial(da.from_delayed, dtype=float), parts, shapes)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validated(self, X: Any, **options: Any) -> Any:
        # scikit-learn would gather a Dask collection on the client to check it.
        is_lazy = dask.is_dask_collection(X)
        return validate_data(self, X, accept_sparse="csr", skip_check_array=is_lazy, **options)


def _distances(X: Array, model: Model, centers: Floats) -> Floats:
    check_values(X, model.metric)
    return np.asarray(cdist(to_working_space(X, model.origin, model.metric), centers))
