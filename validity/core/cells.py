"""Arrow columns as numbers, including numbers written as text the way people write them."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prefect_kscout.validity.core.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

# Arrow's ids of types, which are far quicker to compare than the types.
_NARROW_TYPES = frozenset(each.id for each in (pa.float16(), pa.float32()))
NUMBER_TYPES = _NARROW_TYPES | {
    pa.from_numpy_dtype(np.dtype(code)).id for code in "d" + np.typecodes["AllInteger"]
}
TEXT_TYPES = frozenset(each.id for each in (pa.string(), pa.large_string()))
PLAIN_TYPES = NUMBER_TYPES | TEXT_TYPES

_MISSING = ("", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "nan", "none", "\\n", "-", "?", ".")
_USUAL_GAPS = ("", "NA", "N/A", "null", "NULL")
_FLAGS = ("false", "true", "no", "yes")
_DASHES = "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}"
_SPACES = " \t\r\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUP = f"[{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}]"
_CURRENCY = "(?:[a-z]{0,2}[$€£¥₹₩₽₺]|usd|eur|gbp|chf|jpy|cad|aud|inr)"

# Each rewrites lower-case text towards a plain number. Python and Arrow both read these patterns.
_REWRITES = (
    (f"[{_DASHES}]", "-"),
    (f"^([-+(]?){_CURRENCY}[{_SPACES}]*", r"\1"),
    (f"[{_SPACES}]*(?:{_CURRENCY}|%)([-)]?)$", r"\1"),
    (r"^\(([\d.,].*)\)$", r"-\1"),  # accountants' negatives
    (r"^([\d.,]+)-$", r"-\1"),
    (r"^['+]", ""),
)


def _number(point: str, comma: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{comma}|{_GROUP})\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:{comma}\d\d)+{comma}\d{{3}}" if comma == "," else grouped
    whole = rf"(?:\d+|{grouped}|{lakhs})"
    return rf"^-?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)$"


_NUMBER = {".": _number(r"\.", ","), ",": _number(",", r"\.")}
_EITHER = re.compile("|".join(_NUMBER.values()), re.ASCII)
_WORD = re.compile(f"(?!{_CURRENCY}|inf)[a-z]")
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in _REWRITES]


def is_missing(cell: str) -> bool:
    return cell.strip(_SPACES).lower() in (*_MISSING, *_DASHES)


def is_number(cell: str) -> bool:
    """Whether one cell is a number under either decimal mark."""
    cell = cell.strip(_SPACES).lower()
    if _EITHER.match(cell):
        return True
    if _WORD.match(cell):
        return False
    for pattern, replacement in _COMPILED:
        cell = pattern.sub(replacement, cell)
    return bool(_EITHER.match(cell))


def to_table(frame: Any) -> pa.Table:
    """A pandas or Polars DataFrame, or Arrow's own, as an Arrow table with no index."""
    if not hasattr(frame, "iloc"):
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    columns = [_from_pandas(series) for _, series in frame.items()]
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _from_pandas(series: "pd.Series") -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed objects, which a CSV file would hold as text
        return pa.array(list(map(str, series)), pa.string(), mask=series.isna().to_numpy())


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one chunk, without dictionary, view or extension wrapping."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if column.type.id in PLAIN_TYPES:
        return column
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def kind_of(dtype: pa.DataType) -> str:
    """One of number, flag, list, text, date or other."""
    if dtype.id in NUMBER_TYPES:
        return "number"
    types = pa.types
    if isinstance(dtype, pa.BaseExtensionType):
        return kind_of(dtype.storage_type)
    if types.is_dictionary(dtype):
        return kind_of(dtype.value_type)
    if types.is_list(dtype) or types.is_large_list(dtype) or types.is_fixed_size_list(dtype):
        return "list" if kind_of(dtype.value_type) == "number" else "other"
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        return "text"
    if types.is_temporal(dtype):
        return "date"
    if types.is_boolean(dtype):
        return "flag"
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
    return "number" if any(test(dtype) for test in tests) else "other"


def present(column: pa.Array, numeric: bool = True) -> Array:
    """Which cells hold a value. Unless the column is `numeric`, NA may be North America."""
    if kind_of(column.type) == "text":
        gaps = [*_MISSING, *_DASHES] if numeric else [""]
        absent = pc.is_in(_tidy(column), pa.array([*gaps, None], column.type))
    else:
        absent = pc.is_null(column, nan_is_null=True)
    return ~mask(absent)


def mask(flags: pa.Array) -> Array:
    """Arrow booleans for NumPy, with null as false."""
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def only(column: pa.Array, keep: Array) -> pa.Array:
    """The column with null outside `keep`. Older Arrows' if_else garbles a slice of text."""
    return column.take(pa.array(np.arange(len(column)), mask=~keep))


def spellings(texts: Sequence[pa.Array]) -> tuple[list[str | None], Array]:
    """For columns of text of one length: each one's decimal mark, and whether it is mostly numbers
    with decimal points. The mark is what most telling cells show: 1,5 tells and 1,250 does not.
    """
    if not texts:
        return [], np.empty(0, bool)
    joined = pa.concat_arrays([text.cast(pa.large_string()) for text in texts])
    counts = {k: fit.reshape(len(texts), -1).sum(1) for k, fit in _fits(_rewritten(joined)).items()}
    marks = [_likelier(points, commas) for points, commas in zip(*counts.values(), strict=True)]
    return marks, 2 * counts["."] > present(joined).reshape(len(texts), -1).sum(axis=1)


def is_narrow(dtype: pa.DataType) -> bool:
    """Whether the type's numbers, or its lists' elements, fit in float32."""
    return getattr(dtype, "value_type", dtype).id in _NARROW_TYPES


def to_numbers(column: pa.Array, decimal: str = ".") -> Array:
    """Floats, with NaN for a cell that is missing or no number. float32 stays float32.

    `decimal` settles cells like 1,250 where their neighbours do not. With "?" after it, that mark
    is taken for a decimal mark, but the other one is not assumed to group thousands.
    """
    kind = kind_of(column.type)
    if kind == "text":
        values = to_plain_numbers(column, decimal)
        return _parsed(column, decimal) if values is None else values
    if kind not in ("number", "flag"):
        return np.full(len(column), np.nan)
    if pa.types.is_decimal(column.type):  # the direct cast is not correctly rounded
        column = column.cast(pa.string())
    column = column.cast(pa.float32() if is_narrow(column.type) else pa.float64(), safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def to_flags(column: pa.Array) -> Array:
    """Like `to_numbers`, for true and false or yes and no."""
    if kind_of(column.type) != "text":
        return to_numbers(column)
    return to_numbers(pc.index_in(_tidy(column), pa.array(_FLAGS, column.type))) % 2


def to_text(column: pa.Array) -> pa.Array:
    """Strings without surrounding spaces, and null for an empty cell. Lists are joined by ", "."""
    try:
        text = column.cast(pa.string())
    except pa.ArrowException:  # nested or binary values
        values = column.to_pylist()
        values = [", ".join(map(str, each)) if isinstance(each, list) else each for each in values]
        text = pa.array([None if each is None else str(each) for each in values], pa.string())
    text = pc.utf8_trim(text, _SPACES)
    return only(text, mask(pc.not_equal(text, "")) & ~mask(pc.is_null(column, nan_is_null=True)))


def to_lists(column: pa.Array) -> pa.Array:
    """Lists, also from text such as [0.1, 0.2], which is how pandas saves them in a CSV file."""
    if kind_of(column.type) != "text":
        return column
    inside = pc.utf8_trim(only(column, present(column)), "[] \n")
    return pc.ascii_split_whitespace(pc.replace_substring(inside, ",", " "))


def to_vectors(column: pa.Array, width: int) -> Array:
    """Floats, (rows, width), with NaN for a cell that is not a list of that length."""
    lists = to_lists(column)
    if not hasattr(lists, "flatten"):
        return np.full((len(column), width), np.nan)
    whole = mask(pc.equal(pc.list_value_length(lists), width))
    values = to_numbers((lists if whole.all() else lists.filter(whole)).flatten())
    if whole.all():
        return values.reshape(-1, width)
    X = np.full((len(column), width), np.nan, values.dtype)
    X[whole] = values.reshape(-1, width)
    return X


def misshapen(column: pa.Array, width: int) -> Array:
    """Which cells hold something, but not a list of this length."""
    lists = to_lists(column)
    if not hasattr(lists, "flatten"):
        return present(column)
    return ~np.isin(to_numbers(pc.list_value_length(lists).fill_null(0)), (0, width))


def to_indicators(column: pa.Array, values: Sequence[str]) -> Array:
    """float32, (rows, values): 1 at each cell's value, else 0. NaN for a cell with none of them."""
    at = pc.index_in(to_text(column), pa.array(values, pa.string())).fill_null(len(values))
    patterns = np.eye(len(values) + 1, len(values), dtype=np.float32)
    patterns[-1] = np.nan
    return np.asarray(patterns[at.to_numpy()])


def to_plain_numbers(text: pa.Array, decimal: str) -> Array | None:
    """The quick way of `to_numbers`, or None unless every cell is a plain number or a usual gap."""
    if decimal.startswith(","):
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    text = pc.ascii_trim_whitespace(text)
    if (gaps := pc.is_in(text, pa.array(_USUAL_GAPS, text.type))).true_count:
        text = only(text, ~mask(gaps))
    try:
        return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _parsed(text: pa.Array, decimal: str) -> Array:
    distinct = text.dictionary_encode(null_encoding="encode")
    cells = _rewritten(distinct.dictionary)
    fits = _fits(cells)
    decimal = _likelier(fits["."].sum(), fits[","].sum()) or decimal
    values = np.full(len(cells), np.nan)
    for mark, other in (".,", ",."):
        doubtful = f"[{other}]" if decimal == mark + "?" else "[.,]"
        safe = ~mask(pc.match_substring_regex(cells, doubtful))
        chosen = fits[mark] & (~fits[other] | safe | (decimal == mark))
        digits = pc.replace_substring_regex(cells.filter(chosen), f"[{other}]|{_GROUP}", "")
        values[chosen] = to_numbers(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    values[mask(pc.match_substring(distinct.dictionary, "%"))] /= 100
    return np.asarray(values[distinct.indices.to_numpy()])


def _tidy(text: pa.Array) -> pa.Array:
    return pc.ascii_lower(pc.utf8_trim(text, _SPACES))


def _rewritten(text: pa.Array) -> pa.Array:
    text = _tidy(text)
    odd = pc.invert(pc.match_substring_regex(text, r"^-?[\d.,]*$")).fill_null(False)
    cells = text.filter(odd)
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return pc.replace_with_mask(text, odd, cells)


def _fits(cells: pa.Array) -> dict[str, Array]:
    return {mark: mask(pc.match_substring_regex(cells, form)) for mark, form in _NUMBER.items()}


def _likelier(points: int, commas: int) -> str | None:
    """The decimal mark under which more cells are numbers."""
    return "." if points > commas else "," if points < commas else None
