"""The command line's grammar. A command's options follow from its flow's parameters.

An option is stored under the name of its parameter, and only when it is given. The parsing is
argparse's. Click or Typer would need the same translation from a parameter to an option, since the
signatures also make Prefect's schemas and cannot carry a command-line library's markers.
"""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Any, NoReturn, get_args

from prefect_kscout.flows import parameters
from prefect_kscout.flows.options import ARGUMENTS, OPTIONS
from prefect_kscout.tasks.reading.options import split_names
from prefect_kscout.validity.core.urls import redact

FLOWS: dict[str, Callable[..., None]] = {
    "run": parameters.select_clusters,
    "score": parameters.score_clusters,
    "predict": parameters.predict_clusters,
}
SERVING = ("cron", "timezone", "on_event", "name")  # the options that `serve` adds to `run`

_PURPOSES = {
    "run": "choose the number of clusters",
    "score": "score a clustering made elsewhere",
    "predict": "label new rows with a saved run",
}


class Parser(ArgumentParser):
    """Its errors are one line, without the secrets of a URL that they quote."""

    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kscout: {redact(message)} (see `{self.prog} --help`)\n")


def build_parser() -> Parser:
    """Return the parser of `kscout` and all its commands."""
    parser = Parser(prog="kscout", description="How many clusters does this data have?")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    for name, purpose in _PURPOSES.items():
        command = commands.add_parser(name, help=purpose)
        _add_parameters(command, FLOWS[name])
        add = command.add_argument_group("terminal").add_argument
        add("--json", action="store_true", help="print only the result, as JSON")
        add("--no-prefect", action="store_true", help="run the same steps without Prefect")
        add("--verbose", action="store_true", help="show Prefect's log, and tracebacks")

    history = commands.add_parser("history", help="list the runs that an output folder keeps")
    history.add_argument("out", metavar="OUT", help="the --out of earlier runs")
    history.add_argument("--json", action="store_true", help="print the list as JSON")

    use = commands.add_parser("use", help="make a kept run the current one")
    use.add_argument("out", metavar="OUT", help="the --out of earlier runs")
    use.add_argument("run_id", metavar="RUN_ID", help="as `kscout history` lists it")

    serve = commands.add_parser("serve", help="run on a schedule or on an event, with no work pool")
    serve.add_argument("--cron", metavar="EXPR", help='a schedule, such as "0 6 * * *"')
    serve.add_argument("--timezone", metavar="ZONE", help="of the schedule (default: UTC)")
    serve.add_argument("--on-event", metavar="NAME", help="an event whose payload has a `source`")
    serve.add_argument("--name", help="of the deployment (default: from DATA or the event)")
    _add_parameters(serve, FLOWS["run"], nargs="?")
    return parser


def with_defaults(command: str, given: Mapping[str, object]) -> dict[str, object]:
    """Return every parameter of the command's flow."""
    arguments = signature(FLOWS[command]).bind(**given)
    arguments.apply_defaults()
    return arguments.arguments


def _add_parameters(parser: Parser, flow: Callable[..., None], nargs: str | None = None) -> None:
    """`nargs` is that of the positional arguments."""
    taken = signature(flow).parameters
    options = {name: option for name, option in OPTIONS.items() if name in taken}
    titles = dict.fromkeys(option.section for option in options.values())
    sections = {title: parser.add_argument_group(title) for title in titles}
    for name, (section, metavar, meaning, flag) in options.items():
        add, default = sections[section].add_argument, taken[name].default
        flag = flag or f"--{name.replace('_', '-')}"
        if section == ARGUMENTS:
            add(name, metavar=metavar, nargs=nargs, help=meaning)
        elif default is True:
            add(f"--no-{flag[2:]}", dest=name, action="store_false", help=f"do not {meaning}")
        elif default is False:
            add(flag, dest=name, action="store_true", help=meaning)
        else:
            required = default is Parameter.empty
            meaning += "" if required or default is None else f" (default: {default})"
            conversion = _conversion(taken[name].annotation)
            add(flag, dest=name, metavar=metavar, required=required, help=meaning, **conversion)


def _conversion(annotation: object) -> dict[str, Any]:
    """How argparse is to read an option of this type."""
    kinds = get_args(annotation) or (annotation,)
    if list[str] in kinds:
        return {"type": split_names, "action": "extend"}
    return {"type": str if str in kinds else kinds[0]}
