"""Stores that refuse or are busy, and schedulers and servers that die."""

import errno
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import fsspec
import pytest
from distributed import LocalCluster
from support.clusters import circle_table
from support.platform import PATIENCE, free_port, write_blobs
from support.s3 import KEY, SECRET
from support.tables import read, refusal, rows

from prefect_kscout.tasks import cluster, pipelines, select_table
from prefect_kscout.tasks.cluster import ClusterSpec, connect
from prefect_kscout.tasks.failures import StepError
from prefect_kscout.tasks.job import build_job
from prefect_kscout.tasks.reading import open_source
from prefect_kscout.tasks.reading.files import version_of
from prefect_kscout.tasks.reading.transient import is_transient
from prefect_kscout.validity import InputError, selection
from prefect_kscout.validity.core.execution import active_client, fits_in_memory
from prefect_kscout.validity.output.storing.places import Place

CSV = circle_table().to_csv(index=False).encode()
THREADS = cluster.LOOPBACK | {"processes": False, "n_workers": 1}


@contextmanager
def web(status):
    """A server that answers with `status()`, and with a new Last-Modified every time."""
    seconds = count()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status())
            self.send_header("Content-Length", len(CSV))
            self.send_header("Last-Modified", formatdate(next(seconds), usegmt=True))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(CSV)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/t.csv"
        server.shutdown()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(pipelines, "RETRY_DELAYS", [0.01] * 3)


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "HTTP 401"), (403, "HTTP 403"), (404, "not exist")]
)
def test_a_refusal_on_the_web_is_named(status, cause):
    with web(lambda: status) as url:
        assert cause in str(refusal(url))


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_web_server_is_tried_again(status, stages, quick_retries):
    statuses = [status] * 3
    with web(lambda: statuses.pop() if statuses else 200) as url:
        assert select_table(url, clusters="2:4").n_clusters == 3
        source = open_source(url)
        statuses += [status] * 99
        for step in (source.verify, lambda: select_table(url)):
            with pytest.raises(ConnectionError, match=f"HTTP {status}"):
                step()


@pytest.mark.parametrize(("status", "expected"), [(500, True), (503, True), (400, False)])
def test_each_storage_clients_own_errors(status, expected):
    from azure.core.exceptions import HttpResponseError
    from botocore.exceptions import ClientError
    from gcsfs.retry import HttpError
    from s3fs.errors import translate_boto_error

    (azure := HttpResponseError("no")).status_code = status
    code = {500: "InternalError", 503: "SlowDown", 400: "InvalidArgument"}[status]
    s3 = translate_boto_error(ClientError({"Error": {"Code": code}}, "GetObject"))
    gcs = HttpError({"code": status, "message": "no"})
    assert [is_transient(error) for error in (azure, s3, gcs)] == [expected] * 3
    assert not is_transient(OSError(errno.ENOSPC, "full"))


def test_what_does_not_change_a_file_raises_no_alarm(tmp_path):
    table = read(path := write_blobs(tmp_path / "t.parquet"))
    time.sleep(0.02)  # past a tick of the file system's clock
    os.chmod(path, 0o600)
    assert len(table.features.compute()) == 300
    fsspec.filesystem("memory").pipe_file(f"/{tmp_path.name}/t.csv", CSV)
    assert len(rows(f"memory://{tmp_path.name}")) == 300
    assert (
        version_of({"etag": '"0x8D"'})
        == version_of({"etag": "0x8D"})
        != version_of({"etag": "0x8E"})
    )


@pytest.mark.parametrize(
    "start", ["s3a://", "simplecache::s3://", f"simplecache::s3://{KEY}:{SECRET}@"]
)
def test_a_block_reaches_every_spelling_of_its_store(s3, start):
    s3.fs.pipe_file(f"{s3.url}/t.csv", CSV)
    job = build_job(f"{s3.url}/t.csv".replace("s3://", start), credentials={"s3": s3.options})
    assert len(rows(job.source.url, storage_options=job.source.options)) == 300


def test_a_block_is_applied_or_refused():
    for protocol, url in [("abfs", "abfss://a@b.net/c"), ("abfs", "az://a/b"), ("gs", "gcs://a/b")]:
        assert build_job(url, credentials={protocol: {"token": 1}}).source.options == {"token": 1}
    with pytest.raises(InputError, match=r"block is for s3:// .* only gs"):
        build_job("gs://a/b", credentials={"s3": {}})


def test_an_azure_address_keeps_its_account():
    url = "abfss://box@account.dfs.core.windows.net/x"
    options = {"account_key": "a2V5", "anon": False}  # nothing is requested here
    file = Place.at(url, options) / "result.json"
    assert str(file) == f"{url}/result.json"
    again = Place.at(str(file), options)
    assert (again.fs.account_name, again.path) == ("account", "box/x/result.json")


@pytest.mark.parametrize("fate", ["restarts", "drops the connection", "is gone"])
def test_a_scheduler_that_fails_in_mid_run(tmp_path, stages, monkeypatch, quick_retries, fate):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1 if fate == "is gone" else PATIENCE)
    options = THREADS | {"scheduler_port": free_port()}
    calls, real = [], selection.score

    def score(*args):
        if not calls:
            calls.append(client := active_client())
            if fate == "drops the connection":
                client.loop.add_callback(client.scheduler_comm.comm.abort)
            else:
                first.close()
            while client.futures:
                time.sleep(0.05)
            if fate == "restarts":
                stack.enter_context(LocalCluster(**options))
        return real(*args)

    monkeypatch.setattr(selection, "score", score)
    source = write_blobs(tmp_path / "t.parquet")
    with ExitStack() as stack:
        first = stack.enter_context(LocalCluster(**options))
        job = {"clusters": "2:4", "scheduler": first.scheduler_address}
        if fate == "is gone":
            with pytest.raises(StepError, match="cluster was lost"):
                select_table(source, **job)
            assert select_table(source, clusters="2:4").result["resumed"] == ["fit"]
        else:
            assert select_table(source, **job).n_clusters == 3


class KubeCluster(LocalCluster):
    """Takes a name, as dask-kubernetes' class does."""


def test_each_run_gets_a_kubernetes_cluster_of_its_own():
    names = set()
    for _ in range(2):
        with connect(
            ClusterSpec(
                None,
                cluster_class=f"{__name__}.KubeCluster",
                cluster_kwargs=THREADS | {"name": "kscout"},
            )
        ):
            names.add(active_client().cluster.name)
    assert len(names) == 2 and all(name.startswith("kscout-") for name in names)


SERVER_DIES = """
import os, signal, sys, time
import psutil
from prefect_kscout.flows.cli.commands import main
from prefect_kscout.tasks import steps

real = steps.describe_clusters

def describe_clusters(*args):
    (server,) = psutil.Process().children()
    server.kill()
    return real(*args)

steps.describe_clusters = describe_clusters
main(["run", sys.argv[1], "--clusters", "2:4", "--json", "--out", "out"])
"""


def test_the_answer_outlives_the_prefect_server(tmp_path):
    command = [sys.executable, "-c", SERVER_DIES, write_blobs(tmp_path / "t.parquet")]
    # So many retries would never end: the command must not wait for them.
    variables = os.environ | {"PREFECT_CLIENT_MAX_RETRIES": "30"}
    ran = subprocess.run(
        command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ran.returncode, "Traceback" in ran.stderr, "Event" in ran.stderr) == (
        0,
        False,
        False,
    ), ran.stderr
    result = json.loads(ran.stdout)
    assert result["n_clusters"] == 3 and os.path.exists(result["files"]["result"])
    assert result["warnings"][-1].startswith("publish_failed")


def test_the_memory_budget_is_a_containers(monkeypatch):
    monkeypatch.setattr("distributed.system.memory_limit", lambda: 2 * 10**9)
    assert fits_in_memory(5 * 10**8) and not fits_in_memory(10**9)


LATE_SCIPY = """
from threadpoolctl import threadpool_info
from prefect_kscout.validity.core.execution import dask_owns_the_cores

for _ in range(2):
    with dask_owns_the_cores():
        import numpy, scipy.linalg
        print(*(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"))
"""


def test_a_blas_that_is_imported_late_is_limited_too():
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    shown = subprocess.check_output([sys.executable, "-c", LATE_SCIPY], env=variables)
    assert set(shown.split()) == {b"1"}
