"""Every accepted kind of matrix or vector, as consecutive pieces of NumPy rows."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from os import PathLike
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask
import numpy as np
from dask.delayed import Delayed, delayed
from dask.task_spec import Task
from numpy.typing import ArrayLike

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import active_client, run_tasks

if TYPE_CHECKING:
    from scipy.sparse import sparray

MAX_DENSIFIED_BYTES = 2 * 2**30
LARGEST = 1e140  # of a value or a weight: sums of squared distances must stay within float64


@dataclass(frozen=True)
class Rows:
    """An input as its own chunks: one array in memory, or one Delayed array per Dask chunk."""

    pieces: Sequence[Any]
    lengths: Sequence[int]
    lazy: bool
    n_columns: int = 1
    itemsize: int = 8
    columns: list[str] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    def __len__(self) -> int:
        return sum(self.lengths)

    def cut(self, offsets: Array, kept: bool = False) -> list[Delayed]:
        """Return the same rows as Delayed arrays that begin at `offsets`.

        Blocks that will be `kept` are copies: a view would hold its whole chunk in memory, where
        Dask counts only the view.
        """
        if not self.lazy:
            return [constant(self.pieces[0][start:stop]) for start, stop in pairwise(offsets)]
        ends = np.cumsum(self.lengths)
        blocks = []
        for start, stop in pairwise(offsets):
            covered = range(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1)
            parts, lengths = [], []
            for i in (i for i in covered if self.lengths[i]):
                piece, length, first = self.pieces[i], self.lengths[i], ends[i] - self.lengths[i]
                a, b = int(max(start - first, 0)), int(min(stop - first, length))
                if b - a < length or len(covered) == 1:
                    # A slice is its own task, so that only the slice travels between workers.
                    piece = delayed(_slice)(piece, length, a, b, kept and len(covered) == 1)
                parts.append(piece)
                lengths.append(b - a)
            blocks.append(parts[0] if len(covered) == 1 else delayed(_stacked)(lengths, *parts))
        return blocks


def constant(value: object) -> Delayed:
    """Put `value` in a graph once, unhashed and unsearched, however many tasks use it."""
    key = f"constant-{uuid4().hex}"
    return Delayed(key, {key: Task(key, _Opaque(value))})


class _Opaque:
    """A function of no arguments, inside which Dask does not look."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __call__(self) -> object:
        return self.value


def matrix_rows(X: Any) -> Rows:
    """Read a NumPy or Dask array, a pandas or Dask DataFrame, or an Arrow table."""
    if isinstance(X, Rows):
        return X
    if isinstance(X, str | PathLike):
        raise InputError("X is a path or text: load it first, or give the file to `kscout run`.")
    if _is_arrow(X):
        X = X.to_pandas()
    elif _is(X, "scipy.sparse", "sparray") or _is(X, "scipy.sparse", "spmatrix"):
        X = _densified(X)
    elif not hasattr(X, "shape"):
        X = _numbers(X)
    if len(X.shape) != 2:
        raise InputError(
            f"X has {len(X.shape)} dimension(s), but it must have two: rows and columns. "
            "Reshape one feature with X.reshape(-1, 1), or one row with X.reshape(1, -1)."
        )
    if not X.shape[1]:
        raise InputError("X has no columns.")
    columns = [str(name) for name in X.columns] if hasattr(X, "columns") else None
    dtypes = list(X.dtypes) if columns else [X.dtype]
    if columns and (
        bad := [
            name
            for name, dtype in zip(columns, dtypes, strict=True)
            if getattr(dtype, "kind", "f") not in "biuf" and str(dtype) != "object"
        ]
    ):
        raise InputError(f"These columns of X are not numeric: {bad}. Drop or encode them.")
    itemsize = 4 if all(dtype == np.float32 for dtype in dtypes) else 8
    return Rows(*_pieces(X, _numbers), X.shape[1], itemsize, columns)


def converted_rows(frame: Any, convert: Callable[[Any], Array], n_columns: int) -> Rows:
    """Read a table through `convert`, which makes a matrix of it, or of each Dask partition."""
    return Rows(*_pieces(frame, convert), n_columns)


def column_names(X: object) -> list[str]:
    """The names of a table's columns; none for an array."""
    return [str(name) for name in _labels_of(X)]


def _labels_of(X: Any) -> list[Hashable]:
    return list(X.column_names if _is_arrow(X) else getattr(X, "columns", ()))


def _is_arrow(X: object) -> bool:
    return _is(X, "pyarrow", "Table") or _is(X, "pyarrow", "RecordBatch")


def named_columns(X: Any, columns: Sequence[str] | None) -> Any:
    """These columns of X, in this order, if both have names."""
    given = _labels_of(X)
    if not columns or not given or list(map(str, given)) == list(columns):
        return X
    names = {str(name): name for name in given}
    if missing := [name for name in columns if name not in names]:
        raise InputError(f"X lacks the columns {missing}.")
    wanted = [names[name] for name in columns]
    return X.select(wanted) if _is_arrow(X) else X[wanted]


def vector_rows(values: Any, name: str, n_rows: int) -> Rows:
    """Read one value per row, of any type and in any chunking."""
    if isinstance(values, list | tuple):
        values = np.fromiter(values, object, len(values))  # 1 and "1" stay different
    elif not dask.is_dask_collection(values):
        values = np.asarray(values)
    if values.ndim == 0 or tuple(values.shape[1:]) not in ((), (1,)):
        raise InputError(f"{name} must hold one value per row, not a table or a single value.")
    rows = Rows(*_pieces(values, _flat))
    if len(rows) != n_rows:
        raise InputError(f"X has {n_rows:,} rows but {name} has {len(rows):,} values.")
    return rows


def as_weights(values: Array, start: int = 0) -> Floats:
    """Return checked weights as float64. `start` is the number of their first row."""
    try:
        weights = ready(values)
    except (TypeError, ValueError):
        raise InputError("sample_weight holds values that are not numbers.") from None
    if not (valid := (weights >= 0) & (weights <= LARGEST)).all():
        row = int(np.argmin(valid))
        raise InputError(
            f"sample_weight is {weights[row]:g} at row {start + row:,}: it must be finite, not "
            f"negative, and at most {LARGEST:g}."
        )
    return weights


def check_some_weight(n_weighted_rows: int) -> None:
    if not n_weighted_rows:
        raise InputError("Every sample_weight is zero, which leaves no rows.")


def map_rows(rows: Rows, function: Callable[[Array], Array]) -> Any:
    """Apply `function`, which gives an int32 per row: lazily, chunk for chunk, for Dask input."""
    task = partial(delayed(_call), constant(function))
    if not rows.lazy:
        step = max(1, min(2**20 // rows.n_columns, max(len(rows) // 2 + 1, 1024)))
        starts = np.arange(0, max(len(rows), 1) + step, step)
        if active_client():
            return np.concatenate(dask.compute(*map(task, rows.cut(starts), starts)))
        calls = [
            partial(_call, function, rows.pieces[0][a:b], a) for a, b in pairwise(starts.tolist())
        ]
        return np.concatenate(run_tasks(calls))
    import dask.array as da

    parts = map(task, rows.pieces, accumulate(rows.lengths, initial=0))
    return da.concatenate(
        [da.from_delayed(part, (n,), np.int32) for part, n in zip(parts, rows.lengths, strict=True)]
    )


def _pieces(values: Any, convert: Callable[[Any], Array]) -> tuple[list[Any], list[int], bool]:
    """The `pieces`, `lengths` and `lazy` of Rows, with `convert` applied to each piece."""
    if not dask.is_dask_collection(values):
        return [convert(values)], [values.shape[0]], False
    lengths = [np.nan]
    if hasattr(values, "chunks"):
        if values.ndim == 2 and values.numblocks[1] > 1:
            values = values.rechunk({1: -1})
        lengths = list(values.chunks[0])
        # As an array operation, the conversion fuses with the task that makes the chunk.
        converted = values.map_blocks(convert, meta=np.empty((0,) * values.ndim))
        pieces = list(converted.to_delayed().ravel())
    else:
        pieces = [delayed(convert)(chunk) for chunk in values.to_delayed()]
    if np.isnan(lengths).any():
        lengths = list(dask.compute(*(delayed(len)(piece) for piece in pieces)))
    return pieces, [int(length) for length in lengths], True


def _numbers(chunk: Any) -> Array:
    """A chunk as real numbers, in its own dtype: blocks are widened to float64 one at a time."""
    try:
        if hasattr(chunk, "toarray"):
            chunk = chunk.toarray()
        values = np.asarray(chunk)
        if values.dtype == object and hasattr(chunk, "iloc"):  # nullable or mixed columns
            return np.asarray(chunk.astype("Float64").to_numpy(np.float64, na_value=np.nan))
        if values.dtype == object:
            return values.astype(np.float64)
    except (TypeError, ValueError):
        if _is(chunk, "pandas", "DataFrame"):
            suspects = [str(name) for name, dtype in chunk.dtypes.items() if str(dtype) == "object"]
            fault = f"X holds values that are not single numbers: see the columns {suspects}."
        else:
            fault = "X holds values that are not numbers, or rows of different lengths."
        raise InputError(fault) from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"X has the dtype {values.dtype}: it must hold real numbers.")
    if np.ma.is_masked(chunk):
        raise InputError("X has masked values. Drop or fill them first.")
    return values


def _densified(X: "sparray") -> Array:
    size = 8 * X.shape[0] * X.shape[-1]
    if size > MAX_DENSIFIED_BYTES:
        raise InputError(
            f"This sparse matrix would take {size / 2**30:,.1f} GiB when made dense; the limit is "
            f"{MAX_DENSIFIED_BYTES // 2**30} GiB. Reduce it first, for example with "
            "sklearn.decomposition.TruncatedSVD."
        )
    return np.asarray(X.toarray())


def _is(value: object, module: str, name: str) -> bool:
    # A value cannot come from a module that nobody imported.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _flat(chunk: ArrayLike) -> Array:
    return np.asarray(chunk).reshape(-1)


def _slice(piece: Array, length: int, start: int, stop: int, copy: bool) -> Array:
    _check_length(piece, length)
    return piece[start:stop].copy() if copy and stop - start < length else piece[start:stop]


def _stacked(lengths: Sequence[int], *pieces: Array) -> Array:
    for piece, length in zip(pieces, lengths, strict=True):
        _check_length(piece, length)
    return np.concatenate(pieces)


def _check_length(piece: Array, length: int) -> None:
    if len(piece) != length:
        raise InputError(f"A chunk had {length:,} rows and now has {len(piece):,}: it changed.")


def _call(function: Callable[[Array], Array], piece: Array, start: int) -> Array:
    try:
        return function(piece)
    except InputError as error:
        if start:
            raise InputError(f"Counting from row {start:,}: {error}") from None
        raise
