"""Each cluster's means, and how they differ from those of all the rows."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.record import ProfileRecord
from prefect_kscout.validity.result import json_values


@dataclass(frozen=True, eq=False)
class Profile:
    """Weighted statistics of the cells that hold a value. A mean of no cells is NaN.

    All but the first two are known only if the rows were at hand.
    """

    means: Floats  # (clusters, columns)
    overall: Floats  # (columns,)
    spread: Floats | None = None  # each column's standard deviation
    varied: Floats | None = None  # the share of sampled rows that differ from the column's median
    ranks: Floats | None = None  # (clusters, columns): the sampled rows' mean rank, from 0 to 1
    present: Floats | None = None  # (clusters, columns): the share with a value, unless all have

    @classmethod
    def from_centers(cls, centers: Floats, sizes: Array) -> "Profile":
        return cls(centers, np.average(centers, axis=0, weights=sizes))

    def units(self) -> Floats:
        """A positive length for each column, against which differences can be compared."""
        spread = self.means.std(axis=0) if self.spread is None else self.spread
        return np.where(spread > 0, spread, np.inf)

    def gaps(self) -> Floats:
        """Return how far each cluster lies above the overall level, as (clusters, columns).

        The unit is a standard deviation, of the values or of their ranks, whichever shows more:
        in a skewed column, low clusters stand out by their ranks and high ones by their values.
        """
        # Centres alone do not say which columns are noise, so there all share one unit.
        units = self.units() if self.spread is not None else self.means.std(axis=0).max() or 1.0
        gaps = (self.means - self.overall) / units
        if self.ranks is not None:
            by_rank = (self.ranks - 0.5) * np.sqrt(12)
            # A few far rows can move a mean, so it counts for at most twice what the ranks show.
            bounded = np.clip(gaps, *np.sort([by_rank, 2 * by_rank], axis=0))
            gaps = np.where(np.isnan(by_rank), gaps, bounded)
        return np.nan_to_num(gaps)

    def of_clusters(self, order: Array) -> "Profile":
        ranks, present = (None if x is None else x[order] for x in (self.ranks, self.present))
        return replace(self, means=self.means[order], ranks=ranks, present=present)

    def to_dict(self) -> ProfileRecord:
        saved = {name: None if x is None else json_values(x) for name, x in vars(self).items()}
        return cast(ProfileRecord, saved)

    @classmethod
    def from_dict(cls, saved: ProfileRecord) -> "Profile":
        return cls(**{name: np.array(x, float) for name, x in saved.items() if x is not None})
