"""Arrow IPC: the file form (Feather) and the stream form."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO

import pyarrow as pa

from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.pieces import (
    HEAD_ROWS,
    Cut,
    Head,
    Piece,
    pieces_of,
    saved_indexes,
    types_of,
)

COUNTS_QUICKLY, TYPED = False, True


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    with file.open() as stream:
        reader = _reader(file, stream)
        first, n_rows = [], 0
        for batch in _batches(reader):
            first.append(batch[: HEAD_ROWS - n_rows])
            if (n_rows := n_rows + len(batch)) >= HEAD_ROWS:
                break
        return Head(pa.Table.from_batches(first, reader.schema), saved_indexes(reader.schema))


def cut(file: File, width: int) -> Cut:
    """A place is a range of record batches, or None for the whole of a stream."""
    with file.open() as stream:
        reader = _reader(file, stream)
        sizes = [len(batch) for batch in _batches(reader)]
    is_stream = isinstance(reader, pa.RecordBatchReader) and any(sizes)
    pieces = [Piece(file, 0, sum(sizes))] if is_stream else pieces_of(file, sizes, width)
    return Cut(types_of(reader.schema), pieces)


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    assert isinstance(piece.place, range | None)
    with piece.file.open() as stream:
        for batch in _batches(_reader(piece.file, stream), piece.place):
            yield from pa.table(batch.select(names)).to_batches(size)


def _reader(file: File, stream: IO[bytes]) -> pa.RecordBatchReader | pa.ipc.RecordBatchFileReader:
    opener = pa.ipc.open_file if stream.read(6) == b"ARROW1" else pa.ipc.open_stream
    stream.seek(0)
    if file.is_local:  # mapped, a huge record batch costs no memory
        stream = pa.memory_map(file.path)
    return opener(stream, options=pa.ipc.IpcReadOptions(use_threads=False))


def _batches(
    reader: pa.RecordBatchReader | pa.ipc.RecordBatchFileReader, place: range | None = None
) -> Iterator[pa.RecordBatch]:
    if isinstance(reader, pa.RecordBatchReader):
        yield from reader
    else:
        yield from map(reader.get_batch, place or range(reader.num_record_batches))
