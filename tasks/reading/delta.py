"""The current version of a Delta table, as `deltalake` works it out from the log."""

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable

from prefect_kscout.tasks.reading.files import Source, Store, for_each
from prefect_kscout.tasks.reading.lake_files import LakeColumn, LakeFile, lake_file, lake_source
from prefect_kscout.validity.core.errors import InputError

# The reader features that leave a file's rows as they are, or that are handled below.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_LOG_ENTRY = re.compile(r"(\d{20})\.[\w.-]+|_sidecars/[\w.-]+|_last_checkpoint")


def open_table(store: Store, root: str) -> Source:
    with tempfile.TemporaryDirectory(prefix="kscout-") as copy:
        # deltalake has storage clients of its own, which would not get the user's credentials.
        table = DeltaTable(_copy_log(store, root, copy))
        if unknown := set(table.protocol().reader_features or ()) - _KNOWN_FEATURES:
            raise InputError(
                f"{store.url} is a Delta table with the feature {min(unknown)}, which kscout "
                "cannot read. Export it as Parquet."
            )
        fields, metadata = _fields(table), table.metadata()
        actions = pa.table(table.get_add_actions(flatten=False))
        version = table.version()
    wanted = {"path", "size_bytes", "modification_time", "partition", "deletion_vector"}
    added = actions.select([name for name in actions.column_names if name in wanted]).to_pylist()
    if any(each.get("deletion_vector") for each in added):
        raise InputError(
            f"{store.url} is a Delta table with deletion vectors, which kscout cannot apply. "
            "Remove them with REORG TABLE ... APPLY (PURGE), or export the table as Parquet."
        )
    added.sort(key=lambda each: (each["modification_time"], each["path"]))
    files = [_file(store, root, fields, each) for each in added]
    return lake_source(
        store, files, {"format": "delta", "table": str(metadata.id), "version": version}
    )


def _copy_log(store: Store, root: str, folder: str) -> str:
    """Copy the log, from its last checkpoint on, into `folder`, and return that."""
    fs, log = store.fs, f"{root}/_delta_log/"
    first = 0
    if fs.exists(log + "_last_checkpoint"):
        first = json.loads(fs.cat_file(log + "_last_checkpoint"))["version"]
    entries = (_LOG_ENTRY.fullmatch(path.removeprefix(log)) for path in fs.find(log.rstrip("/")))
    names = [entry[0] for entry in entries if entry and int(entry[1] or first) >= first]
    target = Path(folder, "_delta_log")
    (target / "_sidecars").mkdir(parents=True)
    for_each(lambda name: fs.get_file(log + name, str(target / name)), names)
    return folder


def _fields(table: DeltaTable) -> tuple[LakeColumn, ...]:
    metadata = table.metadata()
    mode = metadata.configuration.get("delta.columnMapping.mode", "none")
    fields = []
    for each in pa.schema(table.schema().to_arrow()):
        notes = each.metadata if mode != "none" else {}
        stored = notes.get(b"delta.columnMapping.physicalName", each.name.encode()).decode()
        id_ = int(notes[b"delta.columnMapping.id"]) if mode == "id" else None
        is_partition = each.name in metadata.partition_columns
        fields.append(LakeColumn(each.name, each.type, (stored,), id_, is_partition))
    return tuple(fields)


def _file(
    store: Store, root: str, fields: tuple[LakeColumn, ...], added: Mapping[str, Any]
) -> LakeFile:
    path, values = unquote(added["path"]), added.get("partition") or {}
    # A shallow clone names the files of another table in full.
    path = store.path_of(path) if re.match(r"/|\w+:/", path) else f"{root}/{path}"
    constants = {each.name: values[each.name] for each in fields if each.is_partition}
    bounds = {
        each.name: pa.array([constants[each.name]], each.type)
        for each in fields
        if each.is_partition
    }
    return lake_file(store, path, added["size_bytes"], fields, constants, bounds)
