"""How long a job of 1,000 rows keeps a person waiting."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from shapes import Shape
from timing import header, row, timed

from prefect_kscout import validity

KSCOUT = [str(Path(sys.executable).with_name("kscout"))]
TRIVIAL_FLOW = [sys.executable, "-c", "import prefect; prefect.flow(lambda: 1, name='trivial')()"]
# Prints what the flow takes beyond a trivial one, in a process that has run both before.
WARM_FLOWS = """
import sys, timeit, prefect
from prefect_kscout.flows import select_clusters
flows = prefect.flow(lambda: 1, name="trivial"), lambda: select_clusters(sys.argv[1], resume=False)
trivial, ours = (min(timeit.repeat(each, number=1, repeat=3)) for each in flows)
print(ours - trivial)
"""


@contextmanager
def prefect_server(folder):
    """The environment for a new Prefect server on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {
        "PREFECT_HOME": str(folder / "prefect"),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "DO_NOT_TRACK": "1",
    }
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1"]
    server = subprocess.Popen(
        [*command, "--port", str(port)], env=environment, stdout=subprocess.DEVNULL
    )
    try:
        for _ in range(240):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        yield environment
    finally:
        server.terminate()
        server.wait()


def small(options):
    header("Job", "Seconds")
    shape, path = Shape(1000, 4, clusters=5), options.folder / "small.csv"
    parts = iter(range(100))

    def run(*arguments, environment=None):
        # New rows each time, so that no run resumes the one before.
        X, _ = shape.make(part=next(parts))
        np.savetxt(path, X, delimiter=",", header="a,b,c,d", comments="")
        call([*KSCOUT, "run", path, *arguments], environment)

    plain = os.environ | {"PREFECT_HOME": str(options.folder / "home")}
    row("`kscout --help`", timed(call, [*KSCOUT, "--help"]).seconds)
    X, _ = shape.make()
    validity.select(X)
    row("`select`, warm", timed(validity.select, X).seconds)
    warm = timed(lambda: run("--no-prefect", environment=plain), budget=10).seconds
    row("`kscout run --no-prefect`", warm)
    saving = timed(
        lambda: run("--no-prefect", "--out", options.folder / "out", environment=plain), budget=10
    )
    row("The same with `--out`", saving.seconds)
    fresh = plain | {"NUMBA_CACHE_DIR": str(options.folder / "kernels")}
    row(
        "The one-time compile", timed(lambda: run("--no-prefect", environment=fresh)).seconds - warm
    )
    with prefect_server(options.folder) as environment:
        row("A trivial flow on a server", timed(call, TRIVIAL_FLOW, environment, budget=15).seconds)
        row(
            "`kscout run` on that server",
            timed(lambda: run(environment=environment), budget=20).seconds,
        )
        added = call([sys.executable, "-c", WARM_FLOWS, path], environment)
        row("What `select_clusters` adds to a trivial flow, warm", float(added))


def call(command, environment=None):
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout
