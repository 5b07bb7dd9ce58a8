import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn import metrics

from prefect_kscout.validity import (
    InputError,
    calinski_harabasz_score,
    davies_bouldin_score,
    xie_beni_score,
)


def xie_beni(X, labels):
    centroids = np.array([X[labels == name].mean(axis=0) for name in range(labels.max() + 1)])
    return np.square(X - centroids[labels]).sum() / len(X) / pdist(centroids).min() ** 2


PAIRS = pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (calinski_harabasz_score, metrics.calinski_harabasz_score),
        (davies_bouldin_score, metrics.davies_bouldin_score),
        (xie_beni_score, xie_beni),
    ],
)


def table(seed, rows=120):
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=rows)
    return rng.normal(size=(rows, 3)) + labels[:, None], labels


@PAIRS
@pytest.mark.parametrize("rows", [120, 40_000])
@pytest.mark.parametrize(("dtype", "shift"), [(float, 0), (float, 1e8), (np.float32, 1e4)])
def test_scores_match_the_reference(ours, reference, rows, dtype, shift):
    X, labels = table(rows, rows)
    X = (X + shift).astype(dtype)
    chunked = da.from_array(X, chunks=((0, 7, rows - 7), 3))
    expected = reference(X.astype(float) - shift, labels)
    assert ours(chunked, da.from_array(labels, chunks=rows // 3)) == pytest.approx(expected, 1e-9)


@PAIRS
def test_an_integer_weight_is_that_many_copies(ours, reference):
    X, labels = table(1)
    weights = np.arange(120) % 4
    expected = reference(X.repeat(weights, axis=0), labels.repeat(weights))
    assert ours(X, labels, sample_weight=weights) == pytest.approx(expected, 1e-9)


@PAIRS
def test_int16_does_not_overflow(ours, reference):
    X, labels = table(2)
    X = (X * 4000).astype(np.int16)
    assert ours(X, labels) == pytest.approx(reference(X.astype(float), labels), 1e-9)


@pytest.mark.parametrize(
    "names", [["a", "b", "c", "d"], [1, "1", (1, 2), 2.5], [-1, 7, 10**12, 0], [0.5, 1.5, 2.0, 3.0]]
)
@pytest.mark.parametrize("container", [list, pd.Series, lambda x: pd.Series(x, dtype="category")])
def test_labels_may_be_of_any_type(names, container):
    X, labels = table(3)
    named = container([names[label] for label in labels])
    assert davies_bouldin_score(X, named) == pytest.approx(davies_bouldin_score(X, labels))


@PAIRS
def test_one_cluster_has_no_score(ours, reference):
    with pytest.raises(InputError, match="one cluster"):
        ours(table(4)[0], np.zeros(120))


@pytest.mark.parametrize("rows", [3, 300, 300_000])
def test_clusters_of_copies_have_no_spread(rows):
    labels = np.arange(rows) % 3
    X = np.array([[0.1, -0.7], [0.3, 1.1], [-0.9, 0.2]])[labels]
    weights = np.random.default_rng(0).uniform(2, 9, rows)
    assert davies_bouldin_score(X, labels, sample_weight=weights) == 0
    assert xie_beni_score(X, labels) == 0
    with pytest.raises(InputError, match="single point"):
        calinski_harabasz_score(X, labels, sample_weight=weights)


@PAIRS
def test_hundreds_of_clusters(ours, reference):
    X, labels = table(5, 1200)[0], np.arange(1200) % 400
    assert ours(X, labels) == pytest.approx(reference(X, labels), 1e-7)
