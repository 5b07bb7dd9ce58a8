"""A source as lazy arrays. Each chunk is read, filtered and preprocessed by one task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import call
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from prefect_kscout.tasks.reading.batches import Batch, scratch
from prefect_kscout.tasks.reading.described import Described
from prefect_kscout.tasks.reading.header import distinct_names
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Reader, Values, label_text
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.clustered import ClusteredRows
from prefect_kscout.validity.core.execution import active_client
from prefect_kscout.validity.core.inputs import Rows, constant, matrix_rows
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.predicting.distances import Assignment

if TYPE_CHECKING:
    import dask.array as da

LABEL_COLUMNS = {
    "cluster": pa.int32(),
    "source_file": pa.dictionary(pa.int32(), pa.string()),
    "row_number": pa.int64(),
    "distance": pa.float32(),
    "margin": pa.float32(),
    "outlier": pa.bool_(),
    "n_missing": pa.int32(),
}
Assign = Callable[..., Assignment]  # of features and, if there are groups, of each row's group


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The lazy arrays hold the usable rows, in input order. `label_parts` covers the others too."""

    reader: Reader
    parts: Sequence[Part]
    kept: Array | None  # the originals, if they are in memory and every row is usable
    lengths: Sequence[int]  # usable rows in each part
    preprocessing: Preprocessing
    id_types: Mapping[str, pa.DataType]
    label_names: Sequence[str]
    described: Described
    left_out: dict[str, str]
    n_dropped: int
    n_noise: int  # among the dropped rows, those whose label marks noise
    n_incomplete: int  # among the usable rows, those that lack some features
    warnings: list[Notice]

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return np.dtype(self.reader.dtype)

    @cached_property
    def original_rows(self) -> Rows:
        """The feature columns in their own units, with NaN for a missing value."""
        if self.kept is None or not len(self.kept) or active_client():
            return self._matrix(self.reader.unscaled)
        return matrix_rows(self.kept)

    @cached_property
    def feature_rows(self) -> Rows:
        """What is clustered. Unlike `features`, it does not need the slow import of dask.array."""
        is_same = self.preprocessing.is_identity and not self.n_incomplete
        return self.original_rows if is_same else self._matrix(self.preprocessing)

    @cached_property
    def originals(self) -> "da.Array":
        return _dask_array(self.original_rows, (self.reader.width,))

    @cached_property
    def features(self) -> "da.Array":
        return _dask_array(self.feature_rows, (self.feature_rows.n_columns,))

    @cached_property
    def weights(self) -> "da.Array | None":
        if self.reader.weight is None:
            return None
        return _dask_array(self._rows(partial(_weights, self.reader)))

    @cached_property
    def labels(self) -> "da.Array | None":
        """The `--labels` column, as positions in `label_names`."""
        if self.reader.labels is None:
            return None
        read = partial(_labels, self.reader, self.label_names)
        return _dask_array(self._rows(read, itemsize=4), kind="i")

    @property
    def id_fields(self) -> dict[str, pa.Field]:
        """Each identifier's field in the labels, where one called "cluster" is renamed."""
        names = distinct_names([*LABEL_COLUMNS, *self.id_types])[len(LABEL_COLUMNS) :]
        return {
            name: pa.field(shown, dtype)
            for (name, dtype), shown in zip(self.id_types.items(), names, strict=True)
        }

    @property
    def group_column(self) -> str | None:
        """The name under which `label_parts` carries the groups."""
        labels = self.reader.labels
        field = self.id_fields.get(labels.name) if labels else None
        return None if field is None else str(field.name)

    def clustered_parts(self) -> list[Delayed]:
        """Return a Delayed ClusteredRows for each part."""
        ids = {k: field for k, field in self.id_fields.items() if field.name != self.group_column}
        files = {each.piece.file.name for part in self.parts for each in part.slices}
        places = [] if ids else ["source_file", "row_number"][len(files) < 2 :]
        columns = self.label_names, ids, places, self.described
        return self._tasks(partial(_clustered, self.reader, *columns))

    def label_parts(self, assign: Assign) -> list[Delayed]:
        """Return Delayed Arrow tables, with a row for each input row that passes the filter."""
        return self._tasks(
            partial(_labelled, self.reader, self.preprocessing, self.id_fields, assign)
        )

    def _tasks(self, read: Callable[[Part], object]) -> list[Delayed]:
        shared = constant(read)
        return [part.task(call, shared) for part in self.parts]

    def _matrix(self, preprocessing: Preprocessing) -> Rows:
        read = partial(_matrix, self.reader, preprocessing)
        empty = read(Part())
        return self._rows(read, empty.shape[1], empty.itemsize)

    def _rows(self, read: Callable[[Part], Array], n_columns: int = 1, itemsize: int = 8) -> Rows:
        kept = [(part, n) for part, n in zip(self.parts, self.lengths, strict=True) if n]
        parts, lengths = zip(*kept or [(Part(), 0)], strict=True)
        # Tasks with no dependencies, which Dask holds back until a worker has room for them.
        pieces = [part.task(read) for part in parts]
        return Rows(pieces, lengths, True, n_columns, itemsize)


def _dask_array(rows: Rows, rest: tuple[int, ...] = (), kind: str = "f") -> "da.Array":
    import dask.array as da

    if not rows.lazy:
        return da.from_array(rows.pieces[0], -1, name=False)  # type: ignore[no-any-return]
    joined: da.Array = da.concatenate(
        [
            da.from_delayed(piece, (length, *rest), f"{kind}{rows.itemsize}")
            for piece, length in zip(rows.pieces, rows.lengths, strict=True)
        ]
    )
    return joined


def _matrix(reader: Reader, preprocessing: Preprocessing, part: Part) -> Array:
    like = preprocessing.transform(np.empty((0, reader.width), reader.dtype))
    X, n_rows = np.empty((part.n_rows, like.shape[1]), like.dtype), 0
    for batch in reader.batches(part):
        rows = reader.read(batch).usable_rows
        preprocessing.transform(rows, out=X[n_rows : (n_rows := n_rows + len(rows))])
    return X if n_rows == len(X) else X[:n_rows].copy()


def _weights(reader: Reader, part: Part) -> Array:
    found = (_usable_weights(reader.read(batch)) for batch in reader.batches(part))
    return np.concatenate([np.empty(0), *found])


def _labels(reader: Reader, names: Sequence[str], part: Part) -> Array:
    found = (_positions(reader, names, batch, reader.read(batch)) for batch in reader.batches(part))
    return np.concatenate([np.empty(0, np.int32), *found])


def _clustered(
    reader: Reader,
    group_names: Sequence[str],
    ids: Mapping[str, pa.Field],
    places: Sequence[str],
    described: Described,
    part: Part,
) -> ClusteredRows:
    schema = pa.schema([*ids.values(), *((name, LABEL_COLUMNS[name]) for name in places)])
    X, n_rows = np.empty((part.n_rows, reader.width), reader.dtype), 0
    weights, groups, id_batches, cells = [np.empty(0)], [np.empty(0, np.int32)], [], []
    for batch in reader.batches(part, [*ids, *described.schema.names]):
        values = reader.read(batch)
        rows = values.usable_rows
        X[n_rows : (n_rows := n_rows + len(rows))] = rows
        weights.append(_usable_weights(values))
        groups.append(_positions(reader, group_names, batch, values))
        columns = [*_ids(batch, ids), *(_place(batch)[name] for name in places)]
        id_batches.append(pa.record_batch(columns, schema=schema).filter(values.usable))
        if described.columns:
            cells.append(described.read(batch).filter(values.usable))
    return ClusteredRows(
        X if n_rows == len(X) else X[:n_rows].copy(),
        np.concatenate(weights) if reader.weight else None,
        np.concatenate(groups) if reader.labels else None,
        pa.Table.from_batches(id_batches, schema),
        pa.Table.from_batches(cells, described.schema),
    )


def _labelled(
    reader: Reader,
    preprocessing: Preprocessing,
    ids: Mapping[str, pa.Field],
    assign: Assign,
    part: Part,
) -> pa.Table:
    schema, batches = pa.schema([*LABEL_COLUMNS.items(), *ids.values()]), []
    like = preprocessing.transform(np.empty((0, reader.width), reader.dtype))
    for batch in reader.batches(part, ids):
        values = reader.read(batch)
        keep, found = values.usable, Assignment.of_no_rows()
        if keep.any():
            groups = [batch.column(reader.labels.name).filter(keep)] if reader.labels else []
            rows = values.usable_rows
            out = scratch((len(rows), like.shape[1]), like.dtype)
            found = assign(preprocessing.transform(rows, out), *groups)
        cluster, *fit = found.columns(keep)
        columns = [cluster, *_place(batch).values(), *fit, values.n_missing, *_ids(batch, ids)]
        batches.append(pa.record_batch(columns, schema=schema))
    return pa.Table.from_batches(batches, schema)


def _usable_weights(values: Values) -> Array:
    return np.empty(0) if values.weights is None else values.weights[values.usable]


def _positions(reader: Reader, names: Sequence[str], batch: Batch, values: Values) -> Array:
    """The position in `names` of each usable row's label or group; none if there are none."""
    if reader.labels is None:
        return np.empty(0, np.int32)
    labels = label_text(batch.column(reader.labels.name).filter(values.usable))
    return np.asarray(pc.index_in(labels, pa.array(names, pa.string())).to_numpy())


def _ids(batch: Batch, ids: Mapping[str, pa.Field]) -> list[pa.Array]:
    return [batch.column(name).cast(field.type) for name, field in ids.items()]


def _place(batch: Batch) -> dict[str, pa.Array]:
    names = {name: i for i, name in enumerate(dict.fromkeys(file.name for file in batch.files))}
    at = np.array([names[file.name] for file in batch.files], np.int32)
    file = pa.DictionaryArray.from_arrays(at[batch.file_at], list(names))
    return {"source_file": file, "row_number": pa.array(batch.rows)}
