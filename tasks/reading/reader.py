"""What a Dask task does: read a part of the source, batch by batch, as rows of numbers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.files import Cut, File, batch_rows
from prefect_kscout.tasks.reading.filters import Filter
from prefect_kscout.tasks.reading.formats import FORMATS
from prefect_kscout.tasks.reading.parts import Part, read_slice
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.cells import holds_any, mask, plain
from prefect_kscout.validity.core.errors import InputError


class Batch(NamedTuple):
    file: File
    rows: Array  # row numbers in the file
    cells: Mapping[str, pa.Array]

    def where(self, keep: Array) -> "Batch":
        cells = {name: column.filter(keep) for name, column in self.cells.items()}
        return Batch(self.file, self.rows[keep], cells)


@dataclass(frozen=True, repr=False)
class Reader:
    """The columns that make a row, and the conditions under which it is usable."""

    features: tuple[Column, ...]
    weight: Column | None = None
    labels: Column | None = None
    filter: Filter | None = None
    folders: frozenset[str] = frozenset()  # columns that come from Hive folders
    drops_zero_rows: bool = False
    missing_codes: Mapping[str, Sequence[float]] = field(default_factory=dict)
    noise: tuple[str, ...] = ()  # the labels that mark a row as in no cluster

    @property
    def width(self) -> int:
        return sum(column.width for column in self.features)

    @property
    def numeric(self) -> tuple[Column, ...]:
        return (*self.features, self.weight) if self.weight else self.features

    @property
    def names(self) -> list[str]:
        """The columns that decide on a row."""
        labels = () if self.labels is None else (self.labels.name,)
        compared = self.filter.columns if self.filter else ()
        return [*(column.name for column in self.numeric), *labels, *compared]

    def unfiltered(self, part: Part, extra: Iterable[str] = ()) -> Iterator[Batch]:
        """Every row of a part, with the columns that we need and the `extra` ones."""
        names = {*self.names, *extra}
        stored = sorted(names - self.folders)
        for rows in part.slices:
            file = rows.piece.file
            row = file.first_row + rows.start
            for batch in read_slice(rows, stored, batch_rows(self.width)):
                cells = {name: plain(batch[name]) for name in stored}
                for name in names & self.folders:
                    value = pa.scalar(file.partitions.get(name), pa.string())
                    cells[name] = pa.repeat(value, len(batch))
                yield Batch(file, np.arange(row, row := row + len(batch)), cells)

    def filtered(self, batch: Batch) -> Batch:
        return batch.where(self.filter.keeps(batch.cells)) if self.filter else batch

    def batches(self, part: Part, extra: Iterable[str] = ()) -> Iterator[Batch]:
        """The rows that pass the filter."""
        return map(self.filtered, self.unfiltered(part, extra))

    def numbers(self, batch: Batch) -> list[Array]:
        """The values of each of `numeric`."""
        return [column.numbers(batch.cells[column.name]) for column in self.numeric]

    def usable(self, batch: Batch, numbers: Sequence[Array]) -> Array:
        """Which rows have every value that they need."""
        unwanted = self.coded(batch, numbers) | self.is_noise(batch)
        return np.asarray(self.complete(batch, numbers) & ~unwanted)

    def is_noise(self, batch: Batch) -> Array:
        if not (self.labels and self.noise):
            return np.zeros(len(batch.rows), bool)
        return mask(pc.is_in(label_text(batch.cells[self.labels.name]), pa.array(self.noise)))

    def coded(self, batch: Batch, numbers: Sequence[Array]) -> Array:
        """Which rows hold a code for a missing value."""
        found = np.zeros(len(batch.rows), bool)
        for column, values in zip(self.features, numbers, strict=False):
            if codes := self.missing_codes.get(column.name):
                found |= holds_any(values, codes)
        return found

    def complete(self, batch: Batch, numbers: Sequence[Array]) -> Array:
        """Which rows are usable, unless they are `coded` or noise."""
        keep = np.ones(len(batch.rows), bool)
        for values in numbers:
            keep &= finite_rows(values)
        if self.labels:
            keep &= self.labels.present(batch.cells[self.labels.name])
        if self.drops_zero_rows:
            keep &= ~self.zero_rows(numbers)
        return keep

    def zero_rows(self, numbers: Sequence[Array]) -> Array:
        features = numbers[: len(self.features)]
        return np.asarray(~np.column_stack([x != 0 for x in features]).any(axis=1))

    def matrix(self, numbers: Sequence[Array], keep: Array, out: Array) -> Array:
        """Write the features of the kept rows into the top of `out`, and return those rows."""
        out = out[: np.count_nonzero(keep)]
        rows = slice(None) if len(out) == len(keep) else keep
        start = 0
        for column, values in zip(self.features, numbers, strict=False):
            at = start if values.ndim == 1 else slice(start, start + column.width)
            out[:, at] = values[rows]
            start += column.width
        return out


def label_text(column: pa.Array) -> pa.Array:
    """Labels of any type in one type, which is the same for every file."""
    return column.cast(pa.string())


def finite_rows(values: Array) -> Array:
    finite = np.isfinite(values)
    return np.asarray(finite if values.ndim == 1 else finite.all(axis=1))


def cut_file(file: File, width: int, needed: Sequence[str]) -> Cut:
    """Cut a file, which must have the `needed` columns unless it has no rows."""
    cut = FORMATS[file.format].cut(file, width)
    if cut.pieces and (absent := sorted(set(needed) - set(cut.types))):
        raise InputError(
            f"{file.name} has no column {absent[0]!r}, which the first file has. "
            "Leave out the column with --exclude, or the file with a narrower glob."
        )
    return cut
