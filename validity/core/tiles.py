"""Rows in tiles of shape (columns, LANES), the layout that vector kernels read."""

from prefect_kscout.validity.core.arrays import Floats, aligned
from prefect_kscout.validity.core.jit import kernel
from prefect_kscout.validity.core.simd import LANES, add_squared_gap, load, splat, store


def tiled(X: Floats) -> Floats:
    """Return X as (tiles, columns, LANES), padded with zeros."""
    whole, rest = divmod(len(X), LANES)
    tiles = aligned((whole + (rest > 0), X.shape[1], LANES))
    tiles[:whole] = X[: whole * LANES].reshape(whole, LANES, X.shape[1]).transpose(0, 2, 1)
    tiles[whole:, :, :rest] = X[whole * LANES :].T
    return tiles


@kernel
def squared_distances(tiles: Floats, points: Floats, out: Floats) -> None:
    """Fill `out`, of shape (points, padded rows), with their squared distances."""
    for t in range(tiles.shape[0]):
        for point in range(points.shape[0]):
            total = splat(0.0)
            for j in range(points.shape[1]):
                row = load(tiles, (t * points.shape[1] + j) * LANES)
                total = add_squared_gap(total, row, splat(points[point, j]))
            store(out, point * out.shape[1] + t * LANES, total)
