"""How a text table is written: its separator, its header and where its data begins.

General sniffers prefer the separator that gives the most columns, which cuts `1,5;2,5` at the
commas. We know that the cells are numbers, so we take the separator that gives the most of those.
"""

import csv
import re
from typing import NamedTuple

from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.header import Header, find_header, is_word, usual_width
from prefect_kscout.tasks.reading.limits import MAX_ROW_BYTES, check_columns
from prefect_kscout.tasks.reading.quoting import Quoting, doubled, has_escapes
from prefect_kscout.tasks.reading.text import not_text
from prefect_kscout.validity.core.cells import is_number
from prefect_kscout.validity.core.errors import InputError

WHITESPACE = " "
_SEPARATORS = ("\t", ";", "|", ",", WHITESPACE)  # of equals, the one least likely to be content
_TRIAL_ROWS, _TRIAL_COLUMNS = 30, 500


class Dialect(NamedTuple):
    separator: str
    header: Header
    offset: int  # of the data's first byte
    quoting: Quoting = Quoting.DOUBLED

    @property
    def marks(self) -> bytes:
        """The bytes that separate cells."""
        return self.separator.replace(WHITESPACE, " \t").encode()

    @property
    def may_be_unquoted(self) -> bool:
        """Tab-separated values are often written with no quoting at all."""
        return self.separator == "\t" and self.quoting is Quoting.DOUBLED


def sniff(start: bytes, file: File) -> Dialect:
    """Work out the dialect from the first whole lines of a file."""
    if has_escapes(start, b",;|\t"):
        start = doubled(start)
    try:
        lines = [line.decode() for line in start.splitlines(keepends=True)]
    except UnicodeDecodeError:
        raise not_text(file) from None
    if b"\0" in start[:4]:  # UTF-16 of plain letters is valid UTF-8 too
        raise not_text(file)
    sizes = [len(line.encode()) for line in lines]
    lines[:1] = [line.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}") for line in lines[:1]]
    if re.match(r'\s*(\[?\s*\{\s*"|\[\[|<[?!]|<html)', "".join(lines[:3])):
        raise InputError(
            f"{file.name} looks like JSON or markup. Save it as CSV or Parquet, or name a file "
            "of JSON Lines .jsonl."
        )
    if lines and re.fullmatch(r"sep=.\s*", lines[0]):  # a hint for Excel
        lines[0] = "\n"
    separator = _separator(lines)
    rows, starts = split_rows(lines, separator)
    check_columns(max(map(len, rows), default=0), file.name)
    header = find_header(rows, file.name)
    return Dialect(separator, header, sum(sizes[: starts[header.start]]))


def split_rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line at which each begins, followed by the number of lines."""
    if separator == WHITESPACE:
        lines = [" ".join(line.split()) for line in lines]
    if csv.field_size_limit() < 4 * MAX_ROW_BYTES:  # the module has only this global setting
        csv.field_size_limit(4 * MAX_ROW_BYTES)
    widths = {line.count(separator) for line in lines if line.strip()}
    n_unpaired = sum(line.count('"') % 2 for line in lines)
    if len(widths) == 1 and n_unpaired and (separator == "\t" or n_unpaired <= 2):
        # Each line is a whole row, whatever quote it leaves open.
        rows = [[cell.strip('"\r\n') for cell in line.split(separator)] for line in lines]
        return rows, list(range(len(lines) + 1))
    reader = csv.reader(lines, delimiter=separator)
    rows, starts = [], [0]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num)
    return rows, starts


class _Merit(NamedTuple):
    digits: float = 0.0  # in a row, that land in numbers
    splits: bool = False  # into several columns
    headed: bool = False  # with a name over a number, or with names over several columns of words


def _separator(lines: list[str]) -> str:
    present = [each for each in _SEPARATORS[:4] if lines and each in lines[0]]
    if len(present) == 1 and len({line.count(present[0]) for line in lines}) == 1:
        names = lines[0].split(present[0])[:_TRIAL_COLUMNS]
        words = (word for name in names for word in name.replace('"', "").split() or [""])
        cuts_quotes = any(name.count('"') % 2 for name in names)
        if not cuts_quotes and all(map(is_word, words)):  # no doubt, and no need for trials
            return present[0]
    merits = {separator: _merit(lines, separator) for separator in _SEPARATORS}
    # Spaces also cut numbers out of text ("Flat 12"), so a deliberate separator need not beat them.
    most = max(merit.digits for merit in merits.values())
    headed = [each for each in _SEPARATORS[:4] if merits[each].splits and merits[each].headed]
    near = [
        each for each in _SEPARATORS[:3] if merits[each].splits and merits[each].digits * 2 > most
    ]
    return max(headed or near or merits, key=merits.__getitem__)


def _merit(lines: list[str], separator: str) -> _Merit:
    try:
        rows = [row for row in split_rows(lines, separator)[0] if any(row)] or [[]]
    except csv.Error:
        return _Merit(-1.0)
    body = rows[max(len(rows) - _TRIAL_ROWS, len(rows) // 2) :]
    width = usual_width(body)
    regular = [row for row in body if len(row) == width]
    if len(regular) < 0.6 * len(body):
        return _Merit()
    numbers = "".join(cell for row in regular for cell in row[:_TRIAL_COLUMNS] if is_number(cell))
    first = next(i for i, row in enumerate(rows) if len(row) == width)
    # Under a header of one name, 1,5 is one number.
    is_one_number = (separator, width) == (",", 2) and first and is_number(",".join(rows[first]))
    return _Merit(
        sum(map(str.isdigit, numbers)) / len(regular),
        width > 1 and not is_one_number,
        _is_headed(rows[first], regular[-1]) and (bool(numbers) or not first),
    )


def _is_headed(first: list[str], last: list[str]) -> bool:
    if any(map(is_number, last)):
        return any(is_word(a) and is_number(b) for a, b in zip(first, last, strict=True))
    return len(set(first)) == len(first) > 2 and all(map(is_word, first))
