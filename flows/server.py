"""The user's Prefect server, or else one of our own: on loopback, without telemetry.

Prefect's `SubprocessASGIServer` would outlive a parent that is killed, die of Ctrl-C before the
run's end is recorded, race another first run to create the database, and fire no schedules.
"""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Literal

from prefect import get_client
from prefect.context import FlowRunContext
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY,
    get_current_settings,
    temporary_settings,
)

from prefect_kscout.tasks.failures import StepError

ServerKind = Literal["temporary", "full"]

_starting = threading.Lock()


def check_server() -> None:
    """Fail in plain words if a server is configured but does not answer."""
    if url := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise StepError(
                    f"Cannot reach the Prefect server at {url} ({error}). Start it, unset "
                    "PREFECT_API_URL to use a temporary one, or pass --no-prefect to `kscout run`."
                )


def has_server() -> bool:
    """Whether a server is configured, or a parent flow has one."""
    return bool(get_current_settings().api.url or FlowRunContext.get())


@contextmanager
def some_server(kind: ServerKind = "temporary") -> Iterator[None]:
    """Use a server of our own in the block, unless there is one already.

    Both kinds use Prefect's local database. Only a full one fires schedules and has the UI.
    """
    if has_server():
        yield
        return
    with _starting:
        url = _started(kind)
    with temporary_settings(
        {PREFECT_API_URL: url, PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: False}
    ):
        yield


@cache
def _started(kind: ServerKind) -> str:
    """The API's URL. The server lasts as long as this process: logs are sent after a flow ends."""
    settings = get_current_settings().to_environment_variables(exclude_unset=True)
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.server_process", kind],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that it can still record what Ctrl-C does to a run
    )
    atexit.register(_stop, server)
    assert server.stdout
    for line in server.stdout:
        if line.startswith("http://"):
            return str(line).strip()
    raise StepError(
        "Prefect's local server did not start. `prefect server start` will say why; "
        "`kscout run --no-prefect` needs none."
    )


def _stop(server: subprocess.Popen[str]) -> None:
    """Close its input, which asks it to end, and kill it if it lingers."""
    with suppress(subprocess.TimeoutExpired):
        server.communicate(timeout=5)
    server.kill()
