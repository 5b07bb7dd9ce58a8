"""The step of a run with `--by`. One pass deals the rows out to tasks of whole groups."""

import math
import time
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import asdict
from functools import partial
from itertools import count
from operator import getitem
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import delayed
from dask.system import CPU_COUNT

from prefect_kscout.tasks import group_selection
from prefect_kscout.tasks.describing import add_descriptions
from prefect_kscout.tasks.group_selection import GroupedRows, GroupRequest, select_each
from prefect_kscout.tasks.past import Past, hold_broken_groups, hold_if_broken
from prefect_kscout.tasks.processes import Processes, local_processes
from prefect_kscout.tasks.resume import StageStore, stage_key
from prefect_kscout.tasks.steps import JobData
from prefect_kscout.validity.core.clustered import ClusteredRows
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.progress import report
from prefect_kscout.validity.output.runs import GroupedRun
from prefect_kscout.validity.output.runs.groups import Outcome, Skipped, build_grouped_run

_LEAST_TASKS, _TASKS_PER_CORE, _TASK_BYTES = 64, 4, 2**26
_GROUPS_PER_PROCESS = 16  # with fewer, starting the process takes longer than the work
_STAGE = "clustering the groups"


class _Shared(NamedTuple):
    """What every task needs. A cluster's workers get neither `processes` nor `on_done`."""

    request: GroupRequest
    store: StageStore | None
    processes: Processes | None
    on_done: Callable[[], None] | None


def select_groups(data: JobData) -> GroupedRun:
    """Choose, describe and compare the clusters of each group."""
    report(_STAGE)
    job, past, began = data.job, data.plan.past, time.perf_counter()
    with data.computing():
        outcomes = _outcomes(data)
    skipped = [each for each in outcomes.values() if isinstance(each, Skipped)]
    if len(skipped) == len(outcomes):
        error = max(skipped).error
        raise InputError(f"No group of {job.table.by!r} can be clustered. The largest: {error}")
    context = data.context()
    context["scaling"] = job.table.scale
    context["timings"]["groups"] = time.perf_counter() - began

    def joined(outcomes: Mapping[str, Outcome]) -> GroupedRun:
        plain = data.table.preprocessing
        return build_grouped_run(outcomes, plain, context, past.grouped, past.group_next_ids)

    run = joined(outcomes)
    with data.computing():
        add_descriptions(job, data.table, past, run)
    hold_if_broken(job, past, run)
    if run.held or not (kept := hold_broken_groups(past, run)):
        return run
    return joined(outcomes | kept)


def _outcomes(data: JobData) -> dict[str, Outcome]:
    job, table, past, client = data.job, data.table, data.plan.past, data.client
    names = table.label_names
    cores = sum(client.nthreads().values()) if client else CPU_COUNT
    by_size = math.ceil(table.n_rows * table.reader.width * table.dtype.itemsize / _TASK_BYTES)
    n_tasks = min(len(names), max(_LEAST_TASKS, _TASKS_PER_CORE * cores, by_size))
    dealt = [delayed(_deal)(part, n_tasks) for part in table.clustered_parts()]
    pieces = [[delayed(getitem)(each, task) for each in dealt] for task in range(n_tasks)]
    request = GroupRequest(table.preprocessing, job.table, job.settings)
    store = StageStore(*job.stages, n_own=n_tasks) if job.stages else None
    if client and store and store.place.is_local:  # the workers may be on other machines
        store = None
    key = _key(data, n_tasks)
    with local_processes(0 if client else min(cores, len(names) // _GROUPS_PER_PROCESS)) as pool:
        shared = constant(_Shared(request, store, pool, None if client else _counter(n_tasks)))
        tasks = [
            delayed(_select_or_resume)(
                shared,
                f"{stage_key(key, task)}.score",
                constant({i: past.of_group(names[i]) for i in range(task, len(names), n_tasks)}),
                *pieces[task],
            )
            for task in range(n_tasks)
        ]
        results = dask.compute(*tasks)
    if any(was_kept for _, was_kept in results) and "groups" not in data.resumed:
        data.resumed.append("groups")
    by_number = {i: outcome for outcomes, _ in results for i, outcome in outcomes.items()}
    return {name: by_number[i] for i, name in enumerate(names)}


def _key(data: JobData, n_tasks: int) -> str:
    """The digest of everything that decides the outcomes and the task that finds each."""
    past = data.plan.past
    return stage_key(
        data.plan.table.source.fingerprint,
        data.table.preprocessing.to_dict(),
        asdict(data.job.table),
        asdict(data.job.settings),
        [past.good and past.good.id, past.competes, past.group_next_ids],
        n_tasks,
    )


def _counter(n_tasks: int) -> Callable[[], None]:
    """A function by which any thread reports that one more task is done."""
    context, done = copy_context(), count(1)
    return lambda: context.copy().run(report, _STAGE, next(done) / n_tasks)


def _deal(part: ClusteredRows, n_tasks: int) -> list[GroupedRows]:
    """Each task's rows of one part of the table: group g goes to task g mod n_tasks."""
    X, groups, weights = part.originals, part.groups, part.weights
    assert groups is not None
    order = np.argsort(groups % n_tasks, kind="stable")
    starts = np.searchsorted(groups[order] % n_tasks, np.arange(1, n_tasks))
    return [
        GroupedRows(X[rows], groups[rows], None if weights is None else weights[rows])
        for rows in np.split(order, starts)
    ]


def _select_or_resume(
    shared: _Shared, entry: str, pasts: Mapping[int, Past], *pieces: GroupedRows
) -> tuple[dict[int, Outcome], bool]:
    """The outcomes of one task's groups, and whether an earlier run had found them."""
    store = shared.store
    if kept := store and store.get(entry):
        outcomes = group_selection.from_bytes(kept)
    else:
        # Small selections hold the GIL, so threads alone would not share them out.
        select = partial(select_each, shared.request, pasts, *pieces)
        outcomes = shared.processes.call(select) if shared.processes else select()
        if store:
            store.put(entry, group_selection.to_bytes(outcomes))
    if shared.on_done:
        shared.on_done()
    return outcomes, bool(kept)
