"""A source as lazy arrays. Each chunk is read, filtered and preprocessed by one task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import call
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from prefect_kscout.tasks.reading.described import Described
from prefect_kscout.tasks.reading.header import distinct_names
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Batch, Reader, label_text
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.clustered import ClusteredRows
from prefect_kscout.validity.core.inputs import Rows, constant
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.runs.distances import Assignment
from prefect_kscout.validity.output.runs.prediction import NO_CLUSTER

LABEL_COLUMNS = {
    "cluster": pa.int32(),
    "source_file": pa.dictionary(pa.int32(), pa.string()),
    "row_number": pa.int64(),
    "distance": pa.float32(),
    "margin": pa.float32(),
    "outlier": pa.bool_(),
}
Assign = Callable[..., Assignment]  # of features and, if there are groups, of each row's group


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The Dask arrays hold the usable rows, in input order. `label_parts` covers the others too."""

    reader: Reader
    parts: Sequence[Part]
    lengths: Sequence[int]
    dtype: np.dtype[Any]
    preprocessing: Preprocessing
    id_types: Mapping[str, pa.DataType]
    label_names: Sequence[str]
    left_out: dict[str, str]
    n_dropped: int
    warnings: list[str]
    n_noise: int  # among the dropped rows, those whose label marks noise
    described: Described

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @cached_property
    def original_rows(self) -> Rows:
        """The feature columns in their own units, in the form that `validity` works on."""
        return self._matrix(Preprocessing(self.preprocessing.inputs))

    @cached_property
    def feature_rows(self) -> Rows:
        """What is clustered. Unlike `features`, it does not need the slow import of dask.array."""
        identity = self.preprocessing.is_identity
        return self.original_rows if identity else self._matrix(self.preprocessing)

    @cached_property
    def originals(self) -> Any:
        return _dask_array(self.original_rows, (self.reader.width,))

    @cached_property
    def features(self) -> Any:
        return _dask_array(self.feature_rows, (self.feature_rows.n_columns,))

    @cached_property
    def weights(self) -> Any:
        if self.reader.weight is None:
            return None
        return _dask_array(self._rows(partial(_weights, self.reader)))

    @cached_property
    def labels(self) -> Any:
        """The `--labels` column, as positions in `label_names`."""
        if self.reader.labels is None:
            return None
        read = partial(_labels, self.reader, self.reader.labels.name, self.label_names)
        return _dask_array(self._rows(read, itemsize=4), kind="i")

    def grouped_parts(self) -> list[Delayed]:
        """For each part, its usable rows, their positions in `label_names`, and their weights."""
        read = constant(partial(_grouped, self.reader, self.dtype, self.label_names))
        return [part.task(call, read) for part in self.parts]

    @property
    def described_schema(self) -> pa.Schema:
        return self.described.schema

    def clustered_parts(self) -> list[Delayed]:
        """Return a Delayed ClusteredRows for each part."""
        names = distinct_names([*LABEL_COLUMNS, *self.id_types])[len(LABEL_COLUMNS) :]
        ids = {
            name: pa.field(shown, dtype)
            for (name, dtype), shown in zip(self.id_types.items(), names, strict=True)
            if shown != self.group_column
        }
        files = {each.piece.file.name for part in self.parts for each in part.slices}
        places = [] if ids else ["source_file", "row_number"][len(files) < 2 :]
        read = partial(
            _clustered, self.reader, self.dtype, self.label_names, ids, places, self.described
        )
        shared = constant(read)
        return [part.task(call, shared) for part in self.parts]

    @property
    def group_column(self) -> str | None:
        """The name under which `label_parts` carries the groups, which are the first identifier."""
        if self.reader.labels is None:
            return None
        return distinct_names([*LABEL_COLUMNS, *self.id_types])[len(LABEL_COLUMNS)]

    def label_parts(self, assign: Assign) -> list[Delayed]:
        """Arrow tables with a row for each input row that passes the filter."""
        label = partial(
            _labelled, self.reader, self.dtype, self.preprocessing, self.id_types, assign
        )
        shared = constant(label)
        return [part.task(call, shared) for part in self.parts]

    def _matrix(self, preprocessing: Preprocessing) -> Rows:
        read = partial(_matrix, self.reader, self.dtype, preprocessing)
        empty = read(Part())
        return self._rows(read, empty.shape[1], empty.itemsize)

    def _rows(self, read: Callable[[Part], Array], n_columns: int = 1, itemsize: int = 8) -> Rows:
        kept = [(part, n) for part, n in zip(self.parts, self.lengths, strict=True) if n]
        parts, lengths = zip(*kept or [(Part(), 0)], strict=True)
        # Tasks with no dependencies, which Dask holds back until a worker has room for them.
        pieces = [part.task(read) for part in parts]
        return Rows(pieces, lengths, True, n_columns, itemsize)


def _dask_array(rows: Rows, rest: tuple[int, ...] = (), kind: str = "f") -> Any:
    import dask.array as da

    return da.concatenate(
        [
            da.from_delayed(piece, (length, *rest), f"{kind}{rows.itemsize}")
            for piece, length in zip(rows.pieces, rows.lengths, strict=True)
        ]
    )


def _matrix(
    reader: Reader, dtype: np.dtype[Any], preprocessing: Preprocessing, part: Part
) -> Array:
    like = preprocessing.transform(np.empty((0, reader.width), dtype))
    X = np.empty((part.n_rows, like.shape[1]), like.dtype)
    n_rows = 0
    for batch in reader.batches(part):
        numbers = reader.numbers(batch)
        keep = reader.usable(batch, numbers)
        if preprocessing.is_identity:
            rows = reader.matrix(numbers, keep, X[n_rows:])
        else:
            rows = reader.matrix(numbers, keep, np.empty((len(keep), reader.width), dtype))
            X[n_rows : n_rows + len(rows)] = preprocessing.transform(rows)
        n_rows += len(rows)
    return X if n_rows == len(X) else X[:n_rows].copy()


def _weights(reader: Reader, part: Part) -> Array:
    weights = [np.empty(0)]
    for batch in reader.batches(part):
        numbers = reader.numbers(batch)
        weights.append(numbers[-1][reader.usable(batch, numbers)])
    return np.concatenate(weights)


def _labels(reader: Reader, column: str, names: Sequence[str], part: Part) -> Array:
    known = pa.array(names, pa.string())
    labels = [np.empty(0, np.int32)]
    for batch in reader.batches(part):
        cells = batch.cells[column].filter(reader.usable(batch, reader.numbers(batch)))
        labels.append(_positions(cells, known))
    return np.concatenate(labels)


def _grouped(
    reader: Reader, dtype: np.dtype[Any], names: Sequence[str], part: Part
) -> tuple[Array, Array, Array | None]:
    assert reader.labels
    known = pa.array(names, pa.string())
    X, groups, weights = (
        [np.empty((0, reader.width), dtype)],
        [np.empty(0, np.int32)],
        [np.empty(0)],
    )
    for batch in reader.batches(part):
        numbers = reader.numbers(batch)
        keep = reader.usable(batch, numbers)
        X.append(reader.matrix(numbers, keep, np.empty((len(keep), reader.width), dtype)))
        groups.append(_positions(batch.cells[reader.labels.name].filter(keep), known))
        if reader.weight:
            weights.append(numbers[-1][keep])
    return np.vstack(X), np.concatenate(groups), np.concatenate(weights) if reader.weight else None


def _clustered(
    reader: Reader,
    dtype: np.dtype[Any],
    groups: Sequence[str],
    ids: Mapping[str, pa.Field],
    places: Sequence[str],
    described: Described,
    part: Part,
) -> ClusteredRows:
    schema = pa.schema([*ids.values(), *((name, LABEL_COLUMNS[name]) for name in places)])
    X, n_rows = np.empty((part.n_rows, reader.width), dtype), 0
    weights, positions, named, cells = [np.empty(0)], [np.empty(0, np.int32)], [], []
    for batch in reader.batches(part, [*ids, *described.schema.names]):
        numbers = reader.numbers(batch)
        keep = reader.usable(batch, numbers)
        n_rows += len(reader.matrix(numbers, keep, X[n_rows:]))
        if reader.weight:
            weights.append(numbers[-1][keep])
        if reader.labels:
            labels = batch.cells[reader.labels.name].filter(keep)
            positions.append(_positions(labels, pa.array(groups, pa.string())))
        columns = [batch.cells[name].cast(field.type) for name, field in ids.items()]
        columns += [_place(batch)[name] for name in places]
        named.append(pa.record_batch(columns, schema=schema).filter(keep))
        if described.columns:
            cells.append(described.read(batch).filter(keep))
    return ClusteredRows(
        X if n_rows == len(X) else X[:n_rows].copy(),
        np.concatenate(weights) if reader.weight else None,
        np.concatenate(positions) if reader.labels else None,
        pa.Table.from_batches(named, schema),
        pa.Table.from_batches(cells, described.schema),
    )


def _place(batch: Batch) -> dict[str, pa.Array]:
    file = pa.DictionaryArray.from_arrays(np.zeros(len(batch.rows), np.int32), [batch.file.name])
    return {"source_file": file, "row_number": pa.array(batch.rows)}


def _positions(cells: pa.Array, known: pa.Array) -> Array:
    positions: Array = pc.index_in(label_text(cells), known).to_numpy()
    return positions


def _labelled(
    reader: Reader,
    dtype: np.dtype[Any],
    preprocessing: Preprocessing,
    id_types: Mapping[str, pa.DataType],
    assign: Assign,
    part: Part,
) -> pa.Table:
    # Our names come first, so an identifier called "cluster" is the one that is renamed.
    names = distinct_names([*LABEL_COLUMNS, *id_types])
    types = [*LABEL_COLUMNS.values(), *id_types.values()]
    schema = pa.schema(zip(names, types, strict=True))
    batches = []
    for batch in reader.batches(part, id_types):
        numbers = reader.numbers(batch)
        keep = reader.usable(batch, numbers)
        clusters = np.full(len(keep), NO_CLUSTER, np.int32)
        distance, margin = np.full((2, len(keep)), np.nan)
        if keep.any():
            rows = reader.matrix(numbers, keep, np.empty((len(keep), reader.width), dtype))
            groups = [batch.cells[reader.labels.name].filter(keep)] if reader.labels else []
            found = assign(preprocessing.transform(rows), *groups)
            clusters[keep], distance[keep], margin[keep] = found
        columns = [
            pa.array(clusters, mask=clusters == NO_CLUSTER),
            *_place(batch).values(),
            *(pa.array(each, from_pandas=True).cast(pa.float32()) for each in (distance, margin)),
            pa.array(Assignment(clusters, distance, margin).outlier, mask=np.isnan(distance)),
            *(batch.cells[name].cast(id_type) for name, id_type in id_types.items()),
        ]
        batches.append(pa.record_batch(columns, schema=schema))
    return pa.Table.from_batches(batches, schema)
