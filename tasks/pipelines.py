"""The order of the steps, written once. `call` makes a step a Prefect task, or just runs it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, Protocol, TypeVar

from prefect_kscout.tasks import grouping, steps
from prefect_kscout.tasks.cluster import connect
from prefect_kscout.tasks.failures import RETRY_DELAYS
from prefect_kscout.tasks.job import InMemory, Job, build_job
from prefect_kscout.tasks.reading.transient import is_transient
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output.report import index_rows
from prefect_kscout.validity.output.runs import GroupedRun, Run
from prefect_kscout.validity.record import FORMAT_VERSION, PredictionRecord, ScoresRecord

P = ParamSpec("P")
R = TypeVar("R")

_prepared: ContextVar[steps.JobPlan | steps.JobData | None] = ContextVar("prepared", default=None)


class Call(Protocol):
    """How a step is run: `directly`, or as a Prefect task."""

    def __call__(self, step: Callable[P, R], /) -> Callable[P, R]: ...


def directly(step: Callable[P, R]) -> Callable[P, R]:
    """Return the step with a task's retries but the longest, as somebody may be waiting."""

    def retried(*args: P.args, **kwargs: P.kwargs) -> R:
        for delay in RETRY_DELAYS[:-1]:
            try:
                return step(*args, **kwargs)
            except Exception as error:
                if not is_transient(error):
                    raise
            time.sleep(delay)
        return step(*args, **kwargs)

    return retried


def select_table(source: object, **options: Any) -> Run | GroupedRun:
    """Do what `kscout run --no-prefect` does, and return the run. Its `result` is the JSON.

    `source` is a path, a URL, a pandas, Dask or Polars DataFrame or an Arrow table. `options` are
    the parameters of `select_clusters`, except those that name blocks. A run that was held
    back is returned too, with the reasons in its `held`.
    """
    if internal := options.keys() & {"labels", "run", "deployment"}:
        raise InputError(f"There is no parameter called {min(internal)!r}.")
    run, files = select(job_without_blocks(source, **options))
    run.result["files"] = files
    return run


def job_without_blocks(source: object, **options: Any) -> Job:
    """Return the job for a run with no Prefect server."""
    for name in ("cluster", "credentials"):
        if options.get(name):
            raise InputError(f"--{name} names a Prefect block, so it cannot go with --no-prefect.")
    return build_job(source, **options)


def select(job: Job, call: Call = directly) -> tuple[Run | GroupedRun, dict[str, str]]:
    """Return the run and the addresses of its files."""
    with _read(job, call) as data:
        run: Run | GroupedRun
        if job.table.by:
            run = call(grouping.select_groups)(data)
        else:
            fitted = call(steps.fit_candidates)(data)
            chosen = call(steps.score_candidates)(data, fitted)
            run = call(steps.describe_clusters)(data, chosen)
        return run, call(steps.write_run)(data, run)


def score(job: Job, call: Call = directly) -> tuple[dict[str, Score], ScoresRecord]:
    """Return each index's score for the table's own labels, and what `--json` prints."""
    with _read(job, call) as data:
        scores = call(steps.score_labels)(data)
    rows = index_rows(scores)
    return scores, {
        "format_version": FORMAT_VERSION,
        **data.context(),
        "scores": {row["index"]: row["value"] for row in rows},
        "statuses": {row["index"]: row["status"] for row in rows},
        "indices": rows,
        "n_noise": data.table.n_noise,
    }


def predict(job: Job, call: Call = directly) -> PredictionRecord:
    """Label the rows with the saved run, and return what `--json` prints."""
    with _read(job, call) as data:
        return call(steps.write_predictions)(data)


@contextmanager
def starting_from(prepared: steps.JobPlan | steps.JobData | None) -> Iterator[None]:
    """A job that runs in the block goes on from `prepared`, and skips the steps that made it."""
    token = _prepared.set(prepared)
    try:
        yield
    finally:
        _prepared.reset(token)


@contextmanager
def _read(job: Job, call: Call) -> Iterator[steps.JobData]:
    """Yield the job's data, on its cluster. That starts only once the plan has found no fault,
    except for a Dask DataFrame, which planning computes."""
    is_lazy = isinstance(job.source, InMemory) and job.source.is_lazy
    prepared = _prepared.get()
    if isinstance(prepared, steps.JobData):
        with connect(job.cluster):
            yield steps.JobData(prepared.plan, prepared.table, prepared.seconds)  # on this client
        return
    with connect(job.cluster if is_lazy else None):
        plan = prepared or call(steps.plan_job)(job)
        with plan.table.source.cleanup, connect(None if is_lazy else job.cluster):
            yield call(steps.read_table)(plan)
