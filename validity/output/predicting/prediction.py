"""Label rows in memory as `kscout predict` labels those of a file."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from prefect_kscout.validity.clustering.candidates import Model
from prefect_kscout.validity.core import cells
from prefect_kscout.validity.core.arrays import Array, Matrix
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import (
    Rows,
    column_names,
    converted_rows,
    map_rows,
    matrix_rows,
    named_columns,
)
from prefect_kscout.validity.core.preprocessing import Preprocessing

NO_CLUSTER = -1


def predict(model: Model, preprocessing: Preprocessing | None, X: Matrix) -> Any:
    """Return each row's cluster, or NO_CLUSTER where a run would have left the row out."""
    if model.reduction:  # of a sparse matrix
        return model.label(X)
    if preprocessing is None:  # a model saved from an array knows its columns by position alone
        inputs = {str(j): 1 for j in range(len(model.origin))}
        preprocessing = Preprocessing(inputs, drops_zero_rows=model.metric == "cosine")
        rows = matrix_rows(X)
    else:
        rows = _rows(X, preprocessing)
    if rows.n_columns != (width := preprocessing.width):
        raise InputError(f"The model needs rows of {width} columns, not {rows.n_columns}.")
    return map_rows(rows, partial(_clusters, model, preprocessing))


def _rows(X: Matrix, preprocessing: Preprocessing) -> Rows:
    given, inputs = set(column_names(X)), preprocessing.inputs
    # A list may also come as a column for each element.
    if not given or (given >= {*preprocessing.columns} and not given >= inputs.keys()):
        return matrix_rows(named_columns(X, preprocessing.columns))
    X = named_columns(X, list(inputs))
    return converted_rows(X, partial(_matrix, preprocessing), preprocessing.width)


def _matrix(preprocessing: Preprocessing, frame: Matrix) -> Array:
    table, columns = cells.to_table(frame), []
    for (name, width), column in zip(preprocessing.inputs.items(), table.columns, strict=True):
        column = cells.plain(column)
        if name in preprocessing.categories:
            columns.append(cells.to_indicators(column, preprocessing.categories[name]))
            continue
        if width > 1 or cells.kind_of(column.type) == "list":
            values = cells.to_vectors(column, width)
            unreadable = cells.misshapen(column, width)
        else:
            values = _numbers(column)
            unreadable = cells.present(column) & np.isnan(values)
        if unreadable.any():
            wanted = "a number" if width == 1 else f"a list of {width} numbers"
            raise InputError(f"Column {name!r} of X holds a value that is not {wanted}.")
        columns.append(values)
    return np.column_stack(columns)


def _numbers(column: pa.Array) -> Array:
    values = cells.to_numbers(column)
    return np.fmax(values, cells.to_flags(column)) if np.isnan(values).any() else values


def _clusters(model: Model, preprocessing: Preprocessing, rows: Array) -> Array:
    rows = np.array(rows, np.float32 if rows.dtype == np.float32 else np.float64)
    keep = preprocessing.has_enough(preprocessing.mark_missing(rows)) & ~preprocessing.is_zero(rows)
    clusters = np.full(len(rows), NO_CLUSTER, np.int32)
    if keep.any():
        clusters[keep] = model.predict(preprocessing.transform(rows if keep.all() else rows[keep]))
    return clusters
