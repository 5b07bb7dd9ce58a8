"""What a user names as the data, as a frozen list of files."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from glob import has_magic

import fsspec

from prefect_kscout.tasks.reading import lakes
from prefect_kscout.tasks.reading.files import File, Source, Store, is_web
from prefect_kscout.tasks.reading.listing import OTHER_KIND, OURS, data_file, data_files, list_files
from prefect_kscout.tasks.reading.options import check_encoding
from prefect_kscout.tasks.reading.read_errors import explained
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice
from prefect_kscout.validity.core.text import listing
from prefect_kscout.validity.core.urls import redact, without_login


def open_source(
    url: str | os.PathLike[str],
    storage_options: Mapping[str, object] | None = None,
    skip: Iterable[str | os.PathLike[str]] = (),
    encoding: str = "utf-8",
) -> Source:
    """List a file, a folder, a glob or a lake table, without kscout's output or `skip`."""
    url = os.fspath(url)
    if not url.strip():
        raise InputError("The source is empty. Name a file, a folder or a glob.")
    fs, path = _locate(url, storage_options)
    store = Store(fs, redact(url), check_encoding(encoding))
    with explained(store.url):
        is_pattern = has_magic(path) and not is_web(url) and not fs.exists(path)
        info = None if is_pattern else fs.info(path)
        is_file = bool(info and info["type"] != "directory")
        if not (is_pattern or is_web(url)) and (table := lakes.open_table(store, path, is_file)):
            return table
        if info and is_file:
            return _source(store, [data_file(store, path, info)], {})
        root = re.split(r"[^/]*[*?[]", path)[0] if is_pattern else path.rstrip("/") + "/"
        found = list_files(store, path if is_pattern else root, root)
        lakes.refuse_files_of_tables(store, found)
        outputs = [fs._strip_protocol(redact(os.fspath(each))) + "/" for each in skip]
        return _source(store, *data_files(store, found, root, outputs))


def _locate(
    url: str, storage_options: Mapping[str, object] | None
) -> tuple[fsspec.AbstractFileSystem, str]:
    url, options = without_login(url, storage_options)
    try:
        protocol, _ = fsspec.core.split_protocol(url.rpartition("::")[2])
        fsspec.get_filesystem_class(protocol or "file")
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot read {redact(url)}: {redact(str(error))}") from None
    # A kept archive or cache would serve what it held at an earlier run.
    options |= {"use_listings_cache": False, "skip_instance_cache": "::" in url}
    with explained(redact(url)):
        fs, path = fsspec.url_to_fs(url, **options)
    return fs, path


def _source(store: Store, files: list[File], skipped: Mapping[str, str]) -> Source:
    # A file with no version could change unseen, so it never matches an earlier run.
    marks = [(file.name, file.size, file.encoding, file.stamp or file.listed) for file in files]
    named = {store.name(path): reason for path, reason in skipped.items() if reason != OURS}
    others = [name for name, reason in named.items() if reason == OTHER_KIND]
    text = f"not read, since their format is not the others': {listing(others, 5)}."
    return Source(
        store.url,
        tuple(files),
        hashlib.sha256(repr(marks).encode()).hexdigest(),
        skipped=named,
        warnings=(Notice("files_skipped", text),) if others else (),
    )
