"""The rows of an SQL query, streamed once into Arrow files that every later pass reads."""

import hashlib
import os
import sqlite3
import weakref
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import pyarrow as pa
from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from prefect_kscout.tasks.reading.files import File, Source, Store
from prefect_kscout.tasks.reading.transient import is_transient
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.urls import redact, store_of
from prefect_kscout.validity.output.storing.layout import ROWS_SUFFIX
from prefect_kscout.validity.output.storing.places import (
    Place,
    discard,
    is_abandoned,
    staging,
    staging_folders,
)

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Connection

FILE_BYTES = 2**23
SQLITE_CELLS = 2**18  # fetched at a time
_CONNECT_SECONDS = 10
# DuckDB runs in this process, and would keep all that it reads. Past the limit it uses the disk.
_DUCKDB_SETTINGS = {"memory_limit": "128MB", "threads": "1"}


def open_query(url: str, login: Mapping[str, object], query: str, scratch: Place) -> Source:
    """Run `query`, read-only. Its rows stay under `scratch` until the source's cleanup."""
    shown, files, digest, row = redact(url), list[File](), hashlib.sha256(), 0
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(_private_folder(scratch))
        store = Store(folder.fs, shown)
        for table in _tables(cleanup.enter_context(closing(_batches(url, login, query)))):
            with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema) as writer:
                writer.write_table(table)
            digest.update(content := sink.getvalue().to_pybytes())
            (place := folder / f"{len(files)}{ROWS_SUFFIX}").write(content)
            file = store.file(place.path, "ipc", place.fs.info(place.path))
            files.append(replace(file, name=shown, partitions={}, first_row=row, is_copy=True))
            row += len(table)
        if not row:
            raise InputError(f"The query gave no rows from {shown}.")
        kept = cleanup.pop_all()
    weakref.finalize(files[0], kept.close)  # for a user's own flow, which calls no cleanup
    return Source(shown, tuple(files), digest.hexdigest(), cleanup=kept)


@contextmanager
def _private_folder(scratch: Place) -> Iterator[Place]:
    with ExitStack() as stack:
        try:
            if scratch.is_local:  # keep the rows from other accounts
                os.makedirs(scratch.path, mode=0o700, exist_ok=True)
            for left in filter(is_abandoned, staging_folders(scratch, "rows")):
                discard(left)
            folder = stack.enter_context(staging(scratch, "rows"))
        except (PermissionError, NotADirectoryError) as error:
            raise InputError(
                f"Cannot keep the query's rows in {scratch} ({error.strerror}). "
                "Name another folder with --cache or KSCOUT_CACHE."
            ) from None
        stack.callback(discard, folder)
        yield folder


def _tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Consecutive batches of one schema, joined up to FILE_BYTES."""
    held: list[pa.RecordBatch] = []
    n_bytes = 0
    for batch in filter(len, batches):
        if held and (n_bytes >= FILE_BYTES or batch.schema != held[0].schema):
            yield pa.Table.from_batches(held).combine_chunks().unify_dictionaries()
            held, n_bytes = [], 0
        held.append(batch)
        n_bytes += batch.get_total_buffer_size()
    if held:
        yield pa.Table.from_batches(held).combine_chunks().unify_dictionaries()


def _batches(
    url: str, login: Mapping[str, object], query: str
) -> Generator[pa.RecordBatch, None, None]:
    shown, kind, connection = redact(url), store_of(url), _connect(url, login)
    with closing(connection):
        try:
            with closing(connection.cursor()) as cursor:
                if kind == "postgresql":
                    cursor.execute("SET TRANSACTION READ ONLY")
                cursor.execute(query)
                yield from (
                    _sqlite_batches(cursor) if kind == "sqlite" else cursor.fetch_record_batch()
                )
        except MemoryError:
            raise
        except Exception as error:
            if is_transient(error) or (kind == "postgresql" and _is_lost(connection)):
                raise ConnectionError(
                    f"{shown} is busy, or the connection to it was lost."
                ) from None
            # A database quotes the value that it could not convert.
            state = getattr(error, "sqlstate", None)
            cause = f"SQLSTATE {state}" if state else type(error).__name__
            raise InputError(
                f"The query failed on {shown} ({cause}).",
                private=" ".join(str(error).split()),
            ) from None


def _connect(url: str, login: Mapping[str, object]) -> Any:
    """Return a connection of Python's database API, which has no common type."""
    connect = {"sqlite": _sqlite, "duckdb": _duckdb, "postgresql": _postgresql}[store_of(url)]
    try:
        return connect(_parsed(url), login)
    except ImportError:
        raise InputError(
            f"Reading {redact(url)} needs a driver. Install prefect-kscout with its `sql` extra."
        ) from None
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot connect to {redact(url)}. "
            "Check the address, the login and that the server runs.",
            private=" ".join(str(error).split()),
        ) from None


def _parsed(url: str) -> URL:
    """The URL's parts. One that is ambiguous is never shown, since any part may be the password."""
    with suppress(ArgumentError, ValueError):
        parts = make_url(url)
        if not (parts.host and "@" in f"{parts.host}{parts.database}"):
            return parts
    raise InputError(
        "The source is not a database URL such as postgresql://user:password@host:5432/name. "
        "Write an @ or a / in a password as %40 or %2F."
    )


def _is_lost(connection: "Connection") -> bool:
    """Whether the connection is gone, which an error within Arrow's stream does not say."""
    try:
        connection.rollback()
    except connection.Error:
        return True
    return False


def _sqlite_batches(cursor: sqlite3.Cursor) -> Iterator[pa.RecordBatch]:
    """The cursor's rows. ADBC's driver would fail on a value of another type than the first."""
    names = [column[0] for column in cursor.description or ()]
    while names and (rows := cursor.fetchmany(SQLITE_CELLS // len(names))):
        yield pa.record_batch([_array(values) for values in zip(*rows, strict=True)], names=names)


def _array(values: tuple[object, ...]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers among text, as in a CSV file
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def _file_of(url: URL) -> Path:
    """The database's file, which must exist: a driver would make an empty one."""
    if not (url.database and (path := Path(url.database)).is_file()):
        raise InputError(
            f"The database file {url.database or ''!r} does not exist. Write three slashes before "
            "a relative path and four before an absolute one, as in sqlite:////data/shop.db."
        )
    return path.resolve()


def _sqlite(url: URL, login: Mapping[str, object]) -> sqlite3.Connection:
    return sqlite3.connect(f"{_file_of(url).as_uri()}?mode=ro", uri=True)


def _duckdb(url: URL, login: Mapping[str, object]) -> "Connection":
    import adbc_driver_duckdb
    from adbc_driver_manager import dbapi

    options: dict[str, Any] = {
        **_DUCKDB_SETTINGS,
        **url.query,
        "path": str(_file_of(url)),
        "access_mode": "READ_ONLY",
    }
    driver = adbc_driver_duckdb.driver_path()
    return dbapi.connect(driver, entrypoint="duckdb_adbc_init", db_kwargs=options)


def _postgresql(url: URL, login: Mapping[str, object]) -> "Connection":
    """libpq takes whatever is not given from its environment variables and password file."""
    from adbc_driver_postgresql import dbapi

    typed = url.translate_connect_args(username="user", database="dbname")
    options = {"connect_timeout": _CONNECT_SECONDS, **login, **url.query, **typed}
    uri = f"postgresql://?{urlencode(options, doseq=True, quote_via=quote)}"
    connection: Connection = dbapi.connect(uri)
    return connection
