"""One pass over the source: count its usable rows, sample them, and tally its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

import dask
import numpy as np

from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Batch, Reader, Values, label_text
from prefect_kscout.tasks.reading.tallies import Numbering, Tally, is_plain_integers
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant

MAX_LABELS = 100_000


@dataclass
class Scan:
    """What a pass found. Rows that fail the filter are not counted."""

    lengths: list[int]  # usable rows in each part
    tallies: dict[str, Tally]
    numberings: dict[str, Numbering]
    integers: set[str]  # columns of text that hold only plain integers
    n_rows: int = 0
    n_incomplete: int = 0  # usable rows that lack some features
    n_zero: int = 0
    n_unlabelled: int = 0
    n_noise: int = 0
    labels: set[str] = field(default_factory=set)
    sample: list[Array] = field(default_factory=list)
    sample_weights: list[Array] = field(default_factory=list)

    def merge(self, other: "Scan") -> "Scan":
        return Scan(
            self.lengths + other.lengths,
            {name: each.merge(other.tallies[name]) for name, each in self.tallies.items()},
            {name: each.merge(other.numberings[name]) for name, each in self.numberings.items()},
            self.integers & other.integers,
            self.n_rows + other.n_rows,
            self.n_incomplete + other.n_incomplete,
            self.n_zero + other.n_zero,
            self.n_unlabelled + other.n_unlabelled,
            self.n_noise + other.n_noise,
            _few_enough(self.labels | other.labels),
            self.sample + other.sample,
            self.sample_weights + other.sample_weights,
        )


def scan(
    reader: Reader,
    parts: Sequence[Part],
    lengths: Sequence[int],
    picks: Array,
    tallied: Sequence[Column] = (),
    integers: Sequence[str] = (),
) -> Scan:
    """Sample the usable rows numbered `picks`, supposing that the parts have these `lengths`.

    The `tallied` columns get a Tally, and `integers` are checked for being plain integers.
    """
    offsets = np.cumsum([0, *lengths])
    shared = constant(reader), constant(tallied), constant(integers)
    tasks = [
        parts[i].task(_scan, *shared, picks[start:stop] - offsets[i])
        for i, (start, stop) in enumerate(pairwise(np.searchsorted(picks, offsets)))
    ]
    scans: Sequence[Scan] = dask.compute(*tasks)
    return reduce(Scan.merge, scans)


def _scan(
    reader: Reader, tallied: Sequence[Column], integers: Sequence[str], picks: Array, part: Part
) -> Scan:
    found = Scan(
        [0],
        {column.name: Tally() for column in tallied},
        {column.name: Numbering(column.kind == "number") for column in tallied},
        set(integers),
    )
    for whole in reader.unfiltered(part, [*found.tallies, *integers]):
        batch = reader.filtered(whole)
        numbers = dict(zip(reader.features, reader.numbers(batch), strict=True))
        _tally(found, tallied, whole, batch, numbers)
        dtype = np.result_type(np.float32, *{each.dtype for each in numbers.values()})
        values = reader.values(batch, numbers.values(), dtype)
        _check_weights_and_labels(found, reader, batch, values)
        _count_and_sample(found, values, picks)
    return found


def _tally(
    found: Scan, tallied: Sequence[Column], whole: Batch, batch: Batch, known: dict[Column, Array]
) -> None:
    for column in tallied:
        values = known[column] if column in known else column.numbers(batch.cells[column.name])
        found.tallies[column.name].add(column, batch, values)
        if (numbering := found.numberings[column.name]).possible:
            numbering.add(values if batch is whole else column.numbers(whole.cells[column.name]))
    found.integers = {name for name in found.integers if is_plain_integers(batch.cells[name])}


def _check_weights_and_labels(found: Scan, reader: Reader, batch: Batch, values: Values) -> None:
    if reader.weight and values.weights is not None and (negative := values.weights < 0).any():
        raise InputError(
            f"The weight {reader.weight.name!r} is negative in "
            f"{batch.file.row(int(batch.rows[negative][0]))}. Weights must be 0 or more.",
            private=f"It is {values.weights[negative][0]}.",
        )
    if reader.labels is not None:
        labels = batch.cells[reader.labels.name]
        labels = label_text(labels.filter(reader.labels.present(labels)))
        found.n_unlabelled += len(batch.rows) - len(labels)
        found.labels = _few_enough(found.labels | set(labels.unique().to_pylist()))


def _count_and_sample(found: Scan, values: Values, picks: Array) -> None:
    rows = np.flatnonzero(values.usable)
    start, stop = np.searchsorted(picks, [found.lengths[0], found.lengths[0] + len(rows)])
    if stop > start:
        chosen = rows[picks[start:stop] - found.lengths[0]]
        found.sample.append(values.X[chosen])
        found.sample_weights += [] if values.weights is None else [values.weights[chosen]]
    found.lengths[0] += len(rows)
    found.n_rows += len(values.X)
    found.n_incomplete += int(np.count_nonzero(values.n_missing[values.usable]))
    found.n_zero += int(np.count_nonzero(values.is_zero))
    found.n_noise += int(np.count_nonzero(values.is_noise))


def _few_enough(labels: set[str]) -> set[str]:
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"The --labels or --by column has over {MAX_LABELS:,} different values. "
            "Name the column that holds the clusters or the groups."
        )
    return labels
