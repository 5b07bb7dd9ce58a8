"""A run: a selection with its clusters described, and compared with the job's previous run."""

from prefect_kscout.validity.output.runs.building import build_run
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run

__all__ = ["GroupedRun", "Run", "build_run"]
