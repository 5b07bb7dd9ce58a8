"""The views of a table that can be clustered: standardised, with skew tamed, and after PCA."""

from dataclasses import replace

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.projection import principal_axes

_SKEWED, _RATIO = 1.0, 10
# A logarithm may turn a long right tail into a left one of this skewness, and no more.
_OVERSHOOT = -0.75


def single_numbers(plain: Preprocessing) -> Array:
    """Which columns are not elements of a list. Only those are ever scaled."""
    widths = np.array([*plain.inputs.values()])
    return np.repeat(widths == 1, widths)


def moments(X: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Weighted means and standard deviations, in units where squares cannot overflow."""
    shifted = X - X[0]
    unit = np.abs(shifted).max(axis=0)
    shifted /= np.where(unit > 0, unit, 1.0)
    mean = np.average(shifted, axis=0, weights=mass)
    spread = np.sqrt(np.average((shifted - mean) ** 2, axis=0, weights=mass))
    return X[0] + mean * unit, spread * unit


def amounts(X: Floats) -> Array:
    """Which columns are positive and span ratios, not differences, as sums of money do."""
    low, middle, high = np.quantile(X, [0.05, 0.5, 0.95], axis=0)
    found: Array = (low > 0) & (high / _RATIO > low) & (high - middle > 2 * (middle - low))
    return found


def standardised(view: Preprocessing, X: Floats, mass: Floats) -> Preprocessing:
    """The view, followed by a shift and scale to mean 0 and deviation 1."""
    (mean, spread), scalar = moments(view.transform(X), mass), single_numbers(view)
    return replace(
        view,
        center=np.where(scalar, mean, 0.0),
        spread=np.where(scalar & (spread > 0), spread, 1.0),
    )


def tamed(plain: Preprocessing, X: Floats, mass: Floats) -> Preprocessing:
    """The view in which skewed columns go through a logarithm, and all are then standardised."""
    pivot, knee = np.zeros((2, X.shape[1]))
    scalar = single_numbers(plain)
    skewed = (np.abs(_skewness(X, mass)) > _SKEWED) | amounts(X)
    for column in np.flatnonzero(scalar & skewed):
        pivot[column], knee[column] = _pivot_and_knee(X[:, column], mass)
    bent = replace(plain, pivot=pivot, knee=knee) if knee.any() else plain
    view = standardised(bent, X, mass)
    # The deviation of a nearly constant column would put its few other rows far from all the rest.
    low, high = np.quantile(X, [0.1, 0.9], axis=0)
    floor = np.where(scalar & (low == high), np.ptp(bent.transform(X), axis=0) / 3, 0.0)
    assert view.spread is not None
    return replace(view, spread=np.maximum(view.spread, floor))


def reduced(
    view: Preprocessing, X: Floats, mass: Floats, count: int, cosine: bool
) -> Preprocessing:
    """The view, followed by its first `count` principal components."""
    if count > X.shape[1]:
        raise InputError(f"--pca is {count}, but there are only {X.shape[1]} feature columns.")
    if not cosine:  # angles are measured at the origin, so there it must stay
        unscaled = replace(view, center=None, spread=None).transform(X)
        view = replace(view, center=moments(unscaled, mass)[0])
    rows = view.transform(X)
    lengths = np.linalg.norm(rows, axis=1) if cosine else np.ones(len(rows))
    rows = rows * (np.sqrt(mass) / np.where(lengths > 0, lengths, 1.0))[:, None]
    return replace(view, components=principal_axes(rows, count))


def _skewness(X: Floats, mass: Floats) -> Floats:
    mean, spread = moments(X, mass)
    scores = (X - mean) / np.where(spread > 0, spread, 1.0)
    skewness: Floats = mass @ (scores * scores * scores) / mass.sum()
    return skewness


def _pivot_and_knee(values: Floats, mass: Floats) -> tuple[float, float]:
    """The arguments of asinh((x - pivot) / knee): a line near the pivot, a logarithm beyond.

    Amounts get as near to a plain logarithm as leaves them unskewed. Other columns, and amounts
    for which that is not enough, have both tails drawn in towards the median.
    """
    if (values >= 0).mean() > 0.98 and (values > 0).any():
        knees = np.quantile(values[values > 0], [0.01, 0.05, 0.15, 0.3, 0.5, 0.75])
        skews = _skewness(np.arcsinh(values[:, None] / knees), mass)
        if (fine := (skews > _OVERSHOOT) & (skews < _SKEWED)).any():
            return 0.0, float(knees[fine.argmax()])
    median = float(np.median(values))
    gaps = np.abs(values - median)
    return median, 3 * float(np.median(gaps) or np.median(gaps[gaps > 0]))
