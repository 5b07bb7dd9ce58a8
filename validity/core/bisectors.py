"""Margins: signed distances from a row to the plane midway between two centres.

    margin of x, on the side of a, towards b = (|x - b|^2 - |x - a|^2) / (2 |a - b|)

Two rows on either side of a plane are at least the sum of their margins apart.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.cluster_sums import centroid_gaps


def bisector_scales(centers: Floats, least_gap: Floats | float = 0.0) -> Floats:
    """Return 1 / (2 |a - b|) as (centres, centres), which makes a margin of a gap in squares.

    It is zero on the diagonal and for centres no more than `least_gap` apart, which have no plane.
    """
    gaps = centroid_gaps(centers)
    return 0.5 / np.where(gaps > least_gap, gaps, np.inf)
