"""The closest pair of different clusters and the farthest pair of one, by looking at every pair."""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.search.pairs.tiles import WIDTH, Columns, Runs


def scan(rows: Runs, others: Runs | None, near: Floats, far: Floats) -> None:
    """Lower `near` and raise `far`, each labelling's squared records, in place.

    The pairs are those of a row and one of `others`, or without others, those among the rows.
    """
    across = rows if others is None else others
    for start in range(0, len(across.X), WIDTH):
        strip = across.part(start, start + WIDTH)
        least, most = np.full(len(strip.X), np.inf), np.zeros(len(strip.X))
        for first, tile in Columns(strip.X).tiles(rows.X, start if others is None else 0):
            _records(tile, first, rows.slots, rows.last, strip.slots, least, most, near, far)


@kernel
def _records(
    tile: Floats,
    first: int,
    slots: Array,
    last: Array,
    column_slots: Array,
    least: Floats,
    most: Floats,
    near: Floats,
    far: Floats,
) -> None:
    """Reduce each run of rows to its least and most per column; read labels only for a record."""
    below, above, pending = np.inf, 0.0, False
    for i in range(tile.shape[0]):
        hits = 0
        for j in range(len(least)):
            hits += (tile[i, j] < below) | (tile[i, j] > above)
        if hits:
            pending = True
            for j in range(len(least)):
                least[j] = tile[i, j] if tile[i, j] < least[j] else least[j]
                most[j] = tile[i, j] if tile[i, j] > most[j] else most[j]
        if not (pending and (last[first + i] or i == tile.shape[0] - 1)):
            continue
        own, pending = slots[first + i], False
        for j in range(len(least)):
            if least[j] < below or most[j] > above:
                for k in range(len(near)):
                    if own[k] == column_slots[j, k]:
                        far[k] = max(far[k], most[j])
                    else:
                        near[k] = min(near[k], least[j])
            least[j], most[j] = np.inf, 0.0
        below, above = 0.0, np.inf
        for k in range(len(near)):
            below, above = max(below, near[k]), min(above, far[k])
