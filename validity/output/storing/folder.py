"""Save a run to a folder, and open it again."""

import json
import logging
import os
import time
from collections.abc import Sequence

import dask
import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from prefect_kscout.validity.core.arrays import Vector
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.output import KEEP
from prefect_kscout.validity.output.runs.building import build_run
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.output.storing import history
from prefect_kscout.validity.output.storing.committing import check_output, commit, make_current
from prefect_kscout.validity.output.storing.labels import write_parts
from prefect_kscout.validity.output.storing.layout import LABELS, MODEL, PREFIX, REPORT, RESULT
from prefect_kscout.validity.output.storing.model_file import (
    DAMAGE,
    check_version,
    dump_model,
    parse_run,
)
from prefect_kscout.validity.output.storing.places import Location, Options, Place
from prefect_kscout.validity.record import HistoryRecord, SavedRecord, new_id
from prefect_kscout.validity.result import Selection

_READ_ATTEMPTS = 3


def save_run(
    run: Run | GroupedRun,
    label_parts: Sequence[Delayed] | None,
    url: Location,
    storage_options: Options = None,
    keep: int = KEEP,
) -> dict[str, str]:
    """Save a run at `url`, and return the addresses of result, labels, model and report.

    It becomes the current run unless it is held. Without `label_parts`, only what the next run
    compares itself with is kept: result and model.
    """
    check_output(url, storage_options)
    folder = Place.at(url, storage_options)
    names = {"model": MODEL}

    def write(target: Place) -> SavedRecord:
        (target / MODEL).write(dump_model(run))
        if label_parts is not None:
            began = time.perf_counter()
            write_parts(label_parts, target / LABELS, run.id[-8:])
            run.timings["write"] = time.perf_counter() - began
            names["labels"] = LABELS
            if page := _render(run):
                (target / REPORT).write(page)
                names["report"] = REPORT
        return history.with_files(run.result, names)

    home = commit(folder, run.id, write, keep)
    result = (home if run.held else folder) / RESULT
    return {"result": str(result)} | {kind: str(home / name) for kind, name in names.items()}


def _render(run: Run | GroupedRun) -> bytes | None:
    try:
        from prefect_kscout.validity.output.report import to_html

        return to_html(run).encode(errors="replace")
    except Exception as error:  # the result matters more than its report
        run.warn("report_failed", "The report could not be made", error)
        return None


def save_selection(selection: Selection, path: Location, storage_options: Options = None) -> None:
    """Save a library result as a run folder, under the cluster ids that it already has."""
    labels = selection.labels
    if labels is None:
        parts = None
    else:
        blocks = labels.to_delayed() if dask.is_dask_collection(labels) else [np.asarray(labels)]
        parts = [dask.delayed(_label_table)(block) for block in blocks]
    inputs = dict.fromkeys(selection.columns or (), 1)
    named = len(inputs) == len(selection.model.origin)
    as_given = Preprocessing(inputs, drops_zero_rows=selection.model.metric == "cosine")
    run = build_run(selection, preprocessing=as_given if named else None)
    save_run(run, parts, path, storage_options)


def _label_table(labels: Vector) -> pa.Table:
    return pa.table({"cluster": np.asarray(labels, np.int32)})


def load_run(url: Location, storage_options: Options = None) -> Run | GroupedRun:
    """Open a run folder. The run's `predict` labels new rows."""
    folder = Place.at(url, storage_options)
    if run := _open(folder):
        return run
    raise _no_run(folder)


def list_runs(url: Location, storage_options: Options = None) -> list[HistoryRecord]:
    """Return a summary of each run that a folder keeps, newest first."""
    folder = Place.at(url, storage_options)
    if runs := history.kept_runs(folder):
        return [run.summary() for run in runs if run.has_summary]
    raise _no_run(folder)


def use_run(url: Location, run_id: str, storage_options: Options = None) -> Run | GroupedRun:
    """Make a kept run the current one, atomically, and return it."""
    folder = Place.at(url, storage_options)
    if not (runs := {run.id: run for run in history.kept_runs(folder)}):
        raise _no_run(folder)
    if run_id not in runs or not (run := _open(runs[run_id].place)):
        raise InputError(f"{folder} keeps no run {run_id!r}. It has {listing(list(runs))}.")
    if runs[run_id].place != folder:
        check_output(url, storage_options)
        if run.held:
            _remove_held_warning(runs[run_id].place / REPORT)
        make_current(folder, runs[run_id])
    run.result["held"], run.result["warnings"] = [], history.accepted(run.result)["warnings"]
    return run


def _remove_held_warning(report: Place) -> None:
    """Rewrite a kept run's report in one step, if it has one."""
    from prefect_kscout.validity.output.report import without_held_warning

    if not report.is_file():
        return
    page = without_held_warning(report.read().decode()).encode()
    if report.is_local:
        (draft := report.parent / f"{PREFIX}report-{new_id()}").write(page)
        os.replace(draft.path, report.path)
    else:
        report.write(page)


def open_previous(folder: Place) -> Run | GroupedRun | None:
    """Return the run in a folder. One that does not open is logged, and counts as none."""
    try:
        return _open(folder)
    except InputError as error:
        logging.getLogger(__name__).warning("Not comparing with the previous run. %s", error)
        return None


def _no_run(folder: Place) -> InputError:
    return InputError(
        f"There is no kscout run at {folder}: it has no {RESULT}. "
        "Name the folder that was given to --out."
    )


def _open(folder: Place) -> Run | GroupedRun | None:
    # A run that is published between our two reads looks like damage, but only once.
    for _ in range(_READ_ATTEMPTS):
        try:
            text = (folder / RESULT).read()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        try:
            return _parse(folder, json.loads(text))
        except InputError:
            raise
        except (FileNotFoundError, *DAMAGE) as error:
            cause = error
    raise InputError(
        f"The run at {folder} is damaged or is not from kscout ({type(cause).__name__}: {cause}). "
        "Restore the whole folder, or run kscout again."
    ) from cause


def _parse(folder: Place, result: SavedRecord) -> Run | GroupedRun:
    check_version(result["format_version"], str(folder / RESULT))
    file = folder / result.pop("files")["model"]
    return parse_run(result, file.read(), str(file))
