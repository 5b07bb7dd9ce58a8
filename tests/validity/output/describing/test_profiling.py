"""The pass that profiles the clusters."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from prefect_kscout.validity.output.describing import profiling
from prefect_kscout.validity.output.describing.moments import Moments
from prefect_kscout.validity.output.describing.ranks import mean_ranks, varied_shares
from prefect_kscout.validity.output.describing.typical import TypicalRows
from prefect_kscout.validity.selection import select


def test_means_skip_missing_cells():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(1e6, 1, (90, 3)), np.arange(90) % 3
    X[rng.random(X.shape) < 0.3] = X[labels == 1, 2] = np.nan
    a, b = (
        Moments.of(X[rows], labels[rows], np.ones(45), 3) for rows in np.split(np.arange(90), 2)
    )
    profile = a.merged(b).profile()
    np.testing.assert_allclose(profile.means, pd.DataFrame(X).groupby(labels).mean(), rtol=1e-14)
    np.testing.assert_allclose(profile.overall, np.nanmean(X, axis=0), rtol=1e-14)
    np.testing.assert_allclose(profile.spread, np.nanstd(X, axis=0), rtol=1e-8)


def test_typical_rows_are_the_nearest_complete_ones_however_the_rows_are_cut():
    rng, rows = np.random.default_rng(0), np.arange(9_000)
    clusters = rng.choice(4, len(rows), p=[0.6, 0.3, 0.099, 0.001])
    X = np.where(
        rng.random((len(rows), 1)) < np.array([0.1, 0.9, 0, 0.8])[clusters, None], np.nan, 0
    )
    distances = rng.integers(500, size=len(rows)).astype(float)
    a, b = (TypicalRows.among(X[at], clusters[at], distances[at]) for at in np.split(rows, [7_000]))
    b = b._replace(rows=b.rows + 7_000)
    table = pd.DataFrame(
        {"cluster": clusters, "gap": np.isnan(X[:, 0]), "far": distances, "row": rows}
    )
    expected = table.sort_values(list(table)).groupby("cluster").head(5).row
    assert a.merged(b).rows.tolist() == expected.tolist()


def test_ranks_and_varied_shares_are_those_of_pandas():
    rng = np.random.default_rng(0)
    X, labels = rng.integers(5, size=(61, 4)).astype(float), np.arange(61) % 3
    X[:10, 1] = X[labels == 1, 2] = np.nan
    frame, copies = pd.DataFrame(X), rng.integers(1, 4, len(X))
    repeated = frame.loc[frame.index.repeat(copies)]
    expected = ((repeated.rank() - 0.5) / repeated.count()).groupby(labels.repeat(copies)).mean()
    expected[3] = np.nan
    np.testing.assert_allclose(mean_ranks(X, labels, copies, [0, 1, 2], 3), expected)
    medians = frame.quantile(0.5, interpolation="lower")
    np.testing.assert_allclose(varied_shares(X), (frame.notna() & (frame != medians)).mean())


@pytest.mark.parametrize("chunks", [(1, 2, 0, 3, 294), (14, 7, 279), (299, 1), 11])
def test_the_profile_is_the_same_to_the_last_bit_on_any_chunks(monkeypatch, chunks):
    monkeypatch.setattr(profiling, "_STRETCH_CELLS", 0)
    monkeypatch.setattr(profiling, "_LEAST_STRETCH_ROWS", 7)
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 3)), rng.random(300)
    chosen = select(X, [3], algorithm="kmeans", indices=[], rule="nni")
    eager, lazy = (
        profiling.profile_clusters(chosen, None, rows, weights, [0, 1])
        for rows in (X, da.from_array(X, (chunks, 3)))
    )
    assert lazy.profile.to_dict() == eager.profile.to_dict()
    np.testing.assert_array_equal(lazy.typical, eager.typical)
    np.testing.assert_allclose(eager.profile.overall, np.average(X, 0, weights))


def test_rows_of_weight_zero_are_neither_typical_nor_sampled(monkeypatch):
    monkeypatch.setattr(profiling, "_SAMPLE_ROWS", (40, 40))
    X, weights = np.random.default_rng(0).normal(size=(3_000, 3)), np.arange(3_000) % 100 == 0
    chosen = select(X, [2], algorithm="kmeans", indices=[], rule="nni", sample_weight=1.0 * weights)
    found = profiling.profile_clusters(chosen, None, X, da.from_array(1.0 * weights, 700), [])
    assert weights[np.concatenate(found.typical)].tolist() == [True] * 10
    np.testing.assert_array_equal(found.sample.originals, X[weights])
