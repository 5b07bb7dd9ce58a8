"""Run folders: what a run leaves behind, and how it compares with the one before."""

from prefect_kscout.validity.output.runs.building import build_run
from prefect_kscout.validity.output.runs.folder import (
    list_runs,
    load_run,
    save_run,
    save_selection,
    use_run,
)
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.labels import check_labels_output, write_labels
from prefect_kscout.validity.output.runs.publishing import check_output
from prefect_kscout.validity.output.runs.run import Run

__all__ = [
    "GroupedRun",
    "Run",
    "build_run",
    "check_labels_output",
    "check_output",
    "list_runs",
    "load_run",
    "save_run",
    "save_selection",
    "use_run",
    "write_labels",
]
