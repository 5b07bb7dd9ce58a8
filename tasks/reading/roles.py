"""What each column is for, as far as the options and the first rows can tell."""

from collections.abc import Mapping
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.tasks.reading.categories import MAX_VALUES
from prefect_kscout.tasks.reading.choice import REASONS
from prefect_kscout.tasks.reading.columns import NUMERIC, Column, by_name
from prefect_kscout.tasks.reading.options import TableOptions
from prefect_kscout.tasks.reading.pieces import Head
from prefect_kscout.validity.core import cells
from prefect_kscout.validity.core.errors import InputError

_FEWEST_NAMES, _NAME_LETTERS = 10, 64


class Roles(NamedTuple):
    features: list[Column]
    unsure: list[Column]  # text so far, but perhaps numbers or a category
    identifiers: list[str]
    left_out: dict[str, str]  # every other column, with its reason


def assign_roles(columns: Mapping[str, Column], head: Head, options: TableOptions) -> Roles:
    """Sort the columns. What the options name comes first, then what a column's name says."""
    features, unsure = [_feature(columns[name]) for name in options.columns], []
    identifiers = list(dict.fromkeys(filter(None, (options.by, *options.id))))
    left_out, reserved, named = {}, options.reserved, set(options.columns)
    for name, column in columns.items():
        is_partition = column.kind == "partition" or name in head.partitions
        if name in named:
            continue
        if name in reserved:
            left_out[name] = reserved[name]
        elif is_partition and not named:
            left_out[name] = REASONS["partition"] if column.kind == "partition" else "a partition"
        elif not is_partition and (column := by_name(column, head)).kind == "identifier":
            identifiers.append(name)
            left_out[name] = REASONS["identifier"]
        elif named:
            left_out[name] = "not in --columns"
        elif column.kind in NUMERIC:
            features.append(column)
        elif column.kind == "unsure":
            unsure.append(column)
        else:
            left_out[name] = REASONS[column.kind]
    first = next(iter(columns))
    has_names = left_out.get(first) == REASONS["text"] and _names_rows(head.rows[first])
    if has_names and identifiers in ([], [options.by]):
        identifiers.append(first)  # its reason stays, so a job can tell that a feature became text
    if not features:  # categories may take their place
        texts = (name for name, reason in left_out.items() if reason == REASONS["text"])
        for name in [name for name in texts if _has_few_values(head.rows[name])]:
            unsure.append(Column(name, "unsure"))
            del left_out[name]
    return Roles(features, unsure, identifiers, left_out)


def as_described(column: Column, head: Head) -> Column:
    """The column as a number, if its first rows allow and it is no code or date; else as text."""
    is_number = column.kind == "number" and by_name(column, head).kind == "number"
    return column if is_number else Column(column.name, "text")


def as_weight(columns: Mapping[str, Column], options: TableOptions) -> Column | None:
    if options.weight is None:
        return None
    return _named(_single(columns[options.weight], "--weight"), "--weight")


def as_labels(columns: Mapping[str, Column], options: TableOptions, head: Head) -> Column | None:
    if options.naming is None:
        return None
    column = _single(columns[options.naming], "--by" if options.by else "--labels")
    # Until a number shows, NA and none are labels like any other.
    shown = column.kind == "number" and cells.present(cells.plain(head.rows[column.name])).any()
    return column if shown else column._replace(kind="text")


def _names_rows(column: pa.ChunkedArray) -> bool:
    """Whether a column of text has a short value of its own for each row, such as a country."""
    text = cells.to_text(cells.plain(column))
    is_distinct = not text.null_count and len(text.unique()) == len(text) >= _FEWEST_NAMES
    return is_distinct and pc.max(pc.utf8_length(text)).as_py() <= _NAME_LETTERS


def _has_few_values(column: pa.ChunkedArray) -> bool:
    return len(cells.plain(column).unique()) <= MAX_VALUES


def _feature(column: Column) -> Column:
    """A column of --columns. Text is read as numbers, until all its rows show it to be words."""
    if column.kind == "text":
        return column._replace(kind="number")
    return _named(column, "--columns")


def _named(column: Column, option: str) -> Column:
    """A column that the user wants as numbers."""
    if column.kind in ("unsure", "partition"):
        return column._replace(kind="number")
    if column.kind not in NUMERIC:
        raise InputError(
            f"Column {column.name!r} holds {REASONS[column.kind]}, not numbers. "
            f"Take it out of {option}, or encode it first."
        )
    return column


def _single(column: Column, option: str) -> Column:
    if column.kind in ("list", "ragged", "other"):
        raise InputError(f"{option} needs one value for each row, but {column.name!r} holds more.")
    return column
