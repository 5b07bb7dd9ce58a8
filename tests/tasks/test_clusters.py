"""Dask clusters: a user's own with S3 behind it, and those that a run starts."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster, Security
from support.clusters import circle_table
from support.platform import (
    KSCOUT,
    PATIENCE,
    eventually,
    free_port,
    listening_hosts,
    running,
    write_blobs,
)
from support.s3 import KEY, SECRET

from prefect_kscout.flows import select_clusters
from prefect_kscout.tasks import DaskCluster, StorageCredentials, cluster
from prefect_kscout.tasks.cluster import ClusterSpec, connect
from prefect_kscout.validity import InputError, selection
from prefect_kscout.validity.core.execution import active_client

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
THREADS = {"processes": False, "n_workers": 1}


@contextmanager
def dask_processes(folder, n_workers, python=(sys.executable,), **variables):
    """`dask scheduler` and `dask worker`s; the workers run on `python`."""
    port, log = free_port(), folder / "dask.log"
    address = f"tcp://127.0.0.1:{port}"
    scheduler = [sys.executable, "-m", "dask", "scheduler", "--port", port, *LOOPBACK]
    worker = [*python, "-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK]
    with ExitStack() as stack:
        started = [stack.enter_context(running(scheduler, log))]
        started += [
            stack.enter_context(running(worker, log, **variables)) for _ in range(n_workers)
        ]
        client = stack.enter_context(Client(address, timeout=PATIENCE, set_as_default=False))
        client.wait_for_workers(n_workers, PATIENCE)
        assert {host for each in started for host in listening_hosts(each.pid)} == {"127.0.0.1"}
        yield client


def test_s3_through_a_users_cluster_leaks_nothing(server, s3, tmp_path, monkeypatch):
    table = circle_table(4, 20_000).assign(customer_id=lambda t: "cell-" + t.index.astype(str))
    for part in range(4):
        rows = table[part * 5000 : (part + 1) * 5000]
        s3.fs.pipe_file(f"{s3.url}/in/part-{part}.parquet", rows.to_parquet(index=False))
    typed = s3.url.replace("://", f"://{KEY}:{SECRET}@")
    endpoint = s3.env | {"AWS_SECRET_ACCESS_KEY": "unused"}
    for name, value in endpoint.items():
        monkeypatch.setenv(name, value)

    with dask_processes(tmp_path, 2) as client:
        address = client.scheduler.address
        command = [*KSCOUT, "run", f"{typed}/in", "--out", f"{typed}/out", "--clusters", "2:6"]
        command += ["--scheduler", address, "--json", "--verbose"]
        ran = subprocess.run(command, capture_output=True, timeout=PATIENCE)
        assert ran.returncode == 0, ran.stderr.decode()
        result = json.loads(ran.stdout)
        assert result["n_clusters"] == 4
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count > 2).values())

        # The same through blocks, from Python, with the stages in the bucket too.
        StorageCredentials(options=s3.options).save("bucket")
        DaskCluster(address=address).save("users-own")
        again = select_clusters(
            f"{s3.url}/in", "2:6", out=f"{s3.url}/out", cache=f"{typed}/cache",
            cluster="users-own", credentials="bucket", return_state=True,
        )  # fmt: skip
        assert (again.result().previous_n_clusters, again.result().sizes) == (4, [5000] * 4)
        assert len(s3.fs.ls(f"{s3.url}/cache/stages")) == 2

        eventually(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
        assert len(client.nthreads()) == 2

    files = sorted(s3.fs.ls(again.result().files["labels"]))
    labels = pd.concat(pd.read_parquet(io.BytesIO(s3.fs.cat_file(file))) for file in files)
    assert labels.customer_id.tolist() == table.customer_id.tolist()
    assert labels.cluster.tolist() == labels.cluster[:4].tolist() * 5000
    assert labels.source_file.iloc[0] == f"{s3.url}/in/part-0.parquet"

    on_server = server.everything(again.state_details.flow_run_id)
    written = b"".join(s3.fs.cat(s3.fs.find(f"{s3.url}/out")).values())
    results = Path(os.environ["PREFECT_HOME"], "storage").glob("*")
    logs = [ran.stdout, ran.stderr, *map(Path.read_bytes, [tmp_path / "dask.log", *results])]
    assert SECRET.encode() not in on_server + written + b"".join(logs)
    assert b"cell-1" not in on_server
    assert not [value for value in table.x[:50] if f"{value:.8f}"[:-1].encode() in on_server]


def test_workers_without_the_package_are_named(tmp_path):
    (others := tmp_path / "site").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if "kscout" not in entry.name:
            (others / entry.name).symlink_to(entry)
    with dask_processes(tmp_path, 1, (sys.executable, "-S"), PYTHONPATH=str(others)) as client:
        (worker,) = client.nthreads()
        with pytest.raises(InputError, match=f"not installed on 1 .*{worker}"):
            connect(ClusterSpec(client.scheduler.address)).__enter__()


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*reserved.getsockname())
        with pytest.raises(InputError, match=f"Cannot reach the Dask scheduler at {address}"):
            connect(ClusterSpec(address)).__enter__()


def test_a_cluster_with_no_worker_is_refused_unless_it_adapts():
    empty = {
        "cluster_class": "distributed.LocalCluster",
        "cluster_kwargs": THREADS | {"n_workers": 0},
    }
    with pytest.raises(InputError, match=r"had no worker.*adapt_kwargs"):
        connect(ClusterSpec(**empty, worker_timeout=0.3)).__enter__()
    with connect(ClusterSpec(**empty, adapt_kwargs={"maximum": 1, "interval": "100ms"})):
        assert active_client().submit(abs, -2).result() == 2


def test_a_tls_scheduler_takes_the_blocks_files(tmp_path):
    security = Security.temporary()
    files = {"tls_ca_file": security.tls_ca_file, "tls_cert": security.tls_client_cert}
    files["tls_key"] = security.tls_client_key
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    options = cluster.LOOPBACK | THREADS | {"protocol": "tls://", "security": security}
    paths = {name: str(tmp_path / name) for name in files}
    with LocalCluster(**options) as own, connect(ClusterSpec(own.scheduler_address, **paths)):
        assert active_client().scheduler.address.startswith("tls://")


@pytest.mark.parametrize("ending", ["success", "failure", "termination"])
def test_a_cluster_that_a_run_starts_is_closed(server, tmp_path, monkeypatch, ending):
    block = DaskCluster(cluster_class="distributed.LocalCluster", cluster_kwargs=THREADS)
    block.save("local", overwrite=True)
    started, real = [], selection.fit

    def fit(*args):
        started.append(active_client().cluster)
        assert listening_hosts(os.getpid()) == {"127.0.0.1"}
        if ending == "termination":  # how a worker cancels a run
            signal.raise_signal(signal.SIGTERM)
        return real(*args) if ending == "success" else 1 / 0

    monkeypatch.setattr(selection, "fit", fit)
    source = write_blobs(tmp_path / "a.parquet")
    usual = signal.signal(signal.SIGTERM, lambda *args: None)  # Prefect passes the signal on
    try:
        outcome = select_clusters(source, "2:4", cluster="local").n_clusters
    except BaseException as error:
        outcome = type(error).__name__
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert outcome == {"success": 3, "failure": "StepError"}.get(ending, "TerminationSignal")
    assert [each.status.name for each in started] == ["closed"]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"address": "tcp://a:1", "cluster_class": "a.B"},
        {"address": "tcp://a:1", "cluster_kwargs": {"n_workers": 2}},
        {"cluster_class": "a.B", "tls_cert": "a.pem"},
    ],
)
def test_a_block_describes_one_cluster(fields):
    with pytest.raises(ValueError, match="address"):
        DaskCluster(**fields)


def test_the_entry_point_registers_the_blocks_on_the_server(server):
    for slug in ("kscout-dask-cluster", "kscout-storage-credentials"):
        assert server.http.get(f"/block_types/slug/{slug}").is_success
