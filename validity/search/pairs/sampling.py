"""Estimated sums of distances, from two independent samples: queries and references.

A row is drawn with a known chance, and then stands for its weight over that chance. Queries are
measured against references, which leave out no cluster. The references fall into folds, whose
disagreement gives the error of sampling them.
"""

from collections.abc import Callable, Generator
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.cluster_sums import cluster_bounds
from prefect_kscout.validity.core.dataset import Block, Pass, add, join
from prefect_kscout.validity.core.execution import run_tasks
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.sample import stream
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.search.pairs.budget import check_exact, is_primary
from prefect_kscout.validity.search.pairs.centers import own_distances
from prefect_kscout.validity.search.pairs.sums import distance_sums, strips
from prefect_kscout.validity.search.pairs.tiles import Runs, order_by_labels

T = TypeVar("T")

FOLDS = 8
MOMENTS = 5
_FEWEST_ROWS, _MOST_ROWS = 1024, 4096
_OUTLYING = 1.5  # times its cluster's mean distance to the centroid, past which a row is favoured
_PAIRS_PER_TASK, _MAX_TASKS = 2**22, 8


class _Rates(NamedTuple):
    """Chances to be drawn, per row or per unit of weight."""

    overall: float
    raised: dict[int, Floats]  # by candidate, each cluster's, if `overall` is too low for any

    def of(self, labels: Array) -> Floats | float:
        """Return each row's greatest rate, given its (candidates, rows) labels."""
        rates = (each[labels[j]] for j, each in self.raised.items())
        return reduce(np.maximum, rates, np.float64(self.overall))


class Chances(NamedTuple):
    """Each row's chance to be drawn: its weight x its clusters' greatest rate x its outlyingness.

    Outliers are favoured because they move mean distances most. No row has less than half of the
    chance that it would have without weights, or a few heavy rows could be the whole sample, and
    the error would not show what the others add.
    """

    per_weight: _Rates
    per_row: _Rates
    finest: int  # the candidate that outlyingness is measured in
    centroids: Floats
    usual: Floats  # distances from those centroids up to which a row is no outlier

    def chances(self, block: Block) -> Floats:
        """Return (rows,) chances."""
        assert block.labels is not None
        labels = block.labels[self.finest]
        chances = own_distances(block.X, labels, self.centroids)
        chances /= self.usual[labels]
        np.maximum(chances, 1.0, out=chances)
        rates = self.per_row.of(block.labels)
        if block.weights is not None:
            rates = np.maximum(rates / 2, self.per_weight.of(block.labels) * block.weights)
        chances *= rates
        return np.minimum(chances, 1.0, out=chances)

    def ignoring_clusters(self) -> "Chances":
        """Return the design in which a small cluster may give no row."""
        per_weight, per_row = (each._replace(raised={}) for each in (self.per_weight, self.per_row))
        return self._replace(per_weight=per_weight, per_row=per_row)


class Queries(NamedTuple):
    """Some query rows, with their sums of distances to the references."""

    slots: Array  # (labellings, rows)
    weights: Floats
    chances: Floats
    sums: Floats  # (folds + 1, slots, rows); the last fold holds the rows drawn for certain
    tallies: Floats  # (folds + 1, slots): the weight that the references stand for

    def fold_effects(self, slots: Array, means: Floats) -> Floats:
        """Return (folds, k, rows): how far each random fold moves the rows' mean distances.

        `means` holds those distances, to the clusters in `slots`; both are (k, rows).
        """
        totals = self.tallies.sum(axis=0)
        return _fold_effects(self.sums, self.tallies, totals, ready(slots, np.int64), ready(means))

    def moments(self, values: Floats, extras: Floats) -> Floats:
        """Return MOMENTS terms whose sums give `mean_and_variance`, then the weighted extras."""
        stands_for = self.weights / self.chances
        noise = stands_for**2 * (1 - self.chances)
        terms = stands_for, stands_for * values, noise, noise * values, noise * values**2
        return np.stack(np.broadcast_arrays(*terms, *(stands_for * extras)))


def mean_and_variance(moments: Floats) -> tuple[Floats, Floats]:
    """Return a weighted mean over queries, and its variance from the draw of those queries."""
    mass, total, noise, first, second = moments
    mean = total / mass
    return mean, np.maximum(second - 2 * mean * first + mean**2 * noise, 0) / mass**2


def fold_variance(effects: Floats) -> Floats:
    """Return an estimate's variance from the draw of the references, given each fold's effect."""
    variance: Floats = FOLDS * effects.var(axis=0, ddof=1)
    return variance


def over_sampled_pairs(
    scoring: Scoring, index: str, finish: Callable[[Queries], T], *, query_every_cluster: bool
) -> Generator[Pass, list[Block], T]:
    """Draw both samples in one pass, and return the sum of `finish` over parts of the queries."""
    of_references = _design(scoring, index)
    of_queries = of_references if query_every_cluster else of_references.ignoring_clusters()
    seed = scoring.settings.random_state
    queries, references = yield Pass(_draw, _merge_draws, (of_queries, of_references, seed))
    bounds = cluster_bounds(scoring.counts)
    folds = _in_folds(references, of_references, bounds, seed)
    tasks = min(len(queries.X) * len(references.X) // _PAIRS_PER_TASK + 1, _MAX_TASKS)
    parts = np.array_split(np.arange(len(queries.X)), min(tasks, len(queries.X)))
    measure = partial(_measure, folds=folds, design=of_queries, bounds=bounds, finish=finish)
    total: T = reduce(add, run_tasks([partial(measure, queries.subset(rows)) for rows in parts]))
    return total


def _design(scoring: Scoring, index: str) -> Chances:
    """Return the chances of the references: some thousand rows, and enough from every cluster."""
    data, sample = scoring.data, scoring.sample
    assert sample is not None and sample.labels is not None
    primary = is_primary(scoring, index)
    size = _MOST_ROWS if primary else int(np.clip(data.n_rows // 64, _FEWEST_ROWS, _MOST_ROWS))
    size, per_cluster = scoring.sample_size or size, 32 if primary else 16
    floor = max(int(np.minimum(sizes, per_cluster).sum()) for sizes in scoring.sizes)
    what = f"sum over a sample (at least {per_cluster} rows from each cluster)"
    check_exact(what, max(size, floor), data.n_columns, quadratic=True)

    per_weight, per_row = (
        _rates(scoring.sizes, amounts, size, per_cluster)
        for amounts in (scoring.masses, scoring.sizes)
    )
    finest = int(np.argmax(scoring.counts))
    labels, centroids = sample.labels[finest], scoring.centroids[finest]
    distances = own_distances(sample.X, labels, centroids)
    # The overall mean counts as one more row, for clusters of which the sample has few or none.
    totals = np.bincount(labels, distances, len(centroids)) + distances.mean()
    usual = _OUTLYING * totals / (np.bincount(labels, minlength=len(centroids)) + 1)
    return Chances(per_weight, per_row, finest, centroids, np.where(usual > 0, usual, np.inf))


def _rates(sizes: list[Array], amounts: list[Array], n_rows: int, per_cluster: int) -> _Rates:
    """Return the rates, per unit of the clusters' `amounts`, that draw about so many rows."""
    overall = max(n_rows, per_cluster) / amounts[0].sum()  # so that no sample comes out empty
    raised = {}
    for j, (size, amount) in enumerate(zip(sizes, amounts, strict=True)):
        # A cluster that would give half of its rows gives all, and then adds no error.
        rates = np.where(size > 2 * per_cluster, per_cluster / amount, np.inf)
        if rates.max() > overall:
            raised[j] = rates
    return _Rates(overall, raised)


def _draw(block: Block, of_queries: Chances, of_references: Chances, seed: int) -> list[Block]:
    random, chances = stream(seed, "pair samples", block.start), of_references.chances(block)
    references = block.subset(np.flatnonzero(random.random(len(chances)) < chances))
    # A query's chance is never the greater, so it need be found for few rows.
    draws = random.random(len(chances))
    rows = np.flatnonzero(draws < chances)
    possible = block.subset(rows)
    return [possible.subset(draws[rows] < of_queries.chances(possible)), references]


def _merge_draws(left: list[Block], right: list[Block]) -> list[Block]:
    return [join(*pair) for pair in zip(left, right, strict=True)]


def _in_folds(references: Block, design: Chances, bounds: Array, seed: int) -> Runs:
    """Return the references with the weights that they stand for, and slots for each fold."""
    assert references.labels is not None
    chances = design.chances(references)
    folds = np.where(chances < 1, stream(seed, "folds").integers(FOLDS, size=len(chances)), FOLDS)
    order = order_by_labels(np.vstack([folds, references.labels]))
    slots = references.labels.T + bounds[:-1] + folds[:, None] * bounds[-1]
    return Runs.of(references.X[order], (references.mass() / chances)[order], slots[order])


def _measure(
    queries: Block, folds: Runs, design: Chances, bounds: Array, finish: Callable[[Queries], T]
) -> T:
    shape = FOLDS + 1, int(bounds[-1])
    n_slots = shape[0] * shape[1]
    weights = folds.weights.repeat(len(bounds) - 1)
    tallies = ready(np.bincount(folds.slots.ravel(), weights, n_slots).reshape(shape))

    def finished(strip: slice) -> T:
        rows = queries.subset(strip)
        sums = distance_sums(folds, rows.X, n_slots).reshape(*shape, -1)
        slots = rows.labels + bounds[:-1, None]
        return finish(Queries(slots, rows.mass(), design.chances(rows), sums, tallies))

    return reduce(add, map(finished, strips(len(queries.X), n_slots)))


@kernel
def _fold_effects(
    sums: Floats, tallies: Floats, totals: Floats, slots: Array, means: Floats
) -> Floats:
    effects = np.empty((FOLDS, slots.shape[0], slots.shape[1]))
    for fold in range(FOLDS):
        for k in range(slots.shape[0]):
            for i in range(slots.shape[1]):
                slot = np.uint64(slots[k, i])
                excess = sums[fold, slot, i] - means[k, i] * tallies[fold, slot]
                effects[fold, k, i] = excess / totals[slot]
    return effects
