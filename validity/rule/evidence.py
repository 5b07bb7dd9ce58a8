"""The evidence for each labelling in a table: a weighted sum of terms that have no units."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from prefect_kscout.validity.core.arrays import Floats
from prefect_kscout.validity.rule import constants
from prefect_kscout.validity.rule.table import KMeansMeasures, MeasureTable

Weights = Mapping[str, tuple[float, float]]

_known: WeakKeyDictionary[MeasureTable, tuple[Floats, Floats]] = WeakKeyDictionary()


def evidence(table: MeasureTable, weights: Weights | None = None) -> Floats:
    """Return a value for each labelling; higher is better, and only differences have a meaning."""
    return (_weighed(table, weights) if weights else _weighed_as_usual(table))[0]


def support(table: MeasureTable) -> Floats:
    """Return each labelling's expected adjusted Rand index with the best, going by the terms."""
    return _weighed_as_usual(table)[1]


def evidence_of_one_algorithm(table: MeasureTable) -> Floats:
    """Return the evidence for an algorithm that may not follow the clusters' shapes.

    The count is what is asked, so part of it is that of the best labelling at the same count.
    """
    values = evidence(table)
    best = np.where(table.counts == table.counts[:, None], values, -np.inf).max(axis=1)
    mixed: Floats = values + constants.COUNT_SHARE * (best - values)
    return mixed


def thinness(table: MeasureTable) -> float:
    """Return 1 for rows on lines or sheets, falling to 0 as they spread in more directions."""
    return 1 / (1 + (table.dimension / constants.THIN_DIMENSION) ** 4)


def terms(table: MeasureTable) -> dict[str, Floats]:
    """Return each term's value for each labelling. docs/choosing.md has the formulas."""
    counts, agreement = table.counts, np.maximum(table.agreement, 0)
    finer = counts > counts[:, None]

    def contrast(values: Floats) -> Floats:
        """How much greater the least value among the finer labellings is."""
        least = np.where(finer, values, np.inf).min(axis=1)
        return np.where(finer.any(axis=1), least - values, 0.0)

    clean = constants.LEAK_FLOOR if table.n_columns > 1 else constants.LINE_LEAK_FLOOR
    silhouette, by_count = table.column("silhouette"), elbows(table.kmeans, table.n_observations)
    elbow = np.minimum([by_count.get(c, 0.0) for c in counts], constants.SHARP_ELBOW)
    valleys = np.log1p([table.kmeans[c].valleys.min() for c in counts])
    like_kmeans = agreement[np.arange(len(counts)), table.kmeans_entries]
    # A cut through a small or sparse cluster severs little of all the flow, but much of its own.
    leaks = table.column("leak")
    cut, leak = (
        np.maximum(contrast(np.log(shares + clean / table.n_rows)), 0)
        for shares in (table.column("cut") + constants.LEAK_SHARE * leaks, leaks)
    )
    # A small cluster is no fault if it is too large for chance and nothing joins it to the rest.
    smallest = table.column("smallest")
    apart = smallest * table.n_rows / counts >= constants.APART_ROWS
    apart &= leaks < constants.CUT_FLOOR
    return {
        "walk": table.column("walk"),
        "silhouette": np.log(np.maximum(silhouette, 0) + constants.SILHOUETTE_FLOOR),
        "peak": np.exp((silhouette / max(silhouette.max(), 1e-3) - 1) / constants.PEAK_WIDTH),
        "misplaced": table.column("misplaced"),
        "balance": np.log(np.maximum(smallest, constants.APART_BALANCE * apart)),
        "consensus": (agreement**4).mean(axis=1),
        "cut": contrast(np.log(table.column("cut") + constants.CUT_FLOOR)),
        "clean": np.minimum(cut, leak + constants.CLEAN_OVER_LEAK),
        "leak": leak,
        "link": np.maximum(contrast(np.log(table.column("link") + constants.LINK_FLOOR)), 0),
        "elbow": elbow,
        "last_elbow": np.maximum(elbow - np.where(finer, elbow, 0).max(axis=1), 0),
        "valley": like_kmeans * np.maximum(contrast(-valleys), -1),
    }


def has_valleys(table: MeasureTable, c: int) -> bool:
    """Whether every boundary of K-means at c runs through a real dip in the density."""
    return bool(table.kmeans[c].valleys.min() >= constants.REAL_VALLEY)


def elbows(kmeans: Mapping[int, KMeansMeasures], n_observations: int) -> dict[int, float]:
    """Return, by count, log(the fall in log inertia per centre up to it / the fall beyond it)."""
    counts = np.array(list(kmeans))
    logs = np.log([each.inertia + 1e-300 for each in kmeans.values()])
    # One centre among many saves less than K-means' own luck does, so several are taken together.
    inner, at = counts[1:-1], np.arange(1, len(counts) - 1)
    reach = np.maximum(inner // constants.ELBOW_SPAN, 1)
    before = np.searchsorted(counts, inner - reach, "right") - 1
    after = np.minimum(np.searchsorted(counts, inner + reach), len(counts) - 1)
    # What any further centre saves by chance: more when few rows are left to fit.
    chance = 0.05 / inner + 1 / (n_observations - inner)
    saved, next_saved = (
        np.maximum(logs[a] - logs[b], 0) / (counts[b] - counts[a]) + chance
        for a, b in ((before, at), (at, after))
    )
    return dict(zip(inner, np.log(saved / next_saved), strict=True))


def _weighed_as_usual(table: MeasureTable) -> tuple[Floats, Floats]:
    if table not in _known:
        _known[table] = _weighed(table, constants.WEIGHTS)
    return _known[table]


def _weighed(table: MeasureTable, weights: Weights) -> tuple[Floats, Floats]:
    """Each labelling's evidence, and its expected agreement with the best."""
    thin, values = thinness(table), terms(table)
    parts = [(thin * a + (1 - thin) * b) * values[name] for name, (a, b) in weights.items()]
    sums = _shared_with_kmeans(table, np.sum(parts, axis=0))
    odds = np.exp(constants.CAUTION * (sums - sums.max()))
    # Of labellings with like sums, the one that is most like the others is the safest.
    support = table.agreement @ odds / odds.sum()
    # Rounding differs with the units, and must not break a tie.
    return _shared_with_kmeans(table, np.round(sums + constants.SUPPORT * support, 4)), support


def _shared_with_kmeans(table: MeasureTable, values: Floats) -> Floats:
    """K-means takes the evidence of any labelling that is the same clustering as its own."""
    entries = table.kmeans_entries
    real = [c for c in table.kmeans if c > 1 and has_valleys(table, c)]
    alike = np.where(np.isin(table.counts, real), constants.SIMILAR, constants.SAME)
    same = table.agreement[np.arange(len(entries)), entries] >= alike
    shared = values.copy()
    np.maximum.at(shared, entries[same], values[same])
    return shared
