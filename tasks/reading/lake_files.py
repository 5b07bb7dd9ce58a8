"""A Parquet file of a lake table, read with the table's present columns.

Those may have been added or renamed since the file was written, and partitions are not in it.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from prefect_kscout.tasks.reading import parquet
from prefect_kscout.tasks.reading.files import File, Source, Store
from prefect_kscout.tasks.reading.pieces import Cut, Head, Piece, head_rows, types_of
from prefect_kscout.validity.core.cells import kind_of
from prefect_kscout.validity.core.errors import InputError

COUNTS_QUICKLY = TYPED = True


class LakeColumn(NamedTuple):
    """A column of the table. A file holds it under `id`, or if it has no ids, a `stored` name."""

    name: str
    type: pa.DataType
    stored: tuple[str, ...]
    id: int | None = None
    is_partition: bool = False


@dataclass(frozen=True)
class LakeFile(File):
    fields: tuple[LakeColumn, ...] = field(default=(), compare=False, repr=False)
    # The value of a column that the file does not hold.
    constants: Mapping[str, object] = field(default_factory=dict, compare=False, repr=False)


def lake_file(
    store: Store,
    path: str,
    size: int,
    fields: tuple[LakeColumn, ...],
    constants: Mapping[str, object],
    bounds: Mapping[str, pa.Array],
) -> LakeFile:
    return LakeFile(
        name=store.name(path),
        format="lake",
        size=size,
        version="",  # a table never rewrites a file
        partitions={},
        fs=store.fs,
        path=path,
        bounds=bounds,
        fields=fields,
        constants=constants,
    )


class _Place(NamedTuple):
    row_groups: object
    stored: Mapping[str, str]  # the name in the file of each column that it holds


def lake_source(
    store: Store, files: Sequence[LakeFile], snapshot: Mapping[str, str | int]
) -> Source:
    """Return the files as a source, whose fingerprint comes from the table's snapshot."""
    if not files:
        raise InputError(f"{store.url} has no data rows.")
    marks = repr([snapshot, files[0].fields, [file.name for file in files]])
    fingerprint = hashlib.sha256(marks.encode()).hexdigest()
    return Source(store.url, tuple(files), fingerprint, snapshot=snapshot)


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    assert isinstance(file, LakeFile)
    names = [each.name for each in file.fields if wanted(each.name)]
    size = head_rows(len(names))
    batches = (rows for piece in cut(file, 1).pieces for rows in read(piece, names, size))
    first = next(batches, pa.record_batch({}))
    columns = {each.name: pa.nulls(len(first), each.type) for each in file.fields}
    columns |= dict(zip(first.schema.names, first.columns, strict=True))
    partitions = tuple(each.name for each in file.fields if each.is_partition)
    return Head(pa.table(columns), partitions=partitions)


def cut(file: File, width: int) -> Cut:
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
    return Cut(types, [piece._replace(place=_Place(piece.place, stored)) for piece in pieces])


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    assert isinstance(piece.file, LakeFile) and isinstance(piece.place, _Place)
    file, (groups, stored) = piece.file, piece.place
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
