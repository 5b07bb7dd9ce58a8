"""K-means for many counts at once, on rows held in memory.

Neighbouring counts lend each other their solutions: splitting the best clustering into c - 1, or
merging the best into c + 1, escapes the local optima that restarts alone fall into.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from prefect_kscout.validity.clustering.kmeans.local import Fit, Points, first_least
from prefect_kscout.validity.clustering.kmeans.moves import TIE
from prefect_kscout.validity.clustering.threads import map_on_sample
from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.core.geometry import cluster_means
from prefect_kscout.validity.core.projection import principal_axes
from prefect_kscout.validity.core.sample import stream

_LENDING_ROUNDS = 8
_SEARCH_TOLERANCE = 1e-4
_SAMPLE_TOLERANCE = 5e-5
_POLISH_TOLERANCE = 2e-6


def fit_kmeans(
    X: Floats,
    weights: Floats | None,
    counts: Iterable[int],
    seed: int,
    spherical: bool = False,
    searches: int = 2,
) -> dict[int, Fit]:
    """Return a fit for every count, none above the number of distinct rows.

    It is the best of so many `searches`. Larger clusters come first.
    """
    wanted = sorted(set(counts))
    if not wanted:
        return {}
    points = Points(X, np.ones(len(X)) if weights is None else weights, spherical)
    projected = _projected(points, wanted[-1])
    streams = [stream(seed, "k-means search", i) for i in range(searches)]
    found = map_on_sample(partial(_search, projected, wanted), streams, projected.X.size)
    fits = map_on_sample(partial(_polished, points, projected, found), wanted, X.size)
    return dict(zip(wanted, fits, strict=True))


def settle_kmeans(
    X: Floats, weights: Floats, starts: Sequence[Floats], spherical: bool
) -> list[Floats]:
    """Return the centres that each start leads to on these rows."""
    points = Points(X, weights, spherical)
    return [fit.centers for fit in map_on_sample(partial(_settled, points), starts, X.size)]


def _projected(points: Points, count: int) -> Points:
    """Wide rows on their leading principal axes, which nearly span any `count` good centres."""
    X, weights, width = points.X, points.weights, count + 4
    if X.shape[1] < 2 * width or len(X) < 8 * width:
        return points
    X = X - np.average(X, axis=0, weights=weights)
    return Points(X @ principal_axes(X * np.sqrt(weights)[:, None], width).T, weights)


def _search(points: Points, counts: Sequence[int], rng: np.random.Generator) -> dict[int, Floats]:
    """The best centres found for each count, on a coreset of the rows."""
    points = _coreset(points, max(2048, 48 * counts[-1]), counts[-1], rng)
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
    for _ in range(_LENDING_ROUNDS):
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
    order = np.argsort(rough.labels.astype(np.uint16), kind="stable")
    kept = order[np.diff(np.floor(np.cumsum(chances[order]) + rng.random()), prepend=0) > 0]
    return Points(X[kept], weights[kept] / chances[kept], points.spherical)


def _polished(
    points: Points, projected: Points, searches: Sequence[dict[int, Floats]], c: int
) -> Fit:
    """The best of the searches' centres for c, which are `projected`, settled on all rows."""
    start = searches[0][c]
    if len(searches) > 1:
        inertias = np.array([projected.assign(search[c]).inertia for search in searches])
        start = searches[first_least(inertias)][c]
    if projected is not points:
        start = cluster_means(
            points.X, projected.lloyd(start, _SEARCH_TOLERANCE).labels, c, points.weights
        )
    return _settled(points, start)


def _settled(points: Points, start: Floats) -> Fit:
    """Lloyd's iterations to the end. Larger clusters come first."""
    # Many rows are a sample of more, and settling them to the last one only fits its noise.
    large = len(points.X) >= 10_000 or points.X.size >= 2**19
    fit = points.lloyd(start, _SAMPLE_TOLERANCE if large else _POLISH_TOLERANCE)
    order = np.argsort(-np.bincount(fit.labels, points.weights, len(start)), kind="stable")
    return Fit(fit.centers[order], np.argsort(order).astype(np.int32)[fit.labels], fit.inertia)
