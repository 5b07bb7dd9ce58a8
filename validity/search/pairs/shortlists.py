"""One pass that keeps the rows most likely to be in a closest foreign or a farthest own pair.

Each labelling gets up to three shortlists:

    boundary   the rows of least margin, if planes separate its clusters
    contact    the rows around a place where two clusters come close, which serves any boundary
    outer      the rows farthest from their centroids
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.dataset import Block, Pass
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.scoring import Scoring
from prefect_kscout.validity.search.pairs.centers import own_distances
from prefect_kscout.validity.search.pairs.first_guess import Guess
from prefect_kscout.validity.search.pairs.margins import Bisectors, can_tabulate
from prefect_kscout.validity.search.pairs.tiles import Columns

_PLANE_ROWS = 4096  # of the sample, from which the planes are placed
_STRIP_ROWS = 4096
_LEAST_PER_BLOCK = 16


class Shortlist(NamedTuple):
    """The rows of least score."""

    scores: Floats
    X: Floats
    labels: Array
    limit: float  # no row that was left out scores less

    def least_sum(self) -> float:
        """Return a lower bound on the summed scores of two rows that are not both listed."""
        return self.limit + min(self.limit, float(self.scores.min(initial=np.inf)))


class Shortlists(NamedTuple):
    """Each kind of shortlist, by the labelling's position."""

    boundary: dict[int, Shortlist]  # scored by margin
    contact: dict[int, Shortlist]  # by squared distance to the place
    outer: dict[int, Shortlist]  # by distance to the centroid, negated


class _Criteria(NamedTuple):
    planes: Bisectors | None
    separable: list[int]  # the labellings that `planes` serves
    contacts: dict[int, Floats]
    centroids: dict[int, Floats]


def shortlisting(scoring: Scoring, guess: Guess, stride: int, thorough: bool) -> Pass:
    """Return the pass whose total is Shortlists, of one row in every `stride`.

    A guess that cannot be improved (a `near` of zero, a `far` of infinity) gets no list.
    `thorough` lists are longer.
    """
    closer = np.flatnonzero(guess.near > 0).tolist()
    shifts = _shifts(scoring, closer, guess.near) if closer and can_tabulate(scoring.counts) else {}
    centers = scoring.centers
    criteria = _Criteria(
        Bisectors.between([centers[j] for j in shifts], list(shifts.values())) if shifts else None,
        list(shifts),
        {j: guess.contacts[j] for j in closer},
        {j: each for j, each in enumerate(scoring.centroids) if guess.far[j] < np.inf},
    )
    length = _length(scoring, thorough)
    per_block = min(length, max(2 * length // len(scoring.data.values), _LEAST_PER_BLOCK))
    return Pass(_shortlists, partial(_merge, length=length), (criteria, per_block, stride))


def _length(scoring: Scoring, thorough: bool) -> int:
    """Return the rows per list: all lists fit in megabytes, and cost less to search than a pass."""
    fitting = 2**19 // (len(scoring.counts) * scoring.data.n_columns)
    wanted = min(fitting, max(scoring.data.n_rows // 1000, 256) * (4 if thorough else 1))
    return min(scoring.sample_size or int(np.clip(wanted, 64, 2048)), scoring.data.n_rows)


def _shifts(scoring: Scoring, which: list[int], near: Floats) -> dict[int, Floats]:
    """For each labelling that planes roughly separate, return how far to shift each plane.

    A plane moves only as far as gives both sides half of the narrowest gap in the sample.
    Otherwise the rows of a wide cluster would fill the list, and none of its narrow neighbour's.
    """
    assert scoring.sample is not None
    few = scoring.sample.subset(slice(None, None, len(scoring.sample.X) // _PLANE_ROWS + 1))
    assert few.labels is not None
    centers, shifts = scoring.centers, {}
    floors = Bisectors.between([centers[j] for j in which]).floors(few.X, few.labels[which])
    for j, floor in zip(which, floors, strict=True):
        gap = (floor + floor.T).min()
        if gap > -near[j]:
            lacking = np.maximum(gap / 2 - floor, 0.0) if gap < np.inf else np.zeros(floor.shape)
            shifts[j] = lacking - lacking.T
    return shifts


def _shortlists(block: Block, criteria: _Criteria, length: int, stride: int) -> Shortlists:
    block = block.subset(slice(None, None, stride))
    assert block.labels is not None
    kinds = criteria.separable, list(criteria.contacts), list(criteria.centroids)
    # A heap for each list, whose top is the best row that is left out.
    shape = sum(map(len, kinds)), min(length, len(block.X)) + 1
    scores, rows = np.full(shape, np.inf), np.zeros(shape, np.int64)
    for first in range(0, len(block.X), _STRIP_ROWS):
        strip = slice(first, first + _STRIP_ROWS)
        _push(_scores(block.X[strip], block.labels[:, strip], criteria), first, scores, rows)

    def listed(heap: int, labels: Array) -> Shortlist:
        kept = rows[heap, 1:]
        return Shortlist(scores[heap, 1:].copy(), block.X[kept], labels[kept], scores[heap, 0])

    heaps = iter(range(len(scores)))
    return Shortlists(*({j: listed(next(heaps), block.labels[j]) for j in kind} for kind in kinds))


def _scores(X: Floats, labels: Array, criteria: _Criteria) -> Floats:
    """Return (lists, rows), in the order of Shortlists."""
    scores = [np.empty((0, len(X)))]
    if criteria.planes:
        scores.append(criteria.planes.margins(X, labels[criteria.separable]))
    if criteria.contacts:
        scores.append(Columns(X).squares(np.array(list(criteria.contacts.values()))))
    scores += [-own_distances(X, labels[j], each) for j, each in criteria.centroids.items()]
    return ready(np.vstack(scores))


def _merge(left: Shortlists, right: Shortlists, length: int) -> Shortlists:
    kinds = zip(left, right, strict=True)
    return Shortlists(*({j: _best(a[j], b[j], length) for j in a} for a, b in kinds))


def _best(a: Shortlist, b: Shortlist, length: int) -> Shortlist:
    scores, X, labels = (np.concatenate(pair) for pair in zip(a[:3], b[:3], strict=True))
    limit = min(a.limit, b.limit)
    if len(scores) <= length:
        return Shortlist(scores, X, labels, limit)
    order = np.argpartition(scores, length)
    kept = order[:length]
    return Shortlist(scores[kept], X[kept], labels[kept], min(limit, scores[order[length]]))


@kernel
def _push(offered: Floats, first: int, scores: Floats, rows: Array) -> None:
    """Let rows from `first` on replace the greatest score in each heap, a row of `scores`."""
    size = scores.shape[1]
    for heap in range(len(scores)):
        for i in range(offered.shape[1]):
            score = offered[heap, i]
            if score >= scores[heap, 0]:
                continue
            node, child = 0, 1
            while child < size:
                child += child + 1 < size and scores[heap, child + 1] > scores[heap, child]
                if scores[heap, child] <= score:
                    break
                scores[heap, node], rows[heap, node] = scores[heap, child], rows[heap, child]
                node, child = child, 2 * child + 1
            scores[heap, node], rows[heap, node] = score, first + i
