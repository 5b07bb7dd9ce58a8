"""A source's files as they were when the run began."""

import io
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from prefect_kscout.tasks.reading.read_errors import explained
from prefect_kscout.tasks.reading.transient import http_status, is_transient
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.urls import address_of, redact, store_of

T = TypeVar("T")
R = TypeVar("R")

_WHOLE_DOWNLOAD = 2**26
_REQUESTS = 16  # at a time
_QUICK_SECONDS = 5e-4  # for one request

# What file systems call the marks that tell one version of a file from the next.
_CONTENT_MARKS = ("ETag", "etag", "generation", "md5Hash", "sha")
_TIME_MARKS = ("mtime", "LastModified", "last_modified", "modify")
# These also move when the content does not: at a chmod, or at every request to some web servers.
_LOOSE_MARKS = ("created", "Last-Modified")


@dataclass(frozen=True)
class File:
    """`name` is for people. `fs` and `path` may hold credentials, so they are never shown."""

    name: str
    format: str
    size: int | None
    version: str  # as `version_of` gives it; checked after every read
    partitions: Mapping[str, str | None] = field(compare=False)  # from Hive folders: key=value
    fs: AbstractFileSystem = field(repr=False, compare=False)
    path: str = field(repr=False)
    stamp: str = ""  # changes whenever the content may have, so it decides on resuming
    encoding: str = "utf-8"
    # Differs in each run, so that what a process caches about a file never serves a later one.
    listed: uuid.UUID = field(default_factory=uuid.uuid4, repr=False)
    first_row: int = 0  # the number of its first row, if it is one of several that share a name
    is_copy: bool = False  # of a query's rows
    # A column's only value, or its least and greatest, where a lake table's metadata gives them.
    bounds: Mapping[str, pa.Array] = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @contextmanager
    def open(self, read_ahead: int = 2**16) -> Iterator[IO[bytes]]:
        """Open for reading bytes. On leaving, fail if this is no longer the file we listed."""
        # Simple web servers cannot send a part of a file.
        whole = is_web(self.name) and (self.size or 0) <= _WHOLE_DOWNLOAD
        with self._verified():
            if whole:
                yield io.BytesIO(self.fs.cat_file(self.path))
            else:
                with self.fs.open(self.path, "rb", block_size=read_ahead) as stream:
                    yield stream

    @contextmanager
    def open_for_arrow(self) -> Iterator[pa.NativeFile]:
        """Like `open`, but Arrow reads a local file itself, into its own memory."""
        if self.is_local:
            with self._verified(), pa.OSFile(self.path) as native:
                yield native
        else:
            with self.open() as stream:
                yield pa.PythonFile(stream, "r")

    @contextmanager
    def _verified(self) -> Iterator[None]:
        try:
            with explained(self.name):
                yield
        except Exception:
            self.verify()  # a change explains any other failure
            raise
        self.verify()

    def verify(self) -> None:
        """Raise an InputError if the file is gone, or its size or version has changed."""
        with explained(self.name):
            try:
                info = self.fs.info(self.path)
            except FileNotFoundError as error:
                if is_transient(error) or http_status(error) not in (None, 404, 410):
                    raise
                info = None
        if info is None and self.is_copy:
            raise InputError(
                f"A Dask worker cannot see the rows that were fetched from {self.name}. With "
                "workers on other machines, point --cache or KSCOUT_CACHE at a shared drive or an "
                "object store."
            )
        if info is None:
            raise InputError(
                f"{self.name} was removed during the run, or a Dask worker cannot see "
                "it. Workers on other machines need a shared drive or an object store."
            )
        if info["size"] != self.size or (self.version and version_of(info) != self.version):
            raise InputError(
                f"{self.name} changed during the run. "
                "Run again once whatever writes it has finished."
            )

    def row(self, number: int) -> str:
        """Where a row is, for a message."""
        return f"data row {number + 1} of {self.name} (row_number {number})"


@dataclass(frozen=True)
class Source:
    """The files to read, in order. `fingerprint` changes when their rows do."""

    url: str
    files: tuple[File, ...]
    fingerprint: str
    skipped: Mapping[str, str] = field(default_factory=dict)  # other files, each with its reason
    warnings: tuple[Notice, ...] = ()
    snapshot: Mapping[str, str | int] | None = None  # of a lake table
    cleanup: ExitStack = field(default_factory=ExitStack, repr=False)  # deletes a query's rows

    def verify(self) -> None:
        """Raise an InputError if a file has changed since the list was made."""
        for_each(lambda file: file.verify(), self.files)


@dataclass(frozen=True)
class Store:
    """The file system of a source, and the URL that it was opened from, without secrets."""

    fs: AbstractFileSystem = field(repr=False)
    url: str
    encoding: str = "utf-8"

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def name(self, path: str) -> str:
        return path if self.is_local else address_of(self.fs, path, self.url)

    def real(self, path: str) -> str:
        """The path with its links resolved."""
        return os.path.realpath(path).replace(os.sep, "/") if self.is_local else path

    def path_of(self, location: str) -> str:
        """The path of a file that a table names by its whole URL."""
        home = store_of(self.url.rpartition("::")[2]) or "file"
        if (store_of(location) or "file") != home:
            raise InputError(f"{self.url} has files on another store, such as {redact(location)}.")
        return str(self.fs._strip_protocol(location))

    def file(self, path: str, kind: str, info: Mapping[str, Any]) -> File:
        name, version = self.name(path), version_of(info)
        folders = [folder.partition("=") for folder in name.split("/")[:-1]]
        partitions = {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, equals, value in folders
            if key and equals
        }
        stamp = version + _marks(info, _LOOSE_MARKS)
        return File(
            name, kind, info["size"], version, partitions, self.fs, path, stamp, self.encoding
        )


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def version_of(info: Mapping[str, Any]) -> str:
    """A file's version, or "" where its file system tells none."""
    return _marks(info, _CONTENT_MARKS) or _marks(info, _TIME_MARKS)


def _marks(info: Mapping[str, Any], keys: Iterable[str]) -> str:
    """The values of these keys in one spelling, which a store's `ls` and `info` may not share."""
    marks = (info[key] for key in keys if info.get(key))
    times = (mark.timestamp() if isinstance(mark, datetime) else mark for mark in marks)
    return " ".join(str(mark).removeprefix("W/").strip('"') for mark in times)


def is_hidden(relative: str) -> bool:
    """Markers, checksums, unfinished writes and Excel's lock files."""
    return any(
        part.startswith((".", "~$", "lost+found")) or (part.startswith("_") and "=" not in part)
        for part in relative.split("/")
    )


def for_each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `function` of each item. Once the calls prove slow, threads overlap their waits."""
    results, deadline = list[R](), time.perf_counter() + 20 * _QUICK_SECONDS
    # On a local disk, threads would only compete for the GIL.
    while len(results) < len(items) and time.perf_counter() < deadline:
        results.append(function(items[len(results)]))
        deadline += _QUICK_SECONDS
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return [*results, *pool.map(function, items[len(results) :])]
