"""`select` as a scikit-learn estimator."""

from typing import Any

import dask
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from prefect_kscout.validity.selection import MIN_ROWS, select


class ClusterCountSearch(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Clusters data into the number of clusters that it has. The parameters are `select`'s.

    Attributes:
        n_clusters_: The chosen count.
        labels_: (rows,): lazy for Dask input.
        cluster_centers_: (n_clusters_, columns).
        result_: The whole Selection.
    """

    def __init__(
        self,
        clusters: Any = None,
        *,
        algorithm: Any = "auto",
        rule: str = "auto",
        indices: Any = None,
        n_neighbors: int = 10,
        linkage: str = "single",
        diameter: str = "complete",
        sigma: float | None = None,
        metric: str = "euclidean",
        exact: bool = False,
        random_state: Any = 0,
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "ClusterCountSearch":
        """Choose the count and cluster X. `y` is ignored."""
        options = self.get_params(deep=False)
        if self.random_state is None or hasattr(self.random_state, "randint"):
            options["random_state"] = int(check_random_state(self.random_state).randint(2**31))
        X = self._validated(X, reset=True, ensure_min_samples=MIN_ROWS)
        self.result_ = select(X, sample_weight=sample_weight, **options)
        self.n_clusters_ = self.result_.n_clusters
        self.labels_ = self.result_.labels
        self.cluster_centers_ = self.result_.centers
        return self

    def predict(self, X: Any) -> Any:
        """The cluster of each row of X."""
        check_is_fitted(self)
        return self.result_.predict(self._validated(X, reset=False))

    def _validated(self, X: Any, **options: Any) -> Any:
        # scikit-learn would gather a Dask collection on the client to check it.
        return validate_data(self, X, skip_check_array=dask.is_dask_collection(X), **options)
