"""What a described column holds in each cluster, as partial sums of bounded size that merge."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.validity.core.arrays import Array, Floats
from prefect_kscout.validity.output.describing.moments import Moments
from prefect_kscout.validity.output.describing.summaries import Shares, Summary, Words, means_of
from prefect_kscout.validity.output.describing.words import count_words, distinctive_words, summed

_LONGEST_TEXT = 1_000  # characters; the rest is not read
_MOST_VALUES, _KEPT_VALUES = 1_000, 50  # that are counted, and that a summary lists
_LONGEST_CATEGORY = 40  # characters, on average
_DATE = r"^(?:(\d{4})[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.](\d{4}))(?:[ T][\d:.+Z-]+)?$"


class Members(NamedTuple):
    """The rows of one part."""

    clusters: Array  # (n,), from 0 to n_clusters - 1
    weights: Floats  # (n,)
    sampled: Array  # (n,): whether a row's words are counted
    n_clusters: int


class NumberTally(NamedTuple):
    moments: Moments

    @classmethod
    def of(cls, cells: pa.Array, rows: Members) -> "NumberTally":
        X = cells.to_numpy(zero_copy_only=False)[:, None]
        return cls(Moments.of(X, rows.clusters, rows.weights, rows.n_clusters))

    def summary(self, column: str, clusters: slice, sizes: Array) -> Summary:
        profile = Moments(*(each[clusters] for each in self.moments)).profile()
        return means_of(profile, [column], [0])[0]


class TextTally(NamedTuple):
    """Only all the rows can tell categories from free text, so both are counted."""

    values: pa.Table | None  # the weight of each cluster and value; None if there are too many
    words: pa.Table  # the sampled texts of each cluster that hold each word
    n_texts: Floats  # (clusters,): the sampled texts
    masses: Floats  # (clusters,): the weight of all rows, with a value or not
    n_cells: int

    @classmethod
    def of(cls, cells: pa.Array, rows: Members) -> "TextTally":
        present = cells.is_valid().to_numpy(zero_copy_only=False)
        clusters, weights, sampled = (each[present] for each in rows[:3])
        texts = pc.utf8_slice_codeunits(cells.drop_null(), 0, _LONGEST_TEXT)
        texts = pc.replace_substring_regex(texts, _DATE, r"\1\2")  # a date counts as its year
        return cls(
            summed(clusters, texts, weights) if _are_few(texts) else None,
            count_words(texts.filter(sampled), clusters[sampled]),
            np.bincount(clusters[sampled], minlength=rows.n_clusters).astype(float),
            np.bincount(rows.clusters, rows.weights, rows.n_clusters).astype(float),
            len(texts),
        )

    def merged(self, other: "TextTally") -> "TextTally":
        both = self.values is not None and other.values is not None
        values = _added(self.values, other.values) if both else None
        return TextTally(
            values if values is not None and _are_few(values["value"]) else None,
            _added(self.words, other.words),
            self.n_texts + other.n_texts,
            self.masses + other.masses,
            self.n_cells + other.n_cells,
        )

    def summary(self, column: str, clusters: slice, sizes: Array) -> Summary:
        if self.values is not None and _are_categories(self.values["value"].unique(), self.n_cells):
            return _shares(column, _within(self.values, clusters), self.masses[clusters])
        n_texts = self.n_texts[clusters]
        words = distinctive_words(_within(self.words, clusters), n_texts, sizes)
        return Words(column, words, int(n_texts.sum()))


Tally = NumberTally | TextTally


def tally(cells: pa.ChunkedArray, rows: Members) -> Tally:
    kind = NumberTally if pa.types.is_floating(cells.type) else TextTally
    return kind.of(cells.combine_chunks(), rows)


def merged(a: Tally, b: Tally) -> Tally:
    """Merge two tallies of one column, which is of one kind in all parts."""
    if isinstance(a, NumberTally) and isinstance(b, NumberTally):
        return NumberTally(a.moments.merged(b.moments))
    assert isinstance(a, TextTally) and isinstance(b, TextTally)
    return a.merged(b)


def _are_few(values: pa.Array) -> bool:
    return bool(pc.count_distinct(values).as_py() <= _MOST_VALUES)


def _are_categories(distinct: pa.Array, n_cells: int) -> bool:
    """Whether the values repeat and are short. If they are many, they must be about one word."""
    lengths = pc.utf8_length(distinct).to_numpy()
    spaces = pc.count_substring(distinct, " ").to_numpy()
    return bool(
        2 * len(distinct) <= n_cells
        and lengths.sum() <= _LONGEST_CATEGORY * len(distinct)
        and (len(distinct) <= _KEPT_VALUES or spaces.mean() < 1)
    )


def _added(a: pa.Table, b: pa.Table) -> pa.Table:
    return summed(*pa.concat_tables([a, b]).columns)


def _within(counts: pa.Table, clusters: slice) -> pa.Table:
    """The counts of these clusters, renumbered from 0."""
    cluster = pc.field("cluster")
    own = counts.filter((cluster >= clusters.start) & (cluster < clusters.stop))
    return own.set_column(0, "cluster", pc.subtract(own["cluster"], clusters.start))


def _shares(column: str, counts: pa.Table, whole: Floats) -> Shares:
    """Return the commonest values' shares. `whole` is the weight of each cluster's rows."""
    values = pa.array(sorted(counts["value"].unique().to_pylist()), counts["value"].type)
    masses = np.zeros((len(whole), len(values)))
    cells = counts["cluster"].to_numpy(), pc.index_in(counts["value"], values).to_numpy()
    masses[cells] = counts["count"].to_numpy()
    totals = masses.sum(axis=1, keepdims=True)
    shares = masses / np.where(totals > 0, totals, np.nan)
    kept = np.sort(np.argsort(-np.nan_to_num(shares).max(axis=0), kind="stable")[:_KEPT_VALUES])
    overall = masses.sum(axis=0) / (masses.sum() or 1.0)
    present = totals[:, 0] / np.where(whole > 0, whole, 1.0)
    return Shares(column, values.take(kept).to_pylist(), shares[:, kept], overall[kept], present)
