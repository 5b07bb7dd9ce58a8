"""The --describe columns, read beside the rows that are clustered."""

import dask
import numpy as np
import pyarrow as pa
import pytest
from support.tables import measurements, read, refusal, saved


def customers():
    frame = measurements()
    frame["customer_id"] = np.arange(120) + 500
    frame["city"] = ["Oslo", " Lima ", None] * 40
    frame["visits"] = np.where(np.arange(120) % 30, np.arange(120) % 17, -999)
    frame["zip"] = np.arange(120) % 4 + 1000
    frame["size"] = [*map(str, range(118)), "large", "9"]
    frame["mass"] = np.arange(120) % 5 + 0.5
    frame.loc[7, ["income", "age", "score"]] = np.nan
    return frame


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize(("name", "how"), [("a.csv", {}), ("a.parquet", {"row_group_size": 70})])
def test_described_cells_line_up_with_features_ids_and_weights(tmp_path, name, how):
    frame = customers()
    options = {"describe": "city,visits,zip,size", "weight": "mass", "filter": "mass < 4"}
    table = read(saved(frame, tmp_path / name, **how), **options)
    assert list(table.preprocessing.inputs) == ["income", "age", "score"]
    assert table.left_out["visits"] == "only describes"
    parts = dask.compute(*table.clustered_parts())
    assert len(parts) > 1
    kept = frame[frame["mass"] < 4].drop(7)
    assert np.array_equal(np.vstack([each.originals for each in parts]), kept.iloc[:, :3])
    assert np.array_equal(np.concatenate([each.weights for each in parts]), kept["mass"])
    ids = pa.concat_tables(each.ids for each in parts)
    assert ids.to_pydict() == {"customer_id": kept["customer_id"].tolist()}
    assert pa.concat_tables(each.described for each in parts).to_pydict() == {
        "city": [["Oslo", "Lima", None][row % 3] for row in kept.index],
        "visits": [None if n == -999 else n for n in kept["visits"]],
        "zip": kept["zip"].astype(str).tolist(),
        "size": kept["size"].tolist(),
    }


def test_without_identifiers_rows_are_numbered_and_a_feature_may_describe(tmp_path):
    frame = measurements(6).assign(shop=list("abbaba"), tags=[["x", "y"], None] * 3)
    path = saved(frame, tmp_path / "a.parquet")
    table = read(path, columns="age,score", describe="age,tags", by="shop")
    (part,) = dask.compute(*table.clustered_parts())
    part = part.take(np.array([1, 2]))
    assert part.ids.to_pydict() == {"row_number": [1, 2]}
    assert part.groups.tolist() == [1, 1]
    assert part.described.to_pydict() == {"age": list(frame["age"][1:3]), "tags": [None, "x, y"]}


def test_an_unknown_described_column_is_refused(tmp_path):
    error = refusal(saved(customers(), tmp_path / "a.csv"), describe="citty")
    assert "no column 'citty'. Did you mean 'city'?" in str(error)
