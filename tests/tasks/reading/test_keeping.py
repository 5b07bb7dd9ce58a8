"""A small table is decoded once, and plain lines are split without Arrow's parser."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from support.tables import labels, measurements, read, refusal, saved

from prefect_kscout.tasks.reading import delimited, keeping, reader

FRAME = measurements(60).assign(
    row=range(60),
    name=[f"n{i}" for i in range(60)],
    kind=list("abc") * 20,
    flag=[0, 1] * 30,
    mass=np.linspace(0.5, 2, 60),
)
FRAME.loc[[3, 9], "score"] = np.nan
FRAME.loc[[4, 30], "age"] = -999
FRAME.loc[7, ["income", "age", "score", "mass"]] = np.nan
REQUESTS = [
    {},
    {"filter": "kind != 'b'", "weight": "mass", "scale": "standard"},
    {"columns": "kind,age,income", "describe": "name,score"},
]


def everything(table):
    return labels(table, lambda X: X[:, -1] > 0), table.features.compute(), table.left_out


@pytest.mark.parametrize("options", REQUESTS)
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_kept_rows_are_those_of_the_files(tmp_path, monkeypatch, name, options):
    path = saved(FRAME, tmp_path / name)
    table = read(path, **options)
    with monkeypatch.context() as patch:
        patch.delattr(reader, "read_slice")
        kept = everything(table)
        table.clustered_parts()[0].compute()
    monkeypatch.setattr(keeping, "KEPT_BYTES", 0)
    reread = everything(read(path, **options))
    assert_frame_equal(kept[0], reread[0])
    assert_array_equal(kept[1], reread[1])
    assert kept[2] == reread[2]


def test_unscaled_features_share_the_memory_of_the_kept_rows(tmp_path):
    table = read(saved(measurements(), tmp_path / "t.parquet"))
    (batch,) = table.parts[0].kept
    assert np.shares_memory(table.feature_rows.pieces[0], batch.decoded.X)


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"quoting": 1, "lineterminator": "\r\n"},
        {"quoting": 2, "sep": ";", "decimal": ","},
        {"header": False, "encoding": "utf-8-sig", "na_rep": "NA"},
    ],
)
def test_split_lines_give_what_arrow_parses(tmp_path, monkeypatch, style):
    path = saved(FRAME, tmp_path / "day=1/t.csv", **style).parent.parent
    with monkeypatch.context() as patch:
        patch.setattr(delimited, "_plain_lines", lambda block, dialect: None)
        parsed = everything(read(path, id="day"))
    grids, as_grid = [], delimited.as_grid
    monkeypatch.setattr(delimited, "as_grid", lambda *args: grids.append(1) or as_grid(*args))
    split = everything(read(path, id="day"))
    assert grids
    assert_frame_equal(split[0], parsed[0])
    assert_array_equal(split[1], parsed[1])
    assert split[2] == parsed[2]


def test_a_bad_cell_among_hundreds_of_columns_is_placed(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).random((70, 600)), dtype=object).add_prefix("x")
    wide.iloc[66, 345] = "oops"
    assert "'x345' has a value that is not a number in data row 67" in str(
        refusal(saved(wide, tmp_path / "t.csv"))
    )


def test_a_table_that_its_categories_make_large_is_not_kept(tmp_path, monkeypatch):
    path = saved(pd.DataFrame({"town": [f"t{i % 50}" for i in range(400)]}), tmp_path / "t.csv")
    assert read(path, columns="town").kept.shape == (400, 50)
    monkeypatch.setattr(keeping, "KEPT_BYTES", 400 * 50)
    table = read(path, columns="town")
    assert table.kept is None and table.parts[0].kept is None
    assert table.originals.sum().compute() == 400
