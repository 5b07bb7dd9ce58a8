"""The closest pair of different clusters and the farthest pair of one, by looking at every pair."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.pairs.tiles import WIDTH, Columns, Runs


class Extremes(NamedTuple):
    """Squared distances, one for each labelling, which a scan improves in place."""

    near: Floats  # the least between rows of different clusters
    far: Floats  # the greatest between rows of one cluster

    @classmethod
    def unknown(cls, n_labellings: int) -> "Extremes":
        return cls(np.full(n_labellings, np.inf), np.zeros(n_labellings))

    @classmethod
    def best_of(cls, found: Sequence["Extremes"]) -> "Extremes":
        near, far = zip(*found, strict=True)
        return cls(np.min(near, axis=0), np.max(far, axis=0))

    def update(self, tile: Floats, rows: Runs, columns: Runs) -> None:
        """Take in a tile of squared distances from `rows` to `columns`."""
        _update(self, tile, rows.slots, rows.last, columns.slots, columns.last)


def scan(rows: Runs, extremes: Extremes, task: int = 0, tasks: int = 1) -> Extremes:
    """Improve and return `extremes`, by one task's share of all pairs of the rows."""
    for start in range(task * WIDTH, len(rows.X), tasks * WIDTH):
        strip = rows.part(start, start + WIDTH)
        for first, tile in Columns(strip.X).tiles(rows.X, start):
            extremes.update(tile, rows.part(first, first + len(tile)), strip)
    return extremes


@kernel
def _update(
    extremes: Extremes, tile: Floats, slots: Array, last: Array, col_slots: Array, col_last: Array
) -> None:
    """Reduce each run of rows by run of columns to its least and most, then read their labels."""
    near, far = extremes
    width = len(col_last)
    least, most = np.empty(width), np.empty(width)
    for j in range(width):
        least[j], most[j] = np.inf, 0.0
    # Only a distance below `below` or above `above` can improve on any labelling's extremes.
    below, above, pending = np.inf, 0.0, False
    for i in range(tile.shape[0]):
        hits = 0
        for j in range(width):
            hits += (tile[i, j] < below) | (tile[i, j] > above)
        if hits:
            pending = True
            for j in range(width):
                least[j] = tile[i, j] if tile[i, j] < least[j] else least[j]
                most[j] = tile[i, j] if tile[i, j] > most[j] else most[j]
        if not (pending and (last[i] or i == tile.shape[0] - 1)):
            continue
        low, high, pending = np.inf, 0.0, False
        for j in range(width):
            low, high = min(low, least[j]), max(high, most[j])
            least[j], most[j] = np.inf, 0.0
            if col_last[j] or j == width - 1:
                if low < below or high > above:
                    for k in range(len(near)):
                        same = slots[i, k] == col_slots[j, k]
                        far[k] = max(far[k], high if same else 0.0)
                        near[k] = min(near[k], np.inf if same else low)
                low, high = np.inf, 0.0
        below, above = 0.0, np.inf
        for k in range(len(near)):
            below, above = max(below, near[k]), min(above, far[k])
