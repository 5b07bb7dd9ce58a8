"""One input file as it was when the run began, and the pieces that it is read in."""

import errno
import io
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from prefect_kscout.tasks.reading.secrets import redact
from prefect_kscout.validity.core.errors import InputError

PART_CELLS = 2**23  # what one task holds: 64 MiB of float64
HEAD_ROWS = 1_000
_WHOLE_DOWNLOAD = 2**26

# What file systems call the marks that tell one version of a file from the next.
_CONTENT_MARKS = ("ETag", "etag", "generation", "md5Hash", "sha")
_TIME_MARKS = ("mtime", "created", "LastModified", "Last-Modified", "last_modified", "modify")


@dataclass(frozen=True)
class File:
    """`name` is for people. `fs` and `path` may hold credentials, so they are never shown."""

    name: str
    format: str
    size: int | None
    version: str
    partitions: Mapping[str, str | None] = field(compare=False)  # from Hive folders: key=value
    fs: Any = field(repr=False, compare=False)
    path: str = field(repr=False)
    # What a process caches about a file must not serve a later run.
    listed: uuid.UUID = field(default_factory=uuid.uuid4, repr=False)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @contextmanager
    def open(self, read_ahead: int = 2**16) -> Iterator[Any]:
        """Open for reading bytes. On leaving, fail if this is no longer the file we listed."""
        # Simple web servers cannot send a part of a file.
        whole = is_web(self.name) and (self.size or 0) <= _WHOLE_DOWNLOAD
        try:
            with explained(self.name):
                if whole:
                    yield io.BytesIO(self.fs.cat_file(self.path))
                else:
                    with self.fs.open(self.path, "rb", block_size=read_ahead) as stream:
                        yield stream
        except Exception:
            self.verify()  # a change explains any other failure
            raise
        self.verify()

    def verify(self) -> None:
        with explained(self.name):
            try:
                info = self.fs.info(self.path)
            except FileNotFoundError:
                info = None
        if info is None:
            raise InputError(
                f"{self.name} was removed during the run, or a Dask worker cannot see "
                "it. Workers on other machines need a shared drive or an object store."
            )
        if (info["size"], version_of(info)) != (self.size, self.version):
            raise InputError(
                f"{self.name} changed during the run. "
                "Run again once whatever writes it has finished."
            )

    def row(self, number: int) -> str:
        """Where a row is, for a message."""
        return f"data row {number + 1} of {self.name} (row_number {number})"


class Piece(NamedTuple):
    """Consecutive rows that can be read without those before. `place` says how, to the format."""

    file: File
    first_row: int
    n_rows: int
    place: Any = None


class Cut(NamedTuple):
    """A whole file: its columns, its pieces, and warnings about how it was read."""

    names: list[str]
    pieces: list[Piece]
    notes: tuple[str, ...] = ()


class Head(NamedTuple):
    """What a quick look at a file gives."""

    rows: pa.Table
    indexes: tuple[str, ...] = ()  # columns that the file itself calls a saved index
    notes: tuple[str, ...] = ()  # warnings about how it was read
    decimal: str = ".?"  # for `to_numbers`, when no number shows the decimal mark


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def version_of(info: Mapping[str, Any]) -> str:
    """A file's version, or "" where its file system tells none."""
    marks = [info[key] for key in _CONTENT_MARKS if info.get(key)]
    return " ".join(map(str, marks or [info[key] for key in _TIME_MARKS if info.get(key)]))


def batch_rows(width: int) -> int:
    """Rows to convert at a time: few enough to stay in the processor's cache."""
    return max(2**18 // max(width, 4), 2_048)


def joined(file: File, sizes: Iterable[int], width: int) -> list[Piece]:
    """Pieces from a file's own chunks, which have these rows. A place is a range of chunks."""
    pieces: list[Piece] = []
    row = 0
    for i, size in enumerate(sizes):
        if pieces and (pieces[-1].n_rows + size) * width <= PART_CELLS:
            _, first_row, n_rows, chunks = pieces.pop()
            pieces.append(Piece(file, first_row, n_rows + size, range(chunks[0], i + 1)))
        elif size:
            pieces.append(Piece(file, row, size, range(i, i + 1)))
        row += size
    return pieces


def saved_indexes(schema: pa.Schema) -> tuple[str, ...]:
    """The columns in which pandas saved a frame's index."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    return tuple(name for name in indexes if isinstance(name, str))


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn a failure to reach or decode `name` into an error that is safe to show."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the path.") from None
    except PermissionError:
        raise InputError(f"Access to {name} was denied. Check the credentials.") from None
    except Exception as error:
        # A library's own message may quote cells or a URL's secrets.
        kind, detail = type(error).__name__, redact(str(error))
        if _is_transient(error):
            raise ConnectionError(f"Could not reach {name} ({kind}).") from None
        raise InputError(
            f"Could not read {name} ({kind}). Check that it is whole, that it is what its "
            "extension says, and that any credentials it needs are set.",
            private=detail,
        ) from None


def _is_transient(error: BaseException) -> bool:
    # Storage clients do not share base classes, but they do share words.
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return (
        "Connection" in names
        or "Timeout" in names
        or getattr(error, "errno", None) in (errno.EBUSY, errno.EIO)
        or getattr(error, "status", 0) in (429, 500, 502, 503, 504)
    )
