"""The steps as Prefect tasks."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.blocks.core import Block
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.runtime import deployment

from prefect_kscout.tasks import grouping, steps
from prefect_kscout.tasks.blocks import DaskCluster, StorageCredentials
from prefect_kscout.tasks.cluster import ClusterSpec
from prefect_kscout.tasks.failures import RETRY_DELAYS, safe_failures
from prefect_kscout.tasks.job import Deployment, Job, build_job
from prefect_kscout.tasks.reading.transient import is_transient
from prefect_kscout.validity.core.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")
B = TypeVar("B", bound=Block)

_tasks: dict[object, Task[Any, Any]] = {}


def as_task(step: Callable[P, R]) -> Task[P, R]:
    """Return the step's one task, which our flows and users' own share."""
    if step not in _tasks:
        _tasks[step] = _new_task(step)
    return _tasks[step]


def _new_task(step: Callable[P, R]) -> Task[P, R]:
    """Prefect neither hashes nor stores what a step handles: it is data, and steps resume
    through their own store."""
    return Task(
        safe_failures()(step),
        name=step.__name__.replace("_", "-"),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=lambda task, run, state: is_transient(state.data),
    )


def make_job(
    source: object, *, cluster: str | None = None, credentials: str | None = None, **options: Any
) -> Job:
    """Check the parameters of `select_clusters`, and load the blocks that they name."""
    if cluster:
        block = _load(DaskCluster, cluster)
        values = {name: getattr(block, name) for name in DaskCluster.model_fields}
        values["cluster_kwargs"] = block.cluster_kwargs.get_secret_value()
        options["cluster"] = ClusterSpec(**values)
    if credentials:
        storage = _load(StorageCredentials, credentials)
        options["credentials"] = {storage.protocol: storage.options.get_secret_value()}
    return build_job(source, deployment=_own_deployment(), **options)


def _own_deployment() -> Deployment | None:
    """The deployment that this very flow run is of. A subflow has none."""
    run = getattr(FlowRunContext.get(), "flow_run", None)
    return (
        Deployment(str(run.deployment_id), deployment.name) if run and run.deployment_id else None
    )


def _load(kind: type[B], name: str) -> B:
    try:
        return kind.load(name, _sync=True)  # type: ignore
    except ValueError:
        raise InputError(
            f"There is no {kind.__name__} block called {name!r} on this Prefect server. "
            f"Save one in its UI, or with {kind.__name__}(...).save({name!r})."
        ) from None


plan_job = as_task(steps.plan_job)
read_table = as_task(steps.read_table)
fit_candidates = as_task(steps.fit_candidates)
score_candidates = as_task(steps.score_candidates)
describe_clusters = as_task(steps.describe_clusters)
select_groups = as_task(grouping.select_groups)
write_run = as_task(steps.write_run)
