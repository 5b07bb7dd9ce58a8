"""DataFrames and Arrow tables as the source of `select_table` and of the flows."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from prefect import flow, task
from support.clusters import circle_table

from prefect_kscout.flows import score_clusters, select_clusters
from prefect_kscout.tasks import select_table
from prefect_kscout.tasks.reading.memory import open_frame
from prefect_kscout.validity import InputError

FRAME = circle_table(4, 400).assign(
    customer_id=[f"cell-{i}" for i in range(400)], member=np.arange(400) % 7 == 0, town="Ely"
)
KINDS = {
    "pandas": lambda: FRAME,
    "indexed": lambda: FRAME.set_index("customer_id"),
    "dask": lambda: dd.from_pandas(FRAME, npartitions=3),
    "polars": lambda: pl.from_pandas(FRAME),
    "arrow": lambda: pa.table(FRAME),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_gets_what_its_file_gets(kind, tmp_path, stages, process_client):
    FRAME.to_parquet(tmp_path / "t.parquet")
    results = [
        select_table(source, clusters="2:6", out=tmp_path / name).result
        for name, source in [("file", tmp_path / "t.parquet"), ("memory", KINDS[kind]())]
    ]
    for key in ("n_clusters", "columns", "left_out", "scores"):
        assert results[0][key] == results[1][key]
    first, second = (
        pd.read_parquet(each["files"]["labels"]).drop(columns="source_file") for each in results
    )
    pd.testing.assert_frame_equal(first, second)


def test_the_rows_decide_on_resuming(stages):
    assert not select_table(FRAME, clusters="2:6").result["resumed"]
    assert select_table(FRAME.copy(), clusters="2:6").result["resumed"] == ["fit", "score"]
    assert not select_table(FRAME.assign(x=-FRAME.x), clusters="2:6").result["resumed"]


def test_a_chunk_travels_without_the_rest_of_its_table(small_parts):
    table = pa.table(circle_table(4, 20_000))
    assert len(pickle.dumps(open_frame(table, "t").files[0].rows)) < table.nbytes / 20


def test_tables_from_upstream_tasks_never_reach_the_server(server):
    @task(cache_policy=None, persist_result=False)
    def extract():
        return FRAME

    @flow
    def pipeline():
        sources = [extract.submit(), KINDS["dask"](), KINDS["polars"](), KINDS["arrow"]()]
        return [select_clusters(source, "3:5").n_clusters for source in sources]

    assert pipeline() == [4] * 4
    labelled = FRAME.assign(group=np.arange(400) % 4)
    assert score_clusters(source=labelled, labels="group").scores["silhouette"] > 0.9
    failed = select_clusters(FRAME, n_neighbors="many", return_state=True)
    assert failed.is_failed()
    state = select_clusters(FRAME, "3:5", return_state=True)
    seen = server.everything(state.state_details.flow_run_id)
    assert b"pandas DataFrame" in seen and b"cell-1" not in seen
    assert not [value for value in FRAME.x[:50] if f"{value:.8f}"[:-1].encode() in seen]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.ones((9, 2)), "validity.select"),
        (pl.from_pandas(FRAME).lazy(), "LazyFrame"),
        (FRAME[:0], "no data rows"),
        (FRAME[["x", "x"]], "same name"),
        (FRAME.astype({"x": object}).replace({FRAME.x[5]: "oops"}), "data row 6 of pandas"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tables_are_named(source, cause):
    with pytest.raises(InputError, match=cause):
        select_table(source)


def test_select_table_needs_no_prefect():
    code = (
        "import sys; from prefect_kscout.tasks import select_table; print('prefect' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
