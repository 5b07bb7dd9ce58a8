"""Parquet, streamed a page at a time, so that memory does not depend on the row-group size."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from prefect_kscout.tasks.reading.files import (
    HEAD_ROWS,
    Cut,
    File,
    Head,
    Piece,
    joined,
    saved_indexes,
    types_of,
)
from prefect_kscout.tasks.reading.limits import check_columns
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.output.runs.layout import MARK

COUNTS_QUICKLY = TYPED = True


def is_ours(file: File) -> bool:
    with suppress(InputError), file.open() as stream:  # a broken file matters only if it is read
        return MARK in (pq.read_schema(stream).metadata or {})
    return False


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    with file.open() as stream:
        reader = _reader(stream)
        check_columns(reader.metadata.num_columns, file.name)
        schema = reader.schema_arrow
        names = dict.fromkeys(filter(wanted, schema.names))
        batches = reader.iter_batches(HEAD_ROWS, columns=list(names), use_threads=False)
        batch = next(batches, schema.empty_table())
    columns = [
        batch[field.name] if field.name in names else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return Head(pa.table(columns, names=schema.names), saved_indexes(schema))


def cut(file: File, width: int) -> Cut:
    schema, pieces = layout(file, width)
    return Cut(types_of(schema), pieces)


def layout(file: File, width: int) -> tuple[pa.Schema, list[Piece]]:
    """The file's schema and pieces. A place is a range of row groups."""
    with file.open() as stream:
        reader = _reader(stream)
    sizes = [reader.metadata.row_group(i).num_rows for i in range(reader.num_row_groups)]
    return reader.schema_arrow, joined(file, sizes, width)


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    # Each column has a buffer, and on an object store each refill is a request.
    buffer = 2**18 if piece.file.is_local else min(2**26 // max(len(names), 1), 2**23)
    with piece.file.open() as stream:
        yield from _reader(stream, buffer).iter_batches(
            size, list(piece.place), names, use_threads=False
        )


def _reader(stream: Any, buffer: int = 2**18) -> pq.ParquetFile:
    # In nanoseconds, Spark's INT96 times would wrap around after the year 2262.
    return pq.ParquetFile(
        stream, buffer_size=buffer, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )
