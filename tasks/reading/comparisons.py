"""One comparison of `--filter`. It gives the same rows whether values are typed or are text."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.tasks.reading.filter_syntax import (
    HELP,
    Arithmetic,
    ColumnName,
    Constant,
    Node,
    number_in,
)
from prefect_kscout.validity.core import cells
from prefect_kscout.validity.core.arrays import Array
from prefect_kscout.validity.core.errors import InputError

_EQUALITIES = ("equal", "not_equal")
_MIRRORED = {"less": "greater", "less_equal": "greater_equal"}
_MIRRORED |= {second: first for first, second in _MIRRORED.items()}
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_EXACT_FLOATS = 2**53
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_PADDED = r"^0\d"  # 007 is not 7
_CLOCK = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_TIME, _ZONED_TIME = rf"^{_CLOCK}{_ZONE}?$", rf"^(.*:\d\d[.\d]*){_ZONE}$"
_OTHER_DATE = r"^\d\d?[-/.]\d\d?[-/.]\d{2,4}|^\d{4}[/.]\d\d?[/.]\d"


Datum: TypeAlias = pa.Array | pa.Scalar


class Spellings(NamedTuple):
    """What the first rows tell about how the compared columns spell their values."""

    decimals: Mapping[str, str]  # the decimal mark of each column of numbers
    typed: frozenset[str]  # their text was stored as text, unlike in a CSV file or a folder's name
    flags: frozenset[str]  # true and false, which are also 1 and 0
    unpadded: frozenset[str]  # numbers with no leading zeros, where '01' can only mean 1


def is_unpadded(column: pa.Array) -> bool:
    """Whether a column of numbers has none such as 007."""
    is_text = cells.kind_of(column.type) == "text"
    return not (is_text and pc.match_substring_regex(column, _PADDED).true_count)


class Comparer:
    """Compares the columns of one batch. A result is null where a value is missing."""

    def __init__(self, batch: Mapping[str, pa.Array], spellings: Spellings) -> None:
        self._batch, self._spellings, self._decimals = batch, spellings, spellings.decimals
        self._numbers: dict[str, pa.Array] = {}

    def compare(self, function: str, left: Node, right: Node) -> Datum:
        match left, right:
            case Constant(), ColumnName():
                return self.compare(_MIRRORED.get(function, function), right, left)
            case ColumnName(name), Constant(None) if function in _EQUALITIES:
                held = cells.present(self._batch[name], name in self._decimals)
                return pa.array(held == (function == "not_equal"))
            case ColumnName(name), Constant(bool(flag)):
                return _call(function, self._flags(name), float(flag))
            case ColumnName(name), Constant(str(text)):
                return self._with_text(function, name, text)
            case ColumnName(first), ColumnName(second) if (
                not {first, second} & self._decimals.keys()
            ):
                return _call(function, self._batch[first], self._batch[second])
        return self._as_numbers(function, left, right, self._number(left), self._number(right))

    def _with_text(self, function: str, name: str, text: str) -> Datum:
        column = self._batch[name]
        kind = cells.kind_of(column.type)
        if pa.types.is_null(column.type):
            return pa.nulls(len(column), pa.bool_())
        if kind in ("number", "flag") and _NUMBER.fullmatch(text):
            return self.compare(function, ColumnName(name), number_in(text))
        if kind in ("number", "flag") and text.lower() in _FLAGS:  # SQLite keeps flags as 1 and 0
            return self.compare(function, ColumnName(name), Constant(_FLAGS[text.lower()]))
        if kind != "text":
            return _call(function, column, _scalar(text, column.type))
        if name in self._decimals and not cells.is_missing(text):
            column = cells.only(column, cells.present(column))
        as_text = _call(function, column, pa.scalar(text, column.type))
        if name in self._spellings.typed and function in _EQUALITIES and not re.match(_TIME, text):
            return as_text
        return pc.coalesce(self._by_meaning(function, name, text), as_text)

    def _by_meaning(self, function: str, name: str, text: str) -> Datum:
        """Compare the cells that, like `text`, spell a number, time or flag. Others are null."""
        column, is_order = self._batch[name], function not in _EQUALITIES
        if re.match(_TIME, text):
            if is_order and pc.any(pc.match_substring_regex(column, _OTHER_DATE)).as_py():
                raise InputError(
                    f"--filter compares {name!r} with a date, but its dates are not written as "
                    "2024-01-31, so their order is unknown. Save them in that form."
                )
            return _as_times(function, column, text)
        is_plain = name in self._spellings.unpadded | self._spellings.flags
        if text.lower() in _FLAGS and (is_plain or text.lower() in ("true", "false")):
            flags = self._flags(name) if is_plain else _nullable(cells.to_flags(column))
            return _call(function, flags, float(_FLAGS[text.lower()]))
        if _NUMBER.fullmatch(text) and (is_order or is_plain or not re.match(_PADDED, text)):
            value, numbers = number_in(text), self._floats(name)
            if not is_order:
                numbers = pc.if_else(pc.match_substring_regex(column, _PADDED), None, numbers)
            return self._as_numbers(function, ColumnName(name), value, numbers, self._number(value))
        if is_order and name in self._decimals and self._floats(name).null_count < len(column):
            raise InputError(f"--filter compares the numbers in {name!r} with text. {HELP}")
        return pa.nulls(len(column), pa.bool_())

    def _as_numbers(
        self, function: str, left: Node, right: Node, first: Datum, second: Datum
    ) -> Datum:
        if pa.float32() in (first.type, second.type):  # so that x = 0.1 can hold
            return _call(function, *(x.cast(pa.float32(), safe=False) for x in (first, second)))
        result = _call(function, first, second)
        if not (isinstance(left, ColumnName) and isinstance(right, ColumnName | Constant)):
            return result
        # Floats round long ids. Only where the rounded values tie can that change the outcome.
        ties = pc.and_(
            pc.equal(first, second), pc.greater_equal(pc.abs(first), _EXACT_FLOATS * 1.0)
        )
        if not (tied := cells.mask(ties)).any():
            return result
        rows = np.flatnonzero(tied)
        signs = [
            (a > b) - (a < b)
            for a, b in zip(*(self._exact(x, rows) for x in (left, right)), strict=True)
        ]
        return pc.replace_with_mask(result, pa.array(tied), _call(function, pa.array(signs), 0))

    def _exact(self, node: ColumnName | Constant, rows: Array) -> list[Decimal]:
        if isinstance(node, Constant):
            return [Decimal(str(node.value))] * len(rows)
        values = (
            each.take(rows).to_pylist()
            for each in (self._batch[node.name], self._floats(node.name))
        )
        return [
            Decimal(str(cell if _NUMBER.fullmatch(str(cell)) else rounded))
            for cell, rounded in zip(*values, strict=True)
        ]

    def _number(self, node: Node) -> Datum:
        match node:
            case Constant(int(value) | float(value)):
                return pa.scalar(float(value))
            case Arithmetic(function, left, right):
                return _call(function, self._number(left), self._number(right))
            case ColumnName(name):
                column, values = self._batch[name], self._floats(name)
                if (
                    values.null_count
                    and (unread := cells.present(column) & cells.mask(values.is_null())).any()
                ):
                    raise InputError(
                        f"--filter uses {name!r} as a number, but it holds other values. "
                        "Put quotes around text and dates, as in day >= '2024-01-31'.",
                        private=f"One is {column[int(unread.argmax())].as_py()!r}.",
                    )
                return values
        raise InputError(f"--filter can compare only columns, numbers and quoted text. {HELP}")

    def _floats(self, name: str) -> pa.Array:
        if name in self._spellings.flags:
            return self._flags(name)
        if name not in self._numbers:
            values = cells.to_numbers(self._batch[name], self._decimals.get(name, "."))
            self._numbers[name] = _nullable(values)
        return self._numbers[name]

    def _flags(self, name: str) -> pa.Array:
        column = self._batch[name]
        return _nullable(np.fmax(cells.to_flags(column), cells.to_numbers(column)))


def _nullable(values: Array) -> pa.Array:
    return pa.array(values, from_pandas=True)


def _call(function: str, first: Datum, second: Datum | float) -> Datum:
    return getattr(pc, function)(first, second)


def _scalar(text: str, dtype: pa.DataType) -> pa.Scalar:
    """Quoted text as a value of the column's type. A time with no zone is in the column's."""
    if not pa.types.is_timestamp(dtype) and not pa.types.is_date(dtype):
        return pa.scalar(text).cast(dtype)
    unit, zone = "ns" if getattr(dtype, "unit", "") == "ns" else "us", getattr(dtype, "tz", None)
    if zone and not re.match(_ZONED_TIME, text):
        return pc.assume_timezone(pa.scalar(text).cast(pa.timestamp(unit)), zone)
    return pa.scalar(text).cast(pa.timestamp(unit, zone))


def _as_times(function: str, column: pa.Array, text: str) -> Datum:
    """Compare the cells that are ISO times. Against a time with no zone, their own clock counts."""
    times = cells.only(column, cells.mask(pc.match_substring_regex(column, _TIME)))
    if re.match(_ZONED_TIME, text):
        dtype = pa.timestamp("us", "UTC")
    else:
        dtype, times = pa.timestamp("us"), pc.replace_substring_regex(times, _ZONED_TIME, r"\1")
    return _call(function, times.cast(dtype), pa.scalar(text).cast(dtype))
