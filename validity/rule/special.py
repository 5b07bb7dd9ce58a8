"""Two kinds of data whose clusters no dip in density can show."""

from math import lgamma
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.sample import Sample
from prefect_kscout.validity.rule.survey import Survey
from prefect_kscout.validity.rule.view import grid_steps

_FEW_POINTS, _MOST_POINTS = 20, 128
_SHARES = np.linspace(0.4, 0.6, 9)
_SEPARATIONS = np.linspace(1.5, 3.5, 41)  # in deviations of one group
# Densities proportional to exp(-|t|^power) run from the Gaussian, at 2, to the uniform.
_POWERS = (2.5, 3.0, 4.0, 6.0, 10.0, 20.0)


class Finding(NamedTuple):
    c: int
    lead: float  # how far its evidence is put ahead of the rest
    explanation: str


def repeated_points(sample: Sample, structured: bool) -> Finding | None:
    """A few points, each repeated, are as many clusters."""
    points, weights = len(sample.X), sample.weights
    if points > _MOST_POINTS or (weights % 1).any():
        return None
    few = points <= _FEW_POINTS
    # Counts also repeat, but on a grid, and with rare values in their tails.
    if grid_steps(sample.X).any() and not (few and weights.max() <= 10 * weights.min()):
        return None
    if (few and weights.min() >= 5) or (not structured and weights.min() >= max(2, points / 4)):
        return Finding(points, 10.0, f"The rows are {points} distinct points, each repeated.")
    return None


def overlapping_pair(survey: Survey) -> Finding | None:
    """Two like groups under three deviations apart make one flat-topped blob with tails."""
    X, mass = survey.view.X, survey.view.mass
    if mass.sum() < 500:
        return None
    X = X - np.average(X, axis=0, weights=mass)
    along = X @ survey.axis
    variance = np.average(along**2, weights=mass)
    if not variance or _gain_of_two(along / np.sqrt(variance), mass) < 10:
        return None
    # Among axes of equal spread, K-means finds one that looks flat by chance.
    across = (X - np.outer(along, survey.axis)) * np.sqrt(mass / mass.sum())[:, None]
    if variance < 1.4 * np.linalg.norm(across, 2) ** 2:
        return None
    return Finding(2, 0.5, "Two groups overlap too much for a dip, but fit better than one blob.")


def _gain_of_two(t: Floats, mass: Floats) -> float:
    """The log-likelihood that two Gaussians gain over one, on standardised values.

    It is zero where one blob explains as much: a skewed one, or a box, which has no tails.
    """
    if abs(np.average(t**3, weights=mass)) > 0.25:
        return 0.0
    counts, edges = np.histogram(t, 128, weights=mass)
    x = (edges[1:] + edges[:-1]) / 2
    pair = max((_pair(x, share, _SEPARATIONS[:, None]) @ counts).max() for share in _SHARES)
    if pair < max(counts @ _flat_top(x, power) for power in _POWERS):
        return 0.0
    return float(pair - counts @ _flat_top(x, 2.0))


def _pair(x: Floats, share: float, gap: Floats) -> Floats:
    """The log density of two equally wide Gaussians, scaled to mean 0 and variance 1."""
    scale = np.sqrt(1 + share * (1 - share) * gap**2)
    low = np.log(share) - (x * scale + (1 - share) * gap) ** 2 / 2
    high = np.log(1 - share) - (x * scale - share * gap) ** 2 / 2
    density: Floats = np.logaddexp(low, high) + np.log(scale / np.sqrt(2 * np.pi))
    return density


def _flat_top(x: Floats, power: float) -> Floats:
    """The log density of the generalised normal with variance 1."""
    width = np.exp((lgamma(1 / power) - lgamma(3 / power)) / 2)
    density: Floats = np.log(power / 2 / width) - lgamma(1 / power) - np.abs(x / width) ** power
    return density
