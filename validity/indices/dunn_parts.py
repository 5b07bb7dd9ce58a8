"""What the parts of Dunn's index return: distances that are exact, bounded or estimated."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.cluster_sums import Spread

# The mean of identical rows may differ from them by this share of their size.
_ROUNDING = 2.0**-36


class Distance(NamedTuple):
    value: float
    low: float  # certain bounds, unless there is an error
    high: float
    error: float | None = None  # the standard error of an estimate

    @classmethod
    def of(cls, value: float, error: float | None = None) -> "Distance":
        return cls(value, value, value, error)


class Distances(NamedTuple):
    """One for each candidate, or none if the part does not measure it."""

    linkages: list[Distance]  # the least between two clusters
    diameters: list[Distance]  # the greatest of one


# Like an index's plan, it yields passes and is sent their totals.
Part = Generator[Any, Any, Distances]


def without_rounding(spread: Spread, centroids: Floats) -> Spread:
    """Return the same spread, but exactly zero for a cluster of copies of one row."""
    real = spread.radius > _ROUNDING * np.abs(centroids).max(axis=1)
    return Spread(*(each * real for each in spread))
