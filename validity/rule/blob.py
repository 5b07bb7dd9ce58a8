"""The test for no clusters: is the data further from a single blob than chance takes it?

K-means cuts the data and a reference blob alike. Structure shows as clusters that hold random
walks better than the reference's, or as deeper valleys between them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.rule import constants
from prefect_kscout.validity.rule.evidence import elbows
from prefect_kscout.validity.rule.table import KMeansMeasures, MeasureTable
from prefect_kscout.validity.rule.verdict import Clarity


class Signs(NamedTuple):
    """The signs of clusters that K-means finds in one data set."""

    walks: Floats  # the best retention of a short and of a long walk
    valleys: Floats  # the greatest depth that all of one count's valleys reach, and that any does
    n_rows: int

    @classmethod
    def of(cls, table: MeasureTable) -> "Signs":
        entries = table.is_kmeans & np.isin(table.counts, constants.BLOB_COUNTS)
        walks = np.array([table.column(name)[entries].max() for name in ("short_walk", "walk")])
        return cls(walks, deepest_valleys(table.kmeans, table.n_observations), table.n_rows)


def references_needed(signs: Signs, spherical: bool) -> int:
    """Return how many reference blobs the test takes; none if the valleys alone settle it."""
    # A sphere is hollow, so even one blob on it has valleys.
    plain = not spherical and structure(signs, []) >= constants.PLAIN_STRUCTURE
    if plain or signs.n_rows < constants.FEWEST_ROWS:
        return 0
    return int(np.clip(constants.REFERENCE_ROWS // signs.n_rows, 1, constants.MOST_REFERENCES))


def structure(signs: Signs, references: Sequence[Signs]) -> float:
    """Return the strongest sign over what chance reaches: above 1, there are clusters."""
    chance = np.array(constants.CHANCE_VALLEYS)
    if not references:
        return float((signs.valleys / chance).max())
    blobs = np.mean([each.valleys for each in references], axis=0)
    valleys = signs.valleys / np.maximum(chance, blobs * constants.VALLEY_LEAD)
    fixed, falling = np.transpose(constants.CHANCE_WALKS)
    walks = _walk_gains(signs, references) / (fixed + falling / np.sqrt(signs.n_rows))
    return float(max(*valleys, *walks))


def strength(signs: Signs, references: Sequence[Signs]) -> float:
    """Return how much structure there is, for comparing views of the same rows: 0 for a blob."""
    depth = signs.valleys[0] / constants.CHANCE_VALLEYS[0]
    valleys = constants.VIEW_VALLEYS * np.clip(depth - 1, 0, 1)
    return float(_walk_gains(signs, references).max() + valleys)


def grade(found: float, n_rows: int) -> tuple[float, Clarity]:
    """Return how far a single blob's structure, `found`, falls short of 1, and the clarity."""
    margin = 1 - found
    grades = constants.BLOB_GRADES.items()
    return margin, next((name for name, (a, b) in grades if margin >= a and n_rows >= b), "weak")


def deepest_valleys(kmeans: Mapping[int, KMeansMeasures], n_observations: int) -> Floats:
    """Return the greatest depth that all of one count's valleys reach, and that any valley does.

    A few rows cannot show a deep valley, so an elbow at the same count adds to the first.
    """
    sharp = elbows(kmeans, n_observations)
    valleys = {c: each.valleys for c, each in kmeans.items() if c > 1}
    bonus = {c: constants.ELBOW_DEPTH * max(sharp.get(c, 0.0), 0.0) for c in valleys}
    every = max(each.min() + bonus[c] for c, each in valleys.items())
    return np.array([every, max(each.max() for each in valleys.values())])


def _walk_gains(signs: Signs, references: Sequence[Signs]) -> Floats:
    gains: Floats = signs.walks - np.mean([each.walks for each in references], axis=0)
    return gains
