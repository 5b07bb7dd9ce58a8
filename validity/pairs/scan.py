"""The closest pair of different clusters and the farthest pair of one, by looking at every pair."""

import numpy as np

from prefect_kscout.validity.arrays import Array, Floats
from prefect_kscout.validity.jit import kernel
from prefect_kscout.validity.pairs.tiles import WIDTH, Columns, Runs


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
    below, above = np.inf, 0.0
    for i in range(tile.shape[0]):
        hits = 0
        for j in range(len(least)):
            least[j] = min(least[j], tile[i, j])
            most[j] = max(most[j], tile[i, j])
            hits += (least[j] < below) | (most[j] > above)
        if not last[first + i] and i < tile.shape[0] - 1:
            continue
        if hits:
            own = slots[first + i]
            for j in range(len(least)):
                if least[j] < below or most[j] > above:
                    for k in range(len(near)):
                        same = own[k] == column_slots[j, k]
                        far[k] = max(far[k], most[j] if same else 0.0)
                        near[k] = min(near[k], np.inf if same else least[j])
            below, above = 0.0, np.inf
            for k in range(len(near)):
                below, above = max(below, near[k]), min(above, far[k])
        for j in range(len(least)):
            least[j], most[j] = np.inf, 0.0
