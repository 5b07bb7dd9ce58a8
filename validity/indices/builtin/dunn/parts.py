"""What the parts of Dunn's index return: distances that are exact, bounded or estimated."""

from typing import NamedTuple

from prefect_kscout.validity.indices.base import Passes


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


Part = Passes[Distances]
