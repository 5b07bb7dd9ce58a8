"""Scaling, PCA, and keeping both from one run to the next."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew
from sklearn.metrics import adjusted_rand_score
from support.clusters import blobs
from support.tables import labels, measurements, read, saved

from prefect_kscout.tasks.reading import load_table, loading, open_source, plan_for
from prefect_kscout.validity import scaling, select
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.preprocessing import Preprocessing
from prefect_kscout.validity.scaling import fit_preprocessing

FRAME = measurements()


def as_file(X, path):
    return saved(pd.DataFrame(X).add_prefix("f"), path)


@pytest.mark.parametrize("seed", range(4))
def test_money_columns_do_not_hide_clusters_in_small_ones(tmp_path, seed):
    rng = np.random.default_rng(seed)
    money = rng.normal([50_000, 20_000, 8_000], [15_000, 6_000, 2_500], (900, 3))
    habits = rng.normal(rng.choice([[25, 5], [45, 22], [68, 11]], 900), [3, 1.5]).round()
    table = read(as_file(np.hstack([money, habits]), tmp_path / "t.csv"), scale="auto")
    assert table.preprocessing.scale == "standard"
    assert table.warnings[0].startswith("scaled: Columns were standardised")
    assert select(table.feature_rows, indices=[]).n_clusters == 3


@pytest.mark.parametrize("seed", range(4))
def test_clusters_along_a_line_stay_raw(tmp_path, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(900, 2 + seed))
    X[:, 0] += 8 * rng.integers(0, 6, 900)
    table = read(as_file(X, tmp_path / "t.parquet"), scale="auto")
    assert_array_equal(table.features.compute(), X)
    assert table.preprocessing.note.startswith("Columns keep their own units")


def test_amounts_are_clustered_in_logarithms_and_the_model_carries_them(tmp_path):
    logs, truth = blobs([[2, 2.5, 7], [4.5, 0.5, 4], [2, 0.5, 4.5], [5, 2.5, 6.5]], 400, spread=0.4)
    table = read(as_file(np.exp(logs), tmp_path / "t.parquet"), scale="auto")
    assert table.preprocessing.scale == "log"
    assert adjusted_rand_score(truth, select(table.feature_rows, indices=[]).labels) > 0.99
    reopened = Preprocessing.from_dict(json.loads(json.dumps(table.preprocessing.to_dict())))
    assert_array_equal(reopened.transform(np.exp(logs)), table.features.compute())
    assert np.isfinite(reopened.transform(np.array([[0, -5, 1e12]]))).all()


@pytest.mark.parametrize("pca", [None, 3])
def test_the_log_view_is_unskewed_and_standardised(tmp_path, pca):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(8, 2, 2000), -rng.exponential(size=2000), rng.normal(size=2000)]
    features = read(as_file(X, tmp_path / "t.parquet"), scale="log", pca=pca).features.compute()
    assert_allclose(features.mean(axis=0), 0, atol=1e-6)
    assert features.var(axis=0).sum() == pytest.approx(3, 1e-5)
    assert np.abs(skew(features)).max() < 1.1 < np.abs(skew(X))[:2].min()


def test_no_column_decides_alone_because_of_its_units(tmp_path):
    X, truth = blobs(6 * np.eye(3), 300)
    income = np.random.default_rng(1).lognormal(10, 0.4, 900).round(-3)
    table = read(as_file(np.c_[income, X], tmp_path / "t.parquet"), scale="auto")
    assert adjusted_rand_score(truth, select(table.feature_rows, indices=[]).labels) > 0.99


def fitted(X):
    return fit_preprocessing(Preprocessing({f"f{j}": 1 for j in range(X.shape[1])}), X, None)


def test_a_view_with_the_same_clusters_does_not_take_over():
    view = fitted(blobs([[0, 0, 0, 0], [9, 5, 0, 3], [0, 9, 9, 0]], 200)[0])
    assert view.scale == "none" and view.note.endswith("no other view shows other clusters.")


def test_a_view_that_splits_the_same_clusters_further_takes_over():
    X, _ = blobs([[a, b] for a in (0, 20) for b in (0, 9, 18)], 150)
    noise = np.random.default_rng(1).normal(size=(len(X), 2))
    view = fitted(np.c_[X * [1, 0.1], noise * 2])
    assert view.scale == "standard" and "shows the most structure" in view.note


def test_the_views_of_a_wide_table_take_one_copy_at_a_time():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3_000)) * rng.lognormal(0, 2, 3_000)
    X[:, :20] = rng.lognormal(size=(600, 20))
    fitted(X[:, :600])  # loads the kernels
    tracemalloc.start()
    note, (_, peak) = fitted(X).note, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "raw" in note and peak < 1.75 * X.nbytes


def test_principal_components_keep_their_scales(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 20)) * np.geomspace(30, 1, 20)
    assert read(as_file(X, tmp_path / "t.parquet"), scale="auto").preprocessing.scale == "none"


def test_embeddings_in_columns_stay_raw_and_float32(tmp_path):
    X = (np.random.default_rng(0).normal(size=(99, 70)) * np.linspace(1, 5, 70)).astype("f4")
    features = read(as_file(X, tmp_path / "t.parquet"), scale="auto").features.compute()
    assert features.dtype == np.float32 and features.flags.c_contiguous
    assert_array_equal(features, X)


def test_standardising_counts_a_weight_as_copies(tmp_path):
    weights = np.arange(120) % 4
    path = saved(FRAME.assign(w=weights), tmp_path / "t.csv")
    copies = FRAME.to_numpy().repeat(weights, axis=0)
    features = read(path, scale="standard", weight="w").features.compute()
    assert_allclose(features, (FRAME - copies.mean(axis=0)) / copies.std(axis=0))


def test_pca_matches_the_singular_vectors(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 5)) * [1, 9, 2, 5, 1] + 1e6
    table = read(as_file(X, tmp_path / "t.parquet"), pca=2)
    U, S, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert_allclose(np.abs(table.features.compute()), np.abs(U * S)[:, :2], atol=1e-5)
    assert_array_equal(table.originals.compute(), X)


@pytest.mark.parametrize("unit", [1e-100, 1e40])
def test_pca_keeps_values_of_any_size(tmp_path, unit):
    path = as_file(blobs(9 * np.eye(3), 40)[0] * unit, tmp_path / "t.parquet")
    assert select(read(path, pca=2).feature_rows, indices=[]).n_clusters == 3


def test_features_do_not_depend_on_files_filters_or_gaps(tmp_path):
    frame = measurements(40_000)  # more than the sample holds
    options = {"scale": "standard", "pca": 2}
    whole = read(saved(frame, tmp_path / "t.parquet"), **options).features.compute()
    gaps = pd.DataFrame({"income": [np.nan, 1.0], "age": [30, -1], "score": [np.nan, 0.5]})
    for i, part in enumerate([frame[:7], gaps, frame[7:25_000], frame[25_000:]]):
        saved(part.assign(kind=2), tmp_path / f"split/{i}.csv")
    split = read(tmp_path / "split", filter="age > 0", **options).features.compute()
    assert_array_equal(split, whole)


def test_rows_and_arrays_give_the_same_selection(tmp_path, small_parts):
    table = read(saved(FRAME, tmp_path / "t.parquet"), scale="standard")
    assert select(table.feature_rows, [2, 3]).table == select(table.features, [2, 3]).table


def test_a_clean_table_is_scanned_once(tmp_path, monkeypatch):
    calls = []
    for name in ("tally_table", "count_rows"):
        real = getattr(loading, name)
        monkeypatch.setattr(loading, name, lambda *args, f=real: calls.append(f) or f(*args))
    frame = FRAME.assign(n=range(120), city="Oslo", flag=[0, 1] * 60)
    features = read(saved(frame, tmp_path / "t.csv"), scale="standard").features.compute()
    assert_allclose(features, (FRAME - FRAME.mean()) / FRAME.std(ddof=0))
    assert len(calls) == 1


@pytest.fixture
def earlier(tmp_path):
    path = saved(FRAME.assign(n=range(120)), tmp_path / "old.csv")
    fitted = read(path, scale="standard", pca=2).preprocessing
    return Preprocessing.from_dict(json.loads(json.dumps(fitted.to_dict(), sort_keys=True)))


def test_new_rows_for_a_model(tmp_path, earlier):
    new = FRAME[:3].assign(age=[30, np.nan, np.nan], score=[1.0, np.nan, 2.0], n=[5, 9, 2])
    table = load_table(plan_for(open_source(saved(new, tmp_path / "t.csv")), earlier))
    assert_array_equal(table.features.compute(), earlier.transform(new[list(FRAME)][::2]))
    found = labels(table)
    assert list(found.cluster.isna()) == [False, True, False] and list(found.n) == [5, 9, 2]
    with pytest.raises(InputError, match="lacks 'age'"):
        plan_for(open_source(saved(new.drop(columns="age"), tmp_path / "t.csv")), earlier)


def test_a_wide_table_gets_the_view_in_which_its_clusters_show():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(4, 560)).repeat(75, axis=0) + rng.normal(size=(300, 560))
    X = np.c_[signal, rng.normal(0, 40, (300, 40))]
    view = fitted(X - X.mean(axis=0))  # centred, so that the raw view is tried first
    assert view.scale == "standard" and "shows the most structure" in view.note


def test_a_few_dozen_rows_need_a_greater_lead(monkeypatch):
    monkeypatch.setattr(scaling, "structure_of_views", lambda *args: {0: 0.05, 1: 0.17})
    X = np.random.default_rng(0).normal(size=(200, 2)) * [1, 50]
    assert (fitted(X[:50]).scale, fitted(X).scale) == ("standard", "none")
