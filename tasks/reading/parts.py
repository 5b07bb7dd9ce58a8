"""Files as tasks of even size: small pieces are joined, and large ones are sliced."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from dask.delayed import Delayed, delayed

from prefect_kscout.tasks.reading.batches import Batch
from prefect_kscout.tasks.reading.formats import FORMATS
from prefect_kscout.tasks.reading.memory import Chunk, with_rows
from prefect_kscout.tasks.reading.pieces import PART_CELLS, Piece
from prefect_kscout.tasks.reading.spool import spool_for
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant

_MAX_SLICES = 256  # in one task, which opens its files one after another
_SLACK = 1.25
_TEXT_COST = 4  # a cell that must be parsed counts as this many
_SPOOLED_SLICES = 8  # with fewer, decoding the earlier ones again costs less than a spool


class Slice(NamedTuple):
    """The rows of a piece from `start` to `stop`, as numbered in the file."""

    piece: Piece
    start: int
    stop: int
    spool_bytes: int = 0  # the piece's size, if it is worth a spool


@dataclass(frozen=True, repr=False)
class Part:
    """What one task reads."""

    slices: Sequence[Slice] = ()
    kept: list[Batch] | None = None  # in a small table, those of its rows that pass the filter

    @property
    def n_rows(self) -> int:
        return sum(each.stop - each.start for each in self.slices)

    def task(self, function: Callable[..., object], *args: object) -> Delayed:
        """Return the Delayed `function(*args, part)`, which for a table in memory gets its rows."""
        files = [each.piece.file for each in self.slices]
        task: Delayed
        if chunks := [file.rows for file in files if isinstance(file, Chunk)]:
            bare = _with_rows(self, *[None] * len(chunks))
            task = delayed(function)(*args, delayed(_with_rows)(constant(bare), *chunks))
        else:
            task = delayed(partial(_call, function, self), traverse=False)(*args)
        return task


def _call(function: Callable[..., object], part: Part, *args: object) -> object:
    try:
        return function(*args, part)
    finally:  # Arrow would keep what it decoded, for a reuse that may never come
        pa.default_memory_pool().release_unused()


def _with_rows(part: Part, *chunks: pa.Table | None) -> Part:
    pairs = zip(part.slices, chunks, strict=True)
    return Part([each._replace(piece=with_rows(each.piece, rows)) for each, rows in pairs])


def into_parts(pieces: Iterable[Piece], width: int) -> list[Part]:
    """At least one part, each of about PART_CELLS numbers at most."""
    groups: list[list[Slice]] = [[]]
    n_rows = 0
    for piece in pieces:
        limit = max(PART_CELLS // width, 1)
        # Each slice decodes its piece again, which a small remainder is not worth.
        step = max(piece.n_rows, 1) if piece.n_rows <= _SLACK * limit else limit
        cost = 1 if FORMATS[piece.file.format].TYPED else _TEXT_COST
        end = piece.first_row + piece.n_rows
        starts = range(piece.first_row, end, step)
        is_long = len(starts) > 1 and cost * len(starts) >= _SPOOLED_SLICES
        is_long &= not isinstance(piece.file, Chunk)
        for start in starts:
            stop = min(start + step, end)
            if n_rows and (
                cost * (n_rows + stop - start) > limit or len(groups[-1]) == _MAX_SLICES
            ):
                groups.append([])
                n_rows = 0
            groups[-1].append(Slice(piece, start, stop, is_long * 8 * width * piece.n_rows))
            n_rows += stop - start
    return [Part(group) for group in groups]


def read_slice(rows: Slice, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    """A slice's rows in order, about `size` at a time."""
    piece, start, stop, spool_bytes = rows
    spool = spool_for(piece, names, size, spool_bytes) if spool_bytes else None
    try:
        for row, batch in spool.batches(start) if spool else _numbered(piece, names, size):
            end = row + len(batch)
            if end > start:
                yield batch[max(start - row, 0) : stop - row]
            if end >= stop:
                break
    except InputError:
        piece.file.verify()  # a change explains a line that no longer parses
        raise
    piece.file.verify()


def _numbered(
    piece: Piece, names: Sequence[str], size: int
) -> Iterator[tuple[int, pa.RecordBatch]]:
    row = piece.first_row
    for batch in FORMATS[piece.file.format].read(piece, names, size):
        yield row, batch
        row += len(batch)
