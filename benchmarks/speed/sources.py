"""What it costs to read a lake table, a query, a wide table or many files."""

import json
import os
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake
from on_a_cluster import KSCOUT, cluster, run_command
from pyarrow import csv
from shapes import Shape
from timing import header, isolated, row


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


def _command(source, *arguments):
    """The seconds, CPU seconds and peak megabytes of `kscout run --out`, and its result."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [*KSCOUT, "run", source, *arguments, "--json", "--out", f"{folder}/out"]
        began = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command), "--no-prefect"],
            stdout=output,
            env=os.environ | {"KSCOUT_CACHE": f"{folder}/cache"},
        )
        usage = os.wait4(process.pid, 0)[2]
        took, _ = time.perf_counter() - began, output.seek(0)
        return took, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3, json.load(output)


def _write_awkward(folder):
    def table(shape):
        return pa.table(
            {f"x{j}": x for j, x in enumerate(shape.make()[0].T.astype(float).round(5))}
        )

    wide, long = table(Shape(1_000, 10_000)), table(Shape(40_000, 8))
    pq.write_table(wide.select(range(4_000)), folder / "4000.parquet")
    for kind, write in (("parquet", pq.write_table), ("csv", csv.write_csv)):
        write(wide, folder / f"10000.{kind}")
        write(long, folder / f"one.{kind}")
        (folder / kind).mkdir()
        for i in range(2_000):
            write(long[20 * i : 20 * i + 20], folder / kind / f"{i}.{kind}")


def awkward(options):
    """Wide tables and many files. To time another version, put it first on PYTHONPATH."""
    isolated(_write_awkward, options.folder)  # a child's peak memory starts at its parent's
    cases = {
        "40,000 x 8 in one Parquet file": ["one.parquet"],
        "The same in 2,000 Parquet files": ["parquet"],
        "The same in 2,000 CSV files": ["csv"],
        "1,000 x 10,000, Parquet": ["10000.parquet"],
        "1,000 x 10,000, CSV": ["10000.csv"],
        "1,000 x 4,000, --pca 10": ["4000.parquet", "--pca", 10],
        "1,000 x 10,000, --pca 10": ["10000.parquet", "--pca", 10],
    }
    header("Data", "Seconds", "Of which reading", "CPU seconds", "Peak, MB", "c")
    for name, (source, *arguments) in cases.items():
        if re.search(options.only, name):
            runs = [_command(options.folder / source, *arguments) for _ in range(2)]
            took, cpu, megabytes, result = min(runs, key=lambda run: run[0])
            row(name, took, result["timings"]["read"], cpu, megabytes, result["n_clusters"])
