"""The evidence for each labelling in a table: a weighted sum of terms that have no units."""

from collections.abc import Mapping

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.rule import constants
from prefect_kscout.validity.rule.table import Table

Weights = Mapping[str, tuple[float, float]]


def evidence(table: Table, weights: Weights = constants.WEIGHTS) -> Floats:
    """One value for each labelling; higher is better, and only differences have a meaning."""
    thin, values = thinness(table), terms(table)
    sums = sum((thin * a + (1 - thin) * b) * values[name] for name, (a, b) in weights.items())
    # Rounding differs with the units, and must not break a tie.
    return _shared_with_kmeans(table, np.round(sums, 4))


def evidence_of_one_algorithm(table: Table) -> Floats:
    """The evidence for an algorithm that may not follow the clusters' shapes.

    The count is what is asked, so part of it is that of the best labelling at the same count.
    """
    values = evidence(table)
    best = np.where(table.counts == table.counts[:, None], values, -np.inf).max(axis=1)
    mixed: Floats = values + constants.COUNT_SHARE * (best - values)
    return mixed


def thinness(table: Table) -> float:
    """From 1 for rows on lines or sheets, to 0 for rows that spread in many directions."""
    return 1 / (1 + (table.dimension / constants.THIN_DIMENSION) ** 4)


def terms(table: Table) -> dict[str, Floats]:
    """Each term's value for each labelling. docs/choosing.md has the formulas."""
    counts, agreement = table.counts, np.maximum(table.agreement, 0)
    finer = counts > counts[:, None]

    def contrast(values: Floats) -> Floats:
        """How much greater the least value among the finer labellings is."""
        least = np.where(finer, values, np.inf).min(axis=1)
        return np.where(finer.any(axis=1), least - values, 0.0)

    clean = constants.LEAK_FLOOR if table.n_columns > 1 else constants.LINE_LEAK_FLOOR
    silhouette, elbow = table.column("silhouette"), elbows(table)
    valleys = np.log1p([table.cells[c].valleys.min() for c in counts])
    like_kmeans = agreement[np.arange(len(counts)), table.kmeans_rows]
    return {
        "walk": table.column("walk"),
        "silhouette": silhouette / max(silhouette.max(), 0.02),
        "misplaced": table.column("misplaced"),
        "balance": np.log(table.column("smallest")),
        "persistence": np.where(finer, agreement, 0).max(axis=1),
        "consensus": (agreement**4).mean(axis=1),
        "cut": contrast(np.log(table.column("cut") + constants.CUT_FLOOR)),
        "leak": np.maximum(contrast(np.log(table.column("leak") + clean / table.n_rows)), 0),
        "link": np.maximum(contrast(np.log(table.column("link") + constants.LINK_FLOOR)), 0),
        "elbow": np.array([elbow.get(c, 0.0) for c in counts]),
        "valley": like_kmeans * np.maximum(contrast(-valleys), -1),
    }


def has_valleys(table: Table, c: int) -> bool:
    """Whether every boundary of K-means at c runs through a real dip in the density."""
    return bool(table.cells[c].valleys.min() >= constants.REAL_VALLEY)


def elbows(table: Table) -> dict[int, float]:
    """By count: the logarithm of what its last centre saved, over what the next one saves."""
    counts = np.array(list(table.cells))
    logs = np.log([cells.inertia + 1e-300 for cells in table.cells.values()])
    saved, inner = np.maximum(-np.diff(logs), 0) / np.diff(counts), counts[1:-1]
    # What any further centre saves by chance: more when few rows are left to fit.
    chance = 0.05 / inner + 1 / (table.n_observations - inner)
    return dict(zip(inner, np.log((saved[:-1] + chance) / (saved[1:] + chance)), strict=True))


def _shared_with_kmeans(table: Table, values: Floats) -> Floats:
    """K-means takes the evidence of any labelling that is the same clustering as its own."""
    rows = table.kmeans_rows
    alike = [constants.SIMILAR if has_valleys(table, c) else constants.SAME for c in table.counts]
    same = table.agreement[np.arange(len(rows)), rows] >= alike
    shared = values.copy()
    np.maximum.at(shared, rows[same], values[same])
    return shared
