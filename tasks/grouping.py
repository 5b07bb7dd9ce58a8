"""One selection for each group of a table: one pass deals the rows out to tasks of whole groups."""

import math
import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from operator import getitem
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import delayed
from dask.system import CPU_COUNT

from prefect_kscout.tasks.inline import inline_graphs
from prefect_kscout.tasks.past import Past
from prefect_kscout.tasks.reading import Table, TableOptions
from prefect_kscout.tasks.reading.loading import view_rows
from prefect_kscout.validity import selection
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import active_client
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.intake import as_dataset
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.settings import Settings
from prefect_kscout.validity.output.runs import Run, build_run
from prefect_kscout.validity.scaling import fit_preprocessing

_LEAST_TASKS, _TASKS_PER_CORE, _TASK_BYTES = 64, 4, 2**26
_GROUPS_PER_PROCESS = 16  # with fewer, starting the process takes longer than the work
_IDLE_SECONDS = 30  # after which a process ends, also if this one was killed

Outcome = Run | dict[str, Any]
Share = tuple[Array, Array, Array | None]  # rows, their groups' numbers, and their weights


class _Request(NamedTuple):
    plain: Preprocessing
    options: TableOptions
    settings: Settings


def select_groups(
    table: Table, options: TableOptions, settings: Settings, pasts: Mapping[str, Past]
) -> dict[str, Outcome]:
    """Return each group's run, or its `n_rows` and the `error` that kept it from having one."""
    names, client = table.label_names, active_client()
    cores = sum(client.nthreads().values()) if client else CPU_COUNT
    by_size = math.ceil(table.n_rows * table.reader.width * table.dtype.itemsize / _TASK_BYTES)
    n_tasks = min(len(names), max(_LEAST_TASKS, _TASKS_PER_CORE * cores, by_size))
    dealt = [delayed(_deal)(part, n_tasks) for part in table.grouped_parts()]
    request = constant(_Request(table.preprocessing, options, settings))
    with _processes(0 if client else min(cores, len(names) // _GROUPS_PER_PROCESS)) as pool:
        tasks = [
            delayed(_select_somewhere)(
                constant(pool),
                request,
                constant({i: pasts[names[i]] for i in range(task, len(names), n_tasks)}),
                *(delayed(getitem)(shares, task) for shares in dealt),
            )
            for task in range(n_tasks)
        ]
        outcomes = {i: each for found in dask.compute(*tasks) for i, each in found.items()}
    return {name: outcomes[i] for i, name in enumerate(names)}


@contextmanager
def _processes(count: int) -> Iterator[Executor | None]:
    """Small selections hold the GIL, so threads would not share them out."""
    if count < 2 or multiprocessing.current_process().daemon:
        yield None
        return
    from loky import ProcessPoolExecutor  # unlike Python's own, it does not rerun the main script

    pool = ProcessPoolExecutor(count, timeout=_IDLE_SECONDS)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _deal(part: Share, n_tasks: int) -> list[Share]:
    X, groups, weights = part
    order = np.argsort(groups % n_tasks, kind="stable")
    starts = np.searchsorted(groups[order] % n_tasks, np.arange(1, n_tasks))
    return [
        (X[rows], groups[rows], None if weights is None else weights[rows])
        for rows in np.split(order, starts)
    ]


def _select_somewhere(pool: Executor | None, *args: Any) -> dict[int, Outcome]:
    return pool.submit(_select_each, *args).result() if pool else _select_each(*args)


def _select_each(
    request: _Request, pasts: Mapping[int, Past], *shares: Share
) -> dict[int, Outcome]:
    X, groups = (np.concatenate(each) for each in list(zip(*shares, strict=True))[:2])
    masses: Sequence[Array] = [weights for _, _, weights in shares if weights is not None]
    weights = np.concatenate(masses) if masses else None
    outcomes: dict[int, Outcome] = {}
    with inline_graphs():
        for group, past in pasts.items():
            rows = np.flatnonzero(groups == group)
            try:
                outcomes[group] = _select(
                    request, past, X[rows], None if weights is None else weights[rows]
                )
            except InputError as error:
                outcomes[group] = {"n_rows": len(rows), "error": str(error)}
    return outcomes


def _select(request: _Request, past: Past, X: Array, weights: Array | None) -> Run:
    plain, options, settings = request
    selection.check_request(len(X), options.pca or X.shape[1], settings)
    rows = view_rows(plain.inputs, options, len(X))
    view = fit_preprocessing(
        plain,
        X[rows] if len(rows) else None,
        None if weights is None else weights[rows],
        *(options.scale, options.pca, options.metric, options.seed, past.view),
    )
    data = as_dataset(view.transform(X), weights, settings.metric)
    chosen = selection.score(data, selection.fit(data, settings, past.model_for(view)), settings)
    run = build_run(
        chosen,
        X,
        weights=weights,
        preprocessing=view,
        context={"scaling_note": view.note, "warnings": view.warnings},
        previous=past.single,
        next_id=past.next_id,
        pictured=False,
    )
    del run.result["timeline"]
    return run
