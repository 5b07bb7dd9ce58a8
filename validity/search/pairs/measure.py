"""A distance that is known exactly, between bounds, or as an estimate."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.cluster_sums import Spread

# The mean of identical rows may differ from them by this share of their size.
_ROUNDING = 2.0**-36


class Measure(NamedTuple):
    value: float
    low: float  # certain bounds, unless there is an error
    high: float
    error: float | None = None  # the standard error of an estimate

    @classmethod
    def of(cls, value: float, error: float | None = None) -> "Measure":
        return cls(value, value, value, error)


# Yields tuples of Passes, and returns a Measure per candidate under each name that it serves.
Measuring = Generator[Any, Any, dict[str, list[Measure]]]


def without_rounding(spread: Spread, centroids: Floats) -> Spread:
    """The same spread, but exactly zero for a cluster of copies of one row."""
    real = spread.radius > _ROUNDING * np.abs(centroids).max(axis=1)
    return Spread(*(each * real for each in spread))
