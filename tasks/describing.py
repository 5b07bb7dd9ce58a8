"""Complete a run from its table's other columns: described columns, typical rows and names."""

import time

import numpy as np

from prefect_kscout.tasks.identifiers import identify
from prefect_kscout.tasks.job import Job
from prefect_kscout.tasks.past import Past
from prefect_kscout.tasks.reading import Table
from prefect_kscout.validity.output.runs import GroupedRun, Run
from prefect_kscout.validity.output.runs.building import name_run
from prefect_kscout.validity.output.runs.described_rows import describe_rows, set_typical_rows


def add_descriptions(job: Job, table: Table, past: Past, run: Run | GroupedRun) -> None:
    """Add the typical rows, and any described columns, for which it reads the table once more."""
    if not (job.table.describe or job.out):
        return
    began = time.perf_counter()
    if isinstance(run, Run) and not job.table.describe:
        typical = run.typical_positions
        set_typical_rows(run, typical, identify(table, np.concatenate(typical)))
        run.result["described"] = []
    else:
        _describe(table, past, run)
    run.timings["describe"] = run.timings.get("describe", 0.0) + time.perf_counter() - began


def _describe(table: Table, past: Past, run: Run | GroupedRun) -> None:
    if isinstance(run, Run):
        runs, pasts = {0: run}, {0: past}
    else:
        names = {i: name for i, name in enumerate(table.label_names) if name in run.groups}
        runs = {i: run.groups[name] for i, name in names.items()}
        pasts = {i: past.of_group(name) for i, name in names.items()}
    describe_rows(runs, table.clustered_parts(), table.lengths)
    for i, each in runs.items():
        if each.described:
            name_run(each, pasts[i].single)
