"""Write labels from Dask tasks: as Parquet, or for `predict` also as CSV."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO
from uuid import uuid4

import dask
import pyarrow as pa
import pyarrow.parquet as pq
from dask.delayed import Delayed
from dask.task_spec import Task

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.output.runs.groups import GroupedRun
from prefect_kscout.validity.output.runs.run import Run
from prefect_kscout.validity.output.storing.layout import MARK, PART_SUFFIX
from prefect_kscout.validity.output.storing.places import (
    Location,
    Options,
    Place,
    discard,
    is_abandoned,
    staging,
    staging_folders,
)
from prefect_kscout.validity.output.storing.spreadsheet import (
    SIGNATURE_BYTES,
    is_labels_csv,
    write_csv,
)

_JOINED = f"labels{PART_SUFFIX}"
_REPEATING = ["cluster", "source_file", "n_missing"]  # in other columns a dictionary only costs
_OTHER_FORMATS = (
    *(".tsv", ".txt", ".gz", ".zip", ".xlsx", ".xls", ".ods"),
    *(".json", ".jsonl", ".npy", ".arrow", ".feather"),
)


@dask_owns_the_cores()
def write_parts(parts: Sequence[Delayed], folder: Place, tag: str) -> list[Place]:
    """Write one file for each part, named so that readers list them in order.

    The run's `tag` is in each name, so a reader that a newer run overtakes fails instead of
    mixing the two.
    """
    width = max(5, len(str(len(parts))))
    files = [folder / f"part-{i:0{width}d}-{tag}{PART_SUFFIX}" for i in range(len(parts))]
    folder.make_folder()
    dask.compute(*map(_then_written, parts, files))
    return files


def _then_written(part: Delayed, file: Place) -> Delayed:
    """The task that makes the part and also writes it, so that no table goes between workers."""
    graph, key = dict(part.__dask_graph__()), f"write-labels-{uuid4().hex}"
    graph[key] = Task(key, partial(_write_part, file=file), graph.pop(part.key))
    return Delayed(key, graph)


def _write_part(table: pa.Table, file: Place) -> None:
    if file.is_local and not file.fs.isdir(file.parent.path):
        raise InputError(
            f"A Dask worker cannot see {file.parent}. With workers on other machines, "
            "write to a shared drive or an object store, such as s3://bucket/folder."
        )
    metadata = {**(table.schema.metadata or {}), MARK: b"labels"}
    with file.fs.open(file.path, "wb") as stream:
        table = table.replace_schema_metadata(metadata)
        with _writer(stream, table.schema) as writer:
            writer.write_table(table)


def _writer(stream: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    """Return a writer that uses only the encodings which every Parquet reader knows."""
    return pq.ParquetWriter(
        stream,
        schema,
        use_dictionary=_REPEATING,
        write_statistics=[name for name in schema.names if name != "source_file"],
    )


def _join(files: list[Place], target: Place) -> None:
    """Copy the parts into one file, holding one part at a time."""
    tables = (pq.read_table(pa.BufferReader(file.read())) for file in files)
    first = next(tables)
    with (
        target.fs.open(target.path, "wb") as out,
        _writer(out, first.schema) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def labels_file(url: Location, options: Options) -> Place:
    """Return the file that `staged_labels` writes for this address."""
    place = Place.at(url, options)
    if place.name.lower().endswith(_OTHER_FORMATS):
        raise InputError(
            f"Labels are written as Parquet or CSV, so not to {place}. "
            "Give a file name that ends in .parquet or .csv, or a folder."
        )
    return place if place.name.lower().endswith((".parquet", ".csv")) else place / _JOINED


def _is_csv(file: Place) -> bool:
    return file.name.lower().endswith(".csv")


def _is_ours(file: Place) -> bool:
    try:
        with file.fs.open(file.path, "rb") as stream:
            if _is_csv(file):
                return is_labels_csv(stream.read(SIGNATURE_BYTES))
            return MARK in (pq.read_schema(stream).metadata or {})
    except (pa.ArrowInvalid, OSError):
        return False


def check_labels_output(url: Location, storage_options: Options = None) -> None:
    """Refuse at once a place where `staged_labels` would overwrite or mix with other data."""
    target = labels_file(url, storage_options)
    target.parent.check_writable()
    if target.fs.exists(target.path) and not _is_ours(target):
        raise InputError(
            f"{target} exists and is not a labels file from kscout. "
            "Move it away or choose another output path."
        )
    if target.name == _JOINED:
        for name in target.parent.names():
            if name != _JOINED and name.lower().endswith(".parquet"):
                raise InputError(
                    f"{target.parent} already holds {name}, which would be read together with the "
                    "labels. Choose another folder, or a file name that ends in .parquet."
                )


@contextmanager
def staged_labels(
    parts: Sequence[Delayed],
    url: Location,
    storage_options: Options = None,
    run: Run | GroupedRun | None = None,
    by: str | None = None,
) -> Iterator[pq.ParquetFile]:
    """Yield the labels as a temporary Parquet file, and on leaving put them at `labels_file`.

    The parts are written in parallel and then joined, since one file is all that every file
    system can replace atomically. A CSV file gets `run`'s names; `by` is the groups' column.
    """
    check_labels_output(url, storage_options)
    target = labels_file(url, storage_options)
    for stage in filter(is_abandoned, staging_folders(target.parent, "labels")):
        discard(stage)
    with staging(target.parent, "labels") as stage:
        try:
            joined, finished = stage / _JOINED, stage / ("new.csv" if _is_csv(target) else _JOINED)
            with dask_owns_the_cores():
                files = write_parts(parts, stage, "new")
                dask.delayed(_join)(constant(files), constant(joined)).compute()
            with joined.fs.open(joined.path, "rb") as stream:
                yield (labels := pq.ParquetFile(stream))
                if _is_csv(target):
                    with finished.fs.open(finished.path, "wb") as out:
                        write_csv(labels, out, run, by)
            check_labels_output(url, storage_options)
            target.fs.mv(finished.path, target.path)
        finally:
            discard(stage)
