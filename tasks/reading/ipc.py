"""Arrow IPC: the file form (Feather) and the stream form."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from prefect_kscout.tasks.reading.files import (
    HEAD_ROWS,
    File,
    Head,
    Piece,
    saved_indexes,
    slices,
    window,
)

COUNTS_QUICKLY, TYPED = False, True


def head(file: File, wanted: Sequence[str] | None) -> Head:
    with file.open() as stream:
        schema, batches = _open(file, stream)
        return Head(
            pa.Table.from_batches(window(batches, 0, HEAD_ROWS), schema), saved_indexes(schema)
        )


def cut(file: File, width: int) -> tuple[list[str], list[Piece]]:
    """A place is (the first record batch, rows to skip in it)."""
    with file.open() as stream:
        schema, batches = _open(file, stream)
        starts = np.cumsum([0, *(batch.num_rows for batch in batches)])
    pieces = []
    for piece in slices(file, int(starts[-1]), width):
        first = int(np.searchsorted(starts, piece.first_row, "right")) - 1
        pieces.append(piece._replace(place=(first, piece.first_row - int(starts[first]))))
    return schema.names, pieces


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    first, skip = piece.place
    with piece.file.open() as stream:
        for batch in window(_open(piece.file, stream, first)[1], skip, piece.n_rows):
            yield from pa.table(batch.select(names)).to_batches(size)


def _open(file: File, stream: Any, first: int = 0) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    is_stream = stream.read(6) != b"ARROW1"
    stream.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    if isinstance(file.fs, LocalFileSystem):  # mapped, a huge record batch costs no memory
        stream = pa.memory_map(file.path)
    if is_stream:
        reader = pa.ipc.open_stream(stream, options=options)
        return reader.schema, islice(reader, first, None)
    reader = pa.ipc.open_file(stream, options=options)
    return reader.schema, map(reader.get_batch, range(first, reader.num_record_batches))
