"""Estimate a row's missing values from the values that it has.

The model is a mixture of many small Gaussians with diagonal covariances, made of K-means cells. A
row takes its missing values from the component that its other values make likeliest. An average,
whether of the column or of several components, would put rows between the clusters, where they
would form clusters of their own.
"""

import math
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.jit import kernel

_ROUNDS, _MEDIAN_ROWS = 2, 63
# The rows of a component, on average and at least. With one, its saved mean would be that row.
_ROWS_EACH, _FEWEST_ROWS = 8, 3
_MOST_NUMBERS, _FEWEST_COMPONENTS = 2**14, 8  # a wide table gets fewer components
_MOST_COMPONENTS = 128
_WIDENING = 4.0  # of the variances; with 2, gaps in a single blob still passed for clusters
_PRIOR_ROWS = 10  # the weight of the pooled variance in a component's own
_LEAST_VARIANCE = 1e-3  # as a share of the column's
# Between these shares of missing values in a column, its estimates turn into random draws.
_FEW_MISSING, _MANY_MISSING = 0.02, 0.15


class Imputer(NamedTuple):
    """A mixture of k components in d columns. It holds aggregates only."""

    shares: Floats  # (k,)
    means: Floats  # (k, d)
    deviations: Floats  # (k, d)
    # (d,), from 0 to 1. Where much is missing, the likeliest values would pile up as clusters, so
    # they are drawn instead. A draw is seeded by the row's own values.
    randomness: Floats

    def fill(self, X: Floats) -> None:
        """Replace the NaN in X, (n, d) and C-contiguous. No row depends on any other."""
        precisions = 1 / self.deviations
        _fill(X, np.log(self.shares), self.means, precisions, np.log(precisions), self.randomness)


def fit_imputer(X: Floats, mass: Floats, units: Floats, rng: np.random.Generator) -> Imputer:
    """Fit rows X, (n, d) with NaN for missing values, whose distances are measured in `units`."""
    known = np.isfinite(X)
    # The median of a few rows lies among them, whatever the outliers. NaN sorts last.
    first = np.sort(X[:_MEDIAN_ROWS], axis=0)
    middle = first[np.isfinite(first).sum(axis=0) // 2, np.arange(X.shape[1])]
    middle = np.where(np.isnan(middle), np.nan_to_num(np.fmax.reduce(X, axis=0)), middle)
    Z = np.where(known, X - middle, 0.0) / units
    Z /= (unit := np.abs(Z).max() or 1.0)  # so that squares cannot overflow
    rows = _GappyRows(Z, Z * Z, known.astype(np.float64))

    most = max(_MOST_NUMBERS // X.shape[1], _FEWEST_COMPONENTS)
    count = min(len(X) // _ROWS_EACH, 2 * math.isqrt(len(X)), _MOST_COMPONENTS, most)
    members = _members(rows, _seeds(rows, count, rng))
    # Outliers would spoil the variances. So a value counts as missing if its row is in no
    # component, or if no other row of its component has a value in that column.
    if len(members) > 1:
        has_company = members.T @ (members @ rows.known > 1)
        for each in rows:
            each *= has_company
    if not (kept := members.any(axis=0)).all():
        rows, members, mass = (
            _GappyRows(*(each[kept] for each in rows)),
            members[:, kept],
            mass[kept],
        )
    means, variances = _moments(rows, members)
    for _ in range(_ROUNDS):
        members = _members(rows, means)
        means, variances = _moments(rows, members)
    # K-means cells have sharp edges, which would show in the estimates as lumps. So the cells are
    # widened, and the rows shared out among them once.
    members = _posterior(rows, members.sum(axis=1), means, _WIDENING * variances)
    members = members[members.sum(axis=1) >= min(_FEWEST_ROWS - 0.5, members.sum(axis=1).max())]
    means, variances = _moments(rows, members)
    missing, varies = 1 - known.mean(axis=0), rows.values.any(axis=0)
    return Imputer(
        members @ mass / mass.sum(),
        means * unit * units + middle,
        np.sqrt(variances) * unit * units,
        np.interp(missing, [_FEW_MISSING, _MANY_MISSING], [0.0, 1.0]) * varies,
    )


class _GappyRows(NamedTuple):
    """Rows with 0 for a missing value, their squares, and 1 for each known value."""

    values: Floats
    squares: Floats
    known: Floats

    def distances(self, points: Floats, known: Floats) -> Floats:
        """Squared distances, (rows, points), over the columns that both have."""
        points = points * known
        cross = self.squares @ known.T - 2 * self.values @ points.T + self.known @ (points**2).T
        return np.maximum(cross, 0.0)


def _seeds(rows: _GappyRows, count: int, rng: np.random.Generator) -> Floats:
    """At least one starting mean, by k-means++."""
    chosen, nearest = [int(rng.integers(len(rows.values)))], np.full(len(rows.values), np.inf)
    for _ in range(count - 1):
        last = chosen[-1:]
        nearest = np.minimum(nearest, rows.distances(rows.values[last], rows.known[last])[:, 0])
        ends = np.cumsum(nearest)
        chosen.append(int(np.searchsorted(ends, rng.random() * ends[-1])))
    return _borrowed(rows.values[chosen], rows.known[chosen] > 0)


def _members(rows: _GappyRows, means: Floats) -> Floats:
    """A 0/1 matrix, (components, rows), without the components that have too few rows."""
    labels = (rows.known @ (means**2).T - rows.values @ (2 * means.T)).argmin(axis=1)
    sizes = np.bincount(labels)
    kept = np.flatnonzero(sizes >= min(_FEWEST_ROWS, sizes.max()))
    return np.asarray(kept[:, None] == labels, np.float64)


def _moments(rows: _GappyRows, members: Floats) -> tuple[Floats, Floats]:
    """The means and the variances, (components, d), given each row's share in each component."""
    counts = members @ rows.known
    sums = members @ rows.values
    means = sums / np.maximum(counts, 1e-9)
    scatter = np.maximum(members @ rows.squares - sums * means, 0.0)
    freedom = np.maximum(counts - 1, 0)
    overall = rows.squares.sum(axis=0) / np.maximum(rows.known.sum(axis=0), 1)  # about the median
    pooled = scatter.sum(axis=0) / np.maximum(freedom.sum(axis=0), 1) + _LEAST_VARIANCE * overall
    variances = (scatter + _PRIOR_ROWS * pooled) / (freedom + _PRIOR_ROWS)
    return _borrowed(means, counts > 0.5), np.where(overall > 0, variances, 1.0)


def _posterior(rows: _GappyRows, sizes: Floats, means: Floats, variances: Floats) -> Floats:
    """The probability of each component for each row, (components, rows)."""
    scores = (means / variances) @ rows.values.T - (0.5 / variances) @ rows.squares.T
    scores -= 0.5 * (means**2 / variances + np.log(variances)) @ rows.known.T
    scores += np.log(sizes)[:, None]
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -100.0))
    return np.asarray(odds / odds.sum(axis=0))


def _borrowed(means: Floats, known: Array) -> Floats:
    """The means, with each unknown value taken from the nearest mean that has it."""
    if known.all():
        return means
    points = _GappyRows(means, means**2, known.astype(np.float64))
    shared = points.known @ points.known.T
    gaps = np.where(shared, points.distances(means, points.known) / np.maximum(shared, 1), np.inf)
    filled = means.copy()
    for k in np.flatnonzero(~known.all(axis=1)):
        order, columns = np.argsort(gaps[k], kind="stable"), np.flatnonzero(~known[k])
        filled[k, columns] = means[order[known[:, columns][order].argmax(axis=0)], columns]
    return ready(filled)


@kernel
def _fill(
    X: Floats,
    log_shares: Floats,
    means: Floats,
    precisions: Floats,
    log_precisions: Floats,
    randomness: Floats,
) -> None:
    for row in X:
        n_missing, chance, state = 0, 0.0, np.uint64(0)
        for j in range(len(row)):
            if np.isnan(row[j]):
                n_missing += 1
                chance = max(chance, randomness[j])
        if not n_missing:
            continue
        for j in range(len(row) if chance else 0):
            if not np.isnan(row[j]):
                position = min(abs((row[j] - means[0, j]) * precisions[0, j]), 1e9)
                state, _ = _uniform(state ^ np.uint64(position * 4096))
        best, most = 0, -np.inf
        for k in range(len(means)):
            score = log_shares[k]
            for j in range(len(row)):
                if not np.isnan(row[j]):
                    z = (row[j] - means[k, j]) * precisions[k, j]
                    score += log_precisions[k, j] - 0.5 * z * z
            if chance:  # with Gumbel noise, the greatest score is a draw from the posterior
                state, u = _uniform(state)
                score -= chance * np.log(-np.log(u))
            if score > most:
                best, most = k, score
        for j in range(len(row)):
            if np.isnan(row[j]):
                row[j] = means[best, j]
                if randomness[j]:  # a triangular distribution of variance 1
                    state, u = _uniform(state)
                    state, v = _uniform(state)
                    row[j] += randomness[j] * np.sqrt(6.0) * (u - v) / precisions[best, j]


@kernel
def _uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """The next state of SplitMix64, and a number strictly between 0 and 1."""
    bits = state + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits, (float(bits >> np.uint64(12)) + 0.5) / 2.0**52
