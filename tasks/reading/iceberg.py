"""The current snapshot of an Iceberg table, as `pyiceberg` works it out from the metadata."""

import re
from collections import Counter
from typing import cast

import pyarrow as pa
from pyiceberg.conversions import from_bytes
from pyiceberg.io import InputFile
from pyiceberg.io.fsspec import FsspecFileIO, FsspecInputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import PrimitiveType

from prefect_kscout.tasks.reading.files import Source, Store, for_each
from prefect_kscout.tasks.reading.lake_files import LakeColumn, LakeFile, lake_file, lake_source
from prefect_kscout.tasks.reading.lakes import ICEBERG_METADATA
from prefect_kscout.validity.core.errors import InputError


class _TableFolder(FsspecFileIO):
    """Opens a table's files with the source's credentials, also after the table has moved."""

    def __init__(self, store: Store, root: str, written_at: str) -> None:
        super().__init__({})
        self.store, self.root, self.written_at = store, root, written_at.rstrip("/") + "/"

    def path(self, location: str) -> str:
        if location.startswith(self.written_at):
            return f"{self.root}/{location.removeprefix(self.written_at)}"
        return self.store.path_of(location)

    def new_input(self, location: str) -> FsspecInputFile:
        return FsspecInputFile(self.path(location), self.store.fs)


def open_table(store: Store, path: str) -> Source:
    """`path` is the table's folder, or one of its metadata files."""
    path = path if path.endswith(ICEBERG_METADATA) else _newest_metadata(store, path)
    metadata = _metadata(store, path)
    folder = _TableFolder(store, path.rsplit("/", 2)[0], metadata.location)
    snapshot = metadata.current_snapshot()
    manifests = snapshot.manifests(folder) if snapshot else []
    lists = for_each(lambda manifest: manifest.fetch_manifest_entry(folder), manifests)
    entries = [entry for entries in lists for entry in entries]
    entries.sort(key=lambda entry: (entry.sequence_number or 0, entry.data_file.file_path))
    for file in (entry.data_file for entry in entries):
        if file.content != DataFileContent.DATA:
            raise InputError(
                f"{store.url} is an Iceberg table with delete files, which kscout cannot apply. "
                "Compact it so that none are left, or export it as Parquet."
            )
        if file.file_format != FileFormat.PARQUET:
            raise InputError(
                f"{store.url} is an Iceberg table with {file.file_format.name} files. "
                "kscout reads only those in Parquet."
            )
    fields = _fields(metadata)
    files = [_file(folder, metadata, fields, entry.data_file) for entry in entries]
    # As text, since JSON readers round a number of 19 digits.
    version = str(metadata.current_snapshot_id)
    return lake_source(
        store, files, {"format": "iceberg", "table": str(metadata.table_uuid), "version": version}
    )


def _metadata(store: Store, path: str) -> TableMetadata:
    file: InputFile = FsspecInputFile(path, store.fs)
    return FromInputFile.table_metadata(file)


def _newest_metadata(store: Store, root: str) -> str:
    """The file with the highest number. If that leaves doubt, only the catalog knows."""
    numbers = {
        path: int(match[1]) if (match := re.search(r"/v?(\d+)[-.][^/]*$", path)) else -1
        for path in store.fs.ls(f"{root}/metadata", detail=False)
        if path.endswith(ICEBERG_METADATA)
    }
    paths, counts = sorted(numbers, key=numbers.__getitem__), Counter(numbers.values())
    # A table that was dropped and made again in this folder counts from 0 again.
    suspects = {paths[0], paths[-1], *(path for path in paths if counts[numbers[path]] > 1)}
    tables = for_each(lambda path: _metadata(store, path).table_uuid, list(suspects))
    if counts[numbers[paths[-1]]] > 1 or len(set(tables)) > 1:
        raise InputError(
            f"{store.url} is an Iceberg table whose folder does not show which version is current. "
            "Name the .metadata.json file that its catalog gives as the metadata location."
        )
    return str(paths[-1])


def _fields(metadata: TableMetadata) -> tuple[LakeColumn, ...]:
    schema = metadata.schema()
    earlier = {each.field_id: each.names for each in metadata.name_mapping() or ()}
    partitions = {
        each.source_id
        for each in metadata.spec().fields
        if isinstance(each.transform, IdentityTransform)
    }
    arrow = schema_to_pyarrow(schema, include_field_ids=False)
    return tuple(
        LakeColumn(
            each.name,
            arrow.field(each.name).type,
            tuple(earlier.get(each.field_id, [each.name])),
            each.field_id,
            each.field_id in partitions,
        )
        for each in schema.fields
    )


def _file(
    folder: _TableFolder, metadata: TableMetadata, fields: tuple[LakeColumn, ...], file: DataFile
) -> LakeFile:
    schema, by_id = metadata.schema(), {each.id: each for each in fields}
    constants = {
        each.name: each.initial_default
        for each in schema.fields
        if each.initial_default is not None
    }
    bounds = {}
    for i, partition in enumerate(metadata.specs()[file.spec_id].fields):
        if not (column := by_id.get(id_ := partition.source_id)):
            continue
        ends = [(each or {}).get(id_) for each in (file.lower_bounds, file.upper_bounds)]
        if isinstance(partition.transform, IdentityTransform):
            constants[column.name] = file.partition[i]
            bounds[column.name] = pa.array([file.partition[i]], column.type)
        elif all(ends) and (pa.types.is_temporal(column.type) or pa.types.is_integer(column.type)):
            # For a partition such as day(time), the file's least and greatest value.
            kind = cast(PrimitiveType, schema.find_type(id_))
            values: list[object] = [from_bytes(kind, end) for end in ends if end]
            bounds.setdefault(column.name, pa.array(values, column.type))
    path, size = folder.path(file.file_path), file.file_size_in_bytes
    return lake_file(folder.store, path, size, fields, constants, bounds)
