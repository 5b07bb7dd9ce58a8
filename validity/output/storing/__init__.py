"""Run folders, their history and files of labels, on any file system."""

from prefect_kscout.validity.output.storing.committing import check_output
from prefect_kscout.validity.output.storing.folder import (
    list_runs,
    load_run,
    save_run,
    save_selection,
    use_run,
)
from prefect_kscout.validity.output.storing.labels import check_labels_output

__all__ = [
    "check_labels_output",
    "check_output",
    "list_runs",
    "load_run",
    "save_run",
    "save_selection",
    "use_run",
]
