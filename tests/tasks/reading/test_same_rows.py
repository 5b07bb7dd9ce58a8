"""One table gives the same rows in every format and layout, with and without a filter."""

import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support.lakes import Lake
from support.tables import labels, measurements, read, refusal, saved

from prefect_kscout.tasks import steps
from prefect_kscout.tasks.job import build_job

BIG = 2**53
FILTERS = {
    None: lambda t: t.age > 0,
    "age > '30'": lambda t: t.age > 30,
    "age != '30.0' and '100' > age": lambda t: t.age != 30,
    f"big_id = {BIG + 1} or big_id > '{BIG + 9}'": lambda t: (t.id == 1) | (t.id > 9),
    "2 * age between 60 and 120": lambda t: t.age.between(30, 60),
    "note = 'c0 between 1 and 2' or note is null": lambda t: t.note.isna() | (t.note < "d"),
    "shard not in (1, 2) and score > -2": lambda t: ~t.shard.isin([1, 2]) & (t.score > -2),
    "shard >= '2' and shard != '010'": lambda t: t.shard == 2,
    "member = 1 and member != 'False' and member + 1 > 1": lambda t: t.member,
    "day <= '2024-01-09' or day = '2024-01-11T00:00'": lambda t: (t.id <= 8) | (t.id == 10),
}


def seeded(seed, n):
    notes = np.resize(["c0 between 1 and 2", 'é, "q"\tand\nmore', None], n)
    return measurements(n, seed).assign(
        id=range(n),
        big_id=BIG + np.arange(n),
        note=notes,
        member=np.arange(n) % 4 == 0,
        shard=np.random.default_rng(seed).choice([1, 2, 10], n),
        day=pd.date_range("2024-01-01", periods=n, unit="us"),
    )


def everywhere(frame, folder):
    """Each way of holding the frame, as a source and its options."""
    table = pa.table(frame).replace_schema_metadata()
    for name in ("t.csv", "t.csv.gz", "t.csv.zip", "t.parquet", "t.arrow"):
        yield saved(frame, folder / name), {}
    yield saved(frame.astype({"big_id": str}), folder / "t.xlsx"), {}
    yield saved(frame, folder / "t.tsv", sep="\t", encoding="utf-16"), {"encoding": "utf-16"}
    yield (
        saved(frame, folder / "de.csv", sep=";", decimal=",", encoding="cp1252"),
        {"encoding": "cp1252"},
    )
    for name in ("t.jsonl", "t.json.gz"):
        frame.to_json(folder / name, orient="records", lines=True, date_format="iso")
        yield folder / name, {}
    for suffix in ("csv", "parquet"):
        for shard, part in frame.groupby("shard"):
            saved(part.drop(columns="shard"), folder / suffix / f"shard={shard}" / f"t.{suffix}")
        yield folder / suffix, {}
    write_deltalake(folder / "delta", table, partition_by=["shard"])
    yield folder / "delta", {}
    Lake(str(folder / "iceberg")).iceberg(table.schema).append(table)
    yield folder / "iceberg", {}
    with closing(sqlite3.connect(folder / "a.db")) as connection:
        frame.to_sql("t", connection, index=False)
    with duckdb.connect(folder / "b.db") as connection:
        connection.from_arrow(table).create("t")
    for url in (f"sqlite:///{folder}/a.db", f"duckdb:///{folder}/b.db"):
        yield url, {"query": "SELECT * FROM t"}
    for held in (frame, table, pl.from_arrow(table), dd.from_pandas(frame, npartitions=3)):
        yield held, {}


@settings(
    max_examples=2,
    phases=[Phase.generate],
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[*HealthCheck],
)
@given(seed=st.integers(0, 2**32 - 1), n=st.integers(40, 160))
def test_every_format_and_layout(small_parts, stages, seed, n):
    frame = seeded(seed, n)
    with tempfile.TemporaryDirectory() as folder:
        for source, options in everywhere(frame, Path(folder)):
            for condition, keeps in FILTERS.items():
                job = build_job(source, filter=condition, exclude="shard", scale="none", **options)
                table = steps.read_table(steps.plan_job(job)).table
                found, expected = labels(table), frame[keeps(frame)]
                order, case = np.argsort(found.id.to_numpy()), f"{job.source}: {condition}"
                assert_array_equal(found.id[order], expected.id, case)
                assert_array_equal(table.originals.compute()[order], expected.iloc[:, :3], case)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize(
    ("values", "condition", "expected"),
    [
        (["007", "7", "07", "8"], "notes = '007' or notes = '8'", [0, 3]),
        (["007", "7", "07", "8"], "notes = '7'", [1]),
        ([-BIG - 1, -BIG, 3, 4], f"notes = {-BIG - 1}", [0]),
        ([9.0, np.nan, 100.0, 31.0], "notes > '30'", [2, 3]),
        ([True, False, True, False], "notes = 'true'", [0, 2]),
        ([True, False, True, False], "notes = 0 or notes > '1'", [1, 3]),
        ([1, 0, 1, 0], "notes = 'true'", [0, 2]),
        ([1, 2, 10, 1], "notes = '01'", [0, 3]),
        (["yes", "1", "maybe", "no"], "notes = '1'", [1]),
        ([True, False, True, False], "notes is not TRUE", [1, 3]),
        ([1, 2, 3, 4], "notes in (3) or -notes in [-1,] or (notes + 1) * 2 == 10", [0, 2, 3]),
        ([1, 2, 3, 4], '~(notes > 1) || notes NOT BETWEEN 1 AND 3 && 2 < "notes"', [0, 3]),
        (["age", "x", "y", "z"], 'notes in ("age", "x")', [0, 1]),
        (pd.date_range("2024-01-01", periods=4, tz="Etc/GMT-2"), "notes > '2024-01-03'", [3]),
        (
            pd.date_range("2024-01-01", periods=4, tz="Etc/GMT-2"),
            "notes = '2024-01-01 22:00Z'",
            [1],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_and_typed_values_compare_alike(tmp_path, name, values, condition, expected):
    path = saved(
        measurements(4).assign(notes=values),
        tmp_path / name,
        **({"na_rep": "NA"} if "csv" in name else {}),
    )
    assert list(labels(read(path, filter=condition, exclude="notes")).row_number) == expected


def test_dates_of_unknown_order_are_not_compared_as_text(tmp_path):
    path = saved(measurements(4).assign(day="31/01/2024"), tmp_path / "t.csv")
    assert "order is unknown" in str(refusal(path, filter="day > '2024-06-01'"))


def test_int96_times_far_in_the_future(tmp_path):
    ends = pa.array([datetime(2020, 1, 1), datetime(9999, 12, 31)] * 60, pa.timestamp("us"))
    table = pa.table(measurements()).append_column("valid_to", ends)
    pq.write_table(
        table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    for condition in ("valid_to > '2024-01-01'", "valid_to = '9999-12-31'"):
        assert list(labels(read(tmp_path, filter=condition)).row_number) == [*range(1, 120, 2)]


def test_an_id_that_is_a_number_in_two_files_and_text_in_a_third(tmp_path):
    for i, ids in enumerate([range(40), range(40, 80), [f"A{i}" for i in range(40)]]):
        saved(measurements(40, i).assign(id=ids), tmp_path / f"{i}.parquet")
    assert list(labels(read(tmp_path)).id[78:82]) == ["78", "79", "A0", "A1"]
