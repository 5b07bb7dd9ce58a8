"""The test for no clusters: is the data further from a single blob than chance takes it?

K-means cuts the data and a reference blob alike. Structure shows as clusters that hold random
walks better than the reference's, or as deeper valleys between them.
"""

from collections.abc import Sequence

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.rule import constants
from prefect_kscout.validity.rule.evidence import elbows
from prefect_kscout.validity.rule.table import Table
from prefect_kscout.validity.rule.verdict import Clarity


def references_needed(table: Table) -> int:
    """How many reference blobs the test takes; none if the valleys alone settle it."""
    plain = structure(table, []) >= constants.PLAIN_STRUCTURE
    if plain or table.n_rows < constants.FEWEST_ROWS:
        return 0
    return int(np.clip(constants.REFERENCE_ROWS // table.n_rows, 1, constants.MOST_REFERENCES))


def structure(table: Table, references: Sequence[Table]) -> float:
    """The strongest sign of clusters, over what chance reaches: above 1, there are clusters."""
    chance = np.array(constants.CHANCE_VALLEYS)
    if not references:
        return float((_valleys(table) / chance).max())
    blobs = np.mean([_valleys(each) for each in references], axis=0)
    valleys = _valleys(table) / np.maximum(chance, blobs * constants.VALLEY_LEAD)
    fixed, falling = np.transpose(constants.CHANCE_WALKS)
    walks = walk_gains(table, references) / (fixed + falling / np.sqrt(table.n_rows))
    return float(max(*valleys, *walks))


def strength(table: Table, references: Sequence[Table]) -> float:
    """How much structure there is, for comparing views of the same rows: near 0 for one blob."""
    depth = _valleys(table)[0] / constants.CHANCE_VALLEYS[0]
    valleys = constants.VIEW_VALLEYS * np.clip(depth - 1, 0, 1)
    return float(walk_gains(table, references).max() + valleys)


def grade(found: float, n_rows: int) -> tuple[float, Clarity]:
    """For a single blob: how far its `structure` falls short of 1, and that as a clarity."""
    margin = 1 - found
    grades = constants.BLOB_GRADES.items()
    return margin, next((name for name, (a, b) in grades if margin >= a and n_rows >= b), "weak")


def walk_gains(table: Table, references: Sequence[Table]) -> Floats:
    """How much better K-means' clusters hold a short and a long walk than the references' do."""
    gains: Floats = _walks(table) - np.mean([_walks(each) for each in references], axis=0)
    return gains


def _walks(table: Table) -> Floats:
    rows = table.is_kmeans & np.isin(table.counts, constants.BLOB_COUNTS)
    return np.array([table.column(name)[rows].max() for name in ("short_walk", "walk")])


def _valleys(table: Table) -> Floats:
    """The greatest depth that all of one count's valleys reach, and that any valley does.

    A few rows cannot show a deep valley, so an elbow at the same count adds to the first.
    """
    sharp, cells = elbows(table), {c: each for c, each in table.cells.items() if c > 1}
    bonus = {c: constants.ELBOW_DEPTH * max(sharp.get(c, 0.0), 0.0) for c in cells}
    every = max(each.valleys.min() + bonus[c] for c, each in cells.items())
    return np.array([every, max(each.valleys.max() for each in cells.values())])
