import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score

from prefect_kscout.validity import ClusterCountSearch, InputError, load_run, select
from prefect_kscout.validity.core.sparse import reduce_rows


def documents(n, n_words, topics, seed=0):
    """Word counts: a third of each text is from its topic's words, the rest from all."""
    rng = np.random.default_rng(seed)
    truth, own = rng.integers(topics, size=n), n_words // topics
    words = (rng.zipf(1.3, (n, 60)) * 7919) % n_words
    words[:, :20] = truth[:, None] * own + rng.zipf(1.2, (n, 20)) % own
    cells = np.repeat(np.arange(n), 60), words.ravel()
    return sparse.csr_array((np.ones(words.size), cells), (n, n_words)), truth


COUNTS, TRUTH = documents(1200, 4000, 5)
X = TfidfTransformer().fit_transform(COUNTS)


@pytest.mark.parametrize(("rows", "metric"), [(X, "euclidean"), (X.tocoo() * 9, "cosine")])
def test_topics_are_found_in_a_reduction_that_the_model_keeps(rows, metric, tmp_path):
    result = select(rows, metric=metric)
    assert adjusted_rand_score(TRUTH, result.labels) > 0.95
    assert "4,000 columns were reduced to 64" in result.warnings[-1]
    assert sorted((result.centers - result.centers.mean(axis=0)).argmax(axis=1) // 800) == [
        0,
        1,
        2,
        3,
        4,
    ]
    assert (result.predict(X[:9].toarray()) == result.labels[:9]).all()
    result.save(tmp_path)
    assert (load_run(tmp_path).predict(rows) == result.labels).all()


def test_unused_columns_and_empty_rows_cost_nothing():
    wide = sparse.csr_array((X.data, X.indices * np.int64(2**20), X.indptr), (1200, 2**32))
    search = select(sparse.vstack([wide, sparse.csr_array((3, wide.shape[1]))]))
    assert adjusted_rand_score(TRUTH, search.labels[:1200]) > 0.95


@pytest.mark.parametrize("cosine", [False, True])
def test_a_weight_acts_as_copies_in_the_reduction(cosine):
    weights = np.random.default_rng(0).integers(4, size=300) * (TRUTH[:300] > 0)
    weighted, _ = reduce_rows(COUNTS[:300], weights, cosine, 0)
    copied, _ = reduce_rows(COUNTS[np.repeat(np.arange(300), weights)], None, cosine, 0)
    assert (weighted.columns == copied.columns).all()
    np.testing.assert_allclose(weighted.axes[:8], copied.axes[:8], atol=1e-4)


def test_many_rows_are_drawn_by_weight(monkeypatch):
    monkeypatch.setattr("prefect_kscout.validity.core.sparse._FITTED_ROWS", 100)
    weights = np.where(np.arange(1200) < 3, 1e9, 1.0)
    reduction, _ = reduce_rows(X, weights, False, 0)
    assert set(reduction.columns) == set(X[:3].indices)
    with pytest.raises(InputError, match="sample_weight is -1 at row 3"):
        reduce_rows(X, weights - 2, False, 0)


def test_the_estimator_takes_it():
    search = ClusterCountSearch().fit(X)
    assert search.cluster_centers_.shape == (5, 4000)
    assert (search.transform(X).argmin(axis=1) == search.labels_).all()


def test_a_narrow_matrix_gives_the_dense_result():
    assert select(X[:200, :40]).scores.equals(select(X[:200, :40].toarray()).scores)


def test_bad_values_and_widths_are_named():
    broken = X.copy()
    broken.data[broken.indptr[7]] = np.nan
    with pytest.raises(InputError, match="row 7,"):
        select(broken)
    with pytest.raises(InputError, match="found in 4000"):
        select(X[:100]).predict(X[:, :64])


@pytest.mark.parametrize("scale", [1e-200, 1.0])
def test_an_untidy_matrix_is_left_as_it_is(scale):
    backwards = X[:300][:, ::-1]
    untidy = sparse.csr_array((backwards.data * scale, 3999 - backwards.indices, backwards.indptr))
    untidy.data.flags.writeable = untidy.indices.flags.writeable = False
    assert adjusted_rand_score(TRUTH[:300], select(untidy, metric="cosine").labels) > 0.9
