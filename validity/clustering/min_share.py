"""K-means under the constraint that no cluster holds less than a share of the rows.

Rows that would form a tiny cluster move no centre, and theirs halves a large cluster instead.
A cluster that is still too small gets a bonus b, and a row goes to the least |x - centre|^2 - b.
That is the nearest prototype in one column more, where rows have 0 and a centre sqrt(max b - b),
so the result is a Candidate like any other.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prefect_kscout.validity.clustering.balancing import bid, exact_bonuses
from prefect_kscout.validity.clustering.candidates import Candidate, label_rows
from prefect_kscout.validity.clustering.kmeans.local import Points
from prefect_kscout.validity.core.arrays import Array, Floats, ready
from prefect_kscout.validity.core.geometry import cluster_means, squared_distances
from prefect_kscout.validity.core.sample import Sample, stream
from prefect_kscout.validity.core.settings import SHARE_ROUNDING

# A cluster under this part of the least share is tiny. At most this share of rows is ignored.
_TINY, MOST_IGNORED = 0.5, 0.15
_TRIMMINGS, _BALANCING_STEPS = 12, 8
_TOLERANCE = 1e-4
_SPARE_ROWS = 8  # of the sample, by which a correction overshoots
# A share that is checked on a sample alone must clear the limit by so many standard errors.
_SURE = 6.0


def is_enough(masses: Floats, share: float) -> bool:
    """Whether every cluster has this share of the total mass."""
    return bool(masses.min() >= share * masses.sum() * SHARE_ROUNDING)


class MinShare:
    """Checks candidates against `share` on a sample, and makes those of K-means meet it.

    Rows that are not `counted` are labelled but move no centre. `axes` project wide rows.
    """

    def __init__(
        self, sample: Sample, counted: Array, axes: Floats | None, share: float, seed: int
    ) -> None:
        self._sample, self._counted, self._axes, self._share = sample, counted, axes, share
        self._mass = sample.weights / sample.weights.sum()
        self._X = ready(sample.X if axes is None else sample.X @ axes.T)
        self._points, self._seed = Points(self._X, self._mass), seed

    def meeting(self, candidates: Mapping[int, Candidate]) -> list[int]:
        """Return the keys of the candidates that are sure to meet the share on all the rows."""
        error = np.sqrt(self._share / self._sample.n_rows) * (not self._sample.complete)
        shares = zip(candidates, self._shares(list(candidates.values())), strict=True)
        return [key for key, each in shares if is_enough(each, self._share + _SURE * error)]

    def constrained(self, candidate: Candidate) -> Candidate | None:
        """Return K-means' candidate if it meets the share on the sample, else one that does.

        Returns None if equal or heavy rows defeat the search.
        """
        if self._meets(candidate):
            return candidate
        if not self._divides(candidate.c):
            return None
        centers, counted = self._without_tiny(self._centers_and_bonuses(candidate)[0])
        trimmed = replace(candidate, prototypes=centers, axes=self._axes)
        if self._meets(trimmed):
            return trimmed
        floors, bonus = np.full(len(centers), self._share), np.zeros(len(centers))
        rounds = []
        for _ in range(_BALANCING_STEPS):
            bonus *= 0.5  # a cluster whose centre has moved may need less
            labels = bid(squared_distances(centers, self._X), self._mass, floors, bonus)
            rounds.append((centers, labels))
            weights = self._mass * np.where(counted, 1.0, 1e-9)
            has_rows = np.isin(np.arange(len(centers)), labels)[:, None]
            centers = np.where(
                has_rows, cluster_means(self._X, labels, len(centers), weights), centers
            )
        # Heavy rows may fit under one round's centres and not under another's.
        for centers, labels in reversed(rounds):
            found = self._with_bonuses(centers, floors, labels)
            if found and self._meets(found):
                return found
        return None

    def corrected(self, candidate: Candidate, masses: Floats) -> Candidate | None:
        """Return K-means' candidate with bonuses that make up for what its `masses`, on all the
        rows, lack; or None if the sample shows no way."""
        centers, bonus = self._centers_and_bonuses(candidate)
        spare = min(_SPARE_ROWS / self._sample.n_rows, (1 / candidate.c - self._share) / 2)
        floors = self._share + spare + self._shares([candidate])[0] - masses / masses.sum()
        labels = bid(squared_distances(centers, self._X), self._mass, floors, bonus)
        return self._with_bonuses(centers, floors, labels)

    def _centers_and_bonuses(self, candidate: Candidate) -> tuple[Floats, Floats]:
        """Return K-means' centres on `axes`, and their bonuses less the greatest."""
        points, width = candidate.prototypes, self._X.shape[1]
        if candidate.axes is None and self._axes is not None:
            points = points @ self._axes.T
        return ready(points[:, :width]), -np.square(points[:, width:]).sum(axis=1)

    def _without_tiny(self, centers: Floats) -> tuple[Floats, Array]:
        """Return centres that serve no tiny cluster, if possible, and the rows that moved them."""
        counted, c = self._counted.copy(), len(centers)
        rng = stream(self._seed, "least share", c)
        for _ in range(_TRIMMINGS):
            labels = self._points.assign(centers).labels
            tiny = self._masses(labels, c) < _TINY * self._share
            left = counted & ~tiny[labels]
            if not tiny.any() or self._mass[~left].sum() > MOST_IGNORED or left.sum() < c:
                break
            counted, points = left, Points(self._X[left], self._mass[left])
            centers = centers[~tiny]
            while len(centers) < c:
                centers = points.split(points.assign(centers), c, rng)
            centers = points.lloyd(centers, _TOLERANCE).centers
        return centers, counted

    def _with_bonuses(self, centers: Floats, floors: Floats, labels: Array) -> Candidate | None:
        """Return the candidate whose clusters hold their `floors`, from the `labels` of `bid`."""
        bonus = exact_bonuses(squared_distances(centers, self._X), self._mass, floors, labels)
        if bonus is None:
            return None
        axes = np.eye(self._X.shape[1]) if self._axes is None else self._axes
        prototypes = np.column_stack([centers, np.sqrt(bonus.max() - bonus)])
        lifted = np.vstack([axes, np.zeros(axes.shape[1])])
        return Candidate(
            "kmeans", len(centers), prototypes, np.arange(len(centers), dtype=np.int32), lifted
        )

    def _divides(self, c: int) -> bool:
        """Whether c clusters of whole weights can each reach the share. A search that cannot
        succeed is the slowest, and c x share = 1 is common."""
        weights = self._sample.weights
        least = np.ceil(self._share * weights.sum() * SHARE_ROUNDING)
        return bool((weights % 1).any() or c * least <= weights.sum())

    def _meets(self, candidate: Candidate) -> bool:
        return is_enough(self._shares([candidate])[0], self._share)

    def _shares(self, candidates: list[Candidate]) -> list[Floats]:
        labels = label_rows(candidates, self._sample.X)
        return [self._masses(row, each.c) for each, row in zip(candidates, labels, strict=True)]

    def _masses(self, labels: Array, c: int) -> Floats:
        return np.asarray(np.bincount(labels, self._mass, c), float)
