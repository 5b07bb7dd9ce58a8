"""What all the rows of a column show. Tallies merge, and do not depend on how rows are split."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from prefect_kscout.tasks.reading.batches import Batch
from prefect_kscout.tasks.reading.columns import Column
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.preprocessing import is_code

FEW_VALUES = 8
MANY_VALUES = 32  # distinct values are counted up to here
_FIRST_ROWS = 64  # these settle most questions for most columns
_NINES = re.compile(r"-?99+(\.9+)?")


class Tally(NamedTuple):
    """One column's counts, over the rows that pass the filter."""

    n_numbers: int  # cells with a number: for a list, in any element
    n_missing: int  # cells with a gap, unreadable and infinite ones included
    n_unreadable: int
    example: tuple[str, str] | None  # the first unreadable cell: where it is, what it holds
    values: set[float]
    narrow: bool  # float32 throughout
    whole: bool  # no fractions; like `low` and `high`, it ignores the `nines`
    low: float
    high: float
    nines: Counter[float]  # how often each value such as -999 occurs outside of low to high

    def without(self, codes: Sequence[float]) -> "Tally":
        """The same, but for these values among the few that the column has."""
        if not codes or len(self.values) >= MANY_VALUES:
            return self
        values = np.array(list(self.values))
        return self._replace(values=set(values[~is_code(values, codes)].tolist()))


@dataclass
class Tallies:
    """The fields of a Tally for each of d columns, as arrays, since there may be thousands."""

    n_numbers: Array
    n_missing: Array
    n_unreadable: Array
    values: Floats  # (MANY_VALUES, d): ascending, then NaN
    narrow: Array
    whole: Array
    low: Floats
    high: Floats
    examples: dict[int, tuple[str, str]] = field(default_factory=dict)
    nines: dict[int, Counter[float]] = field(default_factory=dict)

    @classmethod
    def empty(cls, d: int) -> Self:
        return cls(
            n_numbers=np.zeros(d, np.int64),
            n_missing=np.zeros(d, np.int64),
            n_unreadable=np.zeros(d, np.int64),
            values=np.full((MANY_VALUES, d), np.nan),
            narrow=np.ones(d, bool),
            whole=np.ones(d, bool),
            low=np.full(d, np.inf),
            high=np.full(d, -np.inf),
        )

    def add(
        self, columns: Sequence[Column], batch: Batch, X: Array, doubtful: list[int], narrow: Array
    ) -> None:
        """Count a batch, given what `to_matrix` and `are_narrow` returned for it."""
        if not X.size:
            return
        widths = np.array([column.width for column in columns])
        starts = np.cumsum(widths) - widths
        self.narrow &= narrow
        if (finite := np.isfinite(X)).all():
            self.n_numbers += len(X)
        else:
            gaps = self._add_gaps(finite, starts)
            for j in (j for j in doubtful if gaps[j]):
                self._add_unreadable(j, columns[j], batch, X[:, starts[j]])
            X = np.where(finite, X, np.nan)
        singles = np.array([column.kind not in ("list", "category") for column in columns])
        for rows in (X[:_FIRST_ROWS], X[_FIRST_ROWS:]):
            if len(rows) and (few := singles & np.isnan(self.values[-1])).any():
                self.values[:, few] = _distinct(self.values[:, few], rows[:, starts[few]])
        self._add_ranges(X, starts, widths, narrow)

    def _add_gaps(self, finite: Array, starts: Array) -> Array:
        has_some = has_all = finite
        if len(starts) < finite.shape[1]:
            has_some = np.logical_or.reduceat(finite, starts, axis=1)
            has_all = np.logical_and.reduceat(finite, starts, axis=1)
        self.n_numbers += np.count_nonzero(has_some, axis=0)
        self.n_missing += (gaps := len(finite) - np.count_nonzero(has_all, axis=0))
        return np.asarray(gaps)

    def _add_unreadable(self, j: int, column: Column, batch: Batch, values: Array) -> None:
        cells = batch.column(column.name)
        if len(rows := np.flatnonzero(column.unreadable(cells, values))):
            self.n_unreadable[j] += len(rows)
            self.examples.setdefault(j, (batch.place(rows[0]), str(cells[int(rows[0])])[:200]))

    def _add_ranges(self, X: Array, starts: Array, widths: Array, narrow: Array) -> None:
        low, high = (end.reduceat(end.reduce(X, axis=0), starts) for end in (np.fmin, np.fmax))
        whole = self.whole.copy()
        for rows in (X[:_FIRST_ROWS], X):
            at = np.repeat(whole, widths)
            at[at] = ~(np.abs(rows[:, at] - np.rint(rows[:, at])) > 0).any(axis=0)
            whole = np.logical_and.reduceat(at, starts)
        for j in np.flatnonzero(_starts_with_nines(low) | _starts_with_nines(high)):
            values = X[:, starts[j] : starts[j] + widths[j]].ravel()
            values = values[~np.isnan(values)].astype(np.float32 if narrow[j] else np.float64)
            values = _without_nines(values, self.nines.setdefault(int(j), Counter()))
            low[j], high[j] = values.min(initial=np.inf), values.max(initial=-np.inf)
            whole[j] = self.whole[j] and (values == np.rint(values)).all()
        self.low, self.high, self.whole = np.fmin(self.low, low), np.fmax(self.high, high), whole

    def merge(self, other: "Tallies") -> "Tallies":
        return Tallies(
            self.n_numbers + other.n_numbers,
            self.n_missing + other.n_missing,
            self.n_unreadable + other.n_unreadable,
            _distinct(self.values, other.values),
            self.narrow & other.narrow,
            self.whole & other.whole,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            other.examples | self.examples,
            {
                j: self.nines.get(j, Counter()) + other.nines.get(j, Counter())
                for j in self.nines | other.nines
            },
        )

    def __getitem__(self, j: int) -> Tally:
        values = self.values[:, j]
        return Tally(
            int(self.n_numbers[j]),
            int(self.n_missing[j]),
            int(self.n_unreadable[j]),
            self.examples.get(j),
            set(values[~np.isnan(values)].tolist()),
            bool(self.narrow[j]),
            bool(self.whole[j]),
            float(self.low[j]),
            float(self.high[j]),
            self.nines.get(j) or Counter(),
        )


def _distinct(known: Floats, rows: Array) -> Floats:
    """The least MANY_VALUES distinct values in each column of both, ascending, then NaN."""
    ordered = np.sort(np.hstack([known.T, rows.T]), axis=1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = np.nan
    ordered.sort(axis=1)
    return np.ascontiguousarray(ordered[:, :MANY_VALUES].T)


def _starts_with_nines(values: Array) -> Array:
    """A quick test that every value of `_NINES` passes, and few others."""
    sizes = np.fmax(np.abs(values, dtype=np.float64), 1.0)
    return np.asarray((sizes >= 99) & (np.log10(sizes) % 1 > np.log10(9.89)))


def _without_nines(values: Array, counts: Counter[float]) -> Array:
    """Take values such as -999 off both ends of the range, and add them to `counts`."""
    while len(values):
        ends = {x: np.format_float_positional(x, trim="-") for x in (values.min(), values.max())}
        if not (
            nines := {end: float(text) for end, text in ends.items() if _NINES.fullmatch(text)}
        ):
            break
        for end, value in nines.items():
            counts[value] += int(np.count_nonzero(values == end))
            values = values[values != end]
    return values
