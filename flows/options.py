"""What each parameter means. The commands' help and the flows' schemas are made from this."""

from typing import NamedTuple


class Option(NamedTuple):
    section: str  # of the help
    metavar: str  # empty for a switch
    meaning: str
    flag: str = ""  # where it is not the parameter's name with dashes


ARGUMENTS = "arguments"  # the section of those that a command takes by position

OPTIONS = {
    "run": Option(ARGUMENTS, "RUN_DIR", "the output folder of an earlier run"),
    "source": Option(
        ARGUMENTS,
        "DATA",
        "a Parquet, CSV, JSON Lines, xlsx, Arrow or .npy file, a folder, a glob, or a Delta or "
        "Iceberg table, as a path or an fsspec URL; or a database URL, with a query",
    ),
    "labels": Option("columns", "COLUMN", "the column that holds each row's cluster"),
    "clusters": Option(
        "search", "2:20", "the counts to try (default: 2 to 20, widened if need be)"
    ),
    "min_share": Option("search", "0.03", "the least share of the rows that a cluster may hold"),
    "algorithm": Option("search", "A", "auto (several compete), kmeans, spectral or dask-ml"),
    "rule": Option("search", "R", "auto, which may answer 1, or the index that decides"),
    "by": Option("search", "COL", "a column; each of its values gets its own answer"),
    "sigma": Option("search", "S", "the width of spectral clustering's dense Gaussian kernel"),
    "indices": Option("indices", "a,b", "the indices to compute"),
    "n_neighbors": Option("indices", "K", "NNI's neighbours per row", "--neighbors"),
    "metric": Option("indices", "M", "euclidean or cosine"),
    "linkage": Option("indices", "L", "how Dunn measures between clusters"),
    "diameter": Option("indices", "D", "how Dunn measures within a cluster"),
    "exact": Option("indices", "", "forbid estimated indices"),
    "random_state": Option("indices", "S", "the random seed", "--seed"),
    "columns": Option("columns", "a,b", "the features (default: the numeric columns)"),
    "exclude": Option("columns", "a,b", "columns to leave out"),
    "describe": Option("columns", "a,b", "columns that profile and name clusters, not features"),
    "weight": Option("columns", "COL", "a column of row weights"),
    "scale": Option("columns", "MODE", "auto, none, standard, or log, which also tames skew"),
    "pca": Option("columns", "N", "reduce to so many principal components first"),
    "query": Option("rows", "SQL", "the SQL that gives the rows, if the source is a database"),
    "encoding": Option("rows", "NAME", "the encoding of a text table, such as cp1252"),
    "filter": Option("rows", "EXPR", 'the rows to use, such as "year >= 2024"'),
    "id": Option("rows", "a,b", "columns to carry into the labels"),
    "out": Option(
        "output",
        "PATH",
        "a run's folder; for predicted labels, a .parquet or .csv file or a folder",
    ),
    "job": Option(
        "output",
        "NAME",
        "names the artifacts, events and history (default: from the deployment or the source)",
    ),
    "keep": Option("output", "N", "how many runs the history holds"),
    "force": Option(
        "output", "", "ignore the previous clusters, and publish a run that would be held"
    ),
    "cache": Option("output", "DIR", "where finished stages are kept (default: ~/.cache/kscout)"),
    "resume": Option("output", "", "keep and reuse finished stages"),
    "scheduler": Option("platform", "ADDRESS", "a running Dask scheduler (default: local threads)"),
    "cluster": Option("platform", "BLOCK", "the name of a saved DaskCluster block"),
    "credentials": Option("platform", "BLOCK", "the name of a saved StorageCredentials block"),
}

BLOCKS = ("cluster", "credentials")  # the parameters that name something on the Prefect server
