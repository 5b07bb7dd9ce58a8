"""Which columns become features, and which rows stay."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.tables import labels, measurements, read, refusal, saved

from prefect_kscout.tasks.reading import open_source, plan_table

N = 1_500  # more than a head holds
FRAME = measurements(N)
RNG = np.random.default_rng(1)
both_formats = pytest.mark.parametrize("name", ["t.csv", "t.parquet"])

LEFT_OUT = {
    "name": ([f"person {i}" for i in range(N)], "text"),
    "city": (RNG.choice(["Oslo", "Lima"], N), "text"),
    "answer": (["yes", "no"] * (N // 2 - 1) + ["maybe"] * 2, "text"),
    "joined": (pd.date_range("2020-01-01", periods=N), "dates"),
    "created_at": (RNG.integers(1.6e9, 1.7e9, N), "dates"),
    "version": (np.full(N, 2.5), "constant"),
    "nothing": (np.full(N, np.nan), "empty"),
    "customerId": (RNG.integers(0, 10**6, N), "identifier"),
    "n": (np.arange(N) + 7, "counter"),
    "in_tens": (np.arange(N) * 10, "counter"),
    "shuffled": (RNG.permutation(N), "counter"),
    "active": (RNG.random(N) > 0.5, "flag"),
    "member": (np.where(RNG.random(N) > 0.5, np.nan, RNG.integers(0, 2, N)), "flag"),
    "region": (RNG.integers(1, 6, N), "few values"),
    "zip_code": (RNG.integers(10_000, 10_200, N), "code"),
}
KEPT = {
    "unique_income": np.sort(RNG.choice(np.arange(20_000, 90_000), N, replace=False)),
    "sorted_age": np.sort(RNG.integers(18, 900, N)),
    "paid": RNG.choice(10**6, N, replace=False),
    "lines_of_code": RNG.integers(10, 900, N),
    "bytes_per_day": RNG.integers(10**8, 10**9, N),
    "pipe_id": RNG.normal(30, 5, N).round(2),
    "constant_at_first": np.append(np.zeros(1_400), RNG.normal(size=100).round(2)),
    "flag_at_first": np.append(np.arange(1_400) % 2, RNG.integers(2, 99, 100)),
}


@both_formats
def test_columns_are_sorted_out(tmp_path, name):
    frame = FRAME.assign(**{key: values for key, (values, _) in LEFT_OUT.items()}, **KEPT)
    table = read(saved(frame, tmp_path / name))
    assert table.preprocessing.columns == [*FRAME, *KEPT]
    assert_array_equal(table.features.compute(), frame[[*FRAME, *KEPT]])
    for column, (_, reason) in LEFT_OUT.items():
        assert reason in table.left_out[column]
    ids = ["customerId", "n", "in_tens", "shuffled"]
    pd.testing.assert_frame_equal(labels(table).iloc[:, 7:], frame[ids])


def test_named_columns_stay_whatever_they_hold(tmp_path):
    frame = FRAME.assign(active=FRAME.age > 40, n=np.arange(N), id=np.arange(N))
    table = read(saved(frame, tmp_path / "t.csv"), columns="n, active")
    assert_array_equal(table.features.compute(), frame[["n", "active"]])
    assert list(labels(table).columns[7:]) == ["id"]


def test_a_table_of_small_counts_keeps_its_columns(tmp_path):
    frame = pd.DataFrame(RNG.poisson([0.05, 1, 3, 8], (N, 4)), columns=list("abcd"))
    assert not read(saved(frame, tmp_path / "t.csv")).left_out


def test_a_flag_is_left_out_beside_whole_numbers(tmp_path):
    frame = pd.DataFrame(RNG.integers([20, 0, 0], [45, 6, 2], (N, 3)), columns=list("abc"))
    assert read(saved(frame, tmp_path / "t.csv")).left_out == {"c": "a flag"}


def test_a_long_embedding_is_clustered_alone_unless_other_columns_are_named(tmp_path):
    frame = FRAME[:50].assign(vector=list(RNG.normal(size=(50, 16))))
    path = saved(frame, tmp_path / "t.parquet")
    assert read(path).left_out == dict.fromkeys(FRAME, "beside an embedding")
    assert read(path, columns="age,vector").features.shape == (50, 17)


def test_identical_rows_keep_their_columns(tmp_path):
    assert read(saved(FRAME.iloc[[0] * 30], tmp_path / "t.csv")).features.shape == (30, 3)


def test_a_counter_is_found_in_each_file_and_under_a_filter(tmp_path):
    for part in "ab":
        saved(FRAME[:50].assign(n=range(50)), tmp_path / f"{part}.csv")
    assert "counter" in read(tmp_path, filter="age > 60").left_out["n"]


@both_formats
def test_a_first_column_of_names_identifies_rows_if_nothing_else_does(tmp_path, name):
    frame = FRAME[:50].assign(country=[f"Land {i}" for i in range(50)])[["country", *FRAME]]
    assert_array_equal(labels(read(saved(frame, tmp_path / name))).country, frame.country)
    assert "country" not in labels(read(saved(frame.assign(id=7), tmp_path / name)))


def test_saved_index(tmp_path):
    frame = FRAME.set_axis(pd.Index(RNG.integers(0, 10**6, N), name="customer"))
    table = read(saved(frame, tmp_path / "t.parquet", index=True))
    assert_array_equal(labels(table).customer, frame.index)


def test_identifiers_lose_nothing(tmp_path):
    ids = {
        "cluster": ["007", "NA", *map(str, range(N - 2))],
        "row_number": np.arange(N) + 2**60,
        "cluster_2": "x",
    }
    found = labels(read(saved(FRAME.assign(**ids), tmp_path / "t.csv"), id=list(ids)))
    assert list(found.cluster_3) == ids["cluster"]
    assert_array_equal(found.row_number_2, ids["row_number"])
    assert_array_equal(found.row_number, np.arange(N))
    assert set(found.cluster_2) == {"x"}


@both_formats
@pytest.mark.parametrize("bad", [[1_400], range(700), range(0, N, 3)])
def test_a_column_of_mostly_numbers_is_never_text(tmp_path, small_parts, name, bad):
    frame = FRAME.astype({"score": str})
    frame.loc[bad, "score"] = "withheld"
    error = refusal(saved(frame, tmp_path / name))
    assert "'score'" in str(error) and f"row_number {bad[0]})" in str(error)
    assert "withheld" in error.private and "withheld" not in str(error)


def test_numbers_after_a_head_of_words_are_found(tmp_path):
    frame = measurements(3_000).astype({"score": str})
    frame.loc[:1_100, "score"] = "unknown"
    path = saved(frame, tmp_path / "t.parquet")
    assert "'score'" in str(refusal(path))
    table = read(path, filter="score != 'unknown'")
    assert_array_equal(table.features.compute(), frame[1_101:].astype(float))


def test_rows_with_too_few_values_keep_their_place(tmp_path, small_parts):
    frame = FRAME.astype({"score": str}).assign(w=2.0)
    frame.loc[[0, 5, 6, 7, 8, N - 1], "score"] = ["NA", "N/A", "null", "", "inf", "-inf"]
    frame.loc[[0, 5, 6, 7, 8, N - 1], "income"] = np.nan
    frame.loc[9, "w"] = np.nan
    table = read(saved(frame, tmp_path / "t.csv"), weight="w")
    gaps = [0, 5, 6, 7, 8, 9, N - 1]
    assert (table.n_rows, table.n_dropped) == (N - 7, 7)
    assert_array_equal(table.features.compute(), FRAME.drop(gaps))
    assert_array_equal(table.weights.compute(), np.full(N - 7, 2.0))
    assert list(np.flatnonzero(labels(table).cluster.isna())) == gaps
    assert "'income' (6), 'score' (6), 'w' (1)" in table.warnings[0]


def test_over_a_tenth_of_the_weights_missing_stops_the_run(tmp_path):
    frame = FRAME.assign(w=np.where(FRAME.index < N // 10, np.nan, 2.0))
    assert read(saved(frame, tmp_path / "t.csv"), weight="w").n_dropped == N // 10
    frame.loc[N - 1, "w"] = np.nan
    assert "'w' is missing in 151" in str(refusal(saved(frame, tmp_path / "t.csv"), weight="w"))


def test_zero_rows_have_no_direction(tmp_path):
    frame = FRAME.assign(flag=np.arange(N) % 2)
    frame.loc[[3, 4], list(FRAME)] = 0
    path = saved(frame, tmp_path / "t.parquet")
    assert read(path).n_dropped == 0
    table = read(path, metric="cosine")
    assert list(np.flatnonzero(labels(table).cluster.isna())) == [3, 4]
    assert table.warnings[0].startswith("zero_rows: 2 ")


@both_formats
@pytest.mark.parametrize("values", [["NA", "none"], [-1, 1], [True, False], [0.5, 1.5]])
def test_labels_of_any_type(tmp_path, small_parts, name, values):
    frame = FRAME.assign(group=[None, *[values[0]] * 999, *[values[1]] * 500])
    table = read(saved(frame, tmp_path / name), labels="group")
    assert table.features.shape == (N - 1, 3)
    assert_array_equal(pd.factorize(table.labels.compute())[0], [0] * 999 + [1] * 500)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": "incme"}, "Did you mean 'income'"),
        ({"exclude": "zzz"}, "no column 'zzz'"),
        ({"exclude": list(FRAME)}, "no numeric column"),
        ({"columns": "name"}, "holds text with over 100"),
        ({"columns": "age", "id": "age"}, "Choose one"),
        ({"weight": "score"}, "is negative in data row"),
        ({"weight": "name"}, "--weight"),
        ({"columns": "age,in\ncome"}, "no column 'in come'"),
        ({"pca": 4}, "only 3 feature columns"),
        ({"scale": "minmax"}, "auto, none, standard"),
    ],
)
def test_bad_options(tmp_path, options, cause):
    path = saved(FRAME.assign(name=LEFT_OUT["name"][0]), tmp_path / "t.csv")
    assert cause in str(refusal(path, **options))


@both_formats
def test_the_plan_knows_the_shape(tmp_path, name):
    assert plan_table(open_source(saved(FRAME, tmp_path / name))).shape == (N, 3)


def test_files_with_other_columns(tmp_path):
    saved(FRAME, tmp_path / "b.parquet")
    saved(FRAME[["age", "score"]], tmp_path / "a.parquet")
    assert "'income' are not in every file" in read(tmp_path).warnings[0]
    saved(FRAME[["age"]], tmp_path / "c.parquet")
    assert "c.parquet has no column 'score'" in str(refusal(tmp_path))


def test_a_spreadsheets_day_numbers_are_dates_only_under_a_dates_name(tmp_path):
    days = np.random.default_rng(0).integers(44_000, 46_000, 120)
    dates = dict.fromkeys(["signed_up", "OrderDate", "shipped_on"], days)
    frame = measurements().assign(**dates, salary=days, joined=days // 100)
    frame["year_to_date_pay"] = days
    assert read(saved(frame, tmp_path / "t.csv")).left_out == dict.fromkeys(dates, "dates or times")


def test_names_may_come_as_a_frames_columns(tmp_path):
    frame = measurements()
    table = read(saved(frame, tmp_path / "t.csv"), columns=frame.columns[:2], id="")
    assert table.preprocessing.columns == ["income", "age"]
