"""CSV and its relatives, parsed by Arrow in blocks that end between rows.

One pass finds the blocks and counts their rows. After it, a task reads only its own bytes.
Cells stay text here, so that a file's types never depend on its first rows.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import takewhile
from typing import Any

import fsspec.compression
import pyarrow as pa
import pyarrow.csv as arrow_csv

from prefect_kscout.tasks.reading.dialect import WHITESPACE, Dialect, not_text, sniff, split_rows
from prefect_kscout.tasks.reading.files import Cut, File, Head, Piece
from prefect_kscout.tasks.reading.header import find_footer
from prefect_kscout.validity.core.errors import InputError

COUNTS_QUICKLY = TYPED = False
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
BLOCK_BYTES = 2**24
HEAD_BYTES = 2**16
_HEAD_LINES = 60
# Whole rows. A quote opens a cell only at its start: in 5" pipe it is text.
_ROWS = rb'(?:(?:[^"\r\n]++|(?<![^%b\r\n])"(?:[^"]++|"")*+"|(?<=[^%b\r\n])")*+[\r\n])*+'


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    start, dialect = _top(file)
    block, _ = _without_footer(start[dialect.offset :], dialect, file)
    rows = _parse(block, dialect, dialect.header.names, file, 0)
    # Semicolons are the separator of those who write decimal commas.
    decimal = {",": ".", ";": ",?"}.get(dialect.separator, ".?")
    return Head(rows, dialect.header.indexes, dialect.header.notes, decimal)


def cut(file: File, width: int) -> Cut:
    """A place is (the dialect, the first byte, the length of each block)."""
    _, dialect = _top(file)
    names = dialect.header.names
    pieces = []
    row, offset = 0, dialect.offset
    with _open(file) as stream:
        stream.seek(offset)
        for block, is_last in _blocks(stream, BLOCK_BYTES, dialect.separator):
            if is_last:
                _check_quotes(block, dialect, file, row)
                block, notes = _without_footer(block, dialect, file)
            n_rows = len(_parse(block, dialect, names[:1], file, row))
            pieces.append(Piece(file, row, n_rows, (dialect, offset, [len(block)])))
            row, offset = row + n_rows, offset + len(block)
    if _codec(file):  # it can only be read from its start
        lengths = [length for piece in pieces for length in piece.place[2]]
        pieces = [Piece(file, 0, row, (dialect, dialect.offset, lengths))]
    return Cut(names, [piece for piece in pieces if piece.n_rows], notes)


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    dialect, offset, lengths = piece.place
    with _open(piece.file) as stream:
        stream.seek(offset)
        for length in lengths:
            rows = _parse(stream.read(length), dialect, names, piece.file, piece.first_row)
            yield from rows.to_batches(size)


def _codec(file: File) -> str | None:
    return COMPRESSIONS.get("." + file.name.rpartition(".")[2].lower())


@contextmanager
def _open(file: File) -> Iterator[Any]:
    with file.open(2**22 if _codec(file) else 2**16) as stream:  # codecs read in small steps
        yield fsspec.compression.compr[_codec(file)](stream, mode="rb")


@lru_cache(maxsize=1)
def _top(file: File) -> tuple[bytes, Dialect]:
    """The file's first rows and what they show."""
    start = b""
    with _open(file) as stream:
        for block, _ in _blocks(stream, HEAD_BYTES, ",;|\t"):
            start += block
            if len(start.splitlines()) >= _HEAD_LINES:
                break
        return start, sniff(start, file.name)


def _blocks(stream: Any, size: int, separators: str) -> Iterator[tuple[bytes, bool]]:
    """Blocks of about `size` bytes that end where a row does, and whether each is the last."""
    block = stream.read(size)
    while len(more := stream.read(size)) == size:  # the last is never too short to show a footer
        if end := _last_row_end(block, separators):
            yield block[:end], False
        block = block[end:] + more
    yield block + more, True


def _check_quotes(block: bytes, dialect: Dialect, file: File, row: int) -> None:
    """Arrow would take the rest of the file for one cell."""
    if (end := _last_row_end(block + b"\n", dialect.separator)) < len(block):
        row += len(_parse(block[:end], dialect, dialect.header.names[:1], file, row))
        raise InputError(f"A quote opens in {file.row(row)} and never closes. Mend that line.")


def _without_footer(block: bytes, dialect: Dialect, file: File) -> tuple[bytes, tuple[str, ...]]:
    lines = block[-HEAD_BYTES:].splitlines(keepends=True)
    # A line by itself may be part of a quoted cell, and then holds an unpaired quote.
    whole = list(takewhile(lambda line: line.count(b'"') % 2 == 0, reversed(lines)))[::-1]
    rows, _ = split_rows([line.decode(errors="replace") for line in whole], dialect.separator)
    n_lines, notes = find_footer(rows, len(dialect.header.names), file.name)
    return block[: len(block) - sum(map(len, lines[len(lines) - n_lines :]))], notes


def _last_row_end(block: bytes, separators: str) -> int:
    """The position after the last line break that is outside quotes, or 0."""
    if b'"' not in block:
        return block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1
    marks = separators.replace(WHITESPACE, " \t").encode()
    rows = re.match(_ROWS % (marks, marks), block)
    return rows.end() if rows else 0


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
            raise not_text(file.name) from None
        line = ragged[0]
        raise InputError(
            f"The table has {line.expected_columns} columns, but there are {line.actual_columns} "
            f"in {file.row(row + line.number - 1 - blanks)}. Mend or remove that line.",
            private=f"The line is {line.text[:200]!r}.",
        ) from None
