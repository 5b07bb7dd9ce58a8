"""Rows in Arrow's form, each with its place in the source, and their conversion to a matrix."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from prefect_kscout.tasks.reading import grids
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.files import File
from prefect_kscout.validity.core import cells
from prefect_kscout.validity.core.arrays import Array

_JOINED_CELLS = 2**14  # short columns of text are parsed together, since a call costs 500 cells


class Decoded(NamedTuple):
    """Columns as `to_matrix` gave them."""

    columns: tuple[Column, ...]
    X: Array

    def select(self, columns: tuple[Column, ...]) -> Array:
        """Return the matrix of some of the columns: X itself for all of them."""
        if columns == self.columns:
            return self.X
        starts = dict(zip(self.columns, _starts(self.columns), strict=False))
        return self.X[:, [starts[each] + j for each in columns for j in range(each.width)]]


class Batch(NamedTuple):
    """Consecutive rows, of one file or of several small ones."""

    cells: pa.RecordBatch  # perhaps a grid, so read them through `column`
    files: Sequence[File]
    file_at: Array  # each row's position in `files`, as int32
    rows: Array  # each row's number in its file
    decoded: Decoded | None = None  # of a batch that is kept between passes, and already filtered

    @classmethod
    def of(cls, rows: pa.RecordBatch, file: File, first_row: int) -> "Batch":
        type_ids = (dtype.id for dtype in rows.schema.types)
        if not (grids.positions(rows) or cells.PLAIN_TYPES.issuperset(type_ids)):
            rows = pa.record_batch([*map(cells.plain, rows.columns)], names=rows.schema.names)
        numbers = np.arange(first_row, first_row + len(rows))
        return cls(rows, [file], np.zeros(len(rows), np.int32), numbers)

    def column(self, name: str) -> pa.Array:
        place = grids.positions(self.cells).get(name)
        return self.cells[name] if place is None else grids.stacked(self.cells, [place])

    def stacked(self, names: Sequence[str]) -> pa.Array:
        """Return the cells of columns of one type, one column after another."""
        places = grids.positions(self.cells)
        if all(name in places for name in names):
            return grids.stacked(self.cells, [places[name] for name in names])
        return pa.concat_arrays(list(map(self.column, names)))

    def types(self, names: Sequence[str]) -> list[pa.DataType]:
        if grids.positions(self.cells):
            return [pa.string()] * len(names)
        return list(self.cells.select(names).schema.types)

    def where(self, keep: Array) -> "Batch":
        return Batch(self.cells.filter(keep), self.files, self.file_at[keep], self.rows[keep])

    def first(self, count: int) -> "Batch":
        return Batch(self.cells[:count], self.files, self.file_at[:count], self.rows[:count])

    def to_keep(self, decoded: Decoded, names: Sequence[str]) -> "Batch":
        """The batch with `decoded` and a copy of these columns, which may be views of a file."""
        copies = {name: pa.concat_arrays([self.column(name)]) for name in names}
        return self._replace(cells=pa.record_batch(copies), decoded=decoded)

    def place(self, i: int) -> str:
        """Where its i-th row is, for a message."""
        return self.files[int(self.file_at[i])].row(int(self.rows[i]))


def joined(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    """The same rows, with neighbouring batches of one schema joined while they fit in `size`."""
    waiting: list[Batch] = []
    n_rows = 0
    for batch in batches:
        if waiting and (
            n_rows + len(batch.rows) > size or batch.cells.schema != waiting[0].cells.schema
        ):
            yield _concatenated(waiting)
            waiting, n_rows = [], 0
        waiting.append(batch)
        n_rows += len(batch.rows)
        if 2 * n_rows > size:
            yield _concatenated(waiting)
            waiting, n_rows = [], 0
    if waiting:
        yield _concatenated(waiting)


def _concatenated(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    (rows,) = pa.Table.from_batches([each.cells for each in batches]).combine_chunks().to_batches()
    starts = accumulate((len(each.files) for each in batches), initial=0)
    return Batch(
        rows,
        [file for each in batches for file in each.files],
        np.concatenate([x.file_at + start for x, start in zip(batches, starts, strict=False)]),
        np.concatenate([each.rows for each in batches]),
    )


def are_narrow(columns: Sequence[Column], batch: Batch) -> Array:
    """Which columns lose nothing as float32."""
    pairs = zip(columns, batch.types([column.name for column in columns]), strict=True)
    return np.array([bool(column.values) or cells.is_narrow(t) for column, t in pairs], bool)


def to_matrix(columns: Sequence[Column], batch: Batch, dtype: DTypeLike) -> tuple[Array, list[int]]:
    """Return the columns side by side, (rows, their widths), with NaN for what cannot be read.

    Also return the positions in `columns` of those in which a NaN may be more than a missing cell.
    """
    names, starts = [column.name for column in columns], _starts(columns)
    # Single columns are copied fastest into column-major order, and lists into row-major order.
    X = scratch((len(batch.rows), starts[-1]), dtype, "F" if starts[-1] == len(columns) else "C")
    step, doubtful = max(_JOINED_CELLS // max(len(X), 1), 1), []
    forms = ((x.kind, x.decimal, t.id) for x, t in zip(columns, batch.types(names), strict=True))
    for (kind, decimal, type_id), run in groupby(enumerate(forms), lambda item: item[1]):
        at = [j for j, _ in run]
        if kind == "number" and type_id in cells.NUMBER_TYPES:
            arrays = batch.cells.select([names[j] for j in at]).columns
            for j, array in zip(at, arrays, strict=True):
                X[:, starts[j]] = array.to_numpy(zero_copy_only=False)
            continue
        for some in (at[i : i + step] for i in range(0, len(at), step)):
            if kind == "number" and type_id in cells.TEXT_TYPES and len(some) > 1:
                text = batch.stacked([names[j] for j in some])
                if (values := cells.to_plain_numbers(text, decimal)) is not None:
                    X[:, starts[some[0]] : starts[some[-1] + 1]] = values.reshape(len(some), -1).T
                    continue
            doubtful += some
    for j in doubtful:
        values = columns[j].numbers(batch.column(names[j]))
        X[:, starts[j] : starts[j + 1]] = values.reshape(len(X), columns[j].width)
    return X, doubtful


def scratch(shape: tuple[int, int], dtype: DTypeLike, order: Literal["C", "F"] = "C") -> Array:
    """Like np.empty, from Arrow's pool, which reuses memory.

    As Dask sets it up on a worker, malloc maps each large array afresh, and every page faults.
    """
    memory = pa.allocate_buffer(shape[0] * shape[1] * np.dtype(dtype).itemsize)
    return np.frombuffer(memory, dtype).reshape(shape, order=order)


def _starts(columns: Sequence[Column]) -> list[int]:
    """Where each column begins in their matrix, followed by its width."""
    return list(accumulate((column.width for column in columns), initial=0))
