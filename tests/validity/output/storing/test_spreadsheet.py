"""Predicted labels as a CSV file."""

import csv
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.clusters import circle_table
from support.tables import saved

from prefect_kscout.tasks import select_table, steps
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity import InputError
from prefect_kscout.validity.output.storing.labels import staged_labels

pytestmark = pytest.mark.usefixtures("stages")
RISKY = ["=1+1", "+47 123", "-x", "@SUM(A1)", "\t=1", "\r1", " =1"]
SAFE = ["-5", "a=b", 'say "hi", ok', "two\nlines", "Åse"]


def predicted(frame, folder, **options):
    """The run, and the rows of the CSV file that it gives for the same frame."""
    path, out = saved(frame, folder / "t.parquet"), folder / "out.csv"
    run = select_table(path, out=folder / "run", clusters="3", **options)
    table = steps.read_table(steps.plan_job(build_job(path, run=folder / "run", out=out))).table
    with staged_labels(table.label_parts(run.assign_features), out, None, run, table.group_column):
        pass
    with out.open(newline="", encoding="utf-8-sig") as stream:
        return run, list(csv.DictReader(stream))


def test_ids_clusters_and_names_with_no_formula(tmp_path):
    frame = circle_table(3, 120).rename(columns={"x": "=x"})
    frame.loc[119] = np.nan
    frame = frame.assign(name=(RISKY + SAFE) * 10, **{"@id": -np.arange(120)})
    run, rows = predicted(frame, tmp_path, id="name,@id")
    assert list(rows[0])[:4] == ["name_2", "'@id", "cluster", "name"]
    assert [row["name_2"] for row in rows[:12]] == ["'" + each for each in RISKY] + SAFE
    assert [int(row["'@id"]) for row in rows] == list(frame["@id"])
    assert [int(row["cluster"] or -1) for row in rows] == list(run.predict(frame))
    names = [["", *run.names][i + 1] for i in run.predict(frame)]
    assert [row["name"].removeprefix("'") for row in rows] == names
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_each_group_has_its_own_names_and_rows_are_numbered(tmp_path):
    frame = pd.concat(
        [circle_table(3, 90).assign(shop="a b"), (-circle_table(3, 90)).assign(shop="c")]
    )
    run, rows = predicted(frame, tmp_path, by="shop")
    assert [(int(row["row_number"]), row["shop"]) for row in rows] == list(enumerate(frame.shop))
    assert all(row["name"] == run.groups[row["shop"]].names[int(row["cluster"])] for row in rows)


def test_only_our_own_file_is_replaced(tmp_path):
    assert (
        predicted(circle_table(3, 90), tmp_path)[1] == predicted(circle_table(3, 90), tmp_path)[1]
    )
    edited = pd.read_csv(tmp_path / "out.csv").to_csv(index=False)
    (tmp_path / "out.csv").write_text(edited)
    with pytest.raises(InputError, match="not a labels file"):
        predicted(circle_table(3, 90), tmp_path)
    assert (tmp_path / "out.csv").read_text() == edited


def test_binary_identifiers_are_written_as_people_write_them(tmp_path):
    keys = [UUID(int=7**45 * i % 2**128) for i in range(90)]
    frame = circle_table(3, 90).assign(
        key=pd.array([key.bytes for key in keys], pd.ArrowDtype(pa.binary(16))),
        raw=[b"ab", b"\xff\x00", None] * 30,
    )
    rows = predicted(frame, tmp_path, id="key,raw")[1]
    assert [row["key"] for row in rows] == list(map(str, keys))
    assert [row["raw"] for row in rows] == ["ab", "ff00", ""] * 30
