"""Tiles of squared distances, and the order of rows in which one tile serves every labelling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned, compact, ready
from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES
from prefect_kscout.validity.core.tiles import squared_distances, tiled

# Points to a tile. An odd number of vectors, so that the rows of a tile use all the cache's sets.
WIDTH = 9 * LANES

# Up to this many columns, direct differences are as quick as a matrix product.
_NARROW = 64
_TILE_VALUES = 2**16
# A product's result below this share of the squared norms has lost too many digits.
_CANCELLED = 1e-3


def padded(n: int) -> int:
    """Return a row length, of at least n values, that is an odd number of vectors."""
    return (-(-n // LANES) | 1) * LANES


class Columns:
    """Points to measure rows against. A tile is a table of (rows, points) squared distances."""

    def __init__(self, points: Floats) -> None:
        self.points = ready(points)
        self._stride = -(-len(points) // LANES) * LANES
        if points.shape[1] <= _NARROW:
            self._packed = tiled(self.points)
        else:
            self._center = points.mean(axis=0)
            centered = np.zeros((self._stride, points.shape[1]))
            np.subtract(points, self._center, out=centered[: len(points)])
            self._norms = np.einsum("ij,ij->i", centered, centered)
            centered *= -2.0
            self._packed = centered.T

    def tiles(self, X: Floats, first: int = 0) -> Iterator[tuple[int, Floats]]:
        """Yield a row number, from `first` on, and the squared distances of the rows from there.

        Each tile overwrites the last. Its columns are padded to whole vectors, and a vector may be
        loaded from any place in it.
        """
        least = 1 if X.shape[1] <= _NARROW else 4  # a product repacks the points for every tile
        height = max(_TILE_VALUES // max(self._stride, X.shape[1]) // LANES, least) * LANES
        memory = aligned((min(len(X), height) + 1, self._stride))
        for start in range(first, len(X), height):
            rows = X[start : start + height]
            tile = memory[: len(rows)]
            if X.shape[1] <= _NARROW:
                squared_distances(self._packed, rows, tile)
            else:
                centered = rows - self._center
                np.matmul(centered, self._packed, out=tile)
                _add_norms(tile, centered, self._norms, rows, self.points)
            yield start, tile

    def squares(self, X: Floats) -> Floats:
        """Return all the squared distances, as (rows, points)."""
        squares = np.empty((len(X), len(self.points)))
        for start, tile in self.tiles(X):
            squares[start : start + len(tile)] = tile[:, : len(self.points)]
        return squares


class Runs(NamedTuple):
    """Rows in runs that all labellings keep together, so that a run is reduced once for all.

    The clusters of all labellings are numbered end to end; such a number is a slot.
    """

    X: Floats
    weights: Floats
    slots: Array  # (rows, labellings), int32
    last: Array  # whether a row ends its run

    @classmethod
    def of(cls, X: Floats, weights: Floats, slots: Array) -> "Runs":
        """Return the runs of the rows in their given order."""
        last = np.append((slots[1:] != slots[:-1]).any(axis=1), True)[: len(X)]
        return cls(ready(X), ready(weights), ready(slots, np.int32), last)

    @classmethod
    def grouped(cls, block: Block, bounds: Array) -> "Runs":
        """Return the runs of the rows sorted by their labels, which are as long as can be."""
        assert block.labels is not None
        order = order_by_labels(block.labels)
        return cls.of(block.X[order], block.mass()[order], block.labels.T[order] + bounds[:-1])

    def part(self, start: int, stop: int) -> "Runs":
        return Runs(*(each[start:stop] for each in self))


def order_by_labels(labels: Array) -> Array:
    """Return the order that sorts rows by their (labellings, rows) labels, the first foremost."""
    return np.lexsort(compact(labels)[::-1])  # NumPy sorts the smallest integer types by radix


@kernel(fast=True)
def _add_norms(tile: Floats, centered: Floats, norms: Floats, X: Floats, points: Floats) -> None:
    """Turn -2 x.y into |x - y|^2, by direct differences where the terms nearly cancel."""
    for i in range(tile.shape[0]):
        own = 0.0
        for k in range(X.shape[1]):
            own += centered[i, k] * centered[i, k]
        doubtful = 0
        for j in range(len(points)):
            tile[i, j] += own + norms[j]
            doubtful += tile[i, j] < _CANCELLED * (own + norms[j])
        for j in range(len(points) if doubtful else 0):
            if tile[i, j] < _CANCELLED * (own + norms[j]):
                total = 0.0
                for k in range(X.shape[1]):
                    total += (X[i, k] - points[j, k]) * (X[i, k] - points[j, k])
                tile[i, j] = total
