"""Find a table's column names and its data among titles, blank lines, totals and footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from prefect_kscout.validity.core.cells import is_missing, is_number
from prefect_kscout.validity.core.errors import InputError
from prefect_kscout.validity.core.notices import Notice

Row = Sequence[str]
_BODY_ROWS = 50
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_PADDING_ROWS = 5  # fewer empty rows at the end are taken for rows of missing values


class Header(NamedTuple):
    names: list[str]
    start: int  # the row at which the data begins
    indexes: tuple[str, ...]
    warnings: tuple[Notice, ...]


def find_header(rows: Sequence[Row], file: str) -> Header:
    """Read the top of a table of text. The last of these rows show what data looks like."""
    filled = [row for row in rows if any(map(str.strip, row))]
    if not filled:
        raise InputError(f"{file} holds no table of numbers.")
    body = filled[max(len(filled) - _BODY_ROWS, len(filled) // 2) :]
    width = usual_width(body)
    body = [row for row in body if len(row) == width]
    numeric = [j for j in range(width) if _mostly_numbers([row[j] for row in body])]
    first = next((i for i, row in enumerate(rows) if _is_data(row, width, numeric)), len(rows))
    at = _names_row(rows[:first], width, numeric)
    warnings: tuple[Notice, ...] = ()
    if at is not None and at + 1 < first and _are_names(rows[first - 1], width, numeric):
        at = first - 1
        warnings = (
            Notice("title_skipped", f"{file} has several rows of names. The last was used."),
        )
    if at is None and first < len(rows) and _is_numbered(rows[first], numeric, body):
        at = first
        text = f"the first row of {file} counts up, so it was read as names."
        warnings = (Notice("numbered_header", text),)
    if at is None:
        # Rows above the first numbers are data too, if they are nothing but missing values.
        gaps = (i for i in range(first) if _is_gap(rows[i], width, numeric) or not numeric)
        start = next((i for i in gaps if len(rows[i]) == width), first)
        note = Notice("no_header", f"{file} has no header row. Its columns are named x0, x1, ...")
        return Header([f"x{j}" for j in range(width)], start, (), (note,))
    cells = [" ".join(cell.split()) for cell in rows[at]]
    if cells[0].startswith("#") and cells[0] != "#":  # as numpy.savetxt writes it
        cells[0] = cells[0].lstrip("# ")
    elif cells[0] == "#" and len(cells) > width:
        cells = cells[1:]
    if len(cells) == width - 1:  # a separator ends each row, or R saved its row names
        cells = ["", *cells] if any(row[-1].strip() for row in body) else [*cells, ""]
    names = distinct_names([cell or f"x{j}" for j, cell in enumerate(cells)])
    # pandas and R save an index under an empty name. Fractions there are data all the same.
    firsts = [row[0].strip("- ") for row in body]
    is_index = not cells[0] and any(firsts) and (0 not in numeric or all(map(str.isdigit, firsts)))
    return Header(names, at + 1, (names[0],) if is_index else (), warnings)


def find_footer(rows: Sequence[Row], width: int, file: str) -> tuple[int, tuple[Notice, ...]]:
    """How many of a table's last rows are not data, and a warning if any of them holds text."""
    tail: list[list[str]] = []  # the filled cells of each, from the bottom up
    n_footer, has_total = 0, False
    for row in reversed(rows):
        cells = [cell.strip() for cell in row if cell.strip()]
        is_total = len(cells) > 1 and _TOTAL.fullmatch(cells[0]) and not has_total
        has_total |= bool(is_total)
        is_note = len(cells) == 1 and width > 1 and is_word(cells[0])
        if cells and not (is_total or is_note):
            break
        tail.append(cells)
        # A lone word may be a row with a name and no values, unless its line is short or set apart.
        apart = not cells and (any(tail) or len(tail) >= _PADDING_ROWS)
        if is_total or apart or (is_note and len(row) < width):
            n_footer = len(tail)
    n_filled = sum(map(bool, tail[:n_footer]))
    text = f"the last {n_filled} line(s) of {file} are totals or notes, not data."
    return n_footer, (Notice("footer_skipped", text),) if n_filled else ()


def usual_width(rows: Iterable[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats: x, x_2, x_3."""
    taken = set(names)
    result: dict[str, None] = {}
    for name in names:
        if name in result:
            name = next(new for i in count(2) if (new := f"{name}_{i}") not in taken)
            taken.add(name)
        result[name] = None
    return list(result)


def _mostly_numbers(cells: Row) -> bool:
    n_numbers = n_words = 0
    for cell in cells:
        if is_number(cell):
            n_numbers += 1
        else:
            n_words += not is_missing(cell)
        if 2 * n_numbers > len(cells):
            break
    return n_numbers > n_words


def is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_number(cell))


def _is_data(row: Row, width: int, numeric: list[int]) -> bool:
    if len(row) != width:
        return False
    numbers = sum(is_number(row[j]) for j in numeric)
    return numbers > sum(is_word(row[j]) for j in numeric)


def _is_gap(row: Row, width: int, numeric: list[int]) -> bool:
    return len(row) == width and any(row[j].strip() and is_missing(row[j]) for j in numeric)


def _names_row(above: Sequence[Row], width: int, numeric: list[int]) -> int | None:
    """Of the rows above the data, the fullest that has words where the data has numbers."""
    if not numeric:  # all its rows are words, so only the first that fills the table stands out
        counts = [sum(bool(cell.strip()) for cell in row) * (len(row) == width) for row in above]
        at = next((i for i, n in enumerate(counts) if 2 * n > width), None)
        return None if at is None or _recurs(above[at], above[at + 1 :]) else at
    ranks = {}
    block = 0  # of equals, the first in the last block: titles come earlier, units later
    for i, row in enumerate(above):
        n_filled = sum(bool(cell.strip()) for cell in row)
        block += not n_filled
        if abs(len(row) - width) > 1 or 2 * n_filled <= len(numeric):
            continue
        if len(row) != width or any(is_word(row[j]) for j in numeric):
            ranks[i] = (min(n_filled, width), block, -i)
    return max(ranks, key=ranks.__getitem__, default=None)


def _recurs(row: Row, later: Sequence[Row]) -> bool:
    """Whether most of a row's cells stand again below, as values do and names do not."""
    columns = zip(*(each for each in later if len(each) == len(row) and each != row), strict=True)
    return 2 * sum(cell in below for cell, below in zip(row, columns, strict=False)) > len(row)


def _are_names(row: Row, width: int, numeric: list[int]) -> bool:
    """Whether a row cannot be faulty data: each of several columns of numbers has its own word."""
    return (
        len(row) == width
        and len({row[j] for j in numeric}) == len(numeric) > 1
        and all(is_word(row[j]) for j in numeric)
    )


def _is_numbered(row: Row, numeric: list[int], body: Sequence[Row]) -> bool:
    """Whether a row of numbers is a header: 0, 1, 2 as pandas writes it, years, wavelengths."""
    places = [j for j in numeric if is_number(row[j])]
    if (
        not (step := _step([row[j] for j in places]))
        or _step([body[-1][j] for j in places]) == step
    ):
        return False
    start = int(row[places[0]])
    if any(re.search("[.,]", cells[j]) for cells in body for j in places):
        return start == 0 if len(places) == 1 else step == 1 or len(places) >= 4
    return len(places) >= 4 and (start == 0 or start >= 100)


def _step(cells: Row) -> int:
    """The step of a rising run of whole numbers, or 0 if these are none."""
    if not all(cell.strip().isdecimal() for cell in cells):
        return 0
    steps = {int(b) - int(a) for a, b in pairwise(cells)} or {1}
    return max(steps.pop(), 0) if len(steps) == 1 else 0
