"""What a double quote means in a text table. A wrong reading of one joins rows together."""

import re
from enum import Enum

from prefect_kscout.tasks.reading.text import last_line_end
from prefect_kscout.validity.core.cells import is_number

# A quote opens a cell only at its start: in 5" pipe it is text. %b stands for the separators.
_CELL = rb'(?<![^%b\r\n])"(?:[^"]++|"")*+"'
_ROWS = rb'(?:(?:[^"\r\n]++|' + _CELL + rb'|(?<=[^%b\r\n])")*+[\r\n])*+'
_TIDY_CELLS = rb'(?:[^"]++|' + _CELL + rb'(?![^%b\r\n])|(?<=[^%b\r\n])")*+'
_ONE_LINE_CELLS = rb'(?:[^"]++|(?<![^%b\r\n])"(?:[^"\r\n]++|"")*+"|(?<=[^%b\r\n])")*+'
_SIMPLE_CELLS = rb'(?:[^"]++|(?<![^%b\r\n])"[^"%b\r\n]*+"(?![^%b\r\n]))*+'


class Quoting(Enum):
    DOUBLED = "a quote inside a quoted cell is doubled"
    BACKSLASH = "it follows a backslash, as Spark writes it"
    NONE = "quotes are text like any other, as in plain tab-separated values"


def doubled(block: bytes) -> bytes:
    """Text of the same length, with "" for each quote that a backslash escapes."""
    return b"\\\\".join(part.replace(b'\\"', b'""') for part in block.split(b"\\\\"))


def has_escapes(block: bytes, separators: bytes) -> bool:
    """Whether quoted cells end at separators for longer if a backslash escapes a quote."""
    if b'\\"' not in block:
        return False
    return _reach(_TIDY_CELLS, doubled(block), separators) > _reach(_TIDY_CELLS, block, separators)


def are_needed(block: bytes, separator: bytes) -> bool:
    """Whether any quote does more than enclose a whole cell that would read the same without."""
    return _reach(_SIMPLE_CELLS, block, separator) < len(block)


def last_row_end(block: bytes, separators: bytes, quoting: Quoting) -> int:
    """The position after the last line break that is outside quotes, or 0."""
    if quoting is Quoting.NONE or b'"' not in block:
        return last_line_end(block)
    return _reach(_ROWS, doubled(block) if quoting is Quoting.BACKSLASH else block, separators)


def stray_quote(block: bytes, separator: bytes, width: int) -> int | None:
    """The start of the first line with a quote that takes in other rows or never closes, or None.

    `block` starts with a row. A cell of several lines holds rows if nearly all of its lines are
    as wide as the table, and they look alike.
    """
    at, cells = 0, _compiled(_CELL, separator)
    while (at := _reach(_ONE_LINE_CELLS, block, separator, at)) < len(block):
        cell = cells.match(block, at)
        start = block.rfind(b"\n" if b"\n" in block else b"\r", 0, at) + 1
        if cell and (rest := re.compile(rb"[^\r\n]*").match(block, cell.end())):
            rows = [
                line.split(separator) for line in block[start : rest.end()].splitlines() if line
            ]
            if not _are_rows(rows, width):
                at = cell.end()
                continue
        return start
    return None


def _are_rows(rows: list[list[bytes]], width: int) -> bool:
    whole = [row for row in rows if len(row) == width]
    if len(whole) < max(2, 0.8 * len(rows)):
        return False
    first, *later = (
        {j for j, cell in enumerate(row) if is_number(cell.decode(errors="replace"))}
        for row in whole[:9]
    )
    n_alike = sum(len(first & numbers) for numbers in later)
    # With little to go by, spaces decide: prose has one after a comma, and a table has none.
    is_prose = any(cell.startswith(b" ") for row in rows for cell in row[1:])
    if n_alike > 1 or is_prose or len(whole) < len(rows):
        return n_alike > 1
    return n_alike == 1 or (not first and (width - 1) * len(rows) > 2)


def _compiled(pattern: bytes, separators: bytes) -> re.Pattern[bytes]:
    return re.compile(pattern.replace(b"%b", separators))


def _reach(pattern: bytes, block: bytes, separators: bytes, start: int = 0) -> int:
    match = _compiled(pattern, separators).match(block, start)
    return match.end() if match else start
