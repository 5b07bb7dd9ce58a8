"""Blocks of ratings and counts, and codes for missing values."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.clusters import circle_table
from support.tables import read, saved

from prefect_kscout.tasks import pipelines
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity import InputError, load_run

N = 1_000


def columns(values, prefix="q"):
    return pd.DataFrame(values).add_prefix(prefix)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def left_out(tmp_path, rng):
    """What is left out of a table, once an income stands beside it."""
    income = rng.normal(50_000, 9_000, N)
    return lambda frame: read(saved(frame.assign(income=income), tmp_path / "t.csv")).left_out


@pytest.mark.parametrize(("low", "high", "width"), [(1, 5, 10), (0, 3, 32), (-2, 2, 3)])
def test_ratings_stay_and_a_flag_beside_them_goes(left_out, rng, low, high, width):
    ratings = columns(rng.integers(low, high + 1, (N, width)))
    assert left_out(ratings.assign(member=rng.integers(0, 2, N))) == {"member": "a flag"}


def test_small_counts_of_unlike_ranges_stay(left_out, rng):
    assert not left_out(columns(rng.poisson([0.2, 0.4, 0.7, 1, 1.3, 1.6], (N, 6))))


def test_the_edge_of_an_image_stays(left_out, rng):
    assert not left_out(columns(rng.integers(0, [2, 3, 5, *[256] * 40], (N, 43))))


def test_unlike_codes_and_campaign_flags_are_no_block(left_out, rng):
    frame = columns(rng.integers([0, 0, 1, 1], [3, 3, 4, 7], (N, 4)))
    frame = frame.join(columns((rng.random((N, 7)) < 0.07).astype(int), "campaign"))
    assert list(left_out(frame)) == list(frame)


@pytest.mark.parametrize(
    ("code", "share", "dtype"),
    [(-999, 0.01, "f8"), (9999, 0.001, "f8"), (99999, 0.01, "f4"), (-999.9, 0.01, "f4")],
)
@pytest.mark.parametrize("n_files", [1, 25])
def test_a_code_is_named_and_missing(tmp_path, small_parts, rng, code, share, dtype, n_files):
    X = rng.normal(10, 8, (N, 20)).astype(dtype)
    X[coded := rng.random(X.shape) < share] = code
    for i, part in enumerate(np.array_split(X, n_files)):
        saved(columns(part), tmp_path / f"{i}.parquet")
    table = read(tmp_path)
    assert_array_equal(table.originals.compute(), np.where(coded, np.nan, X))
    incomplete, named = table.warnings
    assert incomplete.startswith(f"missing_values: {coded.any(axis=1).sum()} of 1,000 rows")
    assert named.code == "missing_codes" and f": {code} in 'q" in named


def test_codes_do_not_hide_ratings_and_flags(tmp_path, rng):
    frame = columns(rng.integers(1, 6, (N, 4))).assign(flag=rng.integers(0, 2, N))
    frame = frame.assign(income=rng.uniform(0, 90_000, N))
    frame.loc[:4, "q0"], frame.loc[5:9, "income"], frame.loc[10:14, "flag"] = 99, -999, -999
    table = read(saved(frame, tmp_path / "t.csv"))
    assert (table.left_out, table.n_incomplete) == ({"flag": "a flag"}, 10)


@pytest.mark.parametrize(
    ("others", "value", "times"),
    [
        (np.linspace(5, 1_500, N), 999, 50),
        (np.linspace(5, 400, N), 999, 50),
        (np.linspace(5, 60, N), 99, 50),
        (np.linspace(950, 955, N), 999, 50),
        (np.linspace(-700, 700, N), -999, 50),
        (np.resize([4.5, 9.5, 29.0], N), 999, 50),
        (np.linspace(0, 1, N), 9999, 1),
        (np.linspace(0, 1, N), 999, 900),
    ],
)
def test_a_genuine_value_is_no_code(tmp_path, others, value, times):
    frame = circle_table(n_rows=N).assign(price=np.append([value] * times, others[times:]))
    table = read(saved(frame, tmp_path / "t.parquet"))
    assert (table.n_dropped, table.warnings, table.reader.width) == (0, [], 3)


def test_a_saved_run_leaves_the_same_rows_out_of_files_and_of_frames(tmp_path, stages, rng):
    frame = circle_table(4, 400).assign(v=list(rng.normal(size=(400, 3))), cost="$1.5")
    frame.loc[::2, "cost"] = "$1.6"
    frame.loc[[3, 4], "x"] = -999
    options = {"clusters": "2:6", "scale": "none", "columns": list(frame)}
    run, _ = pipelines.select(
        build_job(saved(frame, tmp_path / "t.parquet"), out=tmp_path / "run", **options)
    )
    assert (run.n_clusters, run.result["n_dropped"]) == (4, 0)

    frame.loc[7, "y"], frame.loc[8, "x"], frame.loc[9, "cost"] = -999, np.nan, "?"
    frame.at[7, "v"] = frame.at[10, "v"] = None
    new = saved(frame, tmp_path / "new.parquet")
    done = pipelines.predict(build_job(new, run=tmp_path / "run", out=tmp_path / "p.parquet"))
    expected = pd.read_parquet(done["labels"]).cluster.fillna(-1)
    assert list(np.flatnonzero(expected == -1)) == [7]
    assert list(pd.read_parquet(done["labels"]).n_missing[:11]) == [0, 0, 0, 1, 1, 0, 0, 4, 1, 1, 3]
    assert "-999 in 'x', 'y'" in done["warnings"][-1]
    predict = load_run(tmp_path / "run").predict
    for table in (frame, pa.table(frame), dd.read_parquet(new).repartition(npartitions=3)):
        assert_array_equal(predict(table), expected)
    with pytest.raises(InputError, match=r"'cost' of X .* not a number"):
        predict(frame.assign(cost="free"))
