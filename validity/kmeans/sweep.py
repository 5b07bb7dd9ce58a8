"""K-means for many counts at once, on rows held in memory.

Neighbouring counts lend each other their solutions: splitting the best clustering into c - 1, or
merging the best into c + 1, escapes the local optima that restarts alone fall into.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import dask
import numpy as np
from dask.delayed import delayed

from prefect_kscout.validity.arrays import Floats
from prefect_kscout.validity.inputs import constant
from prefect_kscout.validity.kmeans.local import TIE, Fit, Points, first_least

_RESTARTS = 2
_POLISHERS = 4
_SEARCH_TOLERANCE = 1e-4
_POLISH_TOLERANCE = 2e-6


def fit_kmeans(
    X: Floats,
    weights: Floats | None,
    counts: Iterable[int],
    seed: int,
    spherical: bool = False,
) -> dict[int, Fit]:
    """Fit every count, none above the number of distinct rows. Larger clusters come first."""
    wanted = sorted(set(counts))
    if not wanted:
        return {}
    rows = constant((X, np.ones(len(X)) if weights is None else weights, spherical))
    searches = [delayed(_search)(rows, wanted, [seed, i]) for i in range(_RESTARTS)]
    shares = [delayed(_polish)(rows, wanted[i::_POLISHERS], *searches) for i in range(_POLISHERS)]
    fits = {c: fit for share in dask.compute(*shares) for c, fit in share.items()}
    return {c: fits[c] for c in wanted}


def _search(
    rows: tuple[Floats, Floats, bool], counts: Sequence[int], seed: list[int]
) -> dict[int, Floats]:
    rng = np.random.default_rng(seed)
    points = _coreset(Points(*rows), max(2048, 48 * counts[-1]), counts[-1], rng)
    path = sorted({c + step for c in counts for step in (-1, 0, 1)} - {0, len(points.X) + 1})
    best: dict[int, Fit] = {}
    tried: dict[tuple[int, int], float] = {}

    def offer(start: Floats) -> None:
        fit, c = points.lloyd(start, _SEARCH_TOLERANCE), len(start)
        if c not in best or fit.inertia < best[c].inertia * TIE:
            best[c] = fit

    def lend(source: int, target: int) -> None:
        fit = best[source]
        # Only a source that has really improved since its last loan is worth another.
        if abs(source - target) == 1 and fit.inertia < 0.99 * tried.get((source, target), np.inf):
            tried[source, target] = fit.inertia
            offer(points.split(fit, target, rng) if target > source else points.merge(fit, target))

    seeds = points.seeds(path[-1], rng)
    for c in path:
        offer(seeds[:c])
    for _ in range(8):
        for lower, higher in pairwise(path):
            lend(lower, higher)
        for higher, lower in pairwise(reversed(path)):
            lend(higher, lower)
    return {c: best[c].centers for c in counts}


def _coreset(points: Points, size: int, count: int, rng: np.random.Generator) -> Points:
    """About `size` reweighted rows with nearly the same inertia for any centres.

    Rows far from a rough clustering, or in a small cluster of it, are the likeliest to be kept.
    """
    if len(points.X) <= 1.5 * size:
        return points
    X, weights = points.X, points.weights
    rough = points.lloyd(points.seeds(count, rng, trials=1), 1.0, max_steps=0)
    gaps = X - rough.centers[rough.labels]
    costs = weights * np.einsum("ij,ij->i", gaps, gaps)
    shares = weights / np.bincount(rough.labels, weights)[rough.labels] / count
    chances = size * (costs / max(costs.sum(), 1e-300) + shares + weights / weights.sum()) / 3
    # A few heavy rows can use up the budget: the floor keeps enough distinct ones for any count.
    chances = np.clip(chances, size / 4 / len(X), 1.0)
    # Evenly spaced draws over rows sorted by cluster vary far less than independent ones.
    order = np.argsort(rough.labels, kind="stable")
    kept = order[np.diff(np.floor(np.cumsum(chances[order]) + rng.random()), prepend=0) > 0]
    return Points(X[kept], weights[kept] / chances[kept], points.spherical)


def _polish(
    rows: tuple[Floats, Floats, bool], counts: Sequence[int], *searches: dict[int, Floats]
) -> dict[int, Fit]:
    points = Points(*rows)
    fits = {}
    for c in counts:
        starts = [points.lloyd(search[c], 1.0, max_steps=0) for search in searches]
        start = starts[first_least(np.array([each.inertia for each in starts]))]
        fit = points.lloyd(start.centers, _POLISH_TOLERANCE)
        order = np.argsort(-np.bincount(fit.labels, points.weights, c), kind="stable")
        fits[c] = Fit(
            fit.centers[order], np.argsort(order).astype(np.int32)[fit.labels], fit.inertia
        )
    return fits
