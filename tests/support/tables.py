"""Small tables, and short ways to read them."""

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from prefect_kscout.tasks.reading import TableOptions, load_table, open_source, plan_table
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.output.predicting.distances import Assignment


def measurements(n=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.normal(50_000, 9_000, n).round(2),
            "age": rng.integers(18, 80, n),
            "score": rng.normal(0, 3, n).round(3),
        }
    )


def read(path, storage_options=None, **options):
    options = TableOptions(**{"scale": "none"} | options)
    return load_table(plan_table(open_source(path, storage_options), options))


def rows(path, **options):
    return read(path, **options).originals.compute()


def label_parts(table, predict):
    def assign(X, *groups):
        zeros = np.zeros(len(X), np.float32)
        return Assignment(zeros.astype(np.int32) + np.int32(predict(X)), zeros, zeros + 1)

    return table.label_parts(assign)


def labels(table, predict=lambda X: X[:, 0] > 50_000):
    return pa.concat_tables(dask.compute(*label_parts(table, predict))).to_pandas()


def refusal(path, **options):
    with pytest.raises(InputError) as caught:
        read(path, **options)
    return caught.value


def saved(frame, path, **options):
    """Write a frame in the format that the path's extension names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".arrow":
        frame.to_feather(path, **options)
    else:
        writer = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(path.suffix)
        (writer or frame.to_csv)(path, **{"index": False} | options)
    return path


@pytest.fixture
def small_parts(monkeypatch):
    """Make small files go the way of huge ones: many blocks, slices, spools and tasks."""
    for module in ("pieces", "parts", "npy"):
        monkeypatch.setattr(f"prefect_kscout.tasks.reading.{module}.PART_CELLS", 300)
    monkeypatch.setattr("prefect_kscout.tasks.reading.text.BLOCK_BYTES", 700)
    monkeypatch.setattr("prefect_kscout.tasks.reading.plan.SMALL_BYTES", 1)
    monkeypatch.setattr("prefect_kscout.tasks.reading.keeping.KEPT_BYTES", 0)
    monkeypatch.setattr("prefect_kscout.tasks.reading.reader.batch_rows", lambda width: 37)
