"""Put a run's files in an output folder atomically, touching nothing that is not ours."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import locket

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.output.runs.layout import (
    ENTRIES,
    LABELS,
    PREFIX,
    RESULT,
    SIGNATURE_BYTES,
    SIGNATURES,
    is_part,
)
from prefect_kscout.validity.output.runs.store import (
    FINISHED,
    Location,
    Options,
    Place,
    delete_ours,
    discard,
    is_abandoned,
    stages,
    staging,
)
from prefect_kscout.validity.output.runs.swap import replace_entries

_LOCK = ".kscout.lock"

# Writes every file but result.json into a folder, and returns result.json's content. The second
# argument is the prefix that the files will have, seen from result.json.
Writer = Callable[[Place, str], bytes]


def check_output(url: Location, storage_options: Options = None) -> None:
    """Refuse at once a folder that cannot be written, or that has others' files in our names."""
    folder = Place.at(url, storage_options)
    folder.check_writable()
    if folder.is_local and (folder / _LOCK).is_file():
        with _locked(folder):  # not in the middle of another run's replacement
            _check_entries(folder)
    else:
        _check_entries(folder)


def publish(folder: Place, write: Writer) -> Place:
    """Replace the run in `folder`, and return where its labels, model and report now are."""
    with staging(folder, "run") as stage:
        if folder.is_local:
            _publish_by_swap(folder, stage, write)
            return folder
        _publish_by_pointer(folder, stage, write)
        return stage


def _publish_by_swap(folder: Place, stage: Place, write: Writer) -> None:
    new = stage / "new"
    try:
        new.make_folder()
        (new / RESULT).write(write(new, ""))
        with _locked(folder):
            _check_entries(folder)
            _keep_hidden_files(folder / LABELS, new / LABELS)
            replace_entries(Path(folder.path), Path(stage.path), ENTRIES)
            for other in filter(is_abandoned, stages(folder, "run")):
                discard(other)
    finally:
        # If even putting things back failed, the folder's links still lead into the stage.
        if not any(stage.name in _link_text(folder / name) for name in ENTRIES):
            discard(stage)


def _publish_by_pointer(folder: Place, stage: Place, write: Writer) -> None:
    try:
        result = write(stage, f"{stage.name}/")
        _check_entries(folder)
    except BaseException:
        discard(stage)
        raise
    (folder / RESULT).write(result)
    (stage / FINISHED).write(b"")
    # Listed before the pointer is read: a finished run that is not current never will be again.
    finished = list(filter(is_abandoned, stages(folder, "run")))
    pointer = (folder / RESULT).read()
    for other in finished:
        if f'"{other.name}/'.encode() not in pointer:
            discard(other)
    # A local run folder that was uploaded here has its files beside result.json.
    labels = folder / LABELS
    stale = [folder / name for name in folder.names() if name in SIGNATURES and name != RESULT]
    delete_ours([*stale, *(labels / n for n in filter(is_part, labels.names()))])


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
