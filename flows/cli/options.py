"""The command line's grammar. An option is stored under the name of its flow parameter, and only
when it is given, so every default lives with the flows."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any, NoReturn

from prefect_kscout.tasks.reading import redact
from prefect_kscout.tasks.reading.options import split_names

DATA_HELP = (
    "a Parquet, CSV, JSON Lines, xlsx, Arrow or .npy file, a folder, a glob, or a Delta or Iceberg "
    "table, as a path or an fsspec URL; or a database URL, with --query"
)
JOB_HELP = "names the artifacts, events and history (default: from DATA and the filter)"


class Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kscout: {redact(message)} (see `{self.prog} --help`)\n")


def build_parser() -> Parser:
    parser = Parser(prog="kscout", description="How many clusters does this data have?")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    run = commands.add_parser("run", help="choose the number of clusters")
    run.add_argument("source", metavar="DATA", help=DATA_HELP)
    _selection_options(run)
    _terminal_options(run)

    score = commands.add_parser("score", help="score a clustering made elsewhere")
    score.add_argument("source", metavar="DATA", help=DATA_HELP)
    score.add_argument("--labels", required=True, metavar="COLUMN", help="each row's cluster")
    score.add_argument("--job", metavar="NAME", help=JOB_HELP)
    _index_options(score)
    _table_options(score)
    score.set_defaults(scale="none")  # as its flow does; --no-prefect needs it said here
    _platform_options(score)
    _terminal_options(score)

    predict = commands.add_parser("predict", help="label new rows with a saved run")
    predict.add_argument("run", metavar="RUN_DIR", help="the --out of an earlier run")
    predict.add_argument("source", metavar="DATA", help=DATA_HELP)
    predict.add_argument("--out", required=True, metavar="PATH", help="where the labels go")
    _row_options(predict)
    _platform_options(predict)
    _terminal_options(predict)

    history = commands.add_parser("history", help="list the runs that an output folder keeps")
    history.add_argument("out", metavar="OUT", help="the --out of earlier runs")
    history.add_argument("--json", action="store_true", help="print the list as JSON")

    use = commands.add_parser("use", help="make a kept run the current one")
    use.add_argument("out", metavar="OUT", help="the --out of earlier runs")
    use.add_argument("run_id", metavar="RUN_ID", help="as `kscout history` lists it")

    serve = commands.add_parser("serve", help="run on a schedule or on an event, with no work pool")
    serve.add_argument("source", metavar="DATA", nargs="?", help=DATA_HELP)
    serve.add_argument("--cron", metavar="EXPR", help='a schedule, such as "0 6 * * *"')
    serve.add_argument("--timezone", metavar="ZONE", help="of the schedule (default: UTC)")
    serve.add_argument("--on-event", metavar="NAME", help="an event whose payload has a `source`")
    serve.add_argument("--name", help="of the deployment (default: from DATA or the event)")
    _selection_options(serve)
    return parser


def _selection_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("search").add_argument
    add("--clusters", metavar="2:20", help="counts to try (default: 2 to 20, widened if need be)")
    add("--min-share", metavar="0.03", type=float, help="the least share of rows in a cluster")
    add("--describe", metavar="a,b", type=split_names, help="columns that only describe clusters")
    add("--algorithm", metavar="A", help="auto (default), kmeans, spectral or dask-ml")
    add("--rule", metavar="R", help="auto (default), or the index that decides, such as nni")
    add("--by", metavar="COL", help="give one answer for each value of this column")
    add("--sigma", metavar="S", type=float, help="the width of spectral's dense Gaussian kernel")
    _index_options(parser)
    _table_options(parser)
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="DIR", help="write result.json, labels/, the model and report.html")
    add("--job", metavar="NAME", help=JOB_HELP)
    add("--keep", metavar="N", type=int, help="how many runs the folder keeps (default: 5)")
    add("--force", action="store_true", help="start afresh, and publish a run that would be held")
    add("--cache", metavar="DIR", help="where finished stages are kept (default: ~/.cache/kscout)")
    add("--no-resume", dest="resume", action="store_false", help="neither use nor keep stages")
    _platform_options(parser)


def _index_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("indices").add_argument
    add("--indices", metavar="a,b", type=split_names, help="the indices to compute")
    add("--neighbors", dest="n_neighbors", metavar="K", type=int, help="per row (default: 10)")
    add("--metric", metavar="M", help="euclidean (default) or cosine")
    add("--linkage", metavar="L", help="Dunn's distance between clusters (default: single)")
    add("--diameter", metavar="D", help="Dunn's width of a cluster (default: complete)")
    add("--exact", action="store_true", help="forbid estimates")
    add("--seed", dest="random_state", metavar="S", type=int, help="random seed (default: 0)")


def _table_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("columns").add_argument
    add(
        "--columns",
        metavar="a,b",
        type=split_names,
        help="the features (default: the numeric ones)",
    )
    add("--exclude", metavar="a,b", type=split_names, help="columns to leave out")
    add("--weight", metavar="COL", help="a column of row weights")
    add("--scale", metavar="MODE", help="auto (default; for score, none), none, standard or log")
    add("--pca", metavar="N", type=int, help="reduce to N principal components first")
    _row_options(parser)


def _row_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("rows").add_argument
    add("--query", metavar="SQL", help="the rows to fetch, if DATA is a database URL")
    add("--encoding", metavar="NAME", help="of a text table, such as cp1252 (default: UTF-8)")
    add("--filter", metavar="EXPR", help='the rows to use, such as "year >= 2024"')
    add("--id", metavar="COL", type=split_names, action="extend", help="carried into the labels")


def _platform_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("platform").add_argument
    add("--scheduler", metavar="ADDRESS", help="a running Dask scheduler (default: local threads)")
    add("--cluster", metavar="BLOCK", help="the name of a saved DaskCluster block")
    add("--credentials", metavar="BLOCK", help="the name of a saved StorageCredentials block")


def _terminal_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("terminal").add_argument
    add("--json", action="store_true", help="print only the result, as JSON")
    add("--no-prefect", action="store_true", help="run the same steps without Prefect")
    add("--verbose", action="store_true", help="show Prefect's log, and tracebacks")
