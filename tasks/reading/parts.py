"""Files as tasks of even size: small pieces are joined, and large ones are read in turns.

A Parquet row group or a compressed file can only be read from its start. Cut into many slices,
it would cost the square of its size. So its slices run in order, and each leaves its cursor
behind for the next. A task that finds no cursor starts afresh, which is slower and gives the same.
"""

import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from prefect_kscout.tasks.reading.files import PART_CELLS, Piece
from prefect_kscout.tasks.reading.formats import FORMATS

_MAX_SLICES = 256  # in one task, which opens its files one after another
_TEXT_COST = 4  # a cell that must be parsed counts as this many
_IN_TURNS = 5  # fewer slices than this are better read side by side
_CURSOR_SECONDS = 30


class Slice(NamedTuple):
    """The rows of a piece from `start` to `stop`, as numbered in the file."""

    piece: Piece
    start: int
    stop: int
    in_turns: bool = False


@dataclass(frozen=True, repr=False)
class Part:
    """What one task reads."""

    slices: Sequence[Slice] = ()

    @property
    def n_rows(self) -> int:
        return sum(each.stop - each.start for each in self.slices)

    @property
    def follows(self) -> bool:
        """Whether it should wait for the part before it."""
        return any(each.in_turns and each.start > each.piece.first_row for each in self.slices)


def into_parts(pieces: Iterable[Piece], width: int) -> list[Part]:
    """At least one part, each of at most PART_CELLS numbers."""
    groups: list[list[Slice]] = [[]]
    n_rows = 0
    for piece in pieces:
        limit = max(PART_CELLS // width, 1)
        joined = limit if FORMATS[piece.file.format].TYPED else limit // _TEXT_COST
        end = piece.first_row + piece.n_rows
        starts = range(piece.first_row, end, limit)
        for start in starts:
            stop = min(start + limit, end)
            if n_rows and (n_rows + stop - start > joined or len(groups[-1]) == _MAX_SLICES):
                groups.append([])
                n_rows = 0
            groups[-1].append(Slice(piece, start, stop, len(starts) >= _IN_TURNS))
            n_rows += stop - start
    return [Part(group) for group in groups]


def graph_of(
    keys: Sequence[Any], parts: Sequence[Part], functions: Iterable[Callable[[Part], Any]]
) -> dict[Any, Any]:
    """A Dask task `function(part)` under each key."""
    return {
        key: (partial(_run, function, part), *([keys[i - 1]] if i and part.follows else []))
        for i, (key, part, function) in enumerate(zip(keys, parts, functions, strict=False))
    }


def delayed_for(
    name: str, parts: Sequence[Part], functions: Iterable[Callable[[Part], Any]]
) -> list[Delayed]:
    name = f"{name}-{uuid.uuid4().hex}"
    keys = [(name, i) for i in range(len(parts))]
    graph = HighLevelGraph.from_collections(name, graph_of(keys, parts, functions))
    return [Delayed(key, graph, layer=name) for key in keys]


def _run(function: Callable[[Part], Any], part: Part, *_before: Any) -> Any:
    return function(part)


class _Cursor(NamedTuple):
    key: Any
    row: int
    batches: Iterator[pa.RecordBatch]
    pending: tuple[pa.RecordBatch, ...] = ()


_cursors: dict[int, _Cursor] = {}


def read_slice(rows: Slice, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    """A slice's rows in order, about `size` at a time."""
    piece = rows.piece
    key = (piece.file, piece.first_row, tuple(names))
    _, row, batches, pending = _resume(key, rows.start) or _Cursor(
        key, piece.first_row, FORMATS[piece.file.format].read(piece, names, size)
    )
    for batch in chain(pending, batches):
        end = row + len(batch)
        if end > rows.start:
            yield batch[max(rows.start - row, 0) : rows.stop - row]
        if end >= rows.stop and rows.stop < piece.first_row + piece.n_rows:
            piece.file.verify()  # as closing it would have
            if rows.in_turns:
                _leave(_Cursor(key, row, batches, (batch,)))
            return
        row = end


def _resume(key: Any, start: int) -> _Cursor | None:
    """Take the nearest cursor that has not passed `start`. Popping it keeps other threads off."""
    usable = [(each.row, ticket) for ticket, each in _cursors.copy().items() if each.key == key]
    nearest = max((item for item in usable if item[0] <= start), default=None)
    return _cursors.pop(nearest[1], None) if nearest else None


def _leave(cursor: _Cursor) -> None:
    """Keep a cursor for a while: if the next slice runs elsewhere, nobody will come for it."""
    ticket = uuid.uuid4().int
    _cursors[ticket] = cursor
    timer = threading.Timer(_CURSOR_SECONDS, _cursors.pop, (ticket, None))
    timer.daemon = True
    timer.start()
