"""Rows that belong to no cluster, yet would take centres and leave true clusters to share one."""

import numpy as np

from prefect_kscout.validity.clustering.spectral.graph import Graph
from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.geometry import squared_distances
from prefect_kscout.validity.core.sample import sample_rows, stream

# A cell is a neighbourhood of this share of the rows: the smallest cluster of a usual sweep.
_CELL = 1 / 22


def find_outliers(X: Floats, graph: Graph) -> Array:
    """Return whether each row is isolated or background noise. `graph` is that of X."""
    alone, width = graph.distances[:, :3].max(axis=1), _cell_width(X)
    far = 3 * max(width, np.quantile(alone, 0.9))
    # The tail of a Gaussian may reach `far`, but not twice that.
    strays = (alone > far) & (alone.max() > 2 * far)
    sparse = alone > max(5 * np.median(alone), width)
    # The tail of a Gaussian is sparse too, but only just.
    noise = sparse & ~strays
    is_noise = _is_background(X, noise) and np.median(alone[noise]) > 9 * np.median(alone)
    found: Array = strays | (sparse & is_noise)
    if found.any():  # a sparse cluster keeps to itself, where noise is linked to denser rows
        part_of = graph.components()
        found &= np.bincount(part_of, alone <= np.median(alone))[part_of] > 0
    return found


def _cell_width(X: Floats) -> float:
    """The usual radius of a cell."""
    some = X[sample_rows(len(X), 1024, stream(0, "cell width"))]
    squared = squared_distances(some[:: len(some) // 128 + 1], some)
    rank = min(max(int(_CELL * len(some)), 3), len(some) - 1)
    width = float(np.sqrt(np.median(np.partition(squared, rank, axis=1)[:, rank])))
    # Cells along a line are far narrower than as many in a plane.
    return width / _CELL**0.5 if X.shape[1] == 1 else width


def _is_background(X: Floats, group: Array) -> bool:
    """Whether a group is a minority that lies all around the rest, and is not a shell."""
    if not 0.02 < group.mean() < 0.25:
        return False
    middle = X[group].mean(axis=0)
    inner, usual, outer = np.quantile(np.linalg.norm(X[group] - middle, axis=1), [0.1, 0.5, 0.9])
    rest = np.median(np.linalg.norm(X[~group] - middle, axis=1))
    return bool(inner < 0.8 * outer and rest < usual)
