"""A real Prefect server for the whole session, child processes, and small tables."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from support.clusters import circle_table

ROOT = Path(__file__).parents[2]
PATIENCE = 180  # seconds; only a failing test waits so long
KSCOUT = [sys.executable, "-m", "prefect_kscout.flows"]
PREFECT = [sys.executable, "-m", "prefect"]


def write_blobs(path, *args, **kwargs):
    circle_table(*args, **kwargs).to_parquet(path)
    return str(path)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(find):
    """The first true value of `find()`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.25)
    return found


def listening_hosts(pid):
    """The addresses on which a process and its children listen."""
    parent, hosts = psutil.Process(pid), set()
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    return hosts


@contextmanager
def running(command, log, **variables):
    """A child process that writes to the file `log`, and ends with the block."""
    with open(log, "ab") as out:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | variables,
            stdout=out,
            stderr=out,
            cwd=Path(log).parent,
            # A shell's background job ignores SIGINT, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        yield process
    finally:
        family = psutil.Process(process.pid).children(True) if process.poll() is None else []
        for member in [process, *family]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


class Server:
    def __init__(self, folder):
        self.port, self.folder = free_port(), folder
        self.url = f"http://127.0.0.1:{self.port}/api"
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.http.get("/health").is_success

    def find(self, kind, **body):
        found = self.http.post(f"/{kind}/filter", json=body).raise_for_status().json()
        return found["events"] if kind == "events" else found

    def artifacts(self, run_id):
        found = self.find("artifacts", artifacts={"flow_run_id": {"any_": [str(run_id)]}})
        return {each["type"]: each for each in found}

    def result(self, run_id):
        return json.loads(self.artifacts(run_id)["result"]["data"])

    def runs_of(self, deployment, *states, **fields):
        named, wanted = {"name": {"any_": [deployment]}}, {"state": {"type": {"any_": states}}}
        found = self.find("flow_runs", deployments=named, flow_runs=wanted)
        return [run for run in found if fields.items() <= run.items()]

    def events(self, name, job):
        wanted = {"event": {"name": [name]}, "resource": {"id": [f"kscout.job.{job}"]}}
        return [each["payload"] for each in self.find("events", filter=wanted)]

    def send(self, event, payload):
        from prefect.events import Event

        made = Event(event=event, resource={"prefect.resource.id": "upstream"}, payload=payload)
        self.write("POST", "/events", [made.model_dump(mode="json")])

    def write(self, method, path, body=None):
        """The server answers 503 while its SQLite file is busy."""
        eventually(lambda: self.http.request(method, path, json=body).status_code != 503)

    def everything(self, run_id):
        """The bytes of the whole database, once the run's last log line is in it."""
        wanted = {"flow_run_id": {"any_": [str(run_id)]}}
        eventually(
            lambda: any(
                "Finished in state" in line["message"] and not line["task_run_id"]
                for line in self.find("logs", logs=wanted)
            )
        )
        return b"".join(file.read_bytes() for file in self.folder.glob("prefect.db*"))


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    server = Server(tmp_path_factory.mktemp("server"))
    command = [*PREFECT, "server", "start", "--host", "127.0.0.1", "--port", server.port, "--no-ui"]
    with running(
        command,
        server.folder / "server.log",
        PREFECT_HOME=str(server.folder),
        PREFECT_DEPLOYMENT_CONCURRENCY_SLOT_WAIT_SECONDS="1",
        PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS="3",
    ):
        eventually(server.is_up)
        yield server
        # Prefect would otherwise keep trying to send these at exit, with the server gone.
        APILogWorker.drain_all()
        EventsWorker.drain_all()


@pytest.fixture
def server(prefect_server, stages, monkeypatch):
    """The session's server, set as the API of this test and of its child processes."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_server.url)
    with temporary_settings({PREFECT_API_URL: prefect_server.url}):
        yield prefect_server


@pytest.fixture
def stages(tmp_path_factory, monkeypatch):
    """An empty resume store for each test."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("KSCOUT_CACHE", str(folder))
    return folder / "stages"
