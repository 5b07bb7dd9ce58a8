"""Recognise lake tables, whose folders also hold deleted and overwritten rows."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import PurePosixPath

from prefect_kscout.tasks.reading.files import Source, Store, for_each, is_web
from prefect_kscout.tasks.reading.formats import format_by_name
from prefect_kscout.tasks.reading.transient import is_transient
from prefect_kscout.validity.core.errors import InputError

_NAMES = {"delta": "a Delta table", "iceberg": "an Iceberg table", "hudi": "a Hudi table"}
_LIBRARIES = {"delta": "deltalake", "iceberg": "pyiceberg"}
ICEBERG_METADATA = (".metadata.json", ".metadata.json.gz")


def open_table(store: Store, path: str, is_file: bool) -> Source | None:
    """Return the current snapshot of the table at `path`, or None if it is no table."""
    path = path.rstrip("/")
    if is_file:
        is_metadata = (
            path.endswith(ICEBERG_METADATA) and PurePosixPath(path).parent.name == "metadata"
        )
        kind = "iceberg" if is_metadata else None
    else:
        kind = _kind(store, path)
    if kind is None:
        return None
    if kind not in _LIBRARIES:
        raise InputError(
            f"{store.url} is {_NAMES[kind]}, which kscout cannot read. Export it as Parquet."
        )
    try:
        import_module(_LIBRARIES[kind])
    except ImportError:
        raise InputError(
            f"{store.url} is {_NAMES[kind]}, and reading one needs {_LIBRARIES[kind]}. "
            f"Install prefect-kscout with its `{kind}` extra."
        ) from None
    source: Source = import_module(f"{__package__}.{kind}").open_table(store, path)
    return source


def refuse_files_of_tables(store: Store, paths: Iterable[str]) -> None:
    """Raise an InputError if any of these files lies inside a table."""
    if is_web(store.url):
        return
    files = {store.real(path) for path in paths if format_by_name(path) in ("parquet", None)}
    homes = {path.rpartition("/")[0] for path in files}
    # Each folder costs requests, so of those named like partitions only the first file's are asked.
    first = [PurePosixPath(home) for home in sorted(homes)[:1]]
    asked = {folder for home in first for folder in (home, *home.parents)}
    folders = sorted(
        {
            str(folder)
            for home in map(PurePosixPath, homes)
            for folder in (home, *home.parents)
            if (folder.name and "=" not in folder.name)
            or (folder in asked and folder != folder.parent)
        }
        | ({""} if "::" in store.url else set())  # the top of an archive
        | {path.rpartition("/_delta_log")[0] for path in files if "/_delta_log" in path}
    )
    kinds = for_each(lambda folder: _kind(store, folder), folders)
    for folder, kind in zip(folders, kinds, strict=True):
        if kind:
            raise InputError(
                f"{store.url} takes in files of {_NAMES[kind]}, which may hold deleted rows. "
                f"Name the table itself, {store.name(folder)}, and choose rows with --filter."
            )


def _kind(store: Store, folder: str) -> str | None:
    fs = store.fs
    try:
        if fs.exists(f"{folder}/_delta_log"):
            return "delta"
        if fs.exists(f"{folder}/.hoodie"):
            return "hudi"
        names = fs.ls(f"{folder}/metadata", detail=False)
    except Exception as error:  # absent or closed to us; storage clients share no error class
        if is_transient(error):
            raise
        return None
    return "iceberg" if any(name.endswith(ICEBERG_METADATA) for name in names) else None
