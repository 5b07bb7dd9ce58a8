"""The Prefect flows and their results, imported on first use so that `kscout --help` is quick."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect_kscout.flows.definitions import predict_clusters, score_clusters, select_clusters
    from prefect_kscout.tasks.failures import RunHeld
    from prefect_kscout.tasks.results import Choice, Prediction, Scores

# Prefect's client reports its first import, flow and run, and this is its only switch.
os.environ.setdefault("DO_NOT_TRACK", "1")

__all__ = [
    "Choice",
    "Prediction",
    "RunHeld",
    "Scores",
    "predict_clusters",
    "score_clusters",
    "select_clusters",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "prefect_kscout.tasks.failures" if name == "RunHeld" else f"{__name__}.definitions"
    return getattr(import_module(home), name)
