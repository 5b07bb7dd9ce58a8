"""K-means for counts that are large or far apart, at one run of Lloyd's iterations each.

Too many centres miss no cluster, and joining the cheapest pairs removes the spare ones. So each
count starts from the next finer solution.
"""

from collections.abc import Iterable

import numpy as np

from prefect_kscout.validity.clustering.kmeans.local import Fit, Points
from prefect_kscout.validity.core.arrays import Floats

_SPARE = 1.5
_TOLERANCE = 3e-4


class Descent:
    """Keeps its solutions, so that a later count between two of them costs little."""

    def __init__(self, X: Floats, weights: Floats, rng: np.random.Generator) -> None:
        self._points, self._rng = Points(X, weights), rng
        self._fits: dict[int, Fit] = {}

    def fit(self, counts: Iterable[int]) -> dict[int, Fit]:
        """The solution for each count, none of which may exceed the number of rows."""
        points, wanted = self._points, sorted(counts)
        for c in reversed(wanted):
            if finer := [each for each in self._fits if c <= each <= 2 * c]:
                start = self._fits[min(finer)]
            else:
                seeds = points.seeds(min(int(_SPARE * c), len(points.X)), self._rng)
                start = points.lloyd(seeds, _TOLERANCE, max_steps=3)
            self._fits[c] = points.lloyd(points.merge(start, c), _TOLERANCE)
        return {c: self._fits[c] for c in wanted}
