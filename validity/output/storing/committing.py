"""Put a run in an output folder and its history atomically, touching nothing that is not ours."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import locket

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.output import KEEP
from prefect_kscout.validity.output.storing import history
from prefect_kscout.validity.output.storing.layout import (
    ENTRIES,
    HISTORY,
    LABELS,
    PREFIX,
    RESULT,
    SIGNATURE_BYTES,
    SIGNATURES,
    is_part,
)
from prefect_kscout.validity.output.storing.places import (
    FINISHED,
    Location,
    Options,
    Place,
    delete_ours,
    discard,
    is_abandoned,
    staging,
    staging_folders,
)
from prefect_kscout.validity.output.storing.swap import replace_entries
from prefect_kscout.validity.record import SavedRecord, json_text

_LOCK = ".kscout.lock"

# Writes every file but result.json into a folder, and returns the result, whose `files` name them.
Writer = Callable[[Place], SavedRecord]


def check_output(url: Location, storage_options: Options = None) -> None:
    """Refuse at once a folder that cannot be written, or that has others' files in our names."""
    folder = Place.at(url, storage_options)
    folder.check_writable()
    if folder.is_local and (folder / _LOCK).is_file():
        with _locked(folder):  # not in the middle of another run's replacement
            _check_entries(folder)
    else:
        _check_entries(folder)


def commit(folder: Place, run_id: str, write: Writer, keep: int = KEEP) -> Place:
    """Add a run to the folder's history and, unless its result is `held`, make it current.

    Returns where its labels, model and report now are.
    """
    kept = folder / HISTORY / run_id
    if not folder.is_local:
        _commit_to_store(folder, kept, write, keep)
        return kept
    return kept if _commit_locally(folder, kept, write, keep).get("held") else folder


def _commit_locally(folder: Place, kept: Place, write: Writer, keep: int) -> SavedRecord:
    """Write in a staging folder, then move and swap under the folder's lock."""
    with _local_stage(folder) as stage:
        (written := stage / "written").make_folder()
        (written / RESULT).write(_text(result := write(written)))
        with _locked(folder):
            _check_entries(folder)
            _adopt_current(folder, stage)
            _move_in(written, kept, stage)
            if not result.get("held"):
                _swap_in(folder, kept, result, stage)
            for run in history.surplus(history.kept_runs(folder), keep, result):
                os.rename(run.place.path, (stage / run.id).path)  # gone whole, or not at all
    return result


def _commit_to_store(folder: Place, kept: Place, write: Writer, keep: int) -> None:
    """Write in the history, then point at it from result.json: only one object changes at once."""
    is_new = history.read_result(kept) is None
    try:
        kept.make_folder()
        result = write(kept)
        _check_entries(folder)
        _adopt_current(folder, None)
    except BaseException:
        if is_new:
            discard(kept)
        raise
    (kept / RESULT).write(_text(result))
    if not result.get("held"):
        _point_at(folder, kept, result)
    (kept / FINISHED).write(b"")
    _prune_store(folder, keep, result)


def make_current(folder: Place, run: history.KeptRun) -> None:
    """Make a kept run the folder's current one. If it was held, it no longer is."""
    result = history.accepted(run.result)
    if not folder.is_local:
        _check_entries(folder)
        _adopt_current(folder, None)
        _point_at(folder, run.place, result)
        (run.place / RESULT).write(_text(result))
        return
    with _local_stage(folder) as stage, _locked(folder):
        _check_entries(folder)
        _adopt_current(folder, stage)
        _swap_in(folder, run.place, result, stage)
        (stage / RESULT).write(_text(result))
        os.replace((stage / RESULT).path, (run.place / RESULT).path)


def _text(result: SavedRecord) -> bytes:
    return json_text(result).encode()


@contextmanager
def _local_stage(folder: Place) -> Iterator[Place]:
    with staging(folder, "run") as stage:
        try:
            yield stage
        finally:
            with _locked(folder):
                # After a kill or a failure, the folder's links may still lead into a stage.
                links = [_link_text(folder / name) for name in ENTRIES]
                for each in (*filter(is_abandoned, staging_folders(folder, "run")), stage):
                    if not any(each.name in link for link in links):
                        discard(each)


def _swap_in(folder: Place, kept: Place, result: SavedRecord, stage: Place) -> None:
    _copy_run(kept, result, stage / "new")
    _keep_hidden_files(folder / LABELS, stage / "new" / LABELS)
    replace_entries(Path(folder.path), Path(stage.path), ENTRIES)


def _move_in(written: Place, kept: Place, stage: Place) -> None:
    kept.parent.make_folder()
    with suppress(FileNotFoundError):  # present if the same run is saved again
        os.rename(kept.path, (stage / f"replaced-{kept.name}").path)
    os.rename(written.path, kept.path)


def _adopt_current(folder: Place, stage: Place | None) -> None:
    """Copy the current run into the history if it is not there, as one of format 1 is not."""
    if not (result := history.read_result(folder)):
        return
    kept = folder / HISTORY / result["run_id"]
    with suppress(FileNotFoundError):  # a run that lacks a file is not worth keeping
        if history.read_result(kept) is None:
            _copy_run(folder, result, stage / "adopted" if stage else kept)
            if stage:
                _move_in(stage / "adopted", kept, stage)


def _copy_run(source: Place, result: SavedRecord, target: Place) -> None:
    """Copy a run's files under their usual names, result.json last."""
    target.make_folder()
    names = {kind: path.rpartition("/")[2] for kind, path in result["files"].items()}
    for kind, name in names.items():
        entry = source / result["files"][kind]
        if name == LABELS:
            (target / LABELS).make_folder()
            for part in filter(is_part, entry.names()):
                _link_or_copy(entry / part, target / LABELS / part)
        elif name in SIGNATURES:
            (target / name).write(entry.read())
    (target / RESULT).write(_text(history.with_files(result, names)))


def _link_or_copy(file: Place, target: Place) -> None:
    if file.is_local:
        with suppress(OSError):  # some file systems have no hard links
            os.link(file.path, target.path)
            return
    file.fs.cp_file(file.path, target.path)


def _point_at(folder: Place, kept: Place, result: SavedRecord) -> None:
    files = {kind: f"{HISTORY}/{kept.name}/{name}" for kind, name in result["files"].items()}
    (folder / RESULT).write(_text(history.with_files(result, files)))
    # A local run folder that was uploaded here has its files beside result.json.
    labels = folder / LABELS
    stale = [folder / name for name in folder.names() if name in SIGNATURES and name != RESULT]
    delete_ours([*stale, *(labels / n for n in filter(is_part, labels.names()))])


def _prune_store(folder: Place, keep: int, saved: SavedRecord) -> None:
    # Listed before the pointer is read: a run that is not finished may yet become current.
    finished = list(
        filter(is_abandoned, [*history.kept_folders(folder), *staging_folders(folder, "run")])
    )
    runs = history.kept_runs(folder)
    wanted = {run.id for run in runs} - {run.id for run in history.surplus(runs, keep, saved)}
    current = history.read_result(folder)
    pointer = str(current and current["files"])
    for place in finished:
        if place.name not in wanted and place.name not in pointer:
            delete_ours([place / RESULT])  # first, so that the history lists only whole runs
            discard(place)


def _locked(folder: Place) -> "locket._Locker":
    return locket.lock_file((folder / _LOCK).path)


def _link_text(place: Place) -> str:
    return os.readlink(place.path) if place.is_local and os.path.islink(place.path) else ""


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def _check_entries(folder: Place) -> None:
    for entry in (folder / name for name in folder.names() if name in ENTRIES):
        if foreign := _foreign(entry):
            raise InputError(
                f"{foreign} was not written by kscout, and a run would replace it. "
                "Move it away or choose another output folder."
            )


def _foreign(entry: Place) -> Place | None:
    """The entry, or the file in it, that is not ours."""
    if link := _link_text(entry):
        if not link.startswith(PREFIX):
            return entry
        if not os.path.exists(entry.path):
            return None
    if entry.name != LABELS:
        ours = entry.is_file() and SIGNATURES[entry.name] in entry.read(SIGNATURE_BYTES)
        return None if ours else entry
    if entry.is_file():
        return entry
    others = (n for n in entry.names() if not (is_part(n) or _is_hidden(n)))
    return next((entry / name for name in others), None)


def _keep_hidden_files(old: Place, new: Place) -> None:
    """Carry over what file managers and other tools leave beside the labels."""
    if any(map(_is_hidden, old.names())):
        shutil.copytree(
            old.path,
            new.path,
            symlinks=True,
            ignore=lambda at, names: list(filter(is_part, names)) if at == old.path else [],
            dirs_exist_ok=True,
        )
