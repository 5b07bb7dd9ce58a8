"""Parquet, streamed a page at a time, so that memory does not depend on the row-group size."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.limits import check_columns
from prefect_kscout.tasks.reading.pieces import (
    Cut,
    Head,
    Piece,
    head_rows,
    pieces_of,
    saved_indexes,
    types_of,
)
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.output.storing.layout import MARK

COUNTS_QUICKLY = TYPED = True
_GROUP, _WHOLE_CELLS = 256, 2**24


def is_ours(file: File) -> bool:
    """Whether kscout wrote the file. A broken one is not ours, and fails only if it is read."""
    with suppress(InputError), file.open_for_arrow() as stream:
        return MARK in (pq.read_schema(stream).metadata or {})
    return False


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    with file.open_for_arrow() as stream:
        reader = _reader(stream)
        check_columns(reader.metadata.num_columns, file.name)
        schema = reader.schema_arrow
        names = list(dict.fromkeys(filter(wanted, schema.names)))
        size = head_rows(len(names))
        n_rows, arrays = 0, dict[str, pa.Array]()
        for some in _in_groups(names):
            if batch := next(reader.iter_batches(size, columns=some, use_threads=False), None):
                n_rows = len(batch)
                arrays |= dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = [
        arrays[field.name] if field.name in arrays else pa.nulls(n_rows, field.type)
        for field in schema
    ]
    return Head(pa.table(columns, names=schema.names), saved_indexes(schema))


def cut(file: File, width: int) -> Cut:
    schema, pieces = layout(file, width)
    return Cut(types_of(schema), pieces)


def layout(file: File, width: int) -> tuple[pa.Schema, list[Piece]]:
    """The file's schema and pieces. A place is a range of row groups."""
    with file.open_for_arrow() as stream:
        reader = _reader(stream)
    sizes = [reader.metadata.row_group(i).num_rows for i in range(reader.num_row_groups)]
    return reader.schema_arrow, pieces_of(file, sizes, width)


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    assert isinstance(piece.place, range)
    # Each column has a buffer, and on an object store each refill is a request.
    buffer = min(2**26 // max(len(names), 1), 2**18 if piece.file.is_local else 2**23)
    with piece.file.open_for_arrow() as stream:
        reader, place = _reader(stream, buffer), list(piece.place)
        if len(names) <= _GROUP or piece.n_rows * len(names) > _WHOLE_CELLS:
            yield from reader.iter_batches(size, place, names, use_threads=False)
            return
        tables = [reader.read_row_groups(place, x, use_threads=False) for x in _in_groups(names)]
    columns = [column for table in tables for column in table.columns]
    yield from pa.table(columns, names=[x for t in tables for x in t.column_names]).to_batches(size)


def _in_groups(names: Sequence[str]) -> list[Sequence[str]]:
    """Columns to decode together. A decoder takes 50 kB, which may be more than its column."""
    return [names[i : i + _GROUP] for i in range(0, max(len(names), 1), _GROUP)]


def _reader(stream: pa.NativeFile, buffer: int = 2**18) -> pq.ParquetFile:
    # In nanoseconds, Spark's INT96 times would wrap around after the year 2262.
    return pq.ParquetFile(
        stream, buffer_size=buffer, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )
