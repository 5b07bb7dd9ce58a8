"""What a column is, as far as its name, its type and its first rows can tell."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.tasks.reading.pieces import Head
from prefect_kscout.validity.core import cells
from prefect_kscout.validity.core.arrays import Array

NUMERIC = ("number", "flag", "list")

_ID = re.compile(
    r"^(id|uuid|guid) |(^| )(id|ids|uuid|guid|idx|pk) $|^(index|#|level 0|row (no|num|number)) $"
    r"|^(unnamed|index level) \d+ $"
    r"|^(cust(omer)?|client|user|account|member|patient|emp(loyee)?|device|store|order|invoice"
    r"|transaction|item|product|session|sample|row|record|doc)id $"
)
_ID_IF_UNIQUE = re.compile(r"(^| )(no|nr|num|number|key|ref|row|serial|sku|phone|ssn) $")
_CODE = re.compile(r"(^|(?<!of) )(code|zip|zipcode|postcode) $")
_TIME = re.compile(r"(^| )(date|datetime|timestamp|ts|at|epoch|day|time|created|updated) $")
_DAY = re.compile(
    r"(^| )date |(^| )(signed up|signup|joined|registered|created|updated|since) $"
    r"|ed (on|at) $"
)
_RUNNING_TOTAL = re.compile(r"(^| )(year|quarter|month|week|life) to date ")
_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})"
_EARLIEST_DATE = 19_000_101  # as yyyymmdd; seconds since 1970 are larger still
_SPREADSHEET_DAYS, _RECENT_DAYS = (10_000, 60_000), (32_000, 50_000)  # since 1900
_PLACEHOLDERS = 5


class Column(NamedTuple):
    """`kind` is in NUMERIC, or category, unsure, text, date, code, identifier, ragged, other."""

    name: str
    kind: str
    width: int = 1
    decimal: str = "."
    values: tuple[str, ...] = ()  # of a category

    @classmethod
    def category(cls, name: str, values: Sequence[str]) -> "Column":
        return cls(name, "category", len(values), values=tuple(values))

    def numbers(self, column: pa.Array) -> Array:
        """Floats, (rows,) or for a list or category (rows, width). NaN where unreadable."""
        if self.kind == "category":
            return cells.to_indicators(column, self.values)
        if self.kind == "flag":
            return cells.to_flags(column)
        if self.kind != "list":
            return cells.to_numbers(column, self.decimal)
        return cells.to_vectors(column, self.width)

    def present(self, column: pa.Array) -> Array:
        return cells.present(column, self.kind in NUMERIC)

    def unreadable(self, column: pa.Array, values: Array) -> Array:
        """Which cells hold something that `numbers` cannot read, given its first column."""
        if self.kind == "list":
            return cells.misshapen(column, self.width)
        return np.asarray(cells.present(column) & np.isnan(values))


def classify(head: Head) -> dict[str, Column]:
    """Return the kind of every column, by its type and its first rows."""
    arrays = dict(zip(head.rows.column_names, map(cells.plain, head.rows.columns), strict=True))
    texts = {name: array for name, array in arrays.items() if array.type.id in cells.TEXT_TYPES}
    marks, are_numbers = cells.spellings(list(texts.values()))
    shown = dict(zip(texts, marks, strict=True))
    usual = _usual_decimal_mark(texts, {mark for mark in marks if mark}, head.decimal)
    numbers = set(compress(texts, are_numbers))
    return {
        name: Column(name, "number", decimal=shown[name] or usual)
        if name in numbers
        else _by_content(name, array, shown.get(name) or usual)
        for name, array in arrays.items()
    }


def by_name(column: Column, head: Head) -> Column:
    """The same column, or an identifier, code or date if its name says so and its values agree."""
    if column.name in head.indexes:
        return column._replace(kind="identifier")
    words = " ".join(re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+|#", column.name))
    words = words.lower() + " "
    if not any(each.search(words) for each in (_ID, _ID_IF_UNIQUE, _CODE, _TIME, _DAY)):
        return column
    array = cells.plain(head.rows[column.name]).drop_null()
    values = cells.to_numbers(array, column.decimal) if column.kind == "number" else np.empty(0)
    values = values[np.isfinite(values)]
    if column.kind in ("list", "ragged", "other", "flag") or (values % 1).any():
        return column
    unique = len(array.unique()) == len(array) >= 20
    if _ID.search(words) or (unique and _ID_IF_UNIQUE.search(words)):
        return column._replace(kind="identifier")
    if len(values) and _CODE.search(words):
        return column._replace(kind="identifier" if unique else "code")
    if len(values) and _are_dates(words, values.min(), values.max()):
        return column._replace(kind="date")
    return column


def _are_dates(words: str, low: float, high: float) -> bool:
    """Whether whole numbers in this range, under this name, are yyyymmdd, Unix times or days."""
    if _RUNNING_TOTAL.search(words):
        return False
    if _TIME.search(words) and low >= max(_EARLIEST_DATE, high / 2):
        return True
    first, last = _SPREADSHEET_DAYS if "date" in words.split() else _RECENT_DAYS
    return bool(_DAY.search(words)) and first <= low and high < last


def _usual_decimal_mark(texts: Mapping[str, pa.Array], shown: set[str], default: str) -> str:
    """The mark for columns that show none: the file's, if all its other columns agree."""
    if default == ",?" and not shown and all(map(_has_points, texts.values())):
        return ".?"  # thousands in every number of a file are far less likely
    return next(iter(shown)) if len(shown) == 1 else default


def _has_points(text: pa.Array) -> bool:
    numbers = text.filter(~np.isnan(cells.to_numbers(text)))
    return bool(cells.mask(pc.match_substring(numbers, ".")).all())


def _by_content(name: str, array: pa.Array, decimal: str) -> Column:
    kind = cells.kind_of(array.type)
    if kind == "text":
        array = array.filter(cells.present(array))
        kind = _kind_of_text(array)
    if kind != "list":
        return Column(name, kind, decimal=decimal)
    lengths = set(pc.list_value_length(cells.to_lists(array)).unique().to_pylist()) - {None, 0}
    lengths = lengths or {getattr(array.type, "list_size", 0)}
    return Column(name, "list" if len(lengths) == 1 else "ragged", max(lengths))


def _kind_of_text(array: pa.Array) -> str:
    words = array.filter(np.isnan(cells.to_numbers(array)))
    if 2 * len(words) < len(array) or not len(array):
        return "number"
    if not np.isnan(cells.to_flags(array)).any():
        return "flag"
    for kind, pattern in (("date", _DATE), ("list", r"^\[[-+\d.eE,\s]*\d[-+\d.eE,\s]*\]$")):
        if cells.mask(pc.match_substring_regex(array, pattern)).all():
            return kind
    # In sorted data, numbers may follow a long run of "unknown". Only all the rows can tell.
    return "unsure" if len(words) < len(array) or len(words.unique()) <= _PLACEHOLDERS else "text"
