"""CSV and its relatives, parsed by Arrow in blocks that end between rows.

One pass finds the blocks and counts their rows. After it, a task reads only its own bytes.
Cells stay text here, so that a file's types never depend on its first rows.
"""

import codecs
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from prefect_kscout.tasks.reading import quoting, text
from prefect_kscout.tasks.reading.dialect import WHITESPACE, Dialect, sniff, split_rows
from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.grids import as_grid
from prefect_kscout.tasks.reading.header import find_footer
from prefect_kscout.tasks.reading.limits import MAX_ROW_BYTES
from prefect_kscout.tasks.reading.pieces import Cut, Head, Piece
from prefect_kscout.tasks.reading.quoting import Quoting
from prefect_kscout.tasks.reading.text import HEAD_BYTES
from prefect_kscout.validity.core.cells import only
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice

T = TypeVar("T")

COUNTS_QUICKLY = TYPED = False
_HEAD_LINES, _FEW_LINES = 60, 1_000
_HEAD_WORK = _HEAD_LINES * 2**18  # lines times bytes: of very long lines, a few must do


class _OtherQuoting(InputError):
    """The file shows that it is quoted in another way, so reading starts again."""

    def __init__(self, quoting: Quoting) -> None:
        super().__init__(quoting.value)
        self.quoting = quoting


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    return _with_its_quoting(_head, file)


def cut(file: File, width: int) -> Cut:
    """Cut the file between rows, and check the width of each."""
    return _with_its_quoting(_cut, file)


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    assert isinstance(piece.place, text.ByteRanges) and isinstance(piece.place.dialect, Dialect)
    dialect, file = piece.place.dialect, piece.file
    for block in text.blocks_of(piece):
        lines = _plain_lines(block, dialect) if names else None
        if lines:
            rows = _as_grid(lines, dialect, names, file)
        else:
            rows = _parse(block, dialect, names, file, piece.first_row)
        yield from rows.to_batches(size)


def _with_its_quoting(function: Callable[[File, Dialect], T], file: File) -> T:
    dialect = _dialect(file)
    try:
        return function(file, dialect)
    except _OtherQuoting as other:  # raised only under the usual quoting
        return function(file, dialect._replace(quoting=other.quoting))


def _head(file: File, dialect: Dialect) -> Head:
    with text.open_text(file, dialect.offset) as stream:
        start = _first_lines(_blocks(stream, HEAD_BYTES, dialect, file))
    _check_quotes(start, dialect, file, 0)
    block, _ = _without_footer(start, dialect, file)
    rows = _parse(block, dialect, dialect.header.names, file, 0)
    # Semicolons are the separator of those who write decimal commas.
    decimal = {",": ".", ";": ",?"}.get(dialect.separator, ".?")
    return Head(rows, dialect.header.indexes, dialect.header.warnings, decimal)


def _cut(file: File, dialect: Dialect) -> Cut:
    names = dialect.header.names
    sizes, row = [], 0
    with text.open_text(file, dialect.offset) as stream:
        for block, is_last in _blocks(stream, text.BLOCK_BYTES, dialect, file):
            _check_quotes(block, dialect, file, row)
            if is_last:
                block, warnings = _without_footer(block, dialect, file)
            n_rows = _count_rows(block, dialect, file, row)
            sizes.append((n_rows, len(block)))
            row += n_rows
    pieces = text.as_pieces(file, dialect, dialect.offset, sizes)
    return Cut({name: {pa.string()} for name in names}, pieces, warnings)


def _count_rows(block: bytes, dialect: Dialect, file: File, row: int) -> int:
    """The rows of a block, which must all be as wide as the header."""
    lines = _plain_lines(block, dialect)
    return len(lines or _parse(block, dialect, dialect.header.names[:1], file, row))


def _plain_lines(block: bytes, dialect: Dialect) -> list[bytes] | None:
    """The lines of a block without their quotes, if they are few and need only be split.

    For a small or a very wide table, that is several times quicker than Arrow's parser.
    """
    width, separator = len(dialect.header.names), dialect.separator.encode()
    if width == 1 or dialect.separator == WHITESPACE or len(block) > _FEW_LINES * 8 * width:
        return None
    block = block.removeprefix(codecs.BOM_UTF8)
    if b'"' in block and dialect.quoting is not Quoting.NONE:
        if dialect.quoting is Quoting.BACKSLASH or quoting.are_needed(block, separator):
            return None
        block = block.replace(b'"', b"")
    lines = block.splitlines()
    return lines if all(line.count(separator) == width - 1 for line in lines) else None


def _as_grid(lines: list[bytes], dialect: Dialect, names: Sequence[str], file: File) -> pa.Table:
    header, wanted = dialect.header.names, set(names)
    cells = pc.split_pattern(pa.array(lines, pa.binary()), dialect.separator).flatten()
    if len(wanted) < len(header):
        cells = cells.filter(np.tile([name in wanted for name in header], len(lines)))
    if not (lengths := pc.binary_length(cells).to_numpy()).all():
        cells = only(cells, lengths > 0)
    try:
        return as_grid(cells.cast(pa.string()), [name for name in header if name in wanted])
    except pa.ArrowInvalid:
        raise text.not_text(file) from None


@lru_cache(maxsize=1)
def _dialect(file: File) -> Dialect:
    with text.open_text(file) as stream:
        return sniff(
            _first_lines(text.blocks(stream, HEAD_BYTES, text.last_line_end, file.name)), file
        )


def _first_lines(blocks: Iterator[tuple[bytes, bool]]) -> bytes:
    start = b""
    for block, _ in blocks:
        start += block
        n_lines = len(start.splitlines())
        if n_lines >= _HEAD_LINES or (n_lines >= 4 and n_lines * len(start) >= _HEAD_WORK):
            break
    return start


def _blocks(
    stream: IO[bytes], size: int, dialect: Dialect, file: File
) -> Iterator[tuple[bytes, bool]]:
    def last_row_end(block: bytes) -> int:
        _check_escapes(block, dialect)
        end = quoting.last_row_end(block, dialect.marks, dialect.quoting)
        if len(block) - end > MAX_ROW_BYTES and dialect.may_be_unquoted:
            raise _OtherQuoting(Quoting.NONE)
        return end

    return text.blocks(stream, size, last_row_end, file.name)


def _check_escapes(block: bytes, dialect: Dialect) -> None:
    if dialect.quoting is Quoting.DOUBLED and quoting.has_escapes(block, dialect.marks):
        raise _OtherQuoting(Quoting.BACKSLASH)


def _check_quotes(block: bytes, dialect: Dialect, file: File, row: int) -> None:
    """Arrow would take all the rows up to the next quote for one cell."""
    if dialect.quoting is Quoting.NONE or b'"' not in block:
        return
    _check_escapes(block, dialect)
    names = dialect.header.names
    block = _as_arrow_reads(block, dialect)
    if (at := quoting.stray_quote(block, dialect.separator.encode(), len(names))) is None:
        return
    if dialect.may_be_unquoted:
        raise _OtherQuoting(Quoting.NONE)
    row += len(_parse(block[:at], dialect, names[:1], file, row))
    raise InputError(f"A quote opens in {file.row(row)} and does not close there. Mend that line.")


def _as_arrow_reads(block: bytes, dialect: Dialect) -> bytes:
    if dialect.separator == WHITESPACE:
        block = b"\n".join(b" ".join(line.split()) for line in block.splitlines())
    # Arrow's own escape character would also take the backslashes out of unquoted cells.
    return quoting.doubled(block) if dialect.quoting is Quoting.BACKSLASH else block


def _without_footer(block: bytes, dialect: Dialect, file: File) -> tuple[bytes, tuple[Notice, ...]]:
    lines = block[-HEAD_BYTES:].splitlines(keepends=True)
    # A line by itself may be part of a quoted cell, and then holds an unpaired quote.
    whole = list(takewhile(lambda line: line.count(b'"') % 2 == 0, reversed(lines)))[::-1]
    rows, _ = split_rows([line.decode(errors="replace") for line in whole], dialect.separator)
    n_lines, warnings = find_footer(rows, len(dialect.header.names), file.name)
    return block[: len(block) - sum(map(len, lines[len(lines) - n_lines :]))], warnings


def _parse(block: bytes, dialect: Dialect, names: Sequence[str], file: File, row: int) -> pa.Table:
    block = _as_arrow_reads(block, dialect)
    ragged = []
    blanks = 0

    def on_ragged(line: arrow_csv.InvalidRow) -> str:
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
                delimiter=dialect.separator,
                quote_char=dialect.quoting is not Quoting.NONE and '"',
                newlines_in_values=True,
                invalid_row_handler=on_ragged,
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
            raise text.not_text(file) from None
        line = ragged[0]
        raise InputError(
            f"The table has {line.expected_columns} columns, but there are {line.actual_columns} "
            f"in {file.row(row + line.number - 1 - blanks)}. Mend or remove that line.",
            private=f"The line is {line.text[:200]!r}.",
        ) from None
