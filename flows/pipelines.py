"""The order of the steps, written once. `call` makes a step a Prefect task, or leaves it be."""

from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar

from prefect_kscout.tasks import steps
from prefect_kscout.tasks.cluster import connect
from prefect_kscout.tasks.job import Job
from prefect_kscout.validity.indices.base import Score
from prefect_kscout.validity.output.report import scores_rows
from prefect_kscout.validity.output.runs import Run
from prefect_kscout.validity.result import FORMAT_VERSION

P = ParamSpec("P")
R = TypeVar("R")
Document = dict[str, Any]


class Call(Protocol):
    def __call__(self, step: Callable[P, R], /) -> Callable[P, R]: ...


def directly(step: Callable[P, R]) -> Callable[P, R]:
    return step


def select(job: Job, call: Call = directly) -> tuple[Run, dict[str, str]]:
    """Return the run and the addresses of its files."""
    plan = call(steps.plan_job)(job)
    with connect(job.cluster):
        data = call(steps.read_table)(plan)
        fitted = call(steps.fit_candidates)(data)
        chosen = call(steps.score_candidates)(data, fitted)
        run = call(steps.describe_clusters)(data, chosen)
        return run, call(steps.write_run)(data, run)


def score(job: Job, call: Call = directly) -> tuple[dict[str, Score], Document]:
    plan = call(steps.plan_job)(job)
    with connect(job.cluster):
        data = call(steps.read_table)(plan)
        scores = call(steps.score_labels)(data)
    rows = scores_rows(scores)
    return scores, _document(
        data,
        scores={row["index"]: row["value"] for row in rows},
        statuses={row["index"]: row["status"] for row in rows},
        indices=rows,
    )


def predict(job: Job, call: Call = directly) -> Document:
    plan = call(steps.plan_job)(job)
    with connect(job.cluster):
        data = call(steps.read_table)(plan)
        return _document(data, labels=call(steps.write_predictions)(data))


def _document(data: steps.Data, **found: Any) -> Document:
    return {"format_version": FORMAT_VERSION, **found, **data.context()}
