"""Recognise lake tables, whose folders also hold deleted and overwritten rows."""

from collections.abc import Collection, Iterable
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
    archive_top = {""} if "::" in store.url else set()
    folders = sorted(_possible_tables(files) | archive_top)
    kinds = for_each(lambda folder: _kind(store, folder), folders)
    for folder, kind in zip(folders, kinds, strict=True):
        if kind:
            raise InputError(
                f"{store.url} takes in files of {_NAMES[kind]}, which may hold deleted rows. "
                f"Name the table itself, {store.name(folder)}, and choose rows with --filter."
            )


def _possible_tables(files: Collection[str]) -> set[str]:
    """The folders above these files that may be a table's root."""
    homes = map(PurePosixPath, sorted({path.rpartition("/")[0] for path in files}))
    found = {path.rpartition("/_delta_log")[0] for path in files if "/_delta_log" in path}
    for i, home in enumerate(homes):
        # Each folder costs requests, so those named like partitions count for the first file only.
        above = (folder for folder in (home, *home.parents) if folder.name)
        found.update(str(folder) for folder in above if i == 0 or "=" not in folder.name)
    return found


def _kind(store: Store, folder: str) -> str | None:
    """The kind of table whose root is `folder`, as a key of _NAMES, or None."""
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
