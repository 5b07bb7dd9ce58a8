"""A Parquet file of a lake table, read with the table's present columns.

Those may have been added or renamed since the file was written, and partitions are not in it.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from prefect_kscout.tasks.reading import parquet
from prefect_kscout.tasks.reading.files import (
    HEAD_ROWS,
    Cut,
    File,
    Head,
    Piece,
    Source,
    Store,
    types_of,
)
from prefect_kscout.validity.core.cells import kind_of
from prefect_kscout.validity.core.errors import InputError

COUNTS_QUICKLY = TYPED = True


class Field(NamedTuple):
    """A column of the table. A file holds it under `id`, or if it has no ids, a `stored` name."""

    name: str
    type: pa.DataType
    stored: tuple[str, ...]
    id: int | None = None
    is_partition: bool = False


@dataclass(frozen=True)
class LakeFile(File):
    fields: tuple[Field, ...] = field(default=(), compare=False, repr=False)
    # The value of a column that the file does not hold.
    constants: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


def lake_file(store: Store, path: str, size: int, **details: Any) -> LakeFile:
    return LakeFile(store.name(path), "lake", size, "", {}, store.fs, path, **details)


def lake_source(store: Store, files: Sequence[LakeFile], snapshot: dict[str, Any]) -> Source:
    """A table never rewrites a file, so its snapshot tells whether the rows have changed."""
    if not files:
        raise InputError(f"{store.url} has no data rows.")
    marks = repr([snapshot, files[0].fields, [file.name for file in files]])
    fingerprint = hashlib.sha256(marks.encode()).hexdigest()
    return Source(store.url, tuple(files), fingerprint, snapshot=snapshot)


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    assert isinstance(file, LakeFile)
    names = [each.name for each in file.fields if wanted(each.name)]
    batches = (rows for piece in cut(file, 1).pieces for rows in read(piece, names, HEAD_ROWS))
    first = next(batches, ())
    columns = {
        each.name: first[each.name]  # type: ignore[call-overload]
        if len(first) and each.name in names
        else pa.nulls(len(first), each.type)
        for each in file.fields
    }
    partitions = tuple(each.name for each in file.fields if each.is_partition)
    return Head(pa.table(columns), partitions=partitions)


def cut(file: File, width: int) -> Cut:
    """A place is a range of row groups, and the name in the file of each column that it holds."""
    assert isinstance(file, LakeFile)
    schema, pieces = parquet.layout(file, width)
    ids = {int(id_): each.name for each in schema if (id_ := _field_id(each))}
    known = set(schema.names)
    stored: dict[str, str] = {}
    for each in file.fields:
        names = [ids.get(each.id)] if ids and each.id is not None else each.stored
        if held := [name for name in names if name and name in known]:
            stored[each.name] = held[0]
    types = types_of(pa.schema([(each.name, each.type) for each in file.fields]))
    return Cut(types, [piece._replace(place=(piece.place, stored)) for piece in pieces])


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    file, (groups, stored) = piece.file, piece.place
    assert isinstance(file, LakeFile)
    fields = {each.name: each for each in file.fields}
    held = [stored[name] for name in names if name in stored]
    for rows in parquet.read(piece._replace(place=groups), held, size):
        columns = {
            name: _typed(rows[stored[name]], fields[name].type)
            if name in stored
            else pa.repeat(pa.scalar(file.constants.get(name), fields[name].type), len(rows))
            for name in names
        }
        yield pa.record_batch(columns) if names else rows


def _field_id(column: pa.Field) -> bytes | None:
    id_: bytes | None = (column.metadata or {}).get(b"PARQUET:field_id")
    return id_


def _typed(column: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Spark's INT96 times come with no zone, and a type may have been widened."""
    return column.cast(dtype, safe=False) if kind_of(dtype) in ("date", "number") else column
