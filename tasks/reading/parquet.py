"""Parquet, streamed a page at a time, so that memory does not depend on the row-group size."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from prefect_kscout.tasks.reading.files import (
    HEAD_ROWS,
    PART_CELLS,
    File,
    Head,
    Piece,
    saved_indexes,
    window,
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


def cut(file: File, width: int) -> tuple[list[str], list[Piece]]:
    """Join small row groups and slice large ones. A place is (row groups, rows to skip)."""
    with file.open() as stream:
        reader = _reader(stream)
    limit = max(PART_CELLS // width, 1)
    pieces: list[Piece] = []
    row = 0
    for group in range(reader.num_row_groups):
        n_rows = reader.metadata.row_group(group).num_rows
        if pieces and pieces[-1].n_rows + n_rows <= limit and not pieces[-1].place[1]:
            _, first_row, before, (groups, _) = pieces.pop()
            pieces.append(Piece(file, first_row, before + n_rows, (range(groups[0], group + 1), 0)))
        else:
            pieces += [
                Piece(file, row + skip, min(limit, n_rows - skip), (range(group, group + 1), skip))
                for skip in range(0, n_rows, limit)
            ]
        row += n_rows
    return reader.schema_arrow.names, pieces


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    groups, skip = piece.place
    with piece.file.open() as stream:
        batches = _reader(stream).iter_batches(size, list(groups), list(names), use_threads=False)
        yield from window(batches, skip, piece.n_rows)


def _reader(stream: Any) -> pq.ParquetFile:
    return pq.ParquetFile(stream, buffer_size=2**18, pre_buffer=False)
