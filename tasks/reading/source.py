"""A source URL as a frozen list of files."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from glob import has_magic
from typing import Any, TypeVar
from urllib.parse import unquote

import fsspec

from prefect_kscout.tasks.reading import parquet
from prefect_kscout.tasks.reading.files import File, explained, is_web, version_of
from prefect_kscout.tasks.reading.formats import format_by_content, format_by_name
from prefect_kscout.tasks.reading.secrets import redact, without_login
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.output.runs.layout import is_output

T = TypeVar("T")
Listing = dict[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Source:
    """The files to read, in order. `fingerprint` changes when any of them does."""

    url: str
    files: tuple[File, ...]
    fingerprint: str

    def verify(self) -> None:
        """Raise an InputError if a file has changed since the list was made."""
        for_each(File.verify, self.files)


def open_source(
    url: str | os.PathLike[str],
    storage_options: Mapping[str, Any] | None = None,
    skip: Iterable[str | os.PathLike[str]] = (),
) -> Source:
    """List a file, folder or glob, without kscout's own output or anything under `skip`."""
    url = os.fspath(url)
    if not url.strip():
        raise InputError("The source is empty. Name a file, a folder or a glob.")
    shown = redact(url)
    fs, path = _locate(url, storage_options)
    with explained(shown):
        is_pattern = has_magic(path) and not is_web(url) and not fs.exists(path)
        info = None if is_pattern else fs.info(path)
        if info and info["type"] != "directory":
            files = [_file(fs, path, info, shown if is_web(url) else None)]
        else:
            root = re.split(r"[^/]*[*?[]", path)[0] if is_pattern else path.rstrip("/") + "/"
            listing = _matches(fs, path) if is_pattern else fs.find(path, detail=True)
            skipped = [fs._strip_protocol(redact(os.fspath(each))) + "/" for each in skip]
            files = _data_files(fs, listing, root, skipped, shown)
    # A file with no version could change unseen, so it never matches an earlier run.
    marks = [(file.name, file.size, file.version or file.listed) for file in files]
    return Source(shown, tuple(files), hashlib.sha256(repr(marks).encode()).hexdigest())


def for_each(function: Callable[[File], T], files: Sequence[File]) -> list[T]:
    """Run a small request for each file, overlapping the waits."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, files))


def _locate(url: str, storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    url, options = without_login(url, storage_options)
    try:
        protocol, _ = fsspec.core.split_protocol(url.rpartition("::")[2])
        fsspec.get_filesystem_class(protocol or "file")
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot read {redact(url)}: {redact(str(error))}") from None
    with explained(redact(url)):
        fs, path = fsspec.url_to_fs(url, **options | {"use_listings_cache": False})
    return fs, path


def _matches(fs: Any, pattern: str) -> Listing:
    listing: Listing = {}
    for path, info in fs.glob(pattern, detail=True).items():
        # "**" has already walked the folders that it matches.
        expand = info["type"] == "directory" and not pattern.endswith("**")
        listing |= fs.find(path, detail=True) if expand else {path: info}
    return listing


def _data_files(fs: Any, listing: Listing, root: str, skipped: list[str], url: str) -> list[File]:
    skipped = [folder for folder in skipped if not root.startswith(folder)]
    found = {
        path: fs.info(path) if info.get("islink") else info
        for path, info in listing.items()
        if not (is_output(path) or _is_hidden(path.removeprefix(root)))
        and not f"{path}/".startswith(tuple(skipped))
    }
    paths = [path for path, info in found.items() if info["type"] == "file" and info["size"] != 0]
    # Notes lie beside data, so .txt and unknown extensions count only where nothing else does.
    known = [path for path in paths if format_by_name(path) and not path.endswith(".txt")]
    files = [_file(fs, path, found[path]) for path in sorted(known or paths, key=_natural)]
    ours = for_each(lambda file: file.format == "parquet" and parquet.is_ours(file), files)
    files = [file for file, is_ours in zip(files, ours, strict=True) if not is_ours]
    if not files:
        raise InputError(
            f"{url} holds no data files (hidden and empty files and kscout's own output "
            "are skipped). Check the path."
        )
    if other := next((file for file in files if file.format != files[0].format), None):
        raise InputError(
            f"{url} holds files of different formats, such as {files[0].name} and {other.name}. "
            "Choose one kind with a glob, such as 'folder/*.parquet'."
        )
    return files


def _file(fs: Any, path: str, info: Mapping[str, Any], name: str | None = None) -> File:
    name = name or redact(fs.unstrip_protocol(path)).removeprefix("file://")
    if info["size"] == 0:
        raise InputError(f"{name} is empty.")
    folders = [folder.partition("=") for folder in name.split("/")[:-1]]
    partitions = {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, equals, value in folders
        if key and equals
    }
    kind = format_by_name(name) or format_by_content(fs.cat_file(path, start=0, end=8))
    return File(name, kind, info["size"], version_of(info), partitions, fs, path)


def _is_hidden(relative: str) -> bool:
    """Markers, checksums, unfinished writes and Excel's lock files."""
    return any(
        part.startswith((".", "~$")) or (part.startswith("_") and "=" not in part)
        for part in relative.split("/")
    )


def _natural(path: str) -> list[Any]:
    """Sort part.2 before part.10, as their writers meant."""
    return [[int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", path))], path]
