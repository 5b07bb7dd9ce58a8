"""What a Dask task does: read a part of the source, batch by batch, as rows of numbers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.tasks.reading.batches import Batch, joined, to_matrix
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.filters import Filter
from prefect_kscout.tasks.reading.formats import FORMATS
from prefect_kscout.tasks.reading.parts import Part, read_slice
from prefect_kscout.tasks.reading.pieces import Cut, batch_rows
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.cells import mask
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.preprocessing import Preprocessing


class Values(NamedTuple):
    """The n rows of a batch as numbers. At most one of the last three flags is set for a row."""

    X: Array  # (n, width), with NaN for a missing value
    weights: Array | None
    n_missing: Array  # features, in each row
    usable: Array
    is_zero: Array  # unusable only for having no direction
    is_noise: Array  # unusable only for its label

    @property
    def usable_rows(self) -> Array:
        return self.X if self.usable.all() else self.X[self.usable]


@dataclass(frozen=True, repr=False)
class Reader:
    """The columns that make a row, and the conditions under which it is usable."""

    features: tuple[Column, ...]
    weight: Column | None = None
    labels: Column | None = None
    filter: Filter | None = None
    folders: frozenset[str] = frozenset()  # columns that come from Hive folders
    drops_zero_rows: bool = False
    keeps_incomplete: bool = False
    missing_codes: Mapping[str, Sequence[float]] = field(default_factory=dict)
    dtype: type[np.floating] = np.float64  # of the features
    noise: tuple[str, ...] = ()  # the labels that mark a row as in no cluster

    @cached_property
    def unscaled(self) -> Preprocessing:
        """The layout of the features, and which rows have enough of them."""
        return Preprocessing(
            {column.name: column.width for column in self.features},
            drops_zero_rows=self.drops_zero_rows,
            missing_codes=self.missing_codes,
            categories={each.name: each.values for each in self.features if each.values},
            keeps_incomplete=self.keeps_incomplete,
        )

    @property
    def width(self) -> int:
        return self.unscaled.width

    @property
    def numeric(self) -> tuple[Column, ...]:
        return (*self.features, self.weight) if self.weight else self.features

    @property
    def names(self) -> list[str]:
        """The columns that decide on a row."""
        return [*(column.name for column in self.features), *self.other_names]

    @property
    def other_names(self) -> list[str]:
        """The columns of the weight, the labels and the filter."""
        compared = self.filter.columns if self.filter else ()
        return [*(column.name for column in (self.weight, self.labels) if column), *compared]

    def batches(self, part: Part, extra: Collection[str] = ()) -> Iterator[Batch]:
        """The rows that pass the filter, with the columns that we need and the `extra` ones."""
        if part.kept is not None and all(self._can_use(each, extra) for each in part.kept):
            return iter(part.kept)
        return map(self.filtered, self.unfiltered(part, extra))

    def _can_use(self, kept: Batch, extra: Collection[str]) -> bool:
        decoded = kept.decoded.columns if kept.decoded else ()
        has_features = decoded == self.features or {*decoded}.issuperset(self.features)
        return has_features and {*kept.cells.schema.names}.issuperset([*self.other_names, *extra])

    def unfiltered(self, part: Part, extra: Collection[str] = ()) -> Iterator[Batch]:
        """Like `batches`, but every row, and always from the files."""
        return joined(self._from_files(part, {*self.names, *extra}), batch_rows(self.width))

    def _from_files(self, part: Part, names: set[str]) -> Iterator[Batch]:
        stored = sorted(names - self.folders)
        for rows in part.slices:
            file = rows.piece.file
            row = file.first_row + rows.start
            for cells in read_slice(rows, stored, batch_rows(self.width)):
                for name in sorted(names & self.folders):
                    value = pa.scalar(file.partitions.get(name), pa.string())
                    cells = cells.append_column(name, pa.repeat(value, len(cells)))
                if len(cells):
                    yield Batch.of(cells, file, row)
                row += len(cells)

    def filtered(self, batch: Batch) -> Batch:
        if self.filter is None:
            return batch
        return batch.where(self.filter.keeps({k: batch.column(k) for k in self.filter.columns}))

    def read(self, batch: Batch) -> Values:
        if batch.decoded:  # which is read-only if it came to a worker in a message
            X = np.require(batch.decoded.select(self.features), self.dtype, "W")
            return self.judge(batch, X)
        return self.judge(batch, to_matrix(self.features, batch, self.dtype)[0])

    def judge(self, batch: Batch, X: Array) -> Values:
        """Mark the missing values in the batch's matrix of features, and judge its rows."""
        layout = self.unscaled
        n_missing = layout.mark_missing(X)
        whole, weights = layout.has_enough(n_missing), None
        if self.weight:
            weights = self.weight.numbers(batch.column(self.weight.name))
            whole &= np.isfinite(weights)
        if self.labels:
            whole &= self.labels.present(batch.column(self.labels.name))
        is_zero = whole & layout.is_zero(X)
        is_noise = whole & ~is_zero & self._is_noise(batch)
        return Values(X, weights, n_missing, whole & ~(is_zero | is_noise), is_zero, is_noise)

    def _is_noise(self, batch: Batch) -> Array:
        if not (self.labels and self.noise):
            return np.zeros(len(batch.rows), bool)
        return mask(pc.is_in(label_text(batch.column(self.labels.name)), pa.array(self.noise)))


def label_text(column: pa.Array) -> pa.Array:
    """Labels of any type in one type, which is the same for every file."""
    return column.cast(pa.string())


def cut_file(file: File, width: int, needed: Sequence[str]) -> Cut:
    """Cut a file, which must have the `needed` columns unless it has no rows."""
    cut = FORMATS[file.format].cut(file, width)
    if cut.pieces and (absent := sorted(set(needed) - set(cut.types))):
        raise InputError(
            f"{file.name} has no column {absent[0]!r}, which the first file has. "
            "Leave out the column with --exclude, or the file with a narrower glob."
        )
    return cut
