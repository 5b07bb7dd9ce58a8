"""Estimated sums of distances, from two independent samples that leave out no cluster.

A row is drawn with a known chance, in proportion to its weight and higher in a small cluster,
and then stands for its weight over that chance. Query rows are measured against reference rows.
The references fall into folds, whose disagreement shows what sampling them costs.
"""

from collections.abc import Generator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.arrays import Array, Floats
from prefect_kscout.validity.dataset import Block, Pass, add, join
from prefect_kscout.validity.indices.base import Scoring
from prefect_kscout.validity.indices.centroids import cluster_bounds
from prefect_kscout.validity.inputs import constant
from prefect_kscout.validity.pairs.budget import check_exact
from prefect_kscout.validity.pairs.sums import Finish, distance_sums, strips
from prefect_kscout.validity.pairs.tiles import Runs

ROWS = 4096
ROWS_PER_CLUSTER = 32
FOLDS = 8
_TASKS = 8


class Queries(NamedTuple):
    """Some query rows, with their sums of distances to the references."""

    slots: Array  # (labellings, rows)
    weights: Floats
    chances: Floats
    sums: Floats  # (folds + 1, slots, rows); the last fold holds the rows drawn for certain
    tallies: Floats  # (folds + 1, slots): the weight that the references stand for

    def means(self, folds: Any = slice(None)) -> Floats:
        """Mean distances to each cluster, as (slots, rows); infinite if it is not in `folds`."""
        tally = self.tallies[folds].sum(axis=0)
        means: Floats = self.sums[folds].sum(axis=0) / np.where(tally > 0, tally, 1.0)[:, None]
        means[tally == 0] = np.inf
        return means

    def halves(self) -> tuple[Floats, Floats]:
        """The means by two independent halves of the references."""
        return self.means([*range(0, FOLDS, 2), FOLDS]), self.means([*range(1, FOLDS, 2), FOLDS])

    def sway(self, slots: Array, means: Floats) -> Floats:
        """How far each random fold moves each row's mean distance to the cluster in `slots`."""
        rows = np.arange(len(self.weights))
        excess = self.sums[:-1, slots, rows] - means[slots, rows] * self.tallies[:-1, slots]
        sway: Floats = excess / self.tallies.sum(axis=0)[slots]
        return sway

    def terms(self, values: Floats, extras: Floats) -> Floats:
        """Five terms whose sums give `mean_and_variance` of `values`, then weighted `extras`."""
        stands_for = self.weights / self.chances
        doubt = stands_for**2 * (1 - self.chances)
        terms = stands_for, stands_for * values, doubt, doubt * values, doubt * values**2
        return np.stack(np.broadcast_arrays(*terms, *(stands_for * extras)))

    def by_cluster(self, terms: Floats) -> Floats:
        """Sum (terms, labellings, rows) by the rows' own clusters, as (terms, slots)."""
        slots, n_slots = self.slots.ravel(), self.tallies.shape[1]
        return np.array([np.bincount(slots, each.ravel(), n_slots) for each in terms])


def mean_and_variance(moments: Floats) -> tuple[Floats, Floats]:
    """A weighted mean of sampled rows, and its variance from the draw of those rows."""
    mass, total, doubt, first, second = moments
    mean = total / mass
    return mean, np.maximum(second - 2 * mean * first + mean**2 * doubt, 0) / mass**2


def fold_variance(sways: Floats) -> Floats:
    """An estimate's variance from the draw of the references, given each fold's sway on it."""
    variance: Floats = FOLDS * sways.var(axis=0, ddof=1)
    return variance


def over_sampled_pairs(
    scoring: Scoring, finish: Finish, *args: Any, also: tuple[Pass, ...] = ()
) -> Generator[Any, Any, tuple[Any, ...]]:
    """Draw the samples in one pass, and add up `finish(queries, *args)` over the query rows.

    Returns that sum, then the totals of the passes that are `also` run.
    """
    size = scoring.sample_size or ROWS
    check_exact("sum over a sample", size, scoring.data.n_columns, quadratic=True)
    rates = [np.maximum(size / mass.sum(), ROWS_PER_CLUSTER / mass) for mass in scoring.masses]
    draw = Pass(_draw, _merge_draws, (rates, scoring.settings.random_state))
    (queries, references), *totals = yield scoring.shared.setdefault("draws", draw), *also
    bounds = cluster_bounds(scoring.counts)
    shared = constant((_folds(references, rates, bounds), rates, bounds, finish, args))
    rows = np.array_split(np.arange(len(queries.X)), min(_TASKS, len(queries.X) // 1024 + 1))
    parts = [delayed(_finish)(constant(queries.subset(each)), shared) for each in rows]
    return delayed(reduce)(add, parts).compute(), *totals


def _chances(block: Block, rates: list[Floats]) -> Floats:
    assert block.labels is not None
    rate = reduce(
        np.maximum, (each[labels] for each, labels in zip(rates, block.labels, strict=True))
    )
    chances: Floats = np.minimum(rate * block.mass(), 1.0)
    return chances


def _draw(block: Block, rates: list[Floats], seed: int) -> list[Block]:
    drawn = []
    ceiling = max(each.max() for each in rates) * block.mass()
    for luck in np.random.default_rng([seed, 2, block.start]).random((2, len(block.X))):
        # Most rows would not be drawn even from the smallest cluster.
        rows = np.flatnonzero(luck < ceiling)
        hopeful = block.subset(rows)
        drawn.append(hopeful.subset(luck[rows] < _chances(hopeful, rates)))
    return drawn


def _merge_draws(left: list[Block], right: list[Block]) -> list[Block]:
    return [join(*pair) for pair in zip(left, right, strict=True)]


def _folds(references: Block, rates: list[Floats], bounds: Array) -> list[Runs]:
    chances = _chances(references, rates)
    inflated = references._replace(weights=references.mass() / chances)
    fold = np.random.default_rng(0).integers(FOLDS, size=len(chances))
    fold[chances == 1] = FOLDS
    return [Runs.grouped(inflated.subset(fold == each), bounds) for each in range(FOLDS + 1)]


def _finish(block: Block, shared: Any) -> Any:
    folds, rates, bounds, finish, args = shared
    n_slots = int(bounds[-1])
    tallies = np.stack(
        [np.bincount(f.slots.ravel(), f.weights.repeat(len(rates)), n_slots) for f in folds]
    )

    def measured(rows: Block) -> Queries:
        sums = np.stack([distance_sums(fold, rows.X, n_slots) for fold in folds])
        slots = rows.labels + bounds[:-1, None]
        return Queries(slots, rows.mass(), _chances(rows, rates), sums, tallies)

    parts = (block.subset(slice(*strip)) for strip in strips(len(block.X), n_slots))
    return reduce(add, (finish(measured(rows), *args) for rows in parts))
