"""Parquet, streamed a page at a time, so that memory does not depend on the row-group size."""

from collections.abc import Iterator, Sequence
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
)
from prefect_kscout.validity.runs.layout import MARK

COUNTS_QUICKLY = TYPED = True


def is_ours(file: File) -> bool:
    with file.open() as stream:
        return MARK in (pq.read_schema(stream).metadata or {})


def head(file: File, wanted: Sequence[str] | None) -> Head:
    with file.open() as stream:
        reader = _reader(stream)
        schema = reader.schema_arrow
        names = [name for name in schema.names if wanted is None or name in wanted]
        batch = next(reader.iter_batches(HEAD_ROWS, columns=names, use_threads=False), None)
    n_rows = 0 if batch is None else batch.num_rows
    columns = [
        batch[field.name] if n_rows and field.name in names else pa.nulls(n_rows, field.type)
        for field in schema
    ]
    return Head(pa.table(columns, names=schema.names), saved_indexes(schema))


def cut(file: File, width: int) -> Cut:
    """A place is a range of row groups."""
    with file.open() as stream:
        reader = _reader(stream)
    sizes = [reader.metadata.row_group(i).num_rows for i in range(reader.num_row_groups)]
    return Cut(reader.schema_arrow.names, joined(file, sizes, width))


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    with piece.file.open() as stream:
        yield from _reader(stream).iter_batches(size, list(piece.place), names, use_threads=False)


def _reader(stream: Any) -> pq.ParquetFile:
    return pq.ParquetFile(stream, buffer_size=2**18, pre_buffer=False)
