"""What one column holds in each cluster. Clusters are in the order of `cluster_ids`."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.output.describing.profile import Profile
from prefect_kscout.validity.record import DescribedRecord, MeansRecord, SharesRecord, WordsRecord
from prefect_kscout.validity.result import json_values, strict_json

# So many columns whose names differ only in a number are the coordinates of a vector.
_VECTOR_WIDTH = 32
_DIGITS = re.compile(r"\d+")
_ENOUGH_VALUES = 20  # for a column to speak for a cluster, most of whose rows lack it
_SMALL, _SMALL_IN_ALL = 0.02, 0.1  # shares of the rows


class Means(NamedTuple):
    """A column of numbers."""

    column: str
    means: Floats  # (clusters,), NaN where a cluster has no value
    overall: float
    spread: float  # the standard deviation; NaN if the rows were not at hand
    gaps: Floats  # (clusters,): how far above the overall level, in standard deviations
    present: Floats  # (clusters,): the share of the rows that have a value
    # If small, far clusters sway `overall`: the mean and deviation of the other clusters' means.
    bulk: tuple[float, float] | None = None

    @property
    def level(self) -> float:
        """The mean against which a cluster is high or low."""
        return self.bulk[0] if self.bulk else self.overall

    def with_bulk(self, sizes: Array) -> "Means":
        """Return the summary with its `bulk`, if that differs from all the rows."""
        if not (small := small_clusters(sizes)).any():
            return self
        known = np.isfinite(self.means)
        means, counts = self.means[known], (self.present * sizes)[known]
        if not (large := counts * ~small[known]).any():
            return self
        level = float(np.average(means, weights=large))
        deviation = math.sqrt(np.average((means - level) ** 2, weights=large))
        is_swayed = abs(np.average(means, weights=counts) - level) > deviation / 2
        return self._replace(bulk=(level, deviation)) if is_swayed else self

    def of_at_least(self, n_values: int, sizes: Array) -> "Means":
        """Return the summary without any mean that rests on fewer values."""
        counts = np.rint(self.present * sizes)
        return self._replace(
            means=np.where(counts < n_values, np.nan, self.means),
            overall=np.nan if counts.sum() < n_values else self.overall,
        )


class Shares(NamedTuple):
    """A column of categories. Its `values` are cell values."""

    column: str
    values: Sequence[str]
    shares: Floats  # (clusters, values), of the rows that have a value
    overall: Floats  # (values,)
    present: Floats  # (clusters,): the share of the rows that have a value


class Words(NamedTuple):
    """A column of text. Its `words` are cell values."""

    column: str
    # For each cluster, most distinctive first: the word, and the shares of the cluster's rows
    # and of the other rows that hold it.
    words: list[list[tuple[str, float, float]]]
    n_rows: int  # how many rows were read


Summary = Means | Shares | Words


def small_clusters(sizes: Array) -> Array:
    """Return a flag for each cluster with a small share of the rows, unless such are common."""
    shares = sizes / sizes.sum()
    small: Array = shares <= _SMALL
    return small if shares[small].sum() <= _SMALL_IN_ALL else np.zeros_like(small)


def representative(summary: Summary, sizes: Array) -> Summary:
    """Return the summary with NaN where a cluster's column is nearly empty, and any `bulk`."""
    if isinstance(summary, Words):  # each word has passed a test
        return summary
    is_thin = (summary.present < 0.5) & (summary.present * sizes < _ENOUGH_VALUES)
    if isinstance(summary, Means):
        return summary.with_bulk(sizes)._replace(means=np.where(is_thin, np.nan, summary.means))
    return summary._replace(shares=np.where(is_thin[:, None], np.nan, summary.shares))


def to_json(summary: Summary) -> DescribedRecord:
    if isinstance(summary, Words):
        words = strict_json(summary.words)
        return WordsRecord(kind="text", column=summary.column, words=words, n_rows=summary.n_rows)
    if isinstance(summary, Means):
        return MeansRecord(
            kind="number",
            column=summary.column,
            means=json_values(summary.means),
            overall=strict_json(summary.overall),
            spread=strict_json(summary.spread),
            gaps=json_values(summary.gaps),
            present=json_values(summary.present),
        )
    return SharesRecord(
        kind="category",
        column=summary.column,
        values=list(summary.values),
        shares=json_values(summary.shares),
        overall=json_values(summary.overall),
        present=json_values(summary.present),
    )


def from_json(saved: DescribedRecord) -> Summary:
    if saved["kind"] == "text":
        return Words(saved["column"], saved["words"], saved["n_rows"])
    if saved["kind"] == "number":
        overall, spread = np.array([saved["overall"], saved["spread"]], float).tolist()
        means, gaps, present = np.array([saved["means"], saved["gaps"], saved["present"]], float)
        return Means(saved["column"], means, overall, spread, gaps, present)
    shares, usual = np.array(saved["shares"], float), np.array(saved["overall"], float)
    present = np.array(saved.get("present", [1.0] * len(shares)), float)
    return Shares(saved["column"], saved["values"], shares, usual, present)


def means_of(profile: Profile, columns: Sequence[str], positions: Sequence[int]) -> list[Means]:
    if not positions:
        return []
    gaps = profile.gaps()
    present = np.ones_like(gaps) if profile.present is None else profile.present
    spread = np.full(len(columns), np.nan) if profile.spread is None else profile.spread
    return [
        Means(
            columns[j],
            profile.means[:, j],
            float(profile.overall[j]),
            float(spread[j]),
            gaps[:, j],
            present[:, j],
        )
        for j in positions
    ]


def shares_of(profile: Profile, preprocessing: Preprocessing) -> list[Shares]:
    """Return a summary of each categorical feature. The mean of a 0/1 indicator is a share."""
    places = preprocessing.places
    present = np.ones_like(profile.means) if profile.present is None else profile.present
    return [
        Shares(
            name,
            values,
            profile.means[:, places[name]],
            profile.overall[places[name]],
            present[:, places[name].start],
        )
        for name, values in preprocessing.categories.items()
    ]


def single_numbers(columns: Sequence[str], preprocessing: Preprocessing | None) -> list[int]:
    """Return the positions of the columns that are no part of a list, a category or a vector."""
    stems = [_DIGITS.sub("", name) for name in columns]
    widths = Counter(stems)
    single = {*columns}
    if preprocessing:
        single = {name for name, width in preprocessing.inputs.items() if width == 1}
        single -= preprocessing.categories.keys()
    return [
        j for j, name in enumerate(columns) if name in single and widths[stems[j]] < _VECTOR_WIDTH
    ]
