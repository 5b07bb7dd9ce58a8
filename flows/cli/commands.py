"""The `kscout` command. Anything slow to import is imported by the command that needs it."""

import atexit
import gc
import json
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from prefect_kscout.flows.cli.options import build_parser
from prefect_kscout.tasks.failures import describe
from prefect_kscout.tasks.job import build_job
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.progress import report

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130
BLOCKS = ("cluster", "credentials")
FLOWS = {"run": "select_clusters", "score": "score_clusters", "predict": "predict_clusters"}
SERVING = ("cron", "timezone", "on_event", "name")

Options = dict[str, Any]


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    options = vars(parser.parse_args(argv))
    if options.pop("version", False):
        print(f"kscout {version('prefect-kscout')}")
        return 0
    if not (command := options.pop("command")):
        parser.print_help(sys.stderr)
        return BAD_INPUT
    # Importing our dependencies makes a million lasting objects; collecting them costs a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    verbose = options.pop("verbose", False)
    try:
        if command == "serve":
            _serve(options)
        else:
            _run(command, options, verbose)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if verbose:
            raise
        print(f"kscout: {describe(error)}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    return 0


def _run(command: str, options: Options, verbose: bool) -> None:
    from prefect_kscout.flows.cli import display

    as_json, no_prefect = options.pop("json", False), options.pop("no_prefect", False)
    if not verbose:  # the server's copy of the log stays whole
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with display.progress(bar=not verbose):
        result = _directly(command, options) if no_prefect else _as_flow(command, options)
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False), flush=True)
    else:
        display.show(command, result)


def _directly(command: str, options: Options) -> Options:
    if blocks := [name for name in BLOCKS if name in options]:
        raise InputError(f"--{blocks[0]} names a Prefect block, so it cannot go with --no-prefect.")
    job = build_job(**options)
    from prefect_kscout.flows import pipelines

    if command == "run":
        run, files = pipelines.select(job)
        return run.result | {"files": files}
    return pipelines.score(job)[1] if command == "score" else pipelines.predict(job)


def _as_flow(command: str, options: Options) -> Options:
    _preflight(options)
    report("starting Prefect", 0.01)
    from prefect.utilities.urls import url_for

    from prefect_kscout import flows
    from prefect_kscout.flows.server import check_server

    check_server()
    flow: Any = getattr(flows, FLOWS[command])
    state = flow(**options, return_state=True)
    result = state.result()
    if link := url_for("flow-run", obj_id=state.state_details.flow_run_id):
        logging.getLogger("prefect_kscout").warning("The run and its artifacts: %s", link)
    return dict(result.details)


def _serve(options: Options) -> None:
    if "cron" not in options and not options.get("on_event"):
        raise InputError("Say when to run: give --cron, --on-event or both.")
    if "cron" in options and "source" not in options:
        raise InputError("A schedule needs DATA to run on.")
    _preflight(options)
    from prefect_kscout.flows.serving import serve_selection

    serve_selection(**options)


def _preflight(options: Options) -> None:
    """Raise whatever InputError can be known before a server starts."""
    local = {name: value for name, value in options.items() if name not in BLOCKS + SERVING}
    job = build_job(local.pop("source", ""), **local)
    from prefect_kscout.tasks import cluster, steps
    from prefect_kscout.tasks.reading.plan import SMALL_BYTES

    if "source" in options and "credentials" not in options:  # those are on the server
        plan = steps.plan_job(job)
        small = sum(file.size or SMALL_BYTES for file in plan.table.files) < SMALL_BYTES
        # Some faults show only in the rows. A server that already runs finds them as quickly.
        if small and not os.environ.get("PREFECT_API_URL"):
            steps.read_table(plan)
    with cluster.connect(job.cluster):
        pass
