"""Bonuses b, under which a row goes to the least squared distance - b, that fill every cluster.

They are the dual prices of a transportation problem. An auction gets near them in a few large
steps, and shortest paths then move the last rows one at a time.
"""

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.settings import SHARE_ROUNDING

_BIDS_PER_CLUSTER, _MOST_MOVES = 20, 5_000


def bid(squared: Floats, mass: Floats, floors: Floats, bonus: Floats) -> Array:
    """Raise `bonus` until each cluster has about its floor of the mass, and return the labels.

    `squared` is (clusters, rows), and `mass` sums to 1.
    """
    labels: Array = np.argmin(squared - bonus[:, None], axis=0)
    # Taking a little more than is needed saves many rounds of taking rows back.
    aims = floors + min(max(1 - floors.sum(), 0) / len(floors) / 4, 0.02 * floors.mean())
    for _ in range(_BIDS_PER_CLUSTER * len(floors)):
        held = np.bincount(labels, mass, len(floors))
        poorest = int(np.argmin(held - floors))
        if held[poorest] >= floors[poorest] * SHARE_ROUNDING:
            break
        own = squared[labels, np.arange(len(labels))] - bonus[labels]
        gaps = np.where(labels == poorest, np.inf, squared[poorest] - bonus[poorest] - own)
        order = np.argsort(gaps)
        needed = (aims[poorest] - held[poorest]) * SHARE_ROUNDING
        last = gaps[order[np.searchsorted(np.cumsum(mass[order])[:-1], needed)]]
        if not np.isfinite(following := gaps[gaps > last].min(initial=np.inf)):
            break
        bonus[poorest] += (last + following) / 2
        labels[gaps <= last] = poorest
    return labels


def exact_bonuses(squared: Floats, mass: Floats, floors: Floats, labels: Array) -> Floats | None:
    """Return bonuses, (clusters,), that meet every floor, starting from the `labels` of `bid`.

    With equal masses, no labelling with the resulting sizes has less inertia. A cluster keeps
    what `bid` gave it beyond its floor. Returns None if heavy or tied rows are in the way.
    """
    c, labels = len(floors), labels.copy()
    costs, rows = np.empty((c, c)), np.empty((c, c), np.int64)  # of the cheapest move from a to b
    changed = list(range(c))
    for _ in range(_MOST_MOVES):
        for a in changed:
            members = np.flatnonzero(labels == a)
            extra = squared[:, members] - squared[a, members]
            costs[a] = extra.min(axis=1, initial=np.inf)
            rows[a] = members[extra.argmin(axis=1)] if len(members) else 0
        spare = np.bincount(labels, mass, c) - floors * SHARE_ROUNDING
        if spare.min() >= 0:
            return _prices(costs)
        lengths, towards = _paths_to(int(spare.argmin()), costs)
        can_give = spare >= mass[rows[np.arange(c), towards]]
        if not can_give.any():
            return None
        changed = [int(np.argmin(np.where(can_give, lengths, np.inf)))]
        while (following := int(towards[changed[-1]])) not in changed:
            labels[rows[changed[-1], following]] = following
            changed.append(following)
    return None


def _paths_to(target: int, costs: Floats) -> tuple[Floats, Array]:
    """Return each cluster's least cost of passing a row on to `target`, and the next cluster."""
    lengths, towards = costs[:, target].copy(), np.full(len(costs), target)
    lengths[target], least_gain = 0.0, 1e-12 * np.abs(costs[np.isfinite(costs)]).max()
    for _ in costs:
        through = costs + lengths
        better = through.min(axis=1) < lengths - least_gain
        better[target] = False
        if not better.any():
            break
        lengths[better], towards[better] = (
            through.min(axis=1)[better],
            through.argmin(axis=1)[better],
        )
    return lengths, towards


def _prices(costs: Floats) -> Floats | None:
    """Return the least bonuses with b[a] > b[other] - costs[a, other], which move no row."""
    others = np.where(np.eye(len(costs), dtype=bool), np.inf, costs)
    for margin in np.median(np.abs(others).min(axis=1)) * np.array([1e-2, 1e-5, 1e-8]):
        bonus = np.zeros(len(costs))
        for _ in range(len(costs) + 1):
            needed = (bonus - others).max(axis=1) + margin
            if (needed <= bonus).all():
                return bonus
            bonus = np.maximum(bonus, needed)
    return None
