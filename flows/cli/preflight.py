"""Find the faults in a command's input before a Prefect server starts, which takes seconds."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from prefect_kscout.flows.options import BLOCKS
from prefect_kscout.tasks import steps
from prefect_kscout.tasks.cluster import connect
from prefect_kscout.tasks.job import Job, build_job
from prefect_kscout.tasks.past import good_run_behind_gate
from prefect_kscout.tasks.pipelines import directly
from prefect_kscout.tasks.reading.loading import cut_files
from prefect_kscout.tasks.reading.plan import SMALL_BYTES
from prefect_kscout.validity.core.errors import InputError

_QUICK_BYTES = 2**26  # of text whose lines can be checked in a moment


def check_input(
    options: Mapping[str, Any], runs_now: bool = True
) -> steps.JobPlan | steps.JobData | None:
    """Raise any InputError that is quick to find, and return the work done, for the flow to use.

    If the flow `runs_now`, broken input that an automation should hear of is left for it to refuse.
    """
    local = {name: value for name, value in options.items() if name not in BLOCKS}
    if "source" not in local:  # an event will name it
        local.pop("query", None)
    job = build_job(local.pop("source", ""), **local)
    # Credentials are on the server, and a query is to run only once.
    can_open = "source" in options and not (options.get("credentials") or job.query)
    try:
        prepared = _first_steps(job) if can_open else None
    except InputError:
        if runs_now and _refusal_has_event(job):
            return None
        raise
    with connect(job.cluster):  # refuses a scheduler that does not answer
        return prepared


def _refusal_has_event(job: Job) -> bool:
    """A temporary server runs no automations, so none is started for the event's sake."""
    if job.run or not good_run_behind_gate(job):
        return False
    from prefect_kscout.flows.server import has_server

    return has_server()


def _first_steps(job: Job) -> steps.JobPlan | steps.JobData:
    """The plan, and for a small source its table too."""
    plan = directly(steps.plan_job)(job)
    n_bytes = sum(file.size or _QUICK_BYTES for file in plan.table.files)
    # Some faults show only in the rows. A server that already runs finds them as quickly.
    if os.environ.get("PREFECT_API_URL") or n_bytes >= _QUICK_BYTES:
        return plan
    if n_bytes < SMALL_BYTES:
        return directly(steps.read_table)(plan)
    return steps.JobPlan(job, replace(plan.table, cuts=directly(cut_files)(plan.table)), plan.past)
