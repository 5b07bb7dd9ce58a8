"""From a user's arrays to a checked Dataset."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from prefect_kscout.validity.core.arrays import Array, Floats, Matrix, Vector, ready
from prefect_kscout.validity.core.dataset import Block, Dataset
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import active_client, can_keep
from prefect_kscout.validity.core.geometry import exact_origin, to_working_space, unit_rows
from prefect_kscout.validity.core.inputs import (
    LARGEST,
    Rows,
    as_weights,
    check_some_weight,
    constant,
    matrix_rows,
    vector_rows,
)
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.sample import fitting_rows, sample_size
from prefect_kscout.validity.core.scoring import scoring_rows
from prefect_kscout.validity.core.settings import METRICS, check_choice

_SMALLEST = 1 / LARGEST


class _Checked(NamedTuple):
    """What the first read learns of a block."""

    low: Floats  # each column's least value
    high: Floats
    n_weighted: int  # rows whose weight is not zero
    sampled: Array  # some rows, as the input had them
    weights: Floats | None  # theirs


def as_dataset(
    X: Matrix,
    sample_weight: Vector | None = None,
    metric: str = "euclidean",
    labels: Vector | None = None,
    block_rows: int | None = None,
    seed: int | None = None,
) -> Dataset:
    """Check the input in one pass and cut it into canonical blocks, less rows of zero weight.

    Given the `seed` of a selection, that pass also fetches the rows that it will sample.
    """
    check_choice("metric", metric, METRICS)
    rows = matrix_rows(X)
    if not len(rows):
        raise InputError("X has no rows.")
    vectors = {"sample_weight": sample_weight, "labels": labels}
    given = {
        name: vector_rows(values, name, len(rows))
        for name, values in vectors.items()
        if values is not None
    }
    return _build({"X": rows, **given}, metric, block_rows, seed)


def is_small(n_rows: int, n_columns: int) -> bool:
    """Whether one process may hold a float64 copy: it is 32 MiB at most, or just the sample."""
    return n_rows * max(n_columns, 8) <= 2**22 or n_rows <= sample_size(n_columns)


def block_offsets(n_rows: int, n_columns: int, block_rows: int | None = None) -> Array:
    """Bounds of equal blocks: at least 8 where that leaves 8,192 rows each, none above 16 MiB."""
    if not block_rows and n_rows * max(n_columns, 8) <= 2**18:  # more tasks would cost more
        return np.array([0, n_rows])
    most = block_rows or min(max(n_rows // 8 + 1, 8192), 2**18, max(2**21 // n_columns, 64))
    count = -(-n_rows // most)
    count += count % 2 if count > 1 and not block_rows else 0  # an odd block leaves a core idle
    return np.arange(count + 1) * n_rows // count


def check_values(X: Array, metric: str, start: int = 0) -> tuple[Floats, Floats]:
    """Refuse rows that have no place in the space; return each column's least and greatest."""
    X = ready(X)
    low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    if (row := _bounds(X, low, high)) >= 0:
        column = int(np.argmin(np.abs(X[row]) <= LARGEST))
        fault = f"beyond {LARGEST:g}" if np.isfinite(X[row, column]) else "NaN or infinite"
        raise InputError(
            f"X is {fault} at row {start + row:,}, column {column}. Drop or replace such values."
        )
    if metric == "cosine":
        if not (nonzero := np.einsum("ij,ij->i", X, X) >= _SMALLEST**2).all():
            raise InputError(
                f"Row {start + int(np.argmin(nonzero)):,} of X is all zeros, or shorter than "
                f"{_SMALLEST:g}, so it has no direction for the cosine metric. Drop such rows."
            )
        return check_values(unit_rows(X), "euclidean")
    return low, high


def _build(
    inputs: dict[str, Rows], metric: str, block_rows: int | None, seed: int | None
) -> Dataset:
    rows = inputs["X"]
    offsets = block_offsets(len(rows), rows.n_columns, block_rows)
    local = not active_client() and not any(each.lazy for each in inputs.values())
    if local and is_small(len(rows), rows.n_columns):
        return _in_process(
            {name: each.pieces[0] for name, each in inputs.items()}, rows, metric, block_rows
        )

    row_bytes = sum(each.n_columns * each.itemsize for each in inputs.values())
    resident = local or can_keep(len(rows) * row_bytes)
    parts = {name: each.cut(offsets, resident) for name, each in inputs.items()}
    weights = parts.get("sample_weight")
    wanted = np.empty(0, np.int64) if seed is None else _sampled(len(rows), rows.n_columns, seed)
    cuts = np.searchsorted(wanted, offsets)
    checks = [
        delayed(_check_block)(
            values,
            weights and weights[i],
            metric,
            int(start),
            wanted[cuts[i] : cuts[i + 1]] - start,
        )
        for i, (values, start) in enumerate(zip(parts["X"], offsets, strict=False))
    ]
    if resident and not local:
        parts, checks = dask.persist(parts, checks)
        weights = parts.get("sample_weight")
    lows, highs, kept, taken, masses = zip(*dask.compute(*checks), strict=True)
    if weights and sum(kept) < len(rows):
        check_some_weight(sum(kept))
        for name, each in inputs.items():
            pairs = zip(parts[name], weights, strict=True)
            pieces = [delayed(_with_weight)(*pair) for pair in pairs]
            inputs[name] = replace(each, pieces=pieces, lengths=kept, lazy=True)
        return _build(inputs, metric, block_rows, seed)
    data = _dataset(rows, parts["X"], offsets, lows, highs, metric)
    X = to_working_space(np.concatenate(taken), data.origin, metric)
    fetched = Block(X, np.concatenate(masses) if weights else None, 0, None)
    return replace(
        data,
        fetched=(wanted, fetched) if len(wanted) else None,
        resident=resident,
        weights=weights,
        labels=_encoded(parts["labels"], resident) if "labels" in parts else None,
    )


def _sampled(n_rows: int, n_columns: int, seed: int) -> Array:
    """The rows of the samples for fitting and for scoring."""
    size = sample_size(n_columns)
    return np.union1d(fitting_rows(n_rows, size, seed), scoring_rows(n_rows, size, seed))


def _in_process(
    arrays: dict[str, Array], rows: Rows, metric: str, block_rows: int | None
) -> Dataset:
    """The same data set for small arrays in this process, with its blocks made once."""
    X, weights, labels = ready(arrays["X"]), arrays.get("sample_weight"), arrays.get("labels")
    low, high, kept, *_ = _check_block(X, weights, metric, 0, np.empty(0, np.int64))
    if weights is not None and kept < len(X):
        check_some_weight(kept)
        arrays = {name: _with_weight(each, weights) for name, each in arrays.items()}
        return _in_process(arrays, rows, metric, block_rows)
    offsets = block_offsets(len(X), rows.n_columns, block_rows)
    data = _dataset(rows, [], offsets, [low], [high], metric)
    whole = Block(
        to_working_space(X, data.origin, metric),
        None if weights is None else ready(weights),
        0,
        None if labels is None else _codes(labels, _names(labels)),
    )
    spans = [slice(*span) for span in pairwise(offsets)]
    return replace(
        data,
        values=[constant(arrays["X"][span]) for span in spans],
        weights=None if weights is None else [constant(weights[span]) for span in spans],
        whole=whole,
    )


def _dataset(
    rows: Rows,
    values: Sequence[Delayed],
    offsets: Array,
    lows: Sequence[Floats],
    highs: Sequence[Floats],
    metric: str,
) -> Dataset:
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    if 0 < (high - low).max() < _SMALLEST:
        raise InputError(f"The rows of X differ by less than {_SMALLEST:g}. Scale them up.")
    origin = np.zeros_like(low) if metric == "cosine" else exact_origin(low, high)
    return Dataset(
        values=values,
        offsets=offsets,
        origin=origin,
        metric=metric,
        resident=True,
        itemsize=rows.itemsize,
        columns=rows.columns,
    )


def _check_block(
    X: Array, weights: Array | None, metric: str, start: int, wanted: Array
) -> _Checked:
    if weights is None:
        return _Checked(*check_values(X, metric, start), len(X), X[wanted], None)
    weights = as_weights(weights, start)
    n_weighted = int(np.count_nonzero(weights))
    return _Checked(*check_values(X, metric, start), n_weighted, X[wanted], weights[wanted])


def _with_weight(values: Array, weights: Array) -> Array:
    return values[ready(weights) > 0]


def _encoded(labels: list[Delayed], resident: bool) -> list[Delayed]:
    """Number labels of any type from 0, in order of first appearance."""
    names = dask.compute(*(delayed(_names)(part) for part in labels))
    codes = constant(_names(np.concatenate(names)))
    encoded = [delayed(_codes)(part, codes) for part in labels]
    return list(dask.persist(*encoded)) if resident else encoded


def _names(labels: Array) -> Array:
    import pandas as pd

    try:
        names = pd.unique(labels)
    except TypeError:
        raise InputError("labels holds lists or the like: give one plain value per row.") from None
    if pd.isna(names).any():
        raise InputError("Some labels are missing. Drop those rows, or give them a label.")
    return np.asarray(names)


def _codes(labels: Array, names: Array) -> Array:
    import pandas as pd

    codes, _ = pd.factorize(np.concatenate([names, labels]))
    return np.asarray(codes[None, len(names) :], np.int32)


@kernel
def _bounds(X: Floats, low: Floats, high: Floats) -> int:
    """Widen `low` and `high` to hold X; return the first row out of range, or -1."""
    for i in range(X.shape[0]):
        fine = True
        for j in range(X.shape[1]):
            value = X[i, j]
            low[j] = value if value < low[j] else low[j]
            high[j] = value if value > high[j] else high[j]
            fine &= abs(value) <= LARGEST
        if not fine:
            return i
    return -1
