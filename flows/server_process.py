"""A Prefect server as a child process: prints its API's URL when ready, ends with its input.

Its input closes however the parent ends, so not even SIGKILL leaves a server behind.
"""

import gc
import os
import socket
import sys
import threading

import locket
import uvicorn

USUAL_PORT = 4200


class _Server(uvicorn.Server):
    url: str

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        from prefect.settings import get_current_settings

        home = get_current_settings().home
        home.mkdir(parents=True, exist_ok=True)
        # Two first runs at once would both try to create the database.
        with locket.lock_file(home / "kscout-server.lock"):
            await super().startup(sockets)
        if self.started:
            print(self.url, flush=True)
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe any more

    def stop_with_parent(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self.should_exit = True


def main(full: bool) -> None:
    """A `full` server has the scheduler and the UI, and takes Prefect's usual port if it can."""
    gc.set_threshold(100_000)  # collecting while Prefect is imported costs seconds
    try:  # unlike a plain bind, this takes a port that an earlier server has only just left
        listener = socket.create_server(("127.0.0.1", USUAL_PORT if full else 0))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    url = "http://{}:{}/api".format(*listener.getsockname())
    os.environ.update(
        DO_NOT_TRACK="1",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_SERVER_UI_ENABLED=str(full),
        PREFECT_SERVER_UI_API_URL=url,
    )
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not full, final=True)
    server = _Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))
    server.url = url
    threading.Thread(target=server.stop_with_parent, daemon=True).start()
    gc.freeze()
    server.run([listener])


if __name__ == "__main__":
    main(full=sys.argv[1] == "full")
