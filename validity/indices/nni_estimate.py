"""NNI from the exact neighbours of sampled rows: an estimate where it can be trusted, else a bound.

Each row counts for the inverse of its chance of being drawn. The standard error comes from each
row's influence on the sum, both through its own crossing edges and through its cluster's median.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, compact, ready
from prefect_kscout.validity.core.sample import sample_rows
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.base import Plan, Score, Status
from prefect_kscout.validity.indices.nni_sampling import Design
from prefect_kscout.validity.search.neighbors.cost import query_seconds
from prefect_kscout.validity.search.neighbors.stream import searching

_LEAST_ROWS = 20  # effective rows with a crossing edge, below which errors are far from normal
_MOST_ERROR = 0.25  # relative, likewise
_SURE = 5.0  # standard errors by which a bound lowers each median


def as_score(
    log: float, status: Status = "exact", relative_error: float | None = None, reason: str = ""
) -> Score:
    with np.errstate(over="ignore"):
        value = float(np.exp(log))
    error = value * relative_error if relative_error else relative_error
    return Score(value, status, error, reason, float(log))


def estimated_scores(scoring: Scoring) -> Plan:
    """One pass chooses the rows and one searches for their neighbours."""
    data, k, sample = scoring.data, scoring.settings.n_neighbors, scoring.sample
    rows = sample_rows(data.n_rows, 1024 + k, [scoring.settings.random_state, 3])
    if sample is None or len(sample.X) < len(rows):
        sample = yield data.taking(rows)
    design = Design(scoring, sample, scoring.sample_size or _affordable_rows(scoring))
    chosen, complete = design.settle((yield design.surveying()))
    X = ready(chosen.columns.T)
    distances, crossing = yield searching(X, chosen.rows, chosen.labels, design.reach.tight(X), k)
    edges = _Sampled(distances, chosen.chance)
    scores = []
    for j, (labels, sizes) in enumerate(zip(chosen.labels, scoring.sizes, strict=True)):
        crosses = crossing[..., j // 8] & (128 >> j % 8) > 0
        scores.append(edges.score(labels, sizes, crosses, complete[j] or len(sizes) == 1))
    return scores


def _affordable_rows(scoring: Scoring) -> int:
    """As many rows as can be searched in every block for about the cost of indexing the blocks."""
    data, blocks = scoring.data, len(scoring.data.offsets) - 1
    seconds = max(0.15, 1e-7 * data.n_rows * (1 + data.n_columns / 16))
    each = query_seconds(data.n_rows // blocks, data.n_columns, scoring.settings.n_neighbors)
    return int(np.clip(seconds / (blocks * each), 1024, 8192))


class _Sampled:
    """The sampled rows' edges, which all candidates share."""

    def __init__(self, distances: Floats, chance: Floats) -> None:
        self.distances, self.weights = distances, 1 / chance
        self.spread = (
            1 - chance
        ) / chance**2  # a row's variance for each unit of squared influence
        order = np.argsort(distances, axis=None)
        self.ascending, self.owners = distances.ravel()[order], order // distances.shape[1]

    def score(self, labels: Array, sizes: Array, crossing: Array, complete: bool) -> Score:
        """Score one candidate. It is `complete` if no other row has a crossing edge."""
        if not crossing.any():
            reason = "no sampled edge crosses a boundary, but others may"
            return as_score(-np.inf) if complete else as_score(-np.inf, "lower_bound", None, reason)
        present, clusters, taken = np.unique(labels, return_inverse=True, return_counts=True)
        masses = np.bincount(clusters, self.weights)
        # No share of a cluster's edges has a larger standard error than `noise`. One row is added
        # for those left out, so that a cluster from which none was drawn does not look certain.
        extra = (sizes[present] - taken) / (1 + np.bincount(clusters, self.spread > 0))
        noise = 0.5 * np.sqrt(np.bincount(clusters, self.spread) + extra**2) / masses
        shares = 0.5 + np.outer([0, -2, 2, -_SURE], noise)
        levels = self._quantiles(clusters, masses, shares)
        levels[-1, shares[-1] <= 0] = 0.0
        medians, below, above, surely = levels
        rows, lengths = np.nonzero(crossing)[0], self.distances[crossing]

        def terms(deltas: Floats, weighted: bool = True) -> Floats:
            logs: Floats = deltas[clusters[rows]] - lengths + weighted * np.log(self.weights[rows])
            return logs

        log, low, high = (np.logaddexp.reduce(terms(each)) for each in (medians, below, above))
        parts = np.bincount(rows, np.exp(terms(medians) - log), len(clusters))  # rows' shares
        width = np.minimum(4 * noise, 1.0)
        slopes = np.divide(above - below, width, where=width > 0, out=np.zeros(len(width)))
        exponents = medians[clusters, None] - self.distances
        tilt = np.sign(exponents).mean(axis=1) / 2  # its share of edges below the median, less 1/2
        leverage = np.bincount(clusters, parts) * slopes / masses
        error = np.sqrt(self.spread @ (parts / self.weights - leverage[clusters] * tilt) ** 2)

        # The medians' errors must be small on their own, or a line does not describe exp(delta).
        enough = complete or self._effective_rows(exponents, crossing) >= _LEAST_ROWS
        if enough and max(error, (high - low) / 4) <= _MOST_ERROR:
            return as_score(log, "estimate", float(error))
        seen = np.logaddexp.reduce(terms(surely, weighted=False))
        return as_score(seen, "lower_bound", None, "a few edges carry most of the sum")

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
        drawn = self.spread > 0
        if not (seen := self.weights[drawn & crossing.any(axis=1)]).size:
            return 0.0
        weights, penalties = self.weights[drawn], exponents[drawn]
        penalties = np.exp(penalties - penalties.max()).mean(axis=1)
        evenness = (weights @ penalties) ** 2 / (weights.sum() * (weights @ penalties**2))
        return float(evenness * seen.sum() ** 2 / (seen @ seen))
