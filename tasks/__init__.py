"""Prefect tasks and blocks, imported on first use: every server and worker loads this package,
and `--no-prefect` runs the plain functions in `steps`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect_kscout.tasks.blocks import DaskCluster, StorageCredentials
    from prefect_kscout.tasks.cluster import connect
    from prefect_kscout.tasks.orchestration import (
        describe_clusters,
        fit_candidates,
        make_job,
        plan_job,
        read_table,
        score_candidates,
        select_groups,
        write_run,
    )
    from prefect_kscout.tasks.pipelines import select_table
    from prefect_kscout.tasks.publishing import publish_run

__all__ = [
    "DaskCluster",
    "StorageCredentials",
    "connect",
    "describe_clusters",
    "fit_candidates",
    "make_job",
    "plan_job",
    "publish_run",
    "read_table",
    "score_candidates",
    "select_groups",
    "select_table",
    "write_run",
]
_HOMES = {
    "DaskCluster": "blocks",
    "StorageCredentials": "blocks",
    "connect": "cluster",
    "publish_run": "publishing",
    "select_table": "pipelines",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'orchestration')}"), name)
