"""A floor under the accuracy on the real data that scikit-learn ships."""

import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from support.tables import read, saved

from prefect_kscout.validity import select


@pytest.mark.parametrize(
    ("load", "counts", "floor"),
    [
        (datasets.load_digits, range(9, 13), 0.8),
        (datasets.load_breast_cancer, [2], 0.7),
        (datasets.load_wine, [3], 0.78),
        (datasets.load_iris, [2, 3], 0.53),
    ],
    ids=["digits", "breast cancer", "wine", "iris"],
)
def test_tables_in_their_own_units(tmp_path, load, counts, floor):
    X, y = load(return_X_y=True)
    table = read(saved(pd.DataFrame(X).add_prefix("f"), tmp_path / "t.parquet"), scale="auto")
    result = select(table.feature_rows, indices=[])
    assert result.n_clusters in counts
    assert adjusted_rand_score(y, result.labels) > floor


def test_arrays():
    assert select(datasets.load_digits().data, indices=[]).n_clusters in range(9, 13)
    assert select(scale(datasets.load_breast_cancer().data), indices=[]).n_clusters == 2


def test_the_reported_evidence_is_what_decided():
    result = select(datasets.load_digits().data[:900], indices=[])
    best = result.scores.groupby("c").auto.max().sort_values(ascending=False)
    assert list(best.index[:2]) == [result.n_clusters, result.runner_up]
    assert result.margin == pytest.approx(best.iloc[0] - best.iloc[1])
    assert result.n_clusters in result.levels
