"""Chooses the rows whose neighbours are searched when NNI is estimated, in one pass.

Each row is drawn with a known chance, which is higher in a small cluster and near a boundary. For
a candidate whose boundaries look empty the pass also keeps every row that could have a crossing
edge. If those are few, searching them finds all its crossing edges, or proves that it has none.

Such a candidate is called separated, and a row is unsafe if its reach exceeds its margin (see
`margins.py`). A candidate is thin if a uniform sample would hold few rows at its boundaries.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, compact
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.core.sample import sample_rows, stream
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.indices.builtin.nni.margins import Margins, Reach

_MAX_CENTERS = 256  # margins cost a distance to each
_UNSAFE_ROWS = 4096, 16384  # the least and most that one candidate may have searched
_VALUES = 400_000  # of the sampled rows that go to every worker to bound reaches
_PROBES = 2048  # sampled rows that shape the design
_ROWS_PER_PROBE = 4096  # in huge data more are used, to rule out hopeless proofs before the pass
_ENOUGH = 400  # rows at a boundary in a uniform sample, past which it needs no help
_MOST_BOOST = 16  # limits a chance, so that most rows are passed over without their margins
_REFINED = 0.1  # the most of a block whose reach is searched for


class Chosen(NamedTuple):
    """Rows, with the last axis of each array running over them."""

    columns: Floats  # X transposed
    rows: Array
    labels: Array
    chance: Floats  # of being drawn
    drawn: Array
    excess: Floats  # (separated candidates, rows): reach less margin

    def subset(self, kept: Array) -> "Chosen":
        positions = np.flatnonzero(kept)
        return Chosen(*(field[..., positions] for field in self))


class Kept(NamedTuple):
    """The rows kept so far and, for each separated candidate, what is known of the others."""

    chosen: Chosen
    floor: Floats  # no row that was left out has a greater excess
    clearance: Floats  # the least margin of any row


class RowChoice:
    """How about `size` rows are chosen, worked out from a uniform sample."""

    def __init__(self, scoring: Scoring, sample: Block, size: int) -> None:
        n, d, k = scoring.data.n_rows, scoring.data.n_columns, scoring.settings.n_neighbors
        self.seed, self.n_candidates = scoring.settings.random_state, len(scoring.counts)
        assert sample.labels is not None
        finest = sample.labels[np.argmax(scoring.counts)]
        spread = sample.X[_from_each_cluster(finest, max(_VALUES // d, 1024) + k)]
        self.reach = Reach(spread, k)
        self.most_unsafe = int(np.clip(n // (32 * max(d, 8)), *_UNSAFE_ROWS))

        centers = scoring.centers
        usable = np.flatnonzero([1 < c <= _MAX_CENTERS for c in scoring.counts])
        n_probes = max(min(_PROBES, size + 256), n // _ROWS_PER_PROBE)
        probes = sample.subset(sample_rows(len(sample.X), n_probes, stream(0, "nni probes")))
        assert probes.labels is not None
        margins = Margins(centers, usable).of(probes.X, probes.labels)
        reach = self.reach.tight(probes.X)
        # The typical k-th distance among all rows. It steers effort, and cannot bias the estimate.
        spaced = reach[reach > 0] if reach.any() else np.ones(1)
        self.width = float(np.median(spaced)) * (len(spread) / n) ** (1 / d)
        self.power = min(max(d // 2, 1), 4)

        unsafe = (reach - margins >= margins.min(axis=1, keepdims=True)).sum(axis=1)
        self.separated = Margins(
            centers, usable[unsafe <= 2 + 2 * self.most_unsafe * len(reach) / n]
        )
        thin = (margins < self.width).mean(axis=1) * size < _ENOUGH
        self.thin = Margins(centers, usable[thin])
        # Half of the rows are drawn evenly, and half for their nearness to the thin boundaries.
        self.base = size / n / (2 if thin.any() else 1)
        self.boost = self.base / (thin.sum() * (self._nearness(margins[thin]).mean(axis=1) + 1e-6))
        self.cap = max(_MOST_BOOST * size / n, 1 / _MOST_BOOST)
        rates = [size / (4 * len(sizes) * sizes) for sizes in scoring.sizes]
        self.rates = {j: rate for j, rate in enumerate(rates) if rate.max() > self.base}

    def choosing(self) -> Pass:
        """The pass whose total is the Kept rows."""
        return Pass(_choose, partial(_merge, self.most_unsafe), (self,))

    def rows_to_search(self, found: Kept) -> tuple[Chosen, Array]:
        """The rows to search, and the candidates all of whose crossing edges start from them."""
        chosen, proven = found.chosen, found.floor < found.clearance
        certain = (chosen.excess >= found.clearance[:, None])[proven].any(axis=0)
        complete = np.zeros(self.n_candidates, bool)
        complete[self.separated.which[proven]] = True
        chosen = chosen._replace(chance=np.where(certain, 1.0, chosen.chance))
        return chosen.subset(chosen.drawn | certain), complete

    def _nearness(self, margins: Floats) -> Floats:
        """Falls slowly in few columns, where sparse rows have edges far longer than `width`."""
        nearness: Floats = (1 + np.abs(margins) / self.width) ** -self.power
        return nearness

    def chances(self, block: Block) -> tuple[Floats, Array]:
        """Each row's chance, in full only for the rows that are drawn, and which those are."""
        assert block.labels is not None
        chance = np.zeros(len(block.X))
        for j, rate in self.rates.items():
            np.maximum(chance, rate.take(block.labels[j]), out=chance)
        uniform = stream(self.seed, "nni draws", block.start).random(len(chance))
        eligible = np.flatnonzero((uniform < chance) | (uniform < self.cap))
        boost = self.boost @ self._nearness(
            self.thin.of(block.X[eligible], block.labels[:, eligible])
        )
        chance[eligible] = np.maximum(chance[eligible], np.minimum(self.base + boost, self.cap))
        return np.minimum(chance, 1.0, out=chance), uniform < chance


def _choose(block: Block, design: RowChoice) -> Kept:
    assert block.labels is not None
    chance, drawn = design.chances(block)
    least, clearance = design.separated.least(block.X, block.labels)
    kept, reach = drawn, np.zeros(len(least))
    if len(clearance):
        reach = design.reach.quick(block.X)
        # A row whose reach falls short of all its margins has no crossing edge.
        unsafe = np.flatnonzero(reach > least)
        worst = reach[unsafe] - least[unsafe]
        doubtful = unsafe[worst > _cutoff(worst, int(_REFINED * len(reach)))]
        reach[doubtful] = design.reach.tight(block.X[doubtful])
        kept = drawn | (reach > least)
    rows = np.flatnonzero(kept)
    X, labels = block.X[rows], block.labels[:, rows]
    excess = reach[rows] - design.separated.of(X, labels)
    chosen = Chosen(X.T, block.start + rows, compact(labels), chance[rows], drawn[rows], excess)
    return _trimmed(Kept(chosen, np.zeros(len(clearance)), clearance), design.most_unsafe)


def _from_each_cluster(labels: Array, count: int) -> Array:
    """The positions of `count` rows, taken from the clusters in turn."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")[:count]]


def _merge(limit: int, a: Kept, b: Kept) -> Kept:
    chosen = Chosen(*(np.concatenate(pair, -1) for pair in zip(a.chosen, b.chosen, strict=True)))
    floor, clearance = np.maximum(a.floor, b.floor), np.minimum(a.clearance, b.clearance)
    return _trimmed(Kept(chosen, floor, clearance), limit)


def _trimmed(found: Kept, limit: int) -> Kept:
    """Keep the rows drawn, and the `limit` of greatest excess for each provable candidate."""
    chosen = found.chosen
    floor = np.maximum(found.floor, [_cutoff(excess, limit) for excess in chosen.excess])
    unsafe = (chosen.excess > floor[:, None])[floor < found.clearance].any(axis=0)
    return Kept(chosen.subset(chosen.drawn | unsafe), floor, found.clearance)


def _cutoff(values: Floats, count: int) -> float:
    """The least number, from zero up, that at most `count` of the values exceed."""
    positive = values[values > 0]
    return float(np.partition(positive, -count - 1)[-count - 1]) if len(positive) > count else 0.0
