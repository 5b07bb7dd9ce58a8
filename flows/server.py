"""The Prefect servers that we start when none is configured: on loopback, without telemetry."""

import atexit
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_client
from prefect import settings as names
from prefect.settings import get_current_settings, temporary_settings

from prefect_kscout.tasks.failures import StepError

STARTUP_SECONDS = 180  # a first start migrates a fresh database, and may lack bytecode
USUAL_PORT = 4200
# Its input ends when the process that started it does, however that happens.
_REAPER = "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), 15)"


def check_server() -> None:
    """Fail in plain words if a server is configured but does not answer."""
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise StepError(
                    f"Cannot reach the Prefect server at {url} ({error}). Start it, unset "
                    "PREFECT_API_URL to use a temporary one, or pass --no-prefect to `kscout run`."
                )


@contextmanager
def embedded_server() -> Iterator[None]:
    """Use Prefect's temporary server in the block, unless the user has a server."""
    ours = {
        names.PREFECT_SERVER_EPHEMERAL_ENABLED: True,
        names.PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: STARTUP_SECONDS,
        names.PREFECT_SERVER_ANALYTICS_ENABLED: False,
        names.PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: False,
    }
    if get_current_settings().api.url:
        yield
        return
    from prefect.server.api.server import SubprocessASGIServer

    with temporary_settings(ours):
        if not (server := SubprocessASGIServer()).running:  # one serves the whole process
            server.start()
            assert server.server_process
            _never_orphan(server.server_process.pid)
        yield


@contextmanager
def scheduling_server() -> Iterator[str]:
    """The API URL of the user's server, or of a full one that lives as long as the block.

    The temporary server will not do here: it has no scheduler and no UI.
    """
    if url := get_current_settings().api.url:
        check_server()
        yield url
        return
    port = _free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = ["prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    variables = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "PREFECT_SERVER_UI_API_URL": url}
    # In a session of its own, so that Ctrl-C leaves it up while the runner pauses its schedule.
    with subprocess.Popen(
        [sys.executable, "-m", *command],
        env=os.environ | variables,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    ) as server:
        reaper = _never_orphan(server.pid)
        try:
            with temporary_settings({names.PREFECT_API_URL: url}):
                _wait_until_up(server)
                yield url
        finally:
            reaper.kill()
            server.terminate()


def _never_orphan(pid: int) -> subprocess.Popen[bytes]:
    """Start a watcher that ends a server if this process is killed before it can do so."""
    command = [sys.executable, "-I", "-S", "-c", _REAPER, str(pid)]
    reaper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    atexit.register(reaper.kill)
    return reaper


def _free_port() -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", USUAL_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _wait_until_up(server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    with get_client(sync_client=True) as client:
        while client.api_healthcheck() is not None:
            if server.poll() is not None or time.monotonic() > deadline:
                raise StepError("The Prefect server did not start; try `prefect server start`.")
            time.sleep(0.2)
