"""Estimated sums of distances, from two independent samples that leave out no cluster.

A row is drawn with a known chance, and then stands for its weight over that chance. Query rows are
measured against reference rows. The references fall into folds, whose disagreement shows what
sampling them costs.
"""

from collections.abc import Generator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.cluster_sums import Spread, cluster_bounds
from prefect_kscout.validity.core.dataset import Block, Pass, add, join, tree_reduce
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.search.pairs.budget import check_exact
from prefect_kscout.validity.search.pairs.sums import Finish, distance_sums, strips
from prefect_kscout.validity.search.pairs.tiles import Runs

ROWS = 4096
ROWS_PER_CLUSTER = 32
FOLDS = 8
_TASKS = 8
_ALL = np.ones(FOLDS + 1)
_HALF = np.append(np.arange(FOLDS) % 2 * 2.0, 1.0)


class _Lottery(NamedTuple):
    """Chances grow with weight, in small clusters, and for outliers, which sway mean distances."""

    rates: list[Floats]  # per unit of weight, for each cluster of each candidate
    finest: int
    centroids: Floats  # the finest candidate's
    usual: Floats  # distances from them up to which a row is no outlier

    def pull(self, block: Block) -> Floats:
        assert block.labels is not None
        labels = block.labels[self.finest]
        offsets = block.X - self.centroids.take(labels, axis=0)
        distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        pull: Floats = block.mass() * np.maximum(distances / self.usual[labels], 1.0)
        return pull

    def chances(self, block: Block) -> Floats:
        assert block.labels is not None
        rates = (each[labels] for each, labels in zip(self.rates, block.labels, strict=True))
        chances: Floats = np.minimum(reduce(np.maximum, rates) * self.pull(block), 1.0)
        return chances


class Queries(NamedTuple):
    """Some query rows, with their sums of distances to the references."""

    slots: Array  # (labellings, rows)
    weights: Floats
    chances: Floats
    sums: Floats  # (folds + 1, slots, rows); the last fold holds the rows drawn for certain
    tallies: Floats  # (folds + 1, slots): the weight that the references stand for

    def means(self, counted: Array = _ALL) -> Floats:
        """Mean distances to each cluster, as (slots, rows), with each fold `counted` so often."""
        tally = counted @ self.tallies
        means: Floats = np.tensordot(counted, self.sums, 1) / np.where(tally, tally, 1.0)[:, None]
        means[tally == 0] = np.inf
        return means

    def halves(self) -> tuple[Floats, Floats]:
        """The means by two independent halves of the references."""
        return self.means(_HALF), self.means(2 - _HALF)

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
    scoring: Scoring, spreads: list[Spread], finish: Finish, *args: Any
) -> Generator[Any, Any, Any]:
    """Draw the samples in one pass, and add up `finish(queries, *args)` over the query rows."""
    size = scoring.sample_size or ROWS
    floor = max(int(np.minimum(sizes, ROWS_PER_CLUSTER).sum()) for sizes in scoring.sizes)
    what = f"sum over a sample (at least {ROWS_PER_CLUSTER} rows from each cluster)"
    check_exact(what, max(size, floor), scoring.data.n_columns, quadratic=True)
    rates = [np.maximum(size / mass.sum(), ROWS_PER_CLUSTER / mass) for mass in scoring.masses]
    j = int(np.argmax(scoring.counts))
    usual = 1.5 * spreads[j].total / scoring.masses[j]
    lottery = _Lottery(rates, j, scoring.centroids[j], np.where(usual > 0, usual, np.inf))
    draw = Pass(_draw, _merge_draws, (lottery, scoring.settings.random_state))
    ((queries, references),) = yield (scoring.shared.setdefault("draws", draw),)
    bounds = cluster_bounds(scoring.counts)
    shared = constant((_folds(references, lottery, bounds), lottery, bounds, finish, args))
    rows = np.array_split(np.arange(len(queries.X)), min(_TASKS, len(queries.X) // 1024 + 1))
    parts = [delayed(_finish)(constant(queries.subset(each)), shared) for each in rows]
    return tree_reduce(add, parts).compute()


def _draw(block: Block, lottery: _Lottery, seed: int) -> list[Block]:
    drawn = []
    ceiling = max(each.max() for each in lottery.rates) * lottery.pull(block)
    for luck in np.random.default_rng([seed, 2, block.start]).random((2, len(block.X))):
        # Most rows would not be drawn even from the smallest cluster.
        rows = np.flatnonzero(luck < ceiling)
        hopeful = block.subset(rows)
        drawn.append(hopeful.subset(luck[rows] < lottery.chances(hopeful)))
    return drawn


def _merge_draws(left: list[Block], right: list[Block]) -> list[Block]:
    return [join(*pair) for pair in zip(left, right, strict=True)]


def _folds(references: Block, lottery: _Lottery, bounds: Array) -> list[Runs]:
    chances = lottery.chances(references)
    inflated = references._replace(weights=references.mass() / chances)
    fold = np.random.default_rng(0).integers(FOLDS, size=len(chances))
    fold[chances == 1] = FOLDS
    return [Runs.grouped(inflated.subset(fold == each), bounds) for each in range(FOLDS + 1)]


def _finish(block: Block, shared: Any) -> Any:
    folds, lottery, bounds, finish, args = shared
    n_slots = int(bounds[-1])
    tallies: Array = np.stack(
        [np.bincount(f.slots.ravel(), f.weights.repeat(len(bounds) - 1), n_slots) for f in folds]
    )

    def measured(rows: Block) -> Queries:
        sums = np.stack([distance_sums(fold, rows.X, n_slots) for fold in folds])
        slots = rows.labels + bounds[:-1, None]
        return Queries(slots, rows.mass(), lottery.chances(rows), sums, tallies)

    parts = (block.subset(slice(*strip)) for strip in strips(len(block.X), n_slots))
    return reduce(add, (finish(measured(rows), *args) for rows in parts))
