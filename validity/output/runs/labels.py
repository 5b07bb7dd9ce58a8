"""Write labels as Parquet, from Dask tasks."""

from collections.abc import Sequence

import dask
import pyarrow as pa
import pyarrow.parquet as pq
from dask.delayed import Delayed

from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.execution import dask_owns_the_cores
from prefect_kscout.validity.core.inputs import constant
from prefect_kscout.validity.output.runs.layout import MARK, PART_SUFFIX
from prefect_kscout.validity.output.runs.store import (
    Location,
    Options,
    Place,
    discard,
    is_abandoned,
    stages,
    staging,
)

_JOINED = f"labels{PART_SUFFIX}"
_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".json", ".npy", ".arrow", ".feather")


@dask_owns_the_cores()
def write_parts(parts: Sequence[Delayed], folder: Place, tag: str) -> list[Place]:
    """Write one file for each part, named so that readers list them in order.

    The run's `tag` is in each name, so a reader that a newer run overtakes fails instead of
    mixing the two.
    """
    width = max(5, len(str(len(parts))))
    files = [folder / f"part-{i:0{width}d}-{tag}{PART_SUFFIX}" for i in range(len(parts))]
    folder.make_folder()
    dask.compute(
        *(
            dask.delayed(_write_part)(part, constant(file))
            for part, file in zip(parts, files, strict=True)
        )
    )
    return files


def _write_part(table: pa.Table, file: Place) -> None:
    if file.is_local and not file.fs.isdir(file.parent.path):
        raise InputError(
            f"A Dask worker cannot see {file.parent}. With workers on other machines, "
            "write to a shared drive or an object store, such as s3://bucket/folder."
        )
    metadata = {**(table.schema.metadata or {}), MARK: b"labels"}
    with file.fs.open(file.path, "wb") as stream:
        pq.write_table(table.replace_schema_metadata(metadata), stream)


def _join(files: list[Place], target: Place) -> None:
    """Copy the parts into one file, holding one part at a time."""
    tables = (pq.read_table(pa.BufferReader(file.read())) for file in files)
    first = next(tables)
    with target.fs.open(target.path, "wb") as out, pq.ParquetWriter(out, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def labels_file(url: Location, options: Options) -> Place:
    """Return the file that `write_labels` writes for this address."""
    place = Place.at(url, options)
    if place.name.lower().endswith(_OTHER_FORMATS):
        raise InputError(
            f"Labels are written as Parquet, so not to {place}. "
            "Give a file name that ends in .parquet, or a folder."
        )
    return place if place.name.lower().endswith(".parquet") else place / _JOINED


def _is_ours(file: Place) -> bool:
    try:
        with file.fs.open(file.path, "rb") as stream:
            return MARK in (pq.read_schema(stream).metadata or {})
    except (pa.ArrowInvalid, OSError):
        return False


def check_labels_output(url: Location, storage_options: Options = None) -> None:
    """Refuse at once a place where `write_labels` would overwrite or mix with other data."""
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


@dask_owns_the_cores()
def write_labels(parts: Sequence[Delayed], url: Location, storage_options: Options = None) -> str:
    """Write labels to a `.parquet` file or into a folder, and return the file's address.

    The parts are written in parallel and then joined, since one file is all that every file
    system can replace atomically.
    """
    check_labels_output(url, storage_options)
    target = labels_file(url, storage_options)
    for stage in filter(is_abandoned, stages(target.parent, "labels")):
        discard(stage)
    with staging(target.parent, "labels") as stage:
        try:
            files = write_parts(parts, stage, "new")
            dask.delayed(_join)(constant(files), constant(stage / _JOINED)).compute()
            check_labels_output(url, storage_options)
            target.fs.mv((stage / _JOINED).path, target.path)
        finally:
            discard(stage)
    return str(target)
