"""One pass that keeps the rows that could be in a closest foreign or a farthest own pair.

From the outlines, a row's slack bounds its distance to any foreign row from below, and its reach
bounds its distance to any row of its own cluster from above. Rows of least slack and greatest
reach are shortlisted. What was left out has a known limit, which may prove a record final.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.cluster_sums import centroid_gaps, cluster_bounds
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.pairs.outline import Outline
from prefect_kscout.validity.search.pairs.tiles import Columns

# Centres closer than this share of their clusters' extent give a plane that is mostly rounding.
_COINCIDENT = 1e-6


class Shortlist(NamedTuple):
    """Rows with the least scores. A score is a slack, or a reach with a minus sign."""

    scores: Floats
    X: Floats
    labels: Array
    limit: float  # no row that was left out scores less

    @classmethod
    def joined(cls, parts: Sequence["Shortlist"]) -> "Shortlist":
        scores, X, labels, limits = zip(*parts, strict=True)
        return cls(np.hstack(scores), np.vstack(X), np.hstack(labels), min(limits))

    def cut(self, length: int) -> "Shortlist":
        kept, limit = _least(self.scores, length, self.limit)
        return Shortlist(self.scores[kept], self.X[kept], self.labels[kept], limit)


class Sieve(NamedTuple):
    """For each cluster of one candidate, the few planes and balls that could matter."""

    outline: Outline
    near: float  # the records to beat
    far: float
    rivals: Array  # (clusters, some)
    scales: Floats  # turns a difference of squares into the margin toward each rival
    offsets: Floats  # the rival's own least margin
    balls: Array  # (clusters, some): cells, or -1 for the ball about the own centre
    radii: Floats

    @classmethod
    def of(cls, outline: Outline, near: float, far: float) -> "Sieve":
        gaps = centroid_gaps(outline.centers)
        extent = outline.radii[:, -1]
        scales = 0.5 / np.where(gaps > _COINCIDENT * (extent + extent[:, None]), gaps, np.inf)
        margins = outline.floors * scales
        np.fill_diagonal(margins, np.inf)
        rivals = _hopeful(margins + margins.T, near)

        apart = centroid_gaps(outline.cells)
        np.fill_diagonal(apart, 0.0)
        parts = outline.radii[:, :-1]
        spans = np.array([(r[r >= 0, None] + apart[r >= 0]).max(axis=0) + r for r in parts])
        # One ball fits a round cluster better than those of its cells.
        whole = 2 * extent <= spans.max(axis=1)
        spans = np.c_[
            np.where(whole[:, None], -np.inf, spans), np.where(whole, 2 * extent, -np.inf)
        ]
        balls = _hopeful(-spans, -far)

        rows = np.arange(len(gaps))[:, None]
        planes = rivals, scales[rows, rivals], margins.T[rows, rivals]
        radii = np.where(spans[rows, balls] > far, outline.radii[rows, balls], -np.inf)
        return cls(outline, near, far, *planes, np.where(balls < len(apart), balls, -1), radii)


def sifting(sieves: Sequence[Sieve], length: int, n_blocks: int) -> Pass:
    """The pass that shortlists at most `length` rows, of which a block may give twice its share."""
    share = min(length, max(2 * length // n_blocks, 64))
    return Pass(sift, partial(merge_lists, length=length), (dict(enumerate(sieves)), share))


def sift(block: Block, sieves: dict[int, Sieve], length: int) -> list[Shortlist]:
    """For each candidate in `sieves`, the near and then the far Shortlist of at most `length`."""
    assert block.labels is not None
    labels, each = ready(block.labels[list(sieves)], np.int32), list(sieves.values())
    bounds = cluster_bounds([len(sieve.rivals) for sieve in each])
    widths = np.array([(sieve.rivals.shape[1], sieve.balls.shape[1]) for sieve in each])
    rivals, scales, offsets, balls, radii = map(_stacked, list(zip(*each, strict=True))[3:])
    # As columns of the tiles, which hold every candidate's centres and then the cells.
    rivals += np.repeat(bounds[:-1], np.diff(bounds))[:, None]
    balls = np.where(balls < 0, np.arange(bounds[-1])[:, None], bounds[-1] + balls)
    tables = rivals.astype(np.uint32), scales, offsets, balls.astype(np.uint32), radii
    cells = each[0].outline.cells
    columns = Columns(np.vstack([*(sieve.outline.centers for sieve in each), cells]))

    limits = np.array([(sieve.near, -sieve.far) for sieve in each]).ravel()
    counts = np.zeros(len(limits), np.int64)
    room = min(len(block.X), 2 * length + columns.height)
    scores, rows = np.empty((len(limits), room)), np.empty((len(limits), room), np.int64)

    def shorten(lists: Array) -> None:
        for k in lists:
            kept, limits[k] = _least(scores[k, : counts[k]], length, limits[k])
            counts[k] = len(kept)
            scores[k, :length], rows[k, :length] = scores[k, kept], rows[k, kept]

    for first, tile in columns.tiles(block.X):
        _sift(tile, first, labels, bounds, widths, *tables, limits, counts, scores, rows)
        shorten(np.flatnonzero(counts > 2 * length))
    shorten(np.flatnonzero(counts > length))
    return [
        Shortlist(
            scores[k, :n].copy(), block.X[rows[k, :n]], labels[k // 2, rows[k, :n]], limits[k]
        )
        for k, n in enumerate(counts)
    ]


def merge_lists(left: list[Shortlist], right: list[Shortlist], length: int) -> list[Shortlist]:
    return [Shortlist.joined(pair).cut(length) for pair in zip(left, right, strict=True)]


def _least(scores: Floats, length: int, limit: float) -> tuple[Array, float]:
    """The positions of the least scores, and the limit once the others are left out."""
    if len(scores) <= length:
        return np.arange(len(scores)), limit
    order = np.argpartition(scores, length)
    return order[:length], min(limit, scores[order[length]])


def _hopeful(scores: Floats, limit: float) -> Array:
    """Each row's columns below `limit`, filled up with the next best: even loops run faster."""
    return np.argsort(scores, axis=1)[:, : (scores < limit).sum(axis=1).max()]


def _stacked(tables: Sequence[Array]) -> Array:
    bounds = cluster_bounds([len(table) for table in tables])
    stack = np.zeros((bounds[-1], max(table.shape[1] for table in tables)), tables[0].dtype)
    for start, table in zip(bounds, tables, strict=False):
        stack[start : start + len(table), : table.shape[1]] = table
    return stack


@kernel
def _sift(
    tile: Floats,
    first: int,
    labels: Array,
    bounds: Array,
    widths: Array,
    rivals: Array,
    scales: Floats,
    offsets: Floats,
    balls: Array,
    radii: Floats,
    limits: Floats,
    counts: Array,
    scores: Floats,
    rows: Array,
) -> None:
    # Unsigned indices need no test for counting from the end, which would double the work.
    one = np.uint64(1)
    for i in range(np.uint64(tile.shape[0])):
        squares, row = tile[i], np.uint64(first) + i
        for candidate in range(np.uint64(labels.shape[0])):
            slot = np.uint64(bounds[candidate] + labels[candidate, row])
            slack, reach = np.inf, 0.0
            for k in range(np.uint64(widths[candidate, 0])):
                gap = (squares[rivals[slot, k]] - squares[slot]) * scales[slot, k] + offsets[
                    slot, k
                ]
                slack = gap if gap < slack else slack
            for k in range(np.uint64(widths[candidate, 1])):
                span = np.sqrt(squares[balls[slot, k]]) + radii[slot, k]
                reach = span if span > reach else reach
            for side, score in ((candidate << one, slack), (candidate << one | one, -reach)):
                if score < limits[side]:
                    scores[side, counts[side]], rows[side, counts[side]] = score, row
                    counts[side] += 1
