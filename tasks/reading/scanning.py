"""One pass over the source: count its usable rows, sample them, and tally its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import dask
import numpy as np

from prefect_kscout.tasks.reading.batches import Batch, are_narrow, to_matrix
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.numbering import Numbering, is_plain_integers, may_number_rows
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Reader, Values, label_text
from prefect_kscout.tasks.reading.tallies import Tallies, Tally
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant

MAX_LABELS = 100_000
_FIRST_ROWS = 64  # enough to show that most columns do not number the rows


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
        rows, n_before = np.flatnonzero(values.usable), self.lengths[0]
        start, stop = np.searchsorted(picks, [n_before, n_before + len(rows)])
        if stop > start:
            chosen = rows[picks[start:stop] - n_before]
            self.sample.append(values.X[chosen])
            self.sample_weights += [] if values.weights is None else [values.weights[chosen]]
        self.lengths[0] += len(rows)
        self.n_rows += len(values.X)
        self.n_incomplete += int(np.count_nonzero(values.n_missing[values.usable]))
        self.n_zero += int(np.count_nonzero(values.is_zero))
        self.n_noise += int(np.count_nonzero(values.is_noise))
        if reader.labels is not None:
            labels = batch.cells[reader.labels.name]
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
    """What a pass found. The last three are empty unless it tallied the columns."""

    rows: RowCounts
    tallies: dict[str, Tally]
    counters: set[str]  # columns that number the rows
    integers: set[str]  # counters and identifiers whose text is all plain integers


class _PartScan(NamedTuple):
    rows: RowCounts
    tallies: Tallies
    numberings: dict[int, Numbering]  # by column, for those that may number the rows
    integers: set[str]

    def merge(self, other: "_PartScan") -> "_PartScan":
        both = self.numberings.keys() & other.numberings.keys()
        return _PartScan(
            self.rows.merge(other.rows),
            self.tallies.merge(other.tallies),
            {j: self.numberings[j].merge(other.numberings[j]) for j in both},
            self.integers & other.integers,
        )


def scan(
    reader: Reader,
    parts: Sequence[Part],
    lengths: Sequence[int],
    picks: Array,
    others: Sequence[Column] | None = None,
    integers: Sequence[str] = (),
) -> Scan:
    """Sample the usable rows numbered `picks`, supposing that the parts have these `lengths`.

    Unless `others` is None, they are tallied, and so are the features and the weight. The
    identifiers in `integers` are checked for being plain integers.
    """
    own = {column.name: column for column in reader.numeric}
    tallied = [] if others is None else [*(own | {x.name: x for x in others} | own).values()]
    offsets = np.cumsum([0, *lengths])
    shared = constant(reader), constant(tallied), constant(integers)
    tasks = [
        parts[i].task(_scan, *shared, picks[start:stop] - offsets[i])
        for i, (start, stop) in enumerate(pairwise(np.searchsorted(picks, offsets)))
    ]
    found: _PartScan = reduce(_PartScan.merge, dask.compute(*tasks))
    return Scan(
        found.rows,
        {column.name: found.tallies[j] for j, column in enumerate(tallied)},
        {tallied[j].name for j, numbering in found.numberings.items() if numbering.is_counter},
        found.integers,
    )


def _scan(
    reader: Reader, tallied: Sequence[Column], identifiers: Sequence[str], picks: Array, part: Part
) -> _PartScan:
    """The features come first among the `tallied` columns, if there are any."""
    rows, tallies, columns = RowCounts([0]), Tallies.empty(len(tallied)), tallied or reader.features
    numberings = {j: Numbering() for j, column in enumerate(tallied) if column.kind == "number"}
    integers = {*identifiers, *(tallied[j].name for j in numberings)}
    for whole in reader.unfiltered(part, [*(column.name for column in tallied), *identifiers]):
        batch = reader.filtered(whole)
        dtype = np.float32 if are_narrow(columns, batch).all() else np.float64
        X, doubtful = to_matrix(columns, batch, dtype)
        if tallied:
            tallies.add(tallied, batch, X, doubtful)
            numberings = _still_numbering(numberings, tallied, whole)
            integers &= {*identifiers, *(tallied[j].name for j in numberings)}
            integers = {name for name in integers if is_plain_integers(batch.cells[name])}
        values = reader.judge(batch, X[:, : reader.width])
        _check_weights(reader, batch, values)
        rows.add(reader, batch, values, picks)
    return _PartScan(rows, tallies, numberings, integers)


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
