"""The data files of a folder or a glob. Every other file in it is named as skipped."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import has_magic
from typing import Any

from prefect_kscout.tasks.reading import parquet
from prefect_kscout.tasks.reading.files import File, Store, for_each, is_hidden
from prefect_kscout.tasks.reading.formats import format_by_content, format_by_name
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.output.storing.layout import is_output
from prefect_kscout.validity.output.storing.spreadsheet import SIGNATURE_BYTES, is_labels_csv

Listing = dict[str, Mapping[str, Any]]

HIDDEN, EMPTY, OURS, REPEATED = "hidden", "empty", "kscout's own output", "a link to a file read"
OTHER_KIND = "not in the format of the others"


def list_files(store: Store, pattern: str, root: str) -> Listing:
    """Every file under the folder or the glob `pattern`, whose fixed beginning is `root`."""
    fs, steps = store.fs, pattern.removeprefix(root).split("/") if pattern != root else []
    if store.is_local:
        return {path: fs.info(path) for path in _walk(root, list(filter(None, steps)), ())}
    # fsspec would pass over a folder that it cannot list. Object stores have no such folders.
    options = {"detail": True} if fs.async_impl else {"detail": True, "on_error": "raise"}
    if not steps:
        return dict(fs.find(root.rstrip("/") or root, **options))
    listing: Listing = {}
    for path, info in fs.glob(pattern, **options).items():
        # "**" has already walked the folders that it matches.
        expand = info["type"] == "directory" and not pattern.endswith("**")
        listing |= fs.find(path, **options) if expand else {path: info}
    return {path: info for path, info in listing.items() if info["type"] != "directory"}


def _walk(folder: str, steps: Sequence[str], above: tuple[str, ...]) -> Iterator[str]:
    """Unlike fsspec's, this follows links, and raises for a folder that it cannot list."""
    if (real := os.path.realpath(folder)) in above:
        return
    step, rest = (steps[0], steps[1:]) if steps else ("*", [])
    if step == "**":
        yield from _walk(folder, rest, above)
        if not rest:
            return
    for name in os.listdir(folder) if has_magic(step) else [step]:
        path = folder + name
        if not (fnmatchcase(name, step) and os.path.lexists(path)):
            continue
        if os.path.isdir(path) and not is_hidden(name):
            yield from _walk(f"{path}/", steps if step == "**" else rest, (*above, real))
        elif step != "**" and not rest and (os.path.exists(path) or not is_hidden(name)):
            yield path  # a hidden folder stands for all that it holds


def data_files(
    store: Store, listing: Listing, root: str, outputs: Sequence[str]
) -> tuple[list[File], dict[str, str]]:
    """Return the files to read, in order, and the paths of the others, each with its reason."""
    skipped = _unwanted(store, listing, root, outputs)
    paths = [path for path in sorted(listing, key=_natural) if path not in skipped]
    files = for_each(lambda path: data_file(store, path, listing[path]), paths)
    ours = for_each(_is_ours, files)
    skipped |= {file.path: OURS for file, is_ours in zip(files, ours, strict=True) if is_ours}
    files = [file for file in files if file.path not in skipped]
    chosen = (
        list(filter(_is_surely_data, files))
        or [file for file in files if file.format == "json"]
        or files
    )
    read = {file.path for file in chosen}
    skipped |= {file.path: OTHER_KIND for file in files if file.path not in read}
    if not chosen:
        raise InputError(
            f"{store.url} holds no data files (hidden and empty files and kscout's own output "
            "are skipped). Check the path."
        )
    if other := next((file for file in chosen if file.format != chosen[0].format), None):
        raise InputError(
            f"{store.url} holds files of different formats, such as {chosen[0].name} and "
            f"{other.name}. Choose one kind with a glob, such as 'folder/*.parquet'."
        )
    return chosen, skipped


def _unwanted(store: Store, listing: Listing, root: str, outputs: Sequence[str]) -> dict[str, str]:
    """The paths that need not be opened, each with its reason."""
    outputs = tuple(folder for folder in outputs if not root.startswith(folder))
    skipped, seen = {}, set()
    reals = {path: store.real(path) for path in sorted(listing, key=_natural)}
    for path in sorted(reals, key=lambda path: reals[path] != path):  # a file before links to it
        if is_output(path) or f"{path}/".startswith(outputs):
            skipped[path] = OURS
        elif is_hidden(path.removeprefix(root)):
            skipped[path] = HIDDEN
        elif listing[path]["size"] == 0 or listing[path]["type"] == "other":
            skipped[path] = EMPTY
        elif reals[path] in seen:
            skipped[path] = REPEATED
        else:
            seen.add(reals[path])
    return skipped


def data_file(store: Store, path: str, info: Mapping[str, Any]) -> File:
    name = store.name(path)
    if info["size"] == 0:
        raise InputError(f"{name} is empty.")
    kind = format_by_name(name) or format_by_content(store.fs.cat_file(path, start=0, end=8))
    return store.file(path, kind, info)


def _is_ours(file: File) -> bool:
    """Whether the file holds labels that kscout wrote."""
    if file.name.lower().endswith(".csv"):
        with suppress(InputError), file.open(SIGNATURE_BYTES) as stream:
            return is_labels_csv(stream.read(SIGNATURE_BYTES))
    return file.format == "parquet" and parquet.is_ours(file)


def _is_surely_data(file: File) -> bool:
    """Notes lie beside data, so text with no telling name counts only where nothing else does."""
    if format_by_name(file.name):
        return file.format != "json" and not file.name.lower().endswith(".txt")
    return file.format not in ("delimited", "json")


def _natural(path: str) -> tuple[list[int | str], str]:
    """Sort part.2 before part.10, as their writers meant."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", path))], path
