"""What all the rows of a column show. Tallies merge, and do not depend on how rows are split."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.tasks.reading.reader import Batch
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.cells import kind_of
from prefect_kscout.validity.core.preprocessing import is_code

FEW_VALUES = 8
MANY_VALUES = 32  # distinct values are counted up to here
_FIRST_VALUES = 2_048
_NINES = re.compile(r"-?99+(\.9+)?")
_STEADY_STEPS = 20  # fewer even steps, such as doses of 10, 20, 30, may be measurements


@dataclass
class Tally:
    """Counts over the rows that pass the filter."""

    n_numbers: int = 0  # cells with a number: for a list, in any element
    n_missing: int = 0  # cells with a gap: unreadable and infinite ones included
    n_unreadable: int = 0
    example: tuple[str, str] | None = None  # the first unreadable cell: where it is, what it holds
    values: set[float] = field(default_factory=set)
    narrow: bool = True  # float32 throughout
    whole: bool = True  # no fractions; like `low` and `high`, it ignores the `nines`
    low: float = np.inf
    high: float = -np.inf
    # How often each value such as -999 occurs. Right for those outside of low to high.
    nines: Counter[float] = field(default_factory=Counter)

    def add(self, column: Column, batch: Batch, values: Array) -> None:
        finite = np.isfinite(values)
        has_some, has_all = (finite, finite) if values.ndim == 1 else (finite.any(1), finite.all(1))
        n_complete = int(np.count_nonzero(has_all))
        self.n_numbers += int(np.count_nonzero(has_some))
        self.n_missing += len(values) - n_complete
        self.narrow &= values.dtype == np.float32
        if n_complete < len(values):
            cells = batch.cells[column.name]
            unreadable = np.flatnonzero(column.unreadable(cells, values))
            self.n_unreadable += len(unreadable)
            if len(unreadable) and not self.example:
                first = int(unreadable[0])
                self.example = batch.file.row(int(batch.rows[first])), str(cells[first])[:200]
            values = values[finite]
        if finite.ndim == 1 and len(self.values) < MANY_VALUES:
            self.values.update(np.unique(values)[:MANY_VALUES].tolist())
        self._add_range(values.ravel())

    def _add_range(self, values: Array) -> None:
        while len(values):
            low, high = values.min(), values.max()
            ends = {end: np.format_float_positional(end, trim="-") for end in (low, high)}
            nines = {end: float(text) for end, text in ends.items() if _NINES.fullmatch(text)}
            if not nines:
                self.low, self.high = min(self.low, float(low)), max(self.high, float(high))
                self.whole = self.whole and bool((values == np.rint(values)).all())
                return
            for end, value in nines.items():
                self.nines[value] += int(np.count_nonzero(values == end))
                values = values[values != end]

    def without(self, codes: Sequence[float]) -> "Tally":
        """The same, but for these values among the few that the column has."""
        if not codes or len(self.values) >= MANY_VALUES:
            return self
        values = np.array(list(self.values))
        return replace(self, values=set(values[~is_code(values, codes)].tolist()))

    def merge(self, other: "Tally") -> "Tally":
        return Tally(
            self.n_numbers + other.n_numbers,
            self.n_missing + other.n_missing,
            self.n_unreadable + other.n_unreadable,
            self.example or other.example,
            set(sorted(self.values | other.values)[:MANY_VALUES]),
            self.narrow and other.narrow,
            self.whole and other.whole,
            min(self.low, other.low),
            max(self.high, other.high),
            self.nines + other.nines,
        )


@dataclass
class Numbering:
    """Evidence that a column numbers its rows, taken before the filter makes gaps in it."""

    possible: bool = True  # whole numbers, with no repeat in any batch
    n_rows: int = 0
    n_steps: int = 0  # rows that are the usual step above the row before
    low: float = np.inf
    high: float = -np.inf
    first: list[float] = field(default_factory=list)

    def add(self, values: Array) -> None:
        values = values[np.isfinite(values)]
        self.possible = all(  # a few rows are enough to rule out most columns
            not (some % 1).any() and len(np.unique(some)) == len(some)
            for some in (values[:64], values)
        )
        if self.possible and len(values):
            self.n_rows += len(values)
            steps = np.diff(values)
            usual = max(np.median(steps), 1) if len(steps) >= _STEADY_STEPS else 1
            self.n_steps += int(np.count_nonzero(steps == usual))
            self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
            self.first += values[: _FIRST_VALUES - len(self.first)].tolist()

    def merge(self, other: "Numbering") -> "Numbering":
        return Numbering(
            self.possible and other.possible,
            self.n_rows + other.n_rows,
            self.n_steps + other.n_steps,
            min(self.low, other.low),
            max(self.high, other.high),
            (self.first + other.first)[:_FIRST_VALUES],
        )

    @property
    def is_counter(self) -> bool:
        """Whether it fills its range without a repeat, in any order, or counts up in each file.

        Measurements that dense would have ties, also when they are sorted.
        """
        if not self.possible or self.n_rows < 5:
            return False
        span = self.high - self.low + 1
        dense = self.n_rows == span or 20 <= span / 2 <= self.n_rows < span
        repeats = len(set(self.first)) < len(self.first)
        return (dense and not repeats) or self.n_steps >= 0.9 * self.n_rows


def is_plain_integers(column: pa.Array) -> bool:
    """Whether text would lose nothing as int64, as 007 would."""
    if kind_of(column.type) != "text":
        return False
    try:
        return bool(column.cast(pa.int64()).cast(column.type).equals(column))
    except pa.ArrowInvalid:
        return False
