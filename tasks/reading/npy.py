"""NumPy's .npy, read by byte range. Columns are x0, x1, ...; a wide array is one embedding, x."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy_format

from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.limits import check_columns
from prefect_kscout.tasks.reading.pieces import PART_CELLS, Cut, Head, Piece, head_rows, types_of
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.scaling import EMBEDDING_WIDTH

COUNTS_QUICKLY = TYPED = True


class _Layout(NamedTuple):
    n_rows: int
    width: int
    dtype: np.dtype[np.generic]
    by_column: bool
    offset: int


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    with file.open() as stream:
        layout = _layout(file, stream)
        return Head(_rows(stream, layout, 0, min(head_rows(layout.width), layout.n_rows)))


def cut(file: File, width: int) -> Cut:
    with file.open() as stream:
        layout = _layout(file, stream)
        types = types_of(_rows(stream, layout, 0, 0).schema)
    step = max(PART_CELLS // max(width, layout.width), 1)
    starts = range(0, layout.n_rows, step)
    return Cut(types, [Piece(file, row, min(step, layout.n_rows - row)) for row in starts])


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    with piece.file.open() as stream:
        layout = _layout(piece.file, stream)
        stop = piece.first_row + piece.n_rows
        step = piece.n_rows if layout.by_column else size  # one request a column, not thousands
        for row in range(piece.first_row, stop, step):
            rows = _rows(stream, layout, row, min(step, stop - row))
            yield from rows.select(names).to_batches(size)


def _layout(file: File, stream: IO[bytes]) -> _Layout:
    major, _ = npy_format.read_magic(stream)
    header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    shape, by_column, dtype = header(stream)
    if dtype.kind not in "biuf" or len(shape) not in (1, 2) or 0 in shape[1:]:
        raise InputError(
            f"{file.name} holds an array of shape {shape} and dtype {dtype}. "
            "Save a 2-D array of real numbers, a row for each point."
        )
    check_columns((*shape, 1)[1], file.name)
    return _Layout(shape[0], (*shape, 1)[1], dtype, by_column, stream.tell())


def _rows(stream: IO[bytes], layout: _Layout, first: int, n_rows: int) -> pa.Table:
    def cells(start: int, count: int) -> Array:
        stream.seek(layout.offset + start * layout.dtype.itemsize)
        values = np.frombuffer(stream.read(count * layout.dtype.itemsize), layout.dtype, count)
        return values.astype(layout.dtype.newbyteorder("="), copy=False)

    width = layout.width
    if layout.by_column:
        X = np.array([cells(j * layout.n_rows + first, n_rows) for j in range(width)]).T
    else:
        X = cells(first * width, n_rows * width).reshape(n_rows, width)
    if width >= EMBEDDING_WIDTH:
        values = X.ravel().view(np.uint8) if X.dtype == bool else X.ravel()
        return pa.table({"x": pa.FixedSizeListArray.from_arrays(values, width)})
    return pa.table({f"x{j}": X[:, j] for j in range(width)})
