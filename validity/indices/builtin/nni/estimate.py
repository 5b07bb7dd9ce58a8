"""NNI from the exact neighbours of sampled rows: an estimate where it can be trusted, else a bound.

Each row counts for the inverse of its chance of being drawn. The standard error comes from each
row's influence on the sum, both through its own crossing edges and through its cluster's median.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, compact, ready
from prefect_kscout.validity.core.dataset import Pass
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.base import Plan, Score, Status
from prefect_kscout.validity.indices.builtin.nni.sampling import RowChoice
from prefect_kscout.validity.search.neighbors.cost import query_seconds
from prefect_kscout.validity.search.neighbors.stream import searching

_LEAST_ROWS = 20  # effective rows with a crossing edge, below which errors are far from normal
_MOST_ERROR = 0.25  # relative, likewise
_SURE = 5  # standard errors by which a bound lowers each median
_JUMPS = -4, -2, 2, 4  # standard errors at which each median is checked for a jump
_LEVELS = -_SURE, *_JUMPS, 0
# Of many blocks, one in so many is searched first: its distances halve the work in the others.
_EVERY = 32


class _Medians(NamedTuple):
    """For each sampled cluster of one candidate."""

    levels: Floats  # (_LEVELS, clusters)
    noise: Floats  # no share of its edges has a larger standard error
    masses: Floats  # its estimated number of rows

    def at(self, z: int) -> Floats:
        """The edge length below which lies a half of the edges, plus z times the noise."""
        lengths: Floats = self.levels[_LEVELS.index(z)]
        return lengths


def as_score(
    log: float, status: Status = "exact", relative_error: float | None = None, reason: str = ""
) -> Score:
    """Return the Score whose value is exp(log), which is infinite if that overflows."""
    with np.errstate(over="ignore"):
        value = float(np.exp(log))
    error = value * relative_error if relative_error else relative_error
    return Score(value, status, error, reason, float(log))


def choosing_rows(scoring: Scoring) -> Pass | None:
    """The pass that chooses the rows to search; None if the sample is too small to plan it by."""
    sample = scoring.sample
    if sample is None or len(sample.X) < min(_pilot_rows(scoring), scoring.data.n_rows):
        return None
    return RowChoice(scoring, sample, scoring.sample_size or affordable_rows(scoring)).choosing()


def _pilot_rows(scoring: Scoring) -> int:
    return 1024 + scoring.settings.n_neighbors


def estimated_scores(scoring: Scoring) -> Plan:
    """One pass chooses the rows, unless it has been run, and one searches for their neighbours."""
    data, k = scoring.data, scoring.settings.n_neighbors
    choosing, kept = scoring.first_passes.get("nni") or (choosing_rows(scoring), None)
    if choosing is None:
        random = stream(scoring.settings.random_state, "nni pilot")
        pilot = yield data.taking(sample_rows(data.n_rows, _pilot_rows(scoring), random))
        choosing = choosing_rows(replace(scoring, sample=pilot))
        assert choosing
    design: RowChoice = choosing.args[0]
    chosen, complete = design.rows_to_search(kept or (yield choosing))
    X = ready(chosen.columns.T)
    search = partial(searching, X, chosen.rows, chosen.labels, k=k)
    within = design.reach.tight(X)
    if len(data.values) >= 2 * _EVERY:
        within = np.minimum(within, data.reduce(search(within), every=_EVERY)[0].distances[:, -1])
    distances, crossing = yield search(within)
    edges = _Sampled(distances, chosen.chance)
    scores = []
    for j, (labels, sizes) in enumerate(zip(chosen.labels, scoring.sizes, strict=True)):
        crosses = crossing[..., j // 8] & (128 >> j % 8) > 0
        scores.append(edges.score(labels, sizes, crosses, complete[j] or len(sizes) == 1))
    return scores


def affordable_rows(scoring: Scoring) -> int:
    """As many rows as can be searched in every block for about the cost of indexing the blocks."""
    data, blocks = scoring.data, len(scoring.data.offsets) - 1
    seconds = max(0.15, 1e-7 * data.n_rows * (1 + data.n_columns / 16))
    each = query_seconds(data.n_rows // blocks, data.n_columns, scoring.settings.n_neighbors)
    return int(np.clip(seconds / (blocks * each), 1024, 8192 if blocks < 32 else 4096))


def _log_sum_exp(values: Floats) -> float:
    most = values.max()
    return float(most + np.log(np.exp(values - most).sum()))


class _Sampled:
    """The sampled rows' edges, which all candidates share."""

    def __init__(self, distances: Floats, chance: Floats) -> None:
        self.distances, self.weights = distances, 1 / chance
        self.variances = (1 - chance) / chance**2  # of a row, for each unit of squared influence
        order = np.argsort(distances, axis=None)
        self.ascending, self.owners = distances.ravel()[order], order // distances.shape[1]

    def score(self, labels: Array, sizes: Array, crossing: Array, complete: bool) -> Score:
        """Score one candidate. It is `complete` if no other row has a crossing edge."""
        if not crossing.any():
            reason = "no sampled edge crosses a boundary, but others may"
            return as_score(-np.inf) if complete else as_score(-np.inf, "lower_bound", None, reason)
        present, clusters = np.unique(labels, return_inverse=True)
        medians = self._medians(clusters, sizes[present])
        rows, lengths = np.nonzero(crossing)[0], self.distances[crossing]
        exponents = np.log(self.weights[rows]) - lengths

        def log_nni(deltas: Floats) -> float:
            return _log_sum_exp(deltas[clusters[rows]] + exponents)

        log = log_nni(medians.at(0))
        parts = np.exp(medians.at(0)[clusters[rows]] + exponents - log)
        error = self._relative_error(np.bincount(rows, parts, len(clusters)), clusters, medians)
        # The medians' errors must be small on their own, or a line does not describe exp(delta).
        swing = (log_nni(medians.at(2)) - log_nni(medians.at(-2))) / 4
        penalties = medians.at(0)[clusters, None] - self.distances
        enough = complete or self._effective_rows(penalties, crossing) >= _LEAST_ROWS
        if enough and max(error, swing) <= _MOST_ERROR:
            return as_score(log, "estimate", error)
        seen = _log_sum_exp(medians.at(-_SURE)[clusters[rows]] - lengths)
        return as_score(seen, "lower_bound", None, "a few edges carry most of the sum")

    def _medians(self, clusters: Array, sizes: Array) -> _Medians:
        masses: Array = np.bincount(clusters, self.weights)
        # One row is added for those left out, so that a cluster of which none was drawn by chance
        # does not look certain.
        extra = (sizes - np.bincount(clusters)) / (1 + np.bincount(clusters, self.variances > 0))
        noise = 0.5 * np.sqrt(np.bincount(clusters, self.variances) + extra**2) / masses
        shares = 0.5 + np.outer(_LEVELS, noise)
        levels = self._quantiles(clusters, masses, shares)
        levels[0, shares[0] <= 0] = 0.0
        return _Medians(levels, noise, masses)

    def _relative_error(self, parts: Array, clusters: Array, medians: _Medians) -> float:
        """The standard error as a share of the estimate, of which each row gives `parts`."""
        middle, shares = medians.at(0), np.bincount(clusters, parts)
        quarter = (medians.at(2) - medians.at(-2)) / 4  # a median's error, if its share is noisiest
        width = np.minimum(medians.noise, 0.25)
        slopes = np.divide(quarter, width, where=width > 0, out=np.zeros(len(width)))
        # A row's share of edges below the median, less a half.
        tilt = np.sign(middle[clusters, None] - self.distances).mean(axis=1) / 2
        influence = parts / self.weights - (shares * slopes / medians.masses)[clusters] * tilt
        # Tied or clumped lengths make a median jump, and exp(delta) rises faster than it falls.
        reach = [np.abs(np.expm1(np.minimum(medians.at(z) - middle, 50)) / z) for z in _JUMPS]
        jumps = shares * np.sqrt(np.maximum(np.max(reach, axis=0) ** 2 - quarter**2, 0))
        variance = self.variances @ influence**2 + jumps @ jumps
        # A sample that misses heavy rows understates both the sum and its variance. As in Wilson's
        # interval for a count, the error allows for them: `step` is what a typical one would add.
        own = np.sqrt(self.variances) * parts / self.weights
        step = (own @ own**2) / (own @ own) if own.any() else 0.0
        return float(step + np.sqrt(variance + step**2))

    def _quantiles(self, clusters: Array, masses: Array, shares: Floats) -> Floats:
        """The edge lengths below which lie the given (levels, clusters) shares of the weight."""
        k = self.distances.shape[1]
        order = np.argsort(compact(clusters)[self.owners], kind="stable")
        through = self.weights[self.owners[order]].cumsum() / k
        ends = k * np.bincount(clusters).cumsum()
        starts = np.append(0, ends[:-1])
        targets = through[ends - 1] - (1 - shares) * masses
        # A target between two edges takes their mean, as the usual median does.
        sides = (np.searchsorted(through, targets + nudge / k) for nudge in (-0.01, 0.01))
        low, high = (self.ascending[order[side.clip(starts, ends - 1)]] for side in sides)
        middle: Floats = (low + high) / 2
        return middle

    def _effective_rows(self, exponents: Floats, crossing: Array) -> float:
        """The chance-drawn rows with a crossing edge, discounted for how uneven penalties are.

        All edges judge the unevenness: the few that cross would seldom show the rare heavy ones.
        """
        drawn = self.variances > 0
        if not (seen := self.weights[drawn & crossing.any(axis=1)]).size:
            return 0.0
        weights, penalties = self.weights[drawn], exponents[drawn]
        penalties = np.exp(penalties - penalties.max()).mean(axis=1)
        evenness = (weights @ penalties) ** 2 / (weights.sum() * (weights @ penalties**2))
        return float(evenness * seen.sum() ** 2 / (seen @ seen))
