"""What it costs to read a lake table or a query."""

import sqlite3
from contextlib import closing

import duckdb
import pyarrow.parquet as pq
from deltalake import write_deltalake
from on_a_cluster import cluster, run_command
from shapes import Shape
from timing import header, row


def lake(options):
    """`kscout run --out` on the same rows, as a Parquet folder and as a Delta table."""
    shape, folder = Shape(10_000_000, 8), options.folder
    parquet, delta = shape.write(folder / "parquet"), folder / "delta"
    for file in sorted(parquet.iterdir()):
        write_deltalake(delta, pq.read_table(file), mode="append")
    seconds = {parquet: [], delta: []}
    with cluster() as client:
        for source in [parquet, delta] * 2:  # in turn, so that other load falls on both
            out = folder / f"{source.name}-out"
            seconds[source].append(run_command(client, source, "--no-prefect", "--out", out)[0])
    plain, table = min(seconds[parquet]), min(seconds[delta])
    header("Data", "Parquet folder, s", "Delta table, s", "Ratio")
    row(shape, plain, table, f"{table / plain:.2f}")


def query(options):
    """The command's own peak memory, with the clustering on two workers."""
    shape, folder = Shape(5_000_000, 8), options.folder
    with (
        duckdb.connect(folder / "a.duckdb") as duck,
        closing(sqlite3.connect(folder / "a.sqlite")) as lite,
    ):
        duck.read_parquet(f"{shape.write(folder / 'data')}/*").create("t")
        duck.execute("SELECT * FROM t")
        lite.execute(f"CREATE TABLE t ({', '.join(column[0] for column in duck.description)})")
        while rows := duck.fetchmany(100_000):
            lite.executemany(f"INSERT INTO t VALUES ({', '.join('?' * shape.columns)})", rows)
        lite.commit()
    header("Database", "Data", "Seconds", "c", "Client, MB")
    with cluster() as client:
        for kind in ("sqlite", "duckdb"):
            url, how = f"{kind}:///{folder}/a.{kind}", ["--no-prefect", "--cache", folder / "cache"]
            took, megabytes, result = run_command(client, url, "--query", "SELECT * FROM t", *how)
            row(kind, shape, took, result["n_clusters"], megabytes)
