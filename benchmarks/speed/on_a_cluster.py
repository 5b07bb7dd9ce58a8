"""On clusters of worker processes with one thread each, BLAS included."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from typing import NamedTuple

import dask.array as da
import numpy as np
import psutil
import pyarrow.dataset
import pyarrow.parquet
from distributed import Client, LocalCluster, get_task_stream
from shapes import Shape
from small_jobs import KSCOUT, prefect_server
from timing import header, row, timed

from prefect_kscout import validity


@contextmanager
def cluster(workers=2, **options):
    """A client whose workers have loaded every kernel."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **loopback, **options) as local,
        Client(local) as client,
    ):
        validity.select(_chunked(Shape(300_000, 8), 4))
        yield client


def against_dask_ml(_):
    from dask_ml.cluster import KMeans

    header("Data", "kscout, s", "dask-ml's K-means sweep, s", "Faster by")
    shape = Shape(200_000, 8)
    with cluster():
        X = _chunked(shape, 2).persist()
        KMeans(3, random_state=0).fit(X)
        ours = timed(lambda: validity.select(X).labels.compute()).seconds
        theirs = timed(lambda: [KMeans(c, random_state=0).fit(X) for c in shape.counts]).seconds
    row(shape, ours, theirs, f"{theirs / ours:.1f}x")


def workers(options):
    header("Interface", "Data", "Workers", "Seconds", "Faster by", "Each worker busy")
    shape, seconds = Shape(5_000_000, 8), []
    for count in (1, 2):
        with cluster(count):
            X = _chunked(shape, 20).persist()
            seconds.append(timed(lambda X=X: validity.select(X), budget=30).seconds)
        row("`select`", shape, count, seconds[-1], f"{seconds[0] / seconds[-1]:.2f}x", "")
    source = shape.write(options.folder / "data")
    with prefect_server(options.folder) as environment, cluster() as client:
        with get_task_stream() as stream:
            took, _, _ = run_command(client, source, environment=environment)
        busy = dict.fromkeys(client.nthreads(), 0.0)
        for task in stream.data:
            busy[task["worker"]] += sum(span["stop"] - span["start"] for span in task["startstops"])
        row(
            "Flow, from Parquet", shape, 2, took, "", ", ".join(f"{s:.1f} s" for s in busy.values())
        )


def out_of_core(options):
    """`kscout run --out` on workers that are limited to 1.5 GB each."""
    header("Data", "Seconds", "c", "Labels written", *Work._fields, "Client, MB", "Workers lost")
    for shape in _chosen(options, Shape(10_000_000, 8), Shape(100_000_000, 8)):
        source = shape.write(options.folder / str(shape.rows))
        out = options.folder / f"out-{shape.rows}"
        took, megabytes, result, work, lost = limited_run(shape, source, "--out", out)
        written = pyarrow.dataset.dataset(out / "labels").count_rows()
        row(shape, took, result["n_clusters"], f"{written:,}", *work, megabytes, lost)


def exact(options):
    """The rules that need an exact index, on workers that are limited to 1.5 GB each."""
    header("Data", "Options", "Seconds", "Times the 1M", "c", *Work._fields, "Workers lost")
    shapes = _chosen(options, Shape(1_000_000, 8), Shape(10_000_000, 8))
    sources = [shape.write(options.folder / str(shape.rows)) for shape in shapes]
    for flags in "--rule nni", "--rule dunn --exact --indices dunn":
        seconds = []
        for shape, source in zip(shapes, sources, strict=True):
            took, _, result, work, lost = limited_run(shape, source, *flags.split())
            seconds.append(took)
            row(shape, f"`{flags}`", took, took / seconds[0], result["n_clusters"], *work, lost)


def traffic(_):
    """Tasks run and bytes moved between workers, with 20,000 rows to a chunk."""
    header("Chunks", "Data", "Tasks", "Moved, MB")
    for chunks in (10, 100, 1000):
        shape = Shape(20_000 * chunks, 8)
        with cluster() as client:
            before = _counters(client)
            validity.select(_chunked(shape, chunks))
            tasks, moved, *_ = _counters(client) - before
        row(chunks, shape, tasks, moved / 1e6)


class Work(NamedTuple):
    """What the workers did in one run."""

    reads: float  # of the whole source
    tasks: float
    moved_mb: float
    cpu_seconds: float


def limited_run(shape, source, *arguments):
    """The command's seconds, peak megabytes, result, Work, and the number of workers lost."""
    with cluster(memory_limit="1.5GB") as client:
        client.run(_count_parquet_rows)
        workers, before = set(client.nthreads()), _counters(client)
        outcome = run_command(client, source, "--no-prefect", *arguments)
        tasks, moved, rows, seconds = _counters(client) - before
        work = Work(rows / shape.rows, tasks, moved / 1e6, seconds)
        return *outcome, work, len(workers - set(client.nthreads()))


def _chosen(options, *shapes):
    return [shape for shape in shapes if re.search(options.only, str(shape))]


def _count_parquet_rows(dask_worker):
    read = pyarrow.parquet.ParquetFile.iter_batches

    def counting(*arguments, **options):
        for batch in read(*arguments, **options):
            dask_worker.parquet_rows = getattr(dask_worker, "parquet_rows", 0) + len(batch)
            yield batch

    pyarrow.parquet.ParquetFile.iter_batches = counting


def _counters(client):
    def read(dask_worker):
        return (
            dask_worker.state.executed_count,
            dask_worker.transfer_outgoing_bytes_total,
            getattr(dask_worker, "parquet_rows", 0),
            time.process_time(),
        )

    return np.sum(list(client.run(read).values()), axis=0)


def _chunked(shape, chunks):
    rows = shape.rows // chunks
    return da.map_blocks(
        lambda block_id: shape.make(rows, block_id[0])[0],
        chunks=((rows,) * chunks, (shape.columns,)),
        dtype=float,
    )


def run_command(client, *arguments, environment=None):
    """The command line's seconds, peak megabytes and result."""
    command = [
        *KSCOUT,
        "run",
        *map(str, arguments),
        "--json",
        "--no-resume",
        "--scheduler",
        client.scheduler.address,
    ]
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        while True:
            peak = max(peak, process.memory_info().rss)
            try:
                output, _ = process.communicate(timeout=0.1)
            except subprocess.TimeoutExpired:
                continue
            return time.perf_counter() - began, peak / 1e6, json.loads(output)
