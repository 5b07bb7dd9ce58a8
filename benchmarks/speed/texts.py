"""A sparse TF-IDF matrix of generated texts."""

import time

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from timing import header, isolated, peak_megabytes, row

from prefect_kscout.validity import select

TEXTS, WORDS, TOPICS, LENGTH = 60_000, 50_000, 8, 100


def tf_idf(options):
    """The default `select` against scikit-learn's one-start K-means for c = 2..20."""
    header("Method", "Seconds", "Peak MB", "Count", "ARI")
    row("kscout", *isolated(_measured, _kscout))
    row("K-means sweep, judged at the true count", *isolated(_measured, _kmeans))


def _measured(method):
    X, topics = _texts()
    method(X[:700, :2000])
    began = time.perf_counter()
    labels = method(X)
    seconds = time.perf_counter() - began
    return seconds, peak_megabytes(), len(set(labels)), adjusted_rand_score(topics, labels)


def _kscout(X):
    return select(X).labels


def _kmeans(X):
    return [KMeans(c, n_init=1, random_state=0).fit_predict(X) for c in range(2, 21)][TOPICS - 2]


def _texts():
    """Words follow Zipf's law: a quarter in their topic's order, the rest in a common one."""
    rng, odds = np.random.default_rng(0), 1 / np.arange(10, WORDS + 10)
    topics = rng.integers(TOPICS, size=TEXTS)
    words = rng.choice(WORDS, (TEXTS, LENGTH), p=odds / odds.sum()).astype(np.int32)
    orders = np.array([rng.permutation(WORDS) for _ in range(TOPICS)])
    words[:, : LENGTH // 4] = orders[topics[:, None], words[:, : LENGTH // 4]]
    cells = np.arange(TEXTS, dtype=np.int32).repeat(LENGTH), words.ravel()
    counts = sparse.csr_array((np.ones(words.size), cells), (TEXTS, WORDS))
    return TfidfTransformer().fit_transform(counts), topics
