"""One pass over the source: count its usable rows, sample them, and tally its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import dask
import numpy as np

from prefect_kscout.tasks.reading.batches import Batch, Decoded, are_narrow, to_matrix
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.numbering import Numbering, is_plain_integers, may_number_rows
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Reader, Values, label_text
from prefect_kscout.tasks.reading.tallies import Tallies, Tally
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant

MAX_LABELS = 100_000
_FIRST_ROWS = 16  # enough to show that most columns do not number the rows


@dataclass
class RowCounts:
    """Of the rows that pass the filter."""

    lengths: list[int]  # usable rows in each part
    n_rows: int = 0
    n_incomplete: int = 0  # usable rows that lack some features
    n_zero: int = 0
    n_unlabelled: int = 0
    n_noise: int = 0
    labels: set[str] = field(default_factory=set)
    sample: list[Array] = field(default_factory=list)
    sample_weights: list[Array] = field(default_factory=list)

    def add(self, reader: Reader, batch: Batch, values: Values, picks: Array) -> None:
        """Count a batch of the only part, and sample the usable rows at the positions `picks`."""
        n_usable, n_before = int(np.count_nonzero(values.usable)), self.lengths[0]
        start, stop = np.searchsorted(picks, [n_before, n_before + n_usable])
        if stop > start:
            chosen = picks[start:stop] - n_before
            if n_usable < len(values.X):
                chosen = np.flatnonzero(values.usable)[chosen]
            self.sample.append(values.X if len(chosen) == len(values.X) else values.X[chosen])
            self.sample_weights += [] if values.weights is None else [values.weights[chosen]]
        self.lengths[0] += n_usable
        self.n_rows += len(values.X)
        self.n_incomplete += int(np.count_nonzero(values.n_missing[values.usable]))
        self.n_zero += int(np.count_nonzero(values.is_zero))
        self.n_noise += int(np.count_nonzero(values.is_noise))
        if reader.labels is not None:
            labels = batch.column(reader.labels.name)
            labels = label_text(labels.filter(reader.labels.present(labels)))
            self.n_unlabelled += len(batch.rows) - len(labels)
            self.labels = _few_enough(self.labels | set(labels.unique().to_pylist()))

    def merge(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.lengths + other.lengths,
            self.n_rows + other.n_rows,
            self.n_incomplete + other.n_incomplete,
            self.n_zero + other.n_zero,
            self.n_unlabelled + other.n_unlabelled,
            self.n_noise + other.n_noise,
            _few_enough(self.labels | other.labels),
            self.sample + other.sample,
            self.sample_weights + other.sample_weights,
        )


class Scan(NamedTuple):
    """What `tally_table` found."""

    rows: RowCounts
    tallies: dict[str, Tally]
    counters: set[str]  # columns that number the rows
    integers: set[str]  # counters and identifiers whose text is all plain integers
    parts: list[Part]  # with their rows, if they were to be kept


class TallyRequest(NamedTuple):
    """What `tally_table` does besides tallying the features and the weight."""

    others: Sequence[Column] = ()  # to tally as well
    integers: Sequence[str] = ()  # identifiers to check for being plain integers
    keep: Sequence[str] | None = None  # if set, rows are kept, with the cells of these columns


@dataclass
class _PartScan:
    rows: RowCounts
    tallies: Tallies
    numberings: dict[int, Numbering]  # by column, for those that may number the rows
    integers: set[str]
    kept: list[Batch] = field(default_factory=list)

    def merge(self, other: "_PartScan") -> "_PartScan":
        both = self.numberings.keys() & other.numberings.keys()
        return _PartScan(
            self.rows.merge(other.rows),
            self.tallies.merge(other.tallies),
            {j: self.numberings[j].merge(other.numberings[j]) for j in both},
            self.integers & other.integers,
        )


def count_rows(
    reader: Reader, parts: Sequence[Part], lengths: Sequence[int], picks: Array
) -> RowCounts:
    """Count the usable rows, and sample those numbered `picks` if the parts have these lengths."""
    shared = constant(reader)
    pairs = zip(parts, _by_part(picks, lengths), strict=True)
    tasks = [part.task(_count, shared, own) for part, own in pairs]
    counts: Sequence[RowCounts] = dask.compute(*tasks)
    return reduce(RowCounts.merge, counts)


def tally_table(reader: Reader, parts: Sequence[Part], picks: Array, request: TallyRequest) -> Scan:
    """Tally the columns, and do as `count_rows` does, supposing that every row is usable."""
    own = {column.name: column for column in reader.numeric}
    tallied = (*(own | {column.name: column for column in request.others} | own).values(),)
    shared = constant(reader), constant(tallied), constant(request)
    pairs = zip(parts, _by_part(picks, [part.n_rows for part in parts]), strict=True)
    scans = dask.compute(*(part.task(_tally, *shared, own) for part, own in pairs))
    found: _PartScan = reduce(_PartScan.merge, scans)
    return Scan(
        found.rows,
        {column.name: found.tallies[j] for j, column in enumerate(tallied)},
        {tallied[j].name for j, numbering in found.numberings.items() if numbering.is_counter},
        found.integers,
        [
            Part(part.slices, None if request.keep is None else each.kept)
            for part, each in zip(parts, scans, strict=True)
        ],
    )


def _by_part(picks: Array, lengths: Sequence[int]) -> list[Array]:
    """Ascending row numbers, as positions within each part."""
    offsets = np.cumsum([0, *lengths])
    groups = np.split(picks, np.searchsorted(picks, offsets[1:-1]))
    return [rows - start for rows, start in zip(groups, offsets, strict=False)]


def _count(reader: Reader, picks: Array, part: Part) -> RowCounts:
    rows = RowCounts([0])
    for batch in reader.batches(part):
        rows.add(reader, batch, reader.read(batch), picks)
    return rows


def _tally(
    reader: Reader, tallied: tuple[Column, ...], request: TallyRequest, picks: Array, part: Part
) -> _PartScan:
    """The features come first among the `tallied` columns."""
    numberings = {j: Numbering() for j, column in enumerate(tallied) if column.kind == "number"}
    integers = {*request.integers, *(tallied[j].name for j in numberings)}
    found = _PartScan(RowCounts([0]), Tallies.empty(len(tallied)), numberings, integers)
    extra = [*(column.name for column in tallied), *request.integers, *(request.keep or ())]
    for whole in reader.unfiltered(part, extra):
        batch = reader.filtered(whole)
        narrow = are_narrow(tallied, batch)
        X, doubtful = to_matrix(tallied, batch, np.float32 if narrow.all() else np.float64)
        found.tallies.add(tallied, batch, X, doubtful, narrow)
        found.numberings = _still_numbering(found.numberings, tallied, whole)
        counters = [tallied[j].name for j in found.numberings]
        found.integers &= {*request.integers, *counters}
        found.integers = {name for name in found.integers if is_plain_integers(batch.column(name))}
        values = reader.judge(batch, X[:, : reader.width])
        _check_weights(reader, batch, values)
        found.rows.add(reader, batch, values, picks)
        if request.keep is not None:
            names = [*reader.other_names, *request.keep, *counters]
            found.kept.append(batch.to_keep(Decoded(tallied, X), names))
    return found


def _still_numbering(
    numberings: dict[int, Numbering], columns: Sequence[Column], batch: Batch
) -> dict[int, Numbering]:
    """Add an unfiltered batch, and return the numberings that it does not rule out."""
    if not numberings:
        return numberings
    file_starts = np.flatnonzero(np.diff(batch.file_at)) + 1
    first = batch.first(int(file_starts.min(initial=_FIRST_ROWS)))
    X, _ = to_matrix([columns[j] for j in numberings], first, np.float64)
    kept = [j for j, possible in zip(numberings, may_number_rows(X), strict=True) if possible]
    X, _ = to_matrix([columns[j] for j in kept], batch, np.float64)
    for j, values in zip(kept, X.T, strict=True):
        for of_one_file in np.split(values, file_starts):
            numberings[j].add(of_one_file)
    return {j: numberings[j] for j in kept if numberings[j].possible}


def _check_weights(reader: Reader, batch: Batch, values: Values) -> None:
    if reader.weight and values.weights is not None and (negative := values.weights < 0).any():
        raise InputError(
            f"The weight {reader.weight.name!r} is negative in "
            f"{batch.place(int(negative.argmax()))}. Weights must be 0 or more.",
            private=f"It is {values.weights[negative][0]}.",
        )


def _few_enough(labels: set[str]) -> set[str]:
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"The --labels or --by column has over {MAX_LABELS:,} different values. "
            "Name the column that holds the clusters or the groups."
        )
    return labels
