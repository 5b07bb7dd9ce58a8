"""Unusual but reasonable calls work, and unreasonable ones are told what is wrong."""

import os
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from prefect_kscout.validity import InputError, select, xie_beni_score
from prefect_kscout.validity.core.execution import dask_owns_the_cores

X, Y = make_blobs(150, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("rows.csv", {}, "kscout run"),
        (FRAME.a, {}, "1 dimension"),
        (FRAME[[]], {}, "no columns"),
        (pa.table({"a": Y, "vector": X.tolist()}), {}, r"columns \['vector'\]"),
        (np.r_[X, [[1e-170, 0]]], {"metric": "cosine"}, "Row 150 .* no direction"),
        (X, {"sample_weight": np.full(150, 1e300)}, r"1e\+300 at row 0"),
        (X, {"indices": 5}, "choose from"),
        (X, {"indices": [["dunn"]]}, "choose from"),
        (X, {"rule": ["dunn"]}, "choose from"),
        (X, {"algorithm": KMeans}, r"pass KMeans\(\)"),
        (X, {"algorithm": PCA()}, "does not cluster"),
        (X, {"algorithm": AgglomerativeClustering(distance_threshold=1)}, "distance_threshold"),
        (X, {"algorithm": AgglomerativeClustering(), "sample_weight": Y + 0.5}, "whole weights"),
    ],
)
def test_a_bad_call_is_explained(data, options, message):
    with pytest.raises(InputError, match=message):
        select(data, [2, 3], **options)


@pytest.mark.parametrize(("labels", "message"), [(None, "is None"), (X.tolist(), "holds lists")])
def test_bad_labels_are_explained(labels, message):
    with pytest.raises(InputError, match=message):
        xie_beni_score(X, labels)


def test_a_filtered_frame_with_empty_partitions_and_nullable_columns():
    frame = dd.from_pandas(FRAME.astype("Float64").assign(row=range(150)), npartitions=5)
    result = select(frame[frame.row >= 70][["a", "b"]], [2, 3, 4])
    assert np.array_equal(result.labels.compute(), select(X[70:], [2, 3, 4]).labels)


def test_columns_of_the_same_name_can_be_predicted():
    frame = FRAME.set_axis(["a", "a"], axis=1)
    result = select(frame, [2, 3])
    assert np.array_equal(result.predict(frame), result.labels)


def test_predict_locates_a_bad_row_in_a_later_chunk():
    new = da.from_array(np.r_[X, [[0, np.nan]]], chunks=(100, 2))
    with pytest.raises(InputError, match=r"from row 100: .* row 50, column 1"):
        select(X, [2, 3]).predict(new).compute()


def test_identical_rows_have_the_usual_score_columns():
    assert {"c", "status", "inertia", "nni", "dunn"} <= set(select(np.ones((9, 2))).scores)


def test_the_sweep_goes_on_past_a_count_that_the_estimator_refuses():
    result = select(X, [2, 3, 4], KMeans(init=X[[np.argmax(c == Y) for c in range(3)]]))
    assert result.n_clusters == 3
    assert result.scores.status.str.startswith("infeasible").tolist() == [True, False, True]


def test_an_estimator_without_weights_is_given_copies():
    pipeline = make_pipeline(StandardScaler(), AgglomerativeClustering())
    weighted = select(X, range(2, 7), pipeline, sample_weight=Y + 1)
    copied = select(X.repeat(Y + 1, axis=0), range(2, 7), pipeline)
    assert weighted.scores.inertia.tolist() == pytest.approx(copied.scores.inertia.tolist())


def test_coarser_ties_do_not_weaken_the_published_rule():
    result = select(X, [2, 3, 4], rule="nni")
    assert result.scores.nni.tolist()[:2] == [0, 0]
    assert (result.n_clusters, result.runner_up, result.clarity) == (3, 4, "clear")


@pytest.mark.parametrize("rule", ["silhouette", "calinski_harabasz", "davies_bouldin"])
def test_kmeans_wins_when_spectral_finds_the_same_clusters(rule):
    assert select(X, [2, 3, 4], "auto", rule).algorithm == "kmeans"


def test_overlapping_calls_give_blas_its_threads_back():
    def threads():
        return [pool["num_threads"] for pool in threadpool_info()]

    with threadpool_limits(2):
        before = threads()
        first, second = dask_owns_the_cores(), dask_owns_the_cores()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == before


def test_an_install_with_nowhere_to_cache_runs_and_says_so(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in a folder's place stops root too
    (tmp_path / "script.py").write_text(
        "from prefect_kscout.validity.core.jit import kernel\n"
        "def double(x): return 2 * x\n"
        "double.__module__ = 'prefect_kscout.example'\n"
        "print(kernel(double)(21))\n"
    )
    blocked = str(tmp_path / "__pycache__" / "cache")
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], env=env, capture_output=True, text=True
    )
    assert done.stdout == "42\n"
    assert "NUMBA_CACHE_DIR" in done.stderr
