"""A table in memory as a source. Its chunks or Dask partitions stand in for files."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import pyarrow as pa
from dask.delayed import Delayed, delayed

from prefect_kscout.tasks.reading import pieces
from prefect_kscout.tasks.reading.files import File, Source
from prefect_kscout.tasks.reading.limits import check_columns
from prefect_kscout.tasks.reading.pieces import HEAD_ROWS, Cut, Head, Piece, types_of
from prefect_kscout.validity.core.cells import to_table
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import column_names, constant

COUNTS_QUICKLY = TYPED = True


@dataclass(frozen=True)
class Chunk(File):
    """`rows` is a Delayed Arrow table, and inside a task the table itself."""

    rows: Delayed | pa.Table = field(default=None, compare=False, repr=False)
    n_rows: int = 0
    types: Mapping[str, set[pa.DataType]] = field(default_factory=dict, compare=False, repr=False)
    indexes: tuple[str, ...] = ()

    def verify(self) -> None:
        """There is no file to check. `read` checks that Dask gives the same number of rows."""


@dask_owns_the_cores()
def open_frame(frame: Any, name: str) -> Source:
    """Take a pandas, Dask or Polars DataFrame or an Arrow table. Dask's is computed once here."""
    check_columns(len(columns := column_names(frame)), name)
    if len(set(columns)) < len(columns):
        raise InputError(f"{name} has columns of the same name. Rename them.")
    is_lazy = dask.is_dask_collection(frame)
    index = getattr(frame._meta if is_lazy else frame, "index", None)
    levels = [level for level in getattr(index, "names", ()) if level is not None]
    levels = [level for level in levels if str(level) not in columns]
    if is_lazy:
        tables = [delayed(_with_index)(part, constant(levels)) for part in frame.to_delayed()]
    else:
        table = _with_index(frame, levels)
        step = max(8 * pieces.PART_CELLS * len(table) // max(table.nbytes, 1), 1)
        slices = (_OwnRows(table[row : row + step]) for row in range(0, len(table), step))
        tables = [delayed(_OwnRows.table)(constant(each)) for each in slices]
    chunks, digest, row = [], hashlib.sha256(), 0
    summaries = dask.compute(*map(delayed(_summary), tables))
    for i, (rows, (n_rows, schema, mark)) in enumerate(zip(tables, summaries, strict=True)):
        details = {"n_rows": n_rows, "types": types_of(schema), "indexes": (*map(str, levels),)}
        chunks.append(
            Chunk(name, "memory", None, "", {}, None, str(i), first_row=row, rows=rows, **details)
        )
        digest.update(mark)
        row += n_rows
    return Source(name, tuple(chunks), digest.hexdigest())


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    assert isinstance(file, Chunk)
    with dask_owns_the_cores():
        return Head(delayed(_first_rows)(file.rows).compute().table(), file.indexes)


def cut(file: File, width: int) -> Cut:
    assert isinstance(file, Chunk)
    return Cut(file.types, [Piece(file, 0, file.n_rows)] if file.n_rows else [])


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    file = piece.file
    assert isinstance(file, Chunk)
    if len(file.rows) != file.n_rows:
        raise InputError(
            f"The {file.name} gives other rows each time. Call .persist() on it first."
        )
    yield from file.rows.select(names).to_batches(size)


def with_rows(piece: Piece, rows: pa.Table | None) -> Piece:
    """The same piece of a Chunk that holds these rows."""
    assert isinstance(piece.file, Chunk)
    return piece._replace(file=replace(piece.file, rows=rows))


class _OwnRows:
    """A slice of an Arrow table that pickles only its own rows, and not the whole table."""

    def __init__(self, rows: pa.Table | pa.Buffer) -> None:
        self._rows = rows

    def table(self) -> pa.Table:
        is_packed = isinstance(self._rows, pa.Buffer)
        return pa.ipc.open_stream(self._rows).read_all() if is_packed else self._rows

    def __reduce__(self) -> tuple[type["_OwnRows"], tuple[pa.Buffer]]:
        return _OwnRows, (_packed(self.table()),)


def _packed(table: pa.Table) -> pa.Buffer:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _with_index(frame: Any, levels: list[Hashable]) -> pa.Table:
    return to_table(frame.reset_index(levels) if levels else frame)


def _first_rows(table: pa.Table) -> _OwnRows:
    return _OwnRows(table[:HEAD_ROWS])


def _summary(table: pa.Table) -> tuple[int, pa.Schema, bytes]:
    """The number of rows, the schema and a hash of the content."""
    return len(table), table.schema, hashlib.sha256(_packed(table)).digest()
