"""The words that set each cluster's texts apart."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.validity.core.arrays import Array, Floats

_MOST_WORDS = 10  # for each cluster
_FEWEST_TEXTS, _LEAST_SHARE, _LEAST_RATIO = 3, 0.02, 1.5
_FUNCTION_WORDS = """about after all also am an and any are as at be been but by can could did do
does for from get had has have he her him his how if in into is it its just me much my no not of on
or our out please she should so some than that the their them then there these they this those to
too up us very was we were what when where which who why will with would you your
""".split()  # noqa: SIM905


def count_words(texts: pa.Array, clusters: Array) -> pa.Table:
    """Return the columns cluster, value and count: how many of a cluster's texts hold a word."""
    lists = pc.split_pattern_regex(pc.utf8_lower(texts), r"(?:['\x{2019}]\pL{1,2}\b|[^\pL\pN\pM])+")
    found = pa.table({"text": pc.list_parent_indices(lists), "value": pc.list_flatten(lists)})
    is_word = pc.match_substring_regex(pc.field("value"), r"\pL.|.\pL")
    found = found.filter(is_word & ~pc.field("value").isin(_FUNCTION_WORDS))
    once = found.group_by(["text", "value"], use_threads=False).aggregate([])
    return summed(clusters[once["text"].to_numpy()], once["value"], np.ones(len(once)))


def summed(clusters: Array, values: pa.Array, counts: Floats) -> pa.Table:
    """Return the columns cluster, value and count, with one row for each cluster and value."""
    table = pa.table({"cluster": clusters, "value": values, "count": counts})
    sums = table.group_by(["cluster", "value"], use_threads=False).aggregate([("count", "sum")])
    return sums.select(["cluster", "value", "count_sum"]).rename_columns(table.column_names)


def distinctive_words(
    counts: pa.Table, n_texts: Floats, sizes: Array
) -> list[list[tuple[str, float, float]]]:
    """Return, for each cluster, its words with their shares of its texts (p) and the others' (q).

    `counts` is from `count_words` on `n_texts` of each cluster's `sizes` rows. Words are ordered
    by p log(p / q), and only those pass whose G statistic is beyond chance for so many words.
    """
    counts = counts.sort_by([("value", "ascending"), ("cluster", "ascending")])
    encoded = pc.dictionary_encode(counts["value"].combine_chunks())
    word, cluster = encoded.indices.to_numpy(), counts["cluster"].to_numpy()
    own, n_own = counts["count"].to_numpy(), n_texts[cluster]
    n_other = n_texts.sum() - n_own
    p = own / n_own
    rows = p * sizes[cluster]
    q = (np.bincount(word, rows)[word] - rows) / np.maximum(sizes.sum() - sizes[cluster], 1)
    q = np.clip(q, 0, 1)
    pooled = (own + q * n_other) / (n_own + n_other)
    g = 2 * (n_own * _divergence(p, pooled) + n_other * _divergence(q, pooled))
    passes = (own >= _FEWEST_TEXTS) & (p >= np.maximum(_LEAST_SHARE, _LEAST_RATIO * q))
    passes &= g > 4 + 2 * np.log(1 + np.count_nonzero(own >= _FEWEST_TEXTS))
    merit = p * np.log(p / (q + 1 / (n_other + 1)))
    words: list[list[tuple[str, float, float]]] = [[] for _ in sizes]
    for i in np.flatnonzero(passes)[np.argsort(-merit[passes], kind="stable")]:
        if len(own_words := words[cluster[i]]) < _MOST_WORDS:
            own_words.append((encoded[i].as_py(), float(p[i]), float(q[i])))
    return words


def _divergence(p: Floats, q: Floats) -> Floats:
    """The Kullback-Leibler divergence between two coins."""
    p, q = np.clip([p, q], 1e-12, 1 - 1e-12)
    divergence: Floats = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    return divergence
