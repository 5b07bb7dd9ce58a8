"""The `kscout` command. Anything slow to import is imported by the command that needs it."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from prefect_kscout.flows.cli.parser import FLOWS, SERVING, build_parser, with_defaults
from prefect_kscout.flows.telemetry import DO_NOT_TRACK
from prefect_kscout.tasks.failures import RunHeld, error_line, printable
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.progress import report

BAD_INPUT, FAILED, HELD, INTERRUPTED = 2, 1, 3, 130

Options = dict[str, Any]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    parser = build_parser()
    options = vars(parser.parse_args(argv))
    if options.pop("version", False):
        from importlib.metadata import version

        print(f"kscout {version('prefect-kscout')}")
        return 0
    if not (command := options.pop("command")):
        parser.print_help(sys.stderr)
        return BAD_INPUT
    # Importing our dependencies makes a million lasting objects; collecting them costs a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault(DO_NOT_TRACK, "1")
    verbose = options.pop("verbose", False)
    try:
        if command == "serve":
            _serve(options)
        elif command in ("history", "use"):
            _history_or_use(command, options)
        else:
            return _run(command, options, verbose)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if verbose:
            raise
        print(f"kscout: {error_line(error)}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
    return 0


def _run(command: str, options: Options, verbose: bool) -> int:
    """Do `run`, `score` or `predict`, print the result, and return the exit code."""
    from prefect_kscout.flows.cli import display
    from prefect_kscout.validity.record import json_text

    as_json, no_prefect = options.pop("json", False), options.pop("no_prefect", False)
    options = with_defaults(command, options)
    if not verbose:  # the server's copy of the log stays whole
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        # A lost server gets one message from us, not one for each failed request.
        os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
        logging.raiseExceptions = False
    with display.progress(bar=not verbose):
        result = _directly(command, options) if no_prefect else _as_flow(command, options)
    if as_json:
        print(json_text(result), flush=True)
    else:
        display.show(command, result)
    if code := HELD if result.get("held") else 0:
        notice = next(each for each in result["warnings"] if Notice.parse(each).code == "held")
        print(f"kscout: {printable(notice)}", file=sys.stderr, flush=True)
    outage = sys.modules.get("prefect_kscout.tasks.outage")
    if outage and outage.WARNING in result["warnings"]:
        # At exit, Prefect would spend minutes on sending its logs and events, and then print them.
        sys.stdout.flush()
        os._exit(code)
    return code


def _history_or_use(command: str, options: Options) -> None:
    from prefect_kscout.flows.cli import display
    from prefect_kscout.tasks.job import address_of
    from prefect_kscout.validity.output import storing
    from prefect_kscout.validity.record import json_text

    url, storage_options = address_of(options["out"])
    if command == "use":
        run = storing.use_run(url, options["run_id"], storage_options)
        print(f"Run {run.id} is now the current one.", flush=True)
    elif options.get("json"):
        print(json_text(storing.list_runs(url, storage_options)), flush=True)
    else:
        display.show(command, {"runs": storing.list_runs(url, storage_options)})


def _directly(command: str, options: Options) -> Options:
    from prefect_kscout.tasks import pipelines

    if command == "run":
        return dict(pipelines.select_table(**options).result)
    job = pipelines.job_without_blocks(**options)
    return dict(pipelines.score(job)[1] if command == "score" else pipelines.predict(job))


def _as_flow(command: str, options: Options) -> Options:
    from prefect_kscout.flows.cli.preflight import check_input
    from prefect_kscout.tasks.pipelines import starting_from

    prepared = check_input(options)
    report("starting Prefect")
    from prefect.utilities.urls import url_for

    from prefect_kscout import flows
    from prefect_kscout.flows.server import check_server

    check_server()
    with starting_from(prepared):
        state = getattr(flows, FLOWS[command].__name__)(**options, return_state=True)
    try:
        result = state.result()
    except RunHeld as held:
        result = held.result
    run_id = state.state_details.flow_run_id
    if run_id and (link := url_for("flow-run", obj_id=run_id)):
        logging.getLogger("prefect_kscout").warning("The run and its artifacts: %s", link)
    return dict(result.details)


def _serve(options: Options) -> None:
    if "cron" not in options and not options.get("on_event"):
        raise InputError("Say when to run: give --cron, --on-event or both.")
    if "cron" in options and "source" not in options:
        raise InputError("A schedule needs DATA to run on.")
    from prefect_kscout.flows.cli.preflight import check_input

    parameters = {name: value for name, value in options.items() if name not in SERVING}
    check_input(parameters, runs_now=False)
    from prefect_kscout.flows.serving import serve_selection

    serve_selection(**options)
