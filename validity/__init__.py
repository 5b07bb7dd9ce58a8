"""The numerics of kscout, on NumPy, Numba and Dask. Nothing here needs Prefect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect_kscout.validity.core.errors import InputError as InputError
    from prefect_kscout.validity.estimator import ClusterCountSearch as ClusterCountSearch
    from prefect_kscout.validity.indices.base import Index as Index
    from prefect_kscout.validity.indices.base import Score as Score
    from prefect_kscout.validity.indices.calinski_harabasz import (
        calinski_harabasz_score as calinski_harabasz_score,
    )
    from prefect_kscout.validity.indices.davies_bouldin import (
        davies_bouldin_score as davies_bouldin_score,
    )
    from prefect_kscout.validity.indices.dunn import dunn_score as dunn_score
    from prefect_kscout.validity.indices.nni import nni_score as nni_score
    from prefect_kscout.validity.indices.silhouette import silhouette_score as silhouette_score
    from prefect_kscout.validity.indices.xie_beni import xie_beni_score as xie_beni_score
    from prefect_kscout.validity.output.runs import load_run as load_run
    from prefect_kscout.validity.result import Selection as Selection
    from prefect_kscout.validity.search.neighbors import nearest_neighbors as nearest_neighbors
    from prefect_kscout.validity.selection import select as select

# Names load on first use, so that the command line starts without Numba or scikit-learn.
_HOMES = {
    "ClusterCountSearch": "estimator",
    "Index": "indices.base",
    "InputError": "core.errors",
    "Score": "indices.base",
    "Selection": "result",
    "calinski_harabasz_score": "indices.calinski_harabasz",
    "davies_bouldin_score": "indices.davies_bouldin",
    "dunn_score": "indices.dunn",
    "load_run": "output.runs",
    "nearest_neighbors": "search.neighbors",
    "nni_score": "indices.nni",
    "select": "selection",
    "silhouette_score": "indices.silhouette",
    "xie_beni_score": "indices.xie_beni",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
