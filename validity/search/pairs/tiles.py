"""Tiles of squared distances, and the order of rows in which one tile serves every labelling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats, aligned, ready
from prefect_kscout.validity.core.dataset import Block
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES
from prefect_kscout.validity.core.tiles import squared_distances, tiled

WIDTH = 512

# Up to this many features, direct differences are as quick as a matrix product.
_NARROW = 32
_TILE_VALUES = 2**17
# A product's result below this share of the squared norms has lost too many digits.
_CANCELLED = 1e-3


class Columns:
    """Points that stand along the columns of tiles."""

    def __init__(self, points: Floats) -> None:
        self.points = ready(points)
        if points.shape[1] <= _NARROW:
            self._packed = tiled(self.points)
            self._stride = self._packed.shape[0] * self._packed.shape[2]
        else:
            self._center = points.mean(axis=0)
            centered = points - self._center
            self._norms = np.einsum("ij,ij->i", centered, centered)
            self._packed = -2.0 * centered.T
            self._stride = len(points)
        self.height = max(1, _TILE_VALUES // self._stride)

    def tiles(self, X: Floats, first: int = 0) -> Iterator[tuple[int, Floats]]:
        """Yield a row number, from `first` on, and the squared distances of the rows from there.

        Each tile overwrites the last. Any columns past the last point are padding, and a vector
        may be loaded from any place in it.
        """
        memory = aligned((min(len(X), self.height) + LANES // self._stride + 1, self._stride))
        for start in range(first, len(X), self.height):
            rows = X[start : start + self.height]
            tile = memory[: len(rows)]
            if X.shape[1] <= _NARROW:
                squared_distances(self._packed, rows, tile)
            else:
                centered = rows - self._center
                np.matmul(centered, self._packed, out=tile)
                _add_norms(tile, centered, self._norms, rows, self.points)
            yield start, tile

    def squares(self, X: Floats) -> Floats:
        """All the squared distances, as (rows, points)."""
        squares = np.empty((len(X), len(self.points)))
        for start, tile in self.tiles(X):
            squares[start : start + len(tile)] = tile[:, : len(self.points)]
        return squares


class Runs(NamedTuple):
    """Rows in runs that all labellings keep together, so that a run is booked only once.

    The clusters of all labellings are numbered end to end; such a number is a slot.
    """

    X: Floats
    weights: Floats
    slots: Array  # (rows, labellings), int32
    last: Array  # whether a row ends its run

    @classmethod
    def of(cls, X: Floats, weights: Floats, slots: Array) -> "Runs":
        """Take rows in the order in which they come."""
        last = np.append((slots[1:] != slots[:-1]).any(axis=1), True)[: len(X)]
        return cls(ready(X), ready(weights), ready(slots, np.int32), last)

    @classmethod
    def grouped(cls, block: Block, bounds: Array) -> "Runs":
        """Sort rows by their labels, which makes runs as long as they can be."""
        assert block.labels is not None
        # NumPy sorts the smallest integer types by radix.
        order = np.lexsort(block.labels[::-1].astype(np.min_scalar_type(np.diff(bounds).max())))
        return cls.of(block.X[order], block.mass()[order], block.labels.T[order] + bounds[:-1])

    def part(self, start: int, stop: int) -> "Runs":
        return Runs(*(each[start:stop] for each in self))


@kernel(fast=True)
def _add_norms(tile: Floats, centered: Floats, norms: Floats, X: Floats, points: Floats) -> None:
    """Turn -2 x.y into |x - y|^2, by direct differences where the terms nearly cancel."""
    for i in range(tile.shape[0]):
        own = 0.0
        for k in range(X.shape[1]):
            own += centered[i, k] * centered[i, k]
        doubtful = 0
        for j in range(tile.shape[1]):
            tile[i, j] += own + norms[j]
            doubtful += tile[i, j] < _CANCELLED * (own + norms[j])
        for j in range(tile.shape[1] if doubtful else 0):
            if tile[i, j] < _CANCELLED * (own + norms[j]):
                total = 0.0
                for k in range(X.shape[1]):
                    total += (X[i, k] - points[j, k]) * (X[i, k] - points[j, k])
                tile[i, j] = total
