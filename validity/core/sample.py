"""The seeded sample on which candidates are sought and the default rule is judged."""

import operator
import zlib
from dataclasses import dataclass

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.dataset import Block, Dataset, Pass, join

# With fewer distinct rows than this in the sample, rare ones may decide which counts are feasible.
_FEW = 4096


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct rows in a canonical order, so that a weight and as many copies look alike."""

    X: Floats
    weights: Floats  # summed over each row's copies
    n_rows: int  # how many rows were drawn, copies included
    complete: bool  # whether it stands for every row


def stream(seed: int, name: str, *parts: int) -> np.random.Generator:
    """Return the random numbers for one purpose, independent of those with any other name.

    `parts`, such as a block's first row, tell the uses of one name apart.
    """
    return np.random.default_rng([zlib.crc32(name.encode()), len(parts), seed, *parts])


def sample_rows(n_rows: int, size: int, rng: np.random.Generator) -> Array:
    """Ascending row numbers, drawn without replacement."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(rng.choice(n_rows, size, replace=False, shuffle=False))


def fitting_rows(n_rows: int, size: int, seed: int) -> Array:
    """Return the rows on which candidates are sought."""
    return sample_rows(n_rows, size, stream(seed, "fitting sample"))


def sample_size(n_columns: int) -> int:
    """Return how many rows of this width a sample has."""
    return int(np.clip(2**19 // n_columns, 10_000, 32_768))


def draw_sample(data: Dataset, seed: int) -> Sample:
    """Return the sample for fitting: every row if they are few, or if few are distinct."""
    size = sample_size(data.n_columns)
    complete = data.n_rows <= size
    if data.weighted and not complete:
        block = _draw_by_weight(data, size, seed)
    else:
        block = data.take(fitting_rows(data.n_rows, size, seed))
    X, weights = _folded(block, data.metric)
    if complete or len(X) >= _FEW:
        return Sample(X, weights, min(data.n_rows, size), complete)
    ((rows, masses, whole),) = data.reduce(Pass(_tally, _merge_tallies, (size, data.metric)))
    if whole:
        return Sample(rows, masses, data.n_rows, True)
    # Rare rows join with the weight that one row has in the sample.
    unseen = np.full(len(rows), weights.sum() / data.n_rows)
    return Sample(*distinct(np.vstack([X, rows]), np.append(weights, unseen)), size, False)


def distinct(X: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The distinct rows in lexicographic order, and the summed weight of each."""
    order = np.argsort(X[:, 0])
    first = X[order, 0]
    if (tied := first[1:] == first[:-1]).any():
        # Only rows that share a first value need the slow sort on every column.
        slots = np.append(tied, False) | np.append(False, tied)
        rows = np.sort(order[slots])
        order[slots] = rows[np.argsort(_sort_keys(X[rows]), kind="stable")]
    X = X[order]
    starts = np.flatnonzero(np.append(True, (X[1:] != X[:-1]).any(axis=1)))
    return ready(X if len(starts) == len(X) else X[starts]), np.add.reduceat(weights[order], starts)


def _sort_keys(X: Floats) -> Array:
    """Each row as bytes that compare as the row does, column by column."""
    bits = (X + 0.0).view(np.int64)  # the sum turns -0.0 into 0.0
    ordered = bits ^ (bits >> 63 | np.iinfo(np.int64).min)
    return ordered.astype(">i8", order="C").view(f"S{8 * X.shape[1]}").ravel()


def _folded(block: Block, metric: str) -> tuple[Floats, Floats]:
    # Multiples of one row are one direction, but scaling them leaves their last bits different.
    X = np.rint(block.X * 2.0**40) / 2.0**40 if metric == "cosine" else block.X
    return distinct(X, block.mass())


def _draw_by_weight(data: Dataset, size: int, seed: int) -> Block:
    """The rows that a uniform draw from the copies would hit, weighted by their hits."""
    ends = np.cumsum(data.reduce(Pass(_total_weight, operator.add))[0])
    total = ends[-1]
    copies = int(total) if total % 1 == 0 and data.n_rows <= total < 2**52 else data.n_rows
    marks = (fitting_rows(copies, size, seed) + 0.5) * (total / copies)
    own = np.split(marks, np.searchsorted(marks, ends[:-1]))
    by_start = dict(zip(data.offsets[:-1], map(np.subtract, own, [0, *ends[:-1]]), strict=True))
    block: Block = data.reduce(Pass(_hit, join, (by_start,)))[0]
    return block


def _total_weight(block: Block) -> list[float]:
    return [block.mass().sum()]


def _hit(block: Block, marks: dict[int, Floats]) -> Block:
    hit = np.searchsorted(np.cumsum(block.mass())[:-1], marks[block.start], "right")
    rows, hits = np.unique(hit, return_counts=True)
    return block.subset(rows)._replace(weights=ready(hits))


def _tally(block: Block, limit: int, metric: str) -> tuple[Floats, Floats, bool]:
    X, weights = _folded(block, metric)
    return _capped(X, weights, len(X) <= limit)


def _merge_tallies(
    a: tuple[Floats, Floats, bool], b: tuple[Floats, Floats, bool]
) -> tuple[Floats, Floats, bool]:
    X, weights = distinct(np.vstack([a[0], b[0]]), np.append(a[1], b[1]))
    return _capped(X, weights, a[2] and b[2] and len(X) <= sample_size(X.shape[1]))


def _capped(X: Floats, weights: Floats, whole: bool) -> tuple[Floats, Floats, bool]:
    kept = np.arange(len(X)) if whole else sample_rows(len(X), _FEW, stream(0, "tally"))
    return X[kept], weights[kept], whole
