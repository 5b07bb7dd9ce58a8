"""One pass over the source: count its usable rows, sample them, and tally its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

import dask
import numpy as np

from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.parts import Part
from prefect_kscout.tasks.reading.reader import Batch, Reader, label_text
from prefect_kscout.tasks.reading.tallies import Counter, Tally, is_plain_integers
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.inputs import constant

MAX_LABELS = 100_000


@dataclass
class Survey:
    """What a pass found. Rows that fail the filter are not counted."""

    lengths: list[int]  # usable rows in each part
    tallies: dict[str, Tally]
    counters: dict[str, Counter]
    integers: set[str]  # columns of text that hold only plain integers
    n_rows: int = 0
    n_zero: int = 0
    n_coded: int = 0  # rows that only a code for a missing value makes unusable
    n_unlabelled: int = 0
    n_noise: int = 0  # rows that only their label makes unusable
    labels: set[str] = field(default_factory=set)
    sample: list[Array] = field(default_factory=list)  # features, then the weight

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            self.lengths + other.lengths,
            {name: each.merge(other.tallies[name]) for name, each in self.tallies.items()},
            {name: each.merge(other.counters[name]) for name, each in self.counters.items()},
            self.integers & other.integers,
            self.n_rows + other.n_rows,
            self.n_zero + other.n_zero,
            self.n_coded + other.n_coded,
            self.n_unlabelled + other.n_unlabelled,
            self.n_noise + other.n_noise,
            _few_enough(self.labels | other.labels),
            self.sample + other.sample,
        )


def survey(
    reader: Reader,
    parts: Sequence[Part],
    lengths: Sequence[int],
    picks: Array,
    watched: Sequence[Column] = (),
    integers: Sequence[str] = (),
) -> Survey:
    """Sample the usable rows numbered `picks`, supposing that the parts have these `lengths`.

    The `watched` columns are tallied, and `integers` are checked for being plain integers.
    """
    offsets = np.cumsum([0, *lengths])
    shared = constant(reader), constant(watched), constant(integers)
    tasks = [
        parts[i].task(_survey, *shared, picks[start:stop] - offsets[i])
        for i, (start, stop) in enumerate(pairwise(np.searchsorted(picks, offsets)))
    ]
    surveys: Sequence[Survey] = dask.compute(*tasks)
    return reduce(Survey.merge, surveys)


def _survey(
    reader: Reader, watched: Sequence[Column], integers: Sequence[str], picks: Array, part: Part
) -> Survey:
    found = Survey(
        [0],
        {column.name: Tally() for column in watched},
        {column.name: Counter(column.kind == "number") for column in watched},
        set(integers),
    )
    for whole in reader.unfiltered(part, [*found.tallies, *integers]):
        batch = reader.filtered(whole)
        numbers = reader.numbers(batch)
        _watch(found, watched, whole, batch, dict(zip(reader.numeric, numbers, strict=True)))
        keep = reader.usable(batch, numbers)
        _check_roles(found, reader, batch, numbers)
        rows = np.flatnonzero(keep)
        start, stop = np.searchsorted(picks, [found.lengths[0], found.lengths[0] + len(rows)])
        if stop > start:
            chosen = rows[picks[start:stop] - found.lengths[0]]
            found.sample.append(np.column_stack([values[chosen] for values in numbers]))
        found.lengths[0] += len(rows)
        found.n_rows += len(keep)
    return found


def _watch(
    found: Survey, watched: Sequence[Column], whole: Batch, batch: Batch, known: dict[Column, Array]
) -> None:
    for column in watched:
        values = known[column] if column in known else column.numbers(batch.cells[column.name])
        found.tallies[column.name].add(column, batch, values)
        if (counter := found.counters[column.name]).possible:
            counter.add(values if batch is whole else column.numbers(whole.cells[column.name]))
    found.integers = {name for name in found.integers if is_plain_integers(batch.cells[name])}


def _check_roles(found: Survey, reader: Reader, batch: Batch, numbers: Sequence[Array]) -> None:
    if reader.weight and (negative := numbers[-1] < 0).any():
        raise InputError(
            f"The weight {reader.weight.name!r} is negative in "
            f"{batch.file.row(int(batch.rows[negative][0]))}. Weights must be 0 or more.",
            private=f"It is {numbers[-1][negative][0]}.",
        )
    if reader.labels is not None:
        labels = batch.cells[reader.labels.name]
        labels = label_text(labels.filter(reader.labels.present(labels)))
        found.n_unlabelled += len(batch.rows) - len(labels)
        found.labels = _few_enough(found.labels | set(labels.unique().to_pylist()))
    if reader.drops_zero_rows:
        found.n_zero += int(reader.zero_rows(numbers).sum())
    if reader.missing_codes or reader.noise:
        complete, coded = reader.complete(batch, numbers), reader.coded(batch, numbers)
        found.n_coded += int((complete & coded).sum())
        found.n_noise += int((complete & ~coded & reader.is_noise(batch)).sum())


def _few_enough(labels: set[str]) -> set[str]:
    if len(labels) > MAX_LABELS:
        raise InputError(
            f"The --labels or --by column has over {MAX_LABELS:,} different values. "
            "Name the column that holds the clusters or the groups."
        )
    return labels
