"""CSV and its relatives, parsed by Arrow in blocks that end between rows.

One pass finds the blocks and counts their rows. After it, a task reads only its own bytes.
Cells stay text here, so that a file's types never depend on its first rows.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import fsspec.compression
import pyarrow as pa
import pyarrow.csv as arrow_csv

from prefect_kscout.tasks.reading.dialect import WHITESPACE, Dialect, sniff
from prefect_kscout.tasks.reading.files import File, Head, Piece
from prefect_kscout.validity.errors import InputError

COUNTS_QUICKLY = TYPED = False
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}
BLOCK_BYTES = 2**24
HEAD_BYTES = 2**16
_HEAD_LINES = 60
# A quoted cell, perhaps cut short; group 1 is set if it is on one line. In 5" pipe, " is text.
_QUOTED_LINES = re.compile(
    rb'"(?<![^,;|\t \r\n]")(?:((?:[^"\r\n]++|"")*+")|(?:[^"]++|"")*+(?:"|\Z))'
)


def head(file: File, wanted: Sequence[str] | None) -> Head:
    start, dialect = _top(file)
    rows = _parse(start[dialect.offset :], dialect, dialect.header.names, file, 0)
    # Semicolons are the separator of those who write decimal commas.
    decimal = {",": ".", ";": ",?"}.get(dialect.separator, ".?")
    return Head(rows, dialect.header.indexes, dialect.header.notes, decimal)


def cut(file: File, width: int) -> tuple[list[str], list[Piece]]:
    """A place is (the dialect, the first byte, the number of bytes)."""
    _, dialect = _top(file)
    names = dialect.header.names
    pieces = []
    row, offset = 0, dialect.offset
    with _open(file) as stream:
        stream.seek(offset)
        for block in _blocks(stream, BLOCK_BYTES):
            if n_rows := len(_parse(block, dialect, names[:1], file, row)):
                pieces.append(Piece(file, row, n_rows, (dialect, offset, len(block))))
            row, offset = row + n_rows, offset + len(block)
    return names, pieces


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    dialect, offset, length = piece.place
    with _open(piece.file) as stream:
        stream.seek(offset)
        block = stream.read(length)
    yield from _parse(block, dialect, names, piece.file, piece.first_row).to_batches(size)


@contextmanager
def _open(file: File) -> Iterator[Any]:
    codec = COMPRESSIONS.get("." + file.name.rpartition(".")[2].lower())
    with file.open() as stream:
        yield fsspec.compression.compr[codec](stream, mode="rb") if codec else stream


@lru_cache(maxsize=1)
def _top(file: File) -> tuple[bytes, Dialect]:
    """The file's first rows and what they show."""
    start = b""
    with _open(file) as stream:
        for block in _blocks(stream, HEAD_BYTES):
            start += block
            if len(start.splitlines()) >= _HEAD_LINES:
                break
        return start, sniff(start, file.name)


def _blocks(stream: Any, size: int) -> Iterator[bytes]:
    """The stream's bytes, in blocks of about `size` that end where a row does."""
    block = stream.read(size)
    while more := stream.read(size):
        end = _last_row_end(block)
        if end:
            yield block[:end]
        block = block[end:] + more
    yield block


def _last_row_end(block: bytes) -> int:
    """The position after the last line break that is outside quotes, or 0."""
    end = len(block)
    quoted = [cell.span() for cell in _QUOTED_LINES.finditer(block) if cell[1] is None]
    for start, stop in reversed([(0, 0), *quoted]):
        if found := block.rfind(b"\n", stop, end) + 1 or block.rfind(b"\r", stop, end) + 1:
            return found
        end = start
    return 0


def _parse(block: bytes, dialect: Dialect, names: Sequence[str], file: File, row: int) -> pa.Table:
    if dialect.separator == WHITESPACE:
        block = b"\n".join(b" ".join(line.split()) for line in block.splitlines())
    ragged = []
    blanks = 0

    def on_ragged(line: Any) -> str:
        nonlocal blanks
        if line.text.strip(f" \t\x1a{dialect.separator}") and not line.text.startswith("#"):
            ragged.append(line)
            return "error"
        blanks += 1
        return "skip"

    try:
        return arrow_csv.read_csv(
            pa.BufferReader(block or b"\n"),
            arrow_csv.ReadOptions(
                column_names=dialect.header.names, use_threads=False, block_size=len(block) + 2
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            arrow_csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                strings_can_be_null=True,
                null_values=[""],
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise InputError(f"{file.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        line = ragged[0]
        raise InputError(
            f"There are {line.actual_columns} cells in {file.row(row + line.number - 1 - blanks)}, "
            f"but the table has {line.expected_columns} columns. Mend or remove that line.",
            private=f"The line is {line.text[:200]!r}.",
        ) from None
