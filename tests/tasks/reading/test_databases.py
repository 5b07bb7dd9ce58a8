"""The rows of a query, from real SQLite, DuckDB and PostgreSQL databases."""

import json
import sqlite3
import sys
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.clusters import circle_table
from support.platform import free_port
from support.postgres import PASSWORD

from prefect_kscout.flows import select_clusters
from prefect_kscout.flows.cli.commands import main
from prefect_kscout.tasks import StorageCredentials, pipelines, select_table, steps
from prefect_kscout.tasks.job import build_job
from prefect_kscout.tasks.reading import databases
from prefect_kscout.validity import InputError
from prefect_kscout.validity.core.urls import redact

FRAME = circle_table(4, 400).assign(shop_id=[f"shop-{i:03}" for i in range(400)])
QUERY = "SELECT * FROM shops WHERE shop_id LIKE 'shop%' AND ':a' <> '%s?' ORDER BY shop_id;"


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def url(request, tmp_path, stages):
    path = tmp_path / "a shop.db"
    if request.param == "postgresql":
        return request.getfixturevalue("shops").url
    if request.param == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            FRAME.to_sql("shops", connection, index=False)
    else:
        with duckdb.connect(path) as connection:
            connection.from_arrow(pa.table(FRAME)).create("shops")
    return f"{request.param}:///{path}"


@pytest.fixture
def shops(postgres):
    with postgres.connect() as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("shops", pa.table(FRAME), "replace")
    return postgres


def rows_of(url, query):
    data = steps.read_table(steps.plan_job(build_job(url, query=query, scale="none")))
    return data.table.originals.compute()


def test_a_query_is_clustered_and_leaves_no_rows_behind(url, tmp_path, stages, monkeypatch):
    monkeypatch.setattr(databases, "FILE_BYTES", 1)
    monkeypatch.setattr(databases, "SQLITE_CELLS", 300)
    first, again = (
        select_table(url, query=QUERY, clusters="2:6", out=tmp_path / "out").result
        for _ in range(2)
    )
    assert (first["n_clusters"], first["n_rows_read"]) == (4, 400)
    assert again["resumed"] == ["fit", "score"]
    labels = pd.read_parquet(tmp_path / "out/labels")
    assert labels.shop_id.tolist() == FRAME.shop_id.tolist()
    assert labels.row_number.tolist() == list(range(400))
    assert set(labels.source_file) == {redact(url)}
    assert not list((stages.parent / "rows").iterdir())
    assert (stages.parent / "rows").stat().st_mode & 0o077 == 0
    assert "hush" not in json.dumps(first)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM absent", "absent"),
        ("SELECT * FROM shops WHERE x > 1000", "no rows"),
        ("DELETE FROM shops RETURNING x, y", "read"),
        ("SELECT x, x FROM shops", "same name"),
        (None, "--query"),
    ],
)
def test_a_bad_query_is_named_and_changes_nothing(url, query, cause):
    with pytest.raises(InputError) as caught:
        rows_of(url, query)
    assert cause in f"{caught.value} {caught.value.private}"
    assert_array_equal(rows_of(url, QUERY), FRAME[["x", "y"]])


def test_sqlite_values_may_change_their_type(tmp_path, stages, monkeypatch):
    monkeypatch.setattr(databases, "SQLITE_CELLS", 20)
    values = [*range(0, 900, 9), 0.1 + 0.2, "7.5", None, 2**62]
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE t (x)")
        connection.executemany("INSERT INTO t VALUES (?)", [[value] for value in values])
    found = rows_of(f"sqlite:///{tmp_path}/a.db", "SELECT x FROM t")
    assert found.ravel().tolist() == [float(value) for value in values if value is not None]


def test_duckdb_takes_settings_from_the_url(tmp_path, stages):
    duckdb.connect(tmp_path / "a.db").close()
    url, query = (
        f"duckdb:///{tmp_path}/a.db",
        "SELECT current_setting('threads') AS n FROM range(3)",
    )
    assert [rows_of(url + end, query)[0, 0] for end in ("", "?threads=3")] == [1, 3]


def test_postgres_numerics_and_arrays(postgres, stages):
    query = """SELECT (i / 8.0)::numeric(9, 3) AS a, ARRAY[i, 0.5]::float8[] AS v, now() AS at,
        gen_random_uuid() AS id, '{}'::jsonb AS j, interval '1 day' AS span
        FROM generate_series(1, 50) i"""
    i = np.arange(1, 51)
    assert_array_equal(rows_of(postgres.url, query), np.column_stack([i / 8, i, i * 0 + 0.5]))


def test_the_password_has_three_homes_and_the_server_sees_none(shops, server, monkeypatch):
    StorageCredentials(protocol="postgres", options={"password": PASSWORD}).save("db")
    options = {"query": QUERY, "clusters": "2:5", "return_state": True}
    typed = shops.url.replace("postgresql", "postgresql+psycopg2")
    states = [
        select_clusters(typed, **options),
        select_clusters(shops.bare, credentials="db", **options),
    ]
    assert [state.result().n_clusters for state in states] == [4, 4]
    failed = select_clusters(typed, query="SELECT shop_id::int FROM shops", return_state=True)
    assert "shop-000" in failed.result(raise_on_failure=False).private
    seen = server.everything(failed.state_details.flow_run_id)
    assert b"hush" not in seen and b"shop-000" not in seen
    with pytest.raises(InputError, match="Cannot connect"):
        rows_of(shops.bare, QUERY)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert len(rows_of(shops.bare, QUERY)) == 400


def test_the_command_runs_its_query_once(shops, server, monkeypatch, capsys):
    calls, real = [], databases._batches
    monkeypatch.setattr(databases, "_batches", lambda *args: calls.append(1) or real(*args))
    assert (
        main(["run", shops.url, "--query", QUERY, "--clusters", "2:5", "--json", "--verbose"]) == 0
    )
    assert (json.loads(capsys.readouterr().out)["n_clusters"], len(calls)) == (4, 1)


def test_a_connection_that_the_server_ends_is_retried(postgres, stages, monkeypatch):
    waits = []
    monkeypatch.setattr(pipelines.time, "sleep", waits.append)
    with pytest.raises(ConnectionError, match="connection to it was lost"):
        select_table(
            postgres.url, query="SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(5)"
        )
    assert len(waits) == 2


def test_bad_addresses_are_named_without_their_password(tmp_path, stages, monkeypatch):
    host = f"127.0.0.1:{free_port()}"
    for url, cause in [
        (f"sqlite:///{tmp_path}/absent.db", "does not exist"),
        (f"duckdb:///{tmp_path}/absent.db", "does not exist"),
        (f"postgresql://ann:hush@{host}/db", "Cannot connect"),
        (f"postgresql://ann:12/hush me@{host}/db", "Cannot connect"),
        (f"postgresql://{host}/db?password=hush", "Cannot connect"),
        ("postgresql://ann:hush@127.0.0.1:port/db", "not a database URL"),
        (f"postgresql://{host}/db?password=open hush", "Cannot connect"),
        (f"postgresql://ann:p@hush@{host}/db", "%40"),
        (f"postgresql://ann:p@hush/x@{host}/db", "%40"),
        ("table.csv", "needs a database"),
    ]:
        with pytest.raises(InputError, match=cause) as caught:
            rows_of(url, QUERY)
        assert "hush" not in f"{caught.value}{caught.value.private}"
    assert not list(tmp_path.iterdir())
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    with pytest.raises(InputError, match="`sql` extra"):
        rows_of(f"postgresql://{host}/db", QUERY)
