"""A folder on any fsspec file system, and private staging folders inside it."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import fsspec
import locket
from fsspec.implementations.local import LocalFileSystem

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import address_of, redact
from prefect_kscout.validity.output.storing.layout import (
    PART_SUFFIX,
    PREFIX,
    ROWS_SUFFIX,
    SIGNATURES,
    STAGE,
)
from prefect_kscout.validity.record import new_id

Location = str | os.PathLike[str]
Options = Mapping[str, Any] | None

# An object store has no locks to tell a dead writer from a slow one, so there age decides.
ABANDONED_AFTER = timedelta(days=1)
FINISHED = "_finished"


@dataclass(frozen=True)
class Place:
    """A path and its file system."""

    fs: fsspec.AbstractFileSystem
    path: str
    origin: str = field(default="", compare=False)  # the URL that `fs` came from, without secrets

    @classmethod
    def at(cls, url: Location, options: Options = None) -> "Place":
        if not os.fspath(url):
            raise InputError("The output path is empty. Name a folder, such as 'out'.")
        try:
            # Other runs write here too, so a cached listing would be a stale one.
            fs, path = fsspec.url_to_fs(
                os.fspath(url), **{**(options or {}), "use_listings_cache": False}
            )
        except (ImportError, ValueError) as error:
            raise InputError(redact(f"Cannot use {url} ({error})")) from None
        # Resolved, so that `..` and links mean the same to us, to the locks and to the workers.
        path = Path(path).resolve().as_posix() if _is_local(fs) else path.rstrip("/")
        return cls(fs, path, redact(os.fspath(url)))

    def __truediv__(self, name: str) -> "Place":
        return replace(self, path=f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.path if self.is_local else address_of(self.fs, self.path, self.origin)

    @property
    def is_local(self) -> bool:
        return _is_local(self.fs)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Place":
        return replace(self, path=self.path.rpartition("/")[0] or "/")

    def names(self) -> list[str]:
        """The folder's entries; none if it does not exist."""
        try:
            paths = [path.rstrip("/") for path in self.fs.ls(self.path, detail=False)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(path.rpartition("/")[2] for path in paths if path != self.path)

    def is_file(self) -> bool:
        return bool(self.fs.isfile(self.path))

    def read(self, limit: int | None = None) -> bytes:
        return bytes(self.fs.cat_file(self.path, start=0 if limit else None, end=limit))

    def write(self, content: bytes) -> None:
        self.fs.pipe_file(self.path, content)

    def make_folder(self) -> None:
        # On an object store a prefix needs no making, and `makedirs` would create a bucket.
        if self.is_local or not self.fs.async_impl:
            self.fs.makedirs(self.path, exist_ok=True)

    def check_writable(self) -> None:
        """Refuse a folder that cannot be made or written, without making it."""
        if self.is_local:
            path = Path(self.path)
            nearest = next(p for p in (path, *path.parents) if os.path.exists(p))
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, so {self} cannot be the output folder.")
            if not os.access(nearest, os.W_OK | os.X_OK):
                raise InputError(f"Cannot write in {nearest}. Choose another output folder.")
            return
        if self.is_file():
            raise InputError(f"{self} is a file, so it cannot be the output folder.")
        probe = self / f"{PREFIX}probe"
        try:
            self.make_folder()
            probe.write(b"")
        except (FileNotFoundError, PermissionError, NotImplementedError) as error:
            raise InputError(
                f"Cannot write to {self} ({error}). Check the address and the credentials."
            ) from error
        with suppress(FileNotFoundError):
            self.fs.rm_file(probe.path)


def _is_local(fs: fsspec.AbstractFileSystem) -> bool:
    return isinstance(fs, LocalFileSystem)


@contextmanager
def staging(folder: Place, kind: str) -> Iterator[Place]:
    """A new private folder. A local one is locked while in use, so that other runs spare it."""
    stage = folder / f"{PREFIX}{kind}-{new_id()}"
    folder.make_folder()
    with ExitStack() as cleanup:
        if stage.is_local:
            cleanup.callback(_lock_of(stage).unlink, missing_ok=True)
            cleanup.enter_context(locket.lock_file(_lock_of(stage)))
        stage.make_folder()
        yield stage


def staging_folders(folder: Place, kind: str) -> list[Place]:
    """Return the staging folders of one kind that are in `folder`, in use or not."""
    matches = map(STAGE.fullmatch, folder.names())
    return [folder / match[0] for match in matches if match and match["kind"] == kind]


def is_abandoned(stage: Place) -> bool:
    """Whether the process that made this staging folder is done with it, or dead."""
    if not stage.is_local:
        started = datetime.fromisoformat(stage.name.split("-")[-2])
        return (stage / FINISHED).is_file() or datetime.now(UTC) - started > ABANDONED_AFTER
    try:
        with locket.lock_file(_lock_of(stage), timeout=0):
            return True
    except locket.LockError:
        return False


def discard(stage: Place) -> None:
    """Delete a staging folder. What cannot go now goes with a later run."""
    with suppress(OSError):
        if stage.is_local:
            shutil.rmtree(stage.path, ignore_errors=True)
            _lock_of(stage).unlink(missing_ok=True)
        else:
            # On an object store this was a published run, so a user may have added files to it.
            delete_ours([Place(stage.fs, path) for path in stage.fs.find(stage.path)])
            if not stage.fs.async_impl and not stage.fs.find(stage.path):
                stage.fs.rm(stage.path, recursive=True)


def delete_ours(files: list[Place]) -> None:
    """Delete those of the files whose names are ours, the mark of a finished run last."""
    for file in sorted(files, key=lambda file: file.name == FINISHED):
        if file.name in (*SIGNATURES, FINISHED) or file.name.endswith((PART_SUFFIX, ROWS_SUFFIX)):
            with suppress(FileNotFoundError):
                file.fs.rm_file(file.path)


def _lock_of(stage: Place) -> Path:
    return Path(f"{stage.path}.lock")
