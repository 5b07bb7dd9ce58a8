"""The views of a table that can be clustered: standardised, with skew tamed, and after PCA."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.imputation import fit_imputer
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.core.projection import principal_axes
from prefect_kscout.validity.core.sample import sample_rows, stream

_SKEWED = 1.0
_RATIO = 10  # of an amount's 95th percentile to its 5th
# A logarithm may turn a long right tail into a left one of this skewness, and no more.
_OVERSHOOT = -0.75
_IMPUTER_ROWS = 2_048
_BLOCK_CELLS = 2**17
_FEWEST_ANSWERS = 4  # in fewer columns, the combinations of values are the clusters
_RARE = 0.05  # a value with a smaller share is scaled as if it had this one
_MOST_ASSOCIATIONS = 64
_NEAR_COPIES = 0.6  # of the variance that the first component has if all columns agree


def single_numbers(unscaled: Preprocessing) -> Array:
    """Which columns belong to no list or category. Only those are ever standardised."""
    single = [
        width == 1 and name not in unscaled.categories for name, width in unscaled.inputs.items()
    ]
    return np.repeat(single, [*unscaled.inputs.values()])


def resampled(X: Floats, rng: np.random.Generator) -> Floats:
    """X with each NaN replaced by a value drawn from its column, or by 0 if the column has none.

    Each column keeps its distribution, which is all that its scale depends on.
    """
    missing = np.isnan(X)
    if not missing.any():
        return X
    X = X.copy()
    for j in np.flatnonzero(missing.any(axis=0)):
        known = X[~missing[:, j], j]
        X[missing[:, j], j] = rng.choice(known, len(X) - len(known)) if len(known) else 0.0
    return X


def imputing(view: Preprocessing, X: Floats, mass: Floats, seed: int) -> Preprocessing:
    """The view with an imputer that is fitted to X, if it is to label incomplete rows."""
    if not view.keeps_incomplete:
        return view
    rng = stream(seed, "imputer")
    # Without missing values, it serves only for prediction and should cost next to nothing.
    most = _IMPUTER_ROWS * (8 if np.isnan(X).any() else 1)
    rows = sample_rows(
        len(X), int(np.clip(2**8 * most // X.shape[1], _IMPUTER_ROWS // 8, most)), rng
    )
    bent = Preprocessing(view.inputs, pivot=view.pivot, knee=view.knee).transform(X[rows])
    units = np.ones(X.shape[1]) if view.spread is None else view.spread
    return replace(view, imputer=fit_imputer(bent, mass[rows], units, rng))


def transformed(view: Preprocessing, X: Floats, rows: Array | None = None) -> Floats:
    """Return `view.transform(X[rows])` as a new array, with no other copy of that size."""
    rows = np.arange(len(X)) if rows is None else rows
    features = np.empty(
        (len(rows), X.shape[1] if view.components is None else len(view.components))
    )
    step = max(_BLOCK_CELLS // X.shape[1], 1)
    for start in range(0, len(rows), step):
        features[start : start + step] = view.transform(X[rows[start : start + step]])
    return features


def moments(X: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """Return each column's weighted mean and standard deviation."""

    def of(block: Floats) -> Floats:
        shifted = block - block[0]
        unit = np.abs(shifted).max(axis=0)  # in which squares cannot overflow
        shifted /= np.where(unit > 0, unit, 1.0)
        mean = np.average(shifted, axis=0, weights=mass)
        spread = np.sqrt(np.average((shifted - mean) ** 2, axis=0, weights=mass))
        return np.array([block[0] + mean * unit, spread * unit])

    means, spreads = _by_columns(of, X)
    return means, spreads


def quantiles(X: Floats, shares: list[float]) -> Floats:
    """Return each column's quantiles, as (shares, columns)."""
    return _by_columns(lambda block: np.quantile(block, shares, axis=0), X)


def is_nearly_constant(X: Floats) -> Array:
    """Which columns have one value from their 10th to their 90th percentile."""
    low, high = quantiles(X, [0.1, 0.9])
    return np.asarray(low == high)


def amounts(X: Floats) -> Array:
    """Which columns are positive and span ratios, not differences, as sums of money do."""
    low, middle, high = quantiles(X, [0.05, 0.5, 0.95])
    found: Array = (low > 0) & (high / _RATIO > low) & (high - middle > 2 * (middle - low))
    return found


def standardised(view: Preprocessing, X: Floats, mass: Floats) -> Preprocessing:
    """The view, followed by a shift and scale to mean 0 and deviation 1."""
    mean, spread = moments(X if view.is_identity else transformed(view, X), mass)
    scalar = single_numbers(view)
    if view.categories:  # a change of flag then counts as much as a change of category
        spread = np.where(_is_flag(X), _ranges(view, X) / np.sqrt(2), spread)
    return replace(
        view,
        center=np.where(scalar, mean, 0.0),
        spread=np.where(scalar & (spread > 0), spread, 1.0),
    )


def tamed(unscaled: Preprocessing, X: Floats, mass: Floats) -> Preprocessing:
    """The view in which skewed columns go through a logarithm, and all are then standardised."""
    pivot, knee = np.zeros((2, X.shape[1]))
    scalar = single_numbers(unscaled)
    skewed = (np.abs(_skewness(X, mass)) > _SKEWED) | amounts(X)
    for column in np.flatnonzero(scalar & skewed):
        pivot[column], knee[column] = _pivot_and_knee(X[:, column], mass)
    bent = replace(unscaled, pivot=pivot, knee=knee) if knee.any() else unscaled
    view = standardised(bent, X, mass)
    # The deviation of a nearly constant column would put its few other rows far from all the rest.
    floor = np.where(scalar & is_nearly_constant(X), _ranges(bent, X) / 3, 0.0)
    assert view.spread is not None
    return replace(view, spread=np.maximum(view.spread, floor))


def are_answers(unscaled: Preprocessing, X: Floats) -> bool:
    """Whether the table is several categories or flags, and nothing else."""
    is_indicator = [name in unscaled.categories for name in unscaled.inputs]
    others = ~np.repeat(is_indicator, [*unscaled.inputs.values()])
    if len(unscaled.inputs) < _FEWEST_ANSWERS or not single_numbers(unscaled)[others].all():
        return False
    return all(_is_flag(rows[:, others]).all() for rows in (X[:64], X))


def balanced(unscaled: Preprocessing, X: Floats, mass: Floats) -> Preprocessing:
    """The view for a table of categories and flags, in which none of them outweighs another.

    As in correspondence analysis, a value's indicator is divided by the root of its share. No
    input alone then has a variance over 1 in any direction.
    """
    mean, spread = moments(X, mass)
    least = np.sqrt(_RARE) * np.where(spread > 0, np.ptp(X, axis=0), 1.0)
    spread = np.where(single_numbers(unscaled), spread, np.sqrt(np.abs(mean)))
    return replace(unscaled, center=mean, spread=np.maximum(spread, least))


def count_associations(view: Preprocessing, X: Floats) -> int | None:
    """How many principal components of a `balanced` view to keep: at least 2, or None for all.

    Independent columns reach a variance of (1 + sqrt(d / n))^2 (Marchenko and Pastur 1967). The
    components below that only set each combination of values apart, which would pass for clusters.
    """
    rows = np.nan_to_num(replace(view, imputer=None).transform(X))
    axes = principal_axes(rows, min(X.shape[1], _MOST_ASSOCIATIONS))
    variances = (rows @ axes.T).var(axis=0)
    # Where rows are near copies of a few patterns, a projection would make clusters of the rest.
    if variances[0] > _NEAR_COPIES * len(view.inputs):
        return None
    chance = (1 + np.sqrt((X.shape[1] - len(view.categories)) / len(X))) ** 2
    return max(int(np.count_nonzero(variances > chance)), 2)


def reduced(
    view: Preprocessing, X: Floats, mass: Floats, count: int, cosine: bool
) -> Preprocessing:
    """The view, followed by its first `count` principal components."""
    if count > X.shape[1]:
        raise InputError(f"--pca is {count}, but there are only {X.shape[1]} feature columns.")
    if not cosine:  # angles are measured at the origin, so there it must stay
        uncentred = replace(view, center=None, spread=None)
        view = replace(view, center=moments(transformed(uncentred, X), mass)[0])
    rows = transformed(view, X)
    lengths = np.linalg.norm(rows, axis=1) if cosine else np.ones(len(rows))
    rows *= (np.sqrt(mass) / np.where(lengths > 0, lengths, 1.0))[:, None]
    return replace(view, components=principal_axes(rows, count))


def _by_columns(function: Callable[[Floats], Floats], X: Floats) -> Floats:
    """`function` of a few columns at a time, so that its temporary arrays stay small."""
    step = max(_BLOCK_CELLS // len(X), 64)
    return np.hstack([function(X[:, j : j + step]) for j in range(0, X.shape[1], step)])


def _ranges(view: Preprocessing, X: Floats) -> Floats:
    """Each column's range in a view without components, which keeps the order of its values."""
    return np.asarray(np.ptp(view.transform(np.array([X.min(axis=0), X.max(axis=0)])), axis=0))


def _is_flag(X: Floats) -> Array:
    """Which columns have at most two values."""
    return np.asarray(((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0))


def _skewness(X: Floats, mass: Floats) -> Floats:
    """Each column's weighted mean of cubed standard scores."""

    def of(block: Floats) -> Floats:
        mean, spread = moments(block, mass)
        scores = (block - mean) / np.where(spread > 0, spread, 1.0)
        return np.asarray(mass @ (scores * scores * scores) / mass.sum())

    return _by_columns(of, X)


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
