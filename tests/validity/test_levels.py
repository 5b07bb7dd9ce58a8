import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.metrics.cluster import contingency_matrix
from support.clusters import blobs

from prefect_kscout.tasks import select_table
from prefect_kscout.validity import InputError, load_run, select

X, _ = blobs([[0, 0], [8, 0], [100, 0], [108, 0], [104, 7]], 120)


@pytest.fixture(scope="module")
def result():
    return select(X)


@pytest.mark.parametrize("c", [2, 3, 9])
def test_another_count_is_what_asking_for_it_gives(result, c):
    other, asked = result.at(c), select(X, [c], algorithm="kmeans")
    assert (other.n_clusters, other.sizes.tolist()) == (c, np.bincount(other.labels).tolist())
    assert (other.labels == asked.labels).all()
    assert (other.predict(X) == other.labels).all()
    np.testing.assert_allclose(other.centers, asked.centers)
    assert c in other.levels
    assert other.scores.equals(result.scores)


def test_the_answer_and_one_cluster_are_counts_too(result):
    assert result.at(result.n_clusters) is result.at(3).at(result.n_clusters) is result
    np.testing.assert_allclose(result.at(1).centers, [X.mean(axis=0)])
    assert not result.at(1).labels.any()


def test_another_count_saves_and_stays_lazy(tmp_path):
    other = select(da.from_array(X, chunks=(250, 2))).at(3)
    other.save(tmp_path)
    assert (load_run(tmp_path).predict(X) == other.labels.compute()).all()


def test_splits_count_the_rows_that_levels_share(result):
    assert result.levels == [2, 5]
    (split,) = result.to_dict()["splits"]
    assert split["rows"] == contingency_matrix(result.at(2).labels, result.at(5).labels).tolist()
    assert not split["estimated"]


def test_a_pickle_holds_no_rows(result):
    saved = pickle.dumps(result)
    assert X[7].tobytes() not in saved
    other = pickle.loads(saved).at(3)
    assert other.labels is None
    assert (other.predict(X) == result.at(3).labels).all()


def test_a_count_that_was_not_fitted_or_changed_rows_are_refused():
    rows = blobs([[0, 0], [30, 0]], 20_000)[0]
    result = select(rows, "2:5", indices=[])
    with pytest.raises(InputError, match="Choose from 1, 2, 3, 4, 5"):
        result.at(6)
    rows[:] = rows[::-1]
    with pytest.raises(InputError, match="changed"):
        result.at(3)


def test_a_rerun_with_other_counts_reuses_the_stages_and_gives_a_fresh_runs_clusters(tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, X)
    select_table(path, cache=tmp_path / "cache")
    same_winner = select_table(path, clusters="4:6", cache=tmp_path / "cache").result
    assert same_winner["resumed"] == ["fit", "score"]
    again = select_table(path, clusters="3:4", cache=tmp_path / "cache").result
    fresh = select_table(path, clusters="3:4", resume=False).result
    assert "fit" in again["resumed"]
    for key in ("centers", "sizes", "explanation", "warnings", "margin"):
        assert again[key] == fresh[key]
