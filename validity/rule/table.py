"""Everything that the rule knows about the labellings of a sample: measures, and no rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats


class Measures(NamedTuple):
    """One labelling of the graph's rows."""

    short_walk: float  # how well its clusters hold a short random walk, beyond chance
    walk: float  # likewise for a long one
    silhouette: float
    misplaced: float  # the share of rows with a negative silhouette
    smallest: float  # the smallest cluster's size over the mean size
    cut: float  # the share of all flow that crosses a boundary
    leak: float  # the greatest flow between two clusters, as a share of the smaller one's
    link: float  # the greatest shared-neighbour weight between two clusters, over chance


class KMeansMeasures(NamedTuple):
    """K-means at one count, on all of the prepared rows."""

    inertia: float
    valleys: Floats  # how deep the density dips between neighbouring centres, in standard errors


@dataclass(frozen=True, eq=False)
class MeasureTable:
    """An entry for each labelling. K-means has one at every count that any algorithm has."""

    algorithms: Array
    counts: Array
    measures: Sequence[Measures]
    agreement: Floats  # (labellings, labellings): adjusted Rand indices
    kmeans: dict[int, KMeansMeasures]  # by count, ascending from 1
    n_observations: int
    n_rows: int  # in the graph
    n_columns: int
    dimension: float  # how many directions the rows spread in locally

    def column(self, name: str) -> Floats:
        """Return one field of `Measures` for every entry."""
        return np.array([getattr(each, name) for each in self.measures])

    @property
    def is_kmeans(self) -> Array:
        return np.asarray(self.algorithms == "kmeans")

    @property
    def kmeans_entries(self) -> Array:
        """For each labelling, the latest entry of K-means at the same count."""
        entry_of = dict(
            zip(self.counts[self.is_kmeans], np.flatnonzero(self.is_kmeans), strict=True)
        )
        return np.array([entry_of[c] for c in self.counts])
