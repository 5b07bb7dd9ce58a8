"""Rows with missing cells get a cluster, and make none."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support.tables import read, refusal, saved

from prefect_kscout.tasks import pipelines, select_table
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity import load_run

pytestmark = pytest.mark.usefixtures("stages")


def with_gaps(n_rows, width, share, n_groups=4):
    """A frame of groups that lie far apart in every column, and each row's group."""
    rng = np.random.default_rng(0)
    groups = rng.integers(0, n_groups, n_rows)
    centres = 8.0 * np.column_stack([rng.permutation(n_groups) for _ in range(width)])
    X = centres[groups] + rng.normal(size=(n_rows, width))
    return pd.DataFrame(np.where(rng.random(X.shape) < share, np.nan, X)).add_prefix("x"), groups


@pytest.mark.parametrize(("width", "share"), [(4, 0.06), (4, 0.3), (120, 0.06)])
def test_every_way_to_predict_gives_the_planted_groups(tmp_path, width, share):
    frame, groups = with_gaps(800, width, share)
    path = saved(frame, tmp_path / "t.parquet")
    run = select_table(path, out=tmp_path / "run")
    labels = pd.read_parquet(tmp_path / "run" / "labels")
    assert_array_equal(labels.n_missing, frame.isna().sum(axis=1))
    assert_array_equal(known := labels.cluster.notna(), labels.n_missing <= width / 2)
    assert run.n_clusters == 4
    assert adjusted_rand_score(groups[known], labels.cluster[known]) > 0.98
    assert run.result["sizes"] == labels.cluster.value_counts().sort_index().tolist()

    done = pipelines.predict(build_job(path, run=tmp_path / "run", out=tmp_path / "p.parquet"))
    pd.testing.assert_frame_equal(pd.read_parquet(done["labels"]), labels)
    for rows in (frame, frame.to_numpy()):
        assert_array_equal(load_run(tmp_path / "run").predict(rows), labels.cluster.fillna(-1))


@pytest.mark.parametrize(("width", "share"), [(3, 0.06), (3, 0.3), (8, [0.45, *[0] * 7])])
def test_gaps_in_one_blob_make_no_cluster(width, share):
    assert select_table(with_gaps(2_000, width, share, n_groups=1)[0]).n_clusters == 1


def test_a_model_of_complete_rows_labels_incomplete_ones():
    run = select_table(complete := with_gaps(600, 5, 0)[0])
    assert_array_equal(run.predict(complete.assign(x0=np.nan, x3=np.inf)), run.predict(complete))


def test_each_group_of_by_fills_its_own_rows(tmp_path):
    frame, groups = with_gaps(800, 6, 0.06)
    frame.loc[400:] *= -1
    frame["shop"] = np.repeat(["a", "b"], 400)
    select_table(frame, by="shop", out=tmp_path / "run")
    labels = pd.read_parquet(tmp_path / "run" / "labels")
    for rows in (slice(400), slice(400, None)):
        assert adjusted_rand_score(groups[rows], labels.cluster[rows]) > 0.98
    assert_array_equal(load_run(tmp_path / "run").predict(frame), labels.cluster)


def test_estimates_are_in_the_columns_units_and_do_not_depend_on_the_files(tmp_path, small_parts):
    frame, groups = with_gaps(600, 4, 0.1)
    frame = np.exp(frame.dropna(thresh=2) / 4)
    whole = read(saved(frame, tmp_path / "t.parquet"), scale="log")
    for i in range(7):
        saved(frame[90 * i : 90 * i + 90], tmp_path / "parts" / f"{i}.parquet")
    assert_array_equal(read(tmp_path / "parts", scale="log").features, whole.features)
    filled = whole.preprocessing.filled(frame.to_numpy())
    medians = frame.groupby(groups[frame.index]).transform("median")
    assert_allclose(np.log(filled), np.log(medians), atol=1.2)


def test_a_mostly_missing_column_is_left_out_unless_it_is_named(tmp_path):
    path = saved(with_gaps(300, 3, [0, 0, 0.7])[0], tmp_path / "t.csv")
    assert read(path).left_out == {"x2": "mostly missing"}
    assert read(path, columns="x0,x2").n_rows == 300


@pytest.mark.parametrize("values", [[0, 1], [1, 2, 3, 4], ["a", "b", "c", "d"]])
def test_a_lone_flag_or_code_never_replaces_mostly_missing_measurements(tmp_path, values):
    frame = with_gaps(300, 3, 0.6)[0]
    table = read(saved(frame.assign(other=np.resize(values, 300)), tmp_path / "t.csv"))
    assert list(table.left_out) == ["other"]
    assert_array_equal(table.originals, frame.dropna(thresh=2))
    assert "rows_dropped" in [each.code for each in table.warnings]


def test_a_table_with_no_usable_row_is_refused(tmp_path):
    frame = pd.DataFrame(
        np.where(np.tile(np.eye(3), (9, 1)), np.arange(27)[:, None] ** 0.5, np.nan)
    )
    assert "No row has enough" in str(refusal(saved(frame.add_prefix("x"), tmp_path / "t.parquet")))


def test_labels_are_scored_on_complete_rows_only(tmp_path):
    frame, groups = with_gaps(300, 4, 0.1)
    table = read(saved(frame.assign(group=groups), tmp_path / "t.csv"), labels="group")
    assert_array_equal(table.features, frame.dropna())


def test_far_outliers_do_not_spoil_the_estimates(tmp_path):
    frame, groups = with_gaps(600, 4, 0.15)
    frame.loc[0], frame.loc[1, "x2"] = 1e9, -1e5
    table = read(saved(frame := frame.dropna(thresh=2), tmp_path / "t.parquet"))
    medians = frame.groupby(groups[frame.index]).transform("median")
    assert_allclose(table.features.compute()[2:], medians[2:], atol=5)


@pytest.mark.parametrize("is_embedding", [False, True])
def test_a_mostly_missing_column_does_not_push_the_others_out(tmp_path, is_embedding):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"children": rng.integers(0, 5, 200), "cars": rng.integers(0, 3, 200)})
    rare = rng.normal(size=(200, 16) if is_embedding else 200).tolist()
    rare = [value if row % 5 == 0 else None for row, value in enumerate(rare)]
    table = read(saved(frame.assign(rare=rare), tmp_path / "t.parquet"))
    assert table.left_out == {"rare": "mostly missing"}
    assert_array_equal(table.originals, frame)
