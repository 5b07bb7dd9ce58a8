"""Recognise a column that only numbers the rows, whatever its name."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.cells import kind_of

_FIRST_VALUES = 2_048
_STEADY_STEPS = 20  # fewer even steps, such as doses of 10, 20, 30, may be measurements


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
        """Count consecutive rows of one file."""
        values = values[np.isfinite(values)]
        self.possible = self.possible and bool(may_number_rows(values[:, None])[0])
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


def may_number_rows(X: Array) -> Array:
    """Which columns hold whole numbers with no repeat, NaN apart."""
    ordered = np.sort(X, axis=0)
    has_fractions = ordered > np.floor(ordered)
    return np.asarray(~(has_fractions.any(axis=0) | (ordered[1:] == ordered[:-1]).any(axis=0)))


def is_plain_integers(column: pa.Array) -> bool:
    """Whether text would lose nothing as int64, as 007 would."""
    if kind_of(column.type) != "text":
        return False
    try:
        return bool(column.cast(pa.int64()).cast(column.type).equals(column))
    except pa.ArrowInvalid:
        return False
