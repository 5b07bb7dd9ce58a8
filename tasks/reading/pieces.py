"""What a file format tells of a file: its first rows, and the pieces that it is read in."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from prefect_kscout.tasks.reading.files import File
from prefect_kscout.validity.core.notices import Notice

PART_CELLS = 2**23  # what one task holds: 64 MiB of float64
HEAD_ROWS = 1_000
_HEAD_CELLS, _FEWEST_HEAD_ROWS = 2**20, 100


class Piece(NamedTuple):
    """Consecutive rows that can be read alone. The format notes in `place` where they are."""

    file: File
    first_row: int
    n_rows: int
    place: object = None


class Cut(NamedTuple):
    """A whole file: its columns, its pieces, and warnings about how it was read."""

    types: Mapping[str, set[pa.DataType]]  # by column: several if they vary within the file
    pieces: list[Piece]
    warnings: tuple[Notice, ...] = ()


class Head(NamedTuple):
    """A file's first rows, and what it says about its columns."""

    rows: pa.Table
    indexes: tuple[str, ...] = ()  # columns that the file itself calls a saved index
    warnings: tuple[Notice, ...] = ()  # about how it was read
    decimal: str = ".?"  # for `to_numbers`, when no number shows the decimal mark
    partitions: tuple[str, ...] = ()  # the columns by which a lake table is partitioned


def head_rows(width: int) -> int:
    """How many first rows to look at, in a table of this many columns."""
    return min(HEAD_ROWS, max(_HEAD_CELLS // max(width, 1), _FEWEST_HEAD_ROWS))


def types_of(schema: pa.Schema) -> dict[str, set[pa.DataType]]:
    return {each.name: {each.type} for each in schema}


def batch_rows(width: int) -> int:
    """Rows to convert at a time: few enough for the cache, and enough to repay the calls."""
    return max(2**18 // max(width, 4), min(2**21 // max(width, 1), 2_048))


def pieces_of(file: File, sizes: Iterable[int], width: int) -> list[Piece]:
    """Pieces from a file's own chunks, which have these rows. A place is a range of chunks."""
    pieces: list[Piece] = []
    row = first = 0
    for i, size in enumerate(sizes):
        if pieces and (pieces[-1].n_rows + size) * width <= PART_CELLS:
            last = pieces.pop()
            pieces.append(Piece(file, last.first_row, last.n_rows + size, range(first, i + 1)))
        elif size:
            pieces.append(Piece(file, row, size, range(first := i, i + 1)))
        row += size
    return pieces


def saved_indexes(schema: pa.Schema) -> tuple[str, ...]:
    """The columns in which pandas saved a frame's index."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    return tuple(name for name in indexes if isinstance(name, str))
