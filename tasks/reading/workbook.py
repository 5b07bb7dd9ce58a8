"""Spreadsheets: the first visible sheet that holds a table. A sheet is one piece."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache

import pyarrow as pa

from prefect_kscout.tasks.reading.files import File
from prefect_kscout.tasks.reading.header import find_footer, find_header
from prefect_kscout.tasks.reading.limits import check_expansion
from prefect_kscout.tasks.reading.pieces import HEAD_ROWS, Cut, Head, Piece, types_of
from prefect_kscout.validity.core.cells import is_number
from prefect_kscout.validity.core.notices import Notice

COUNTS_QUICKLY, TYPED = True, False


def head(file: File, wanted: Callable[[str], bool]) -> Head:
    sheet = _sheet(file)
    return sheet._replace(rows=sheet.rows[:HEAD_ROWS])


def cut(file: File, width: int) -> Cut:
    rows, _, warnings, *_ = _sheet(file)
    return Cut(types_of(rows.schema), [Piece(file, 0, len(rows))] if len(rows) else [], warnings)


def read(piece: Piece, names: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
    yield from _sheet(piece.file).rows.select(names).to_batches(size)


@lru_cache(maxsize=1)  # a sheet cannot be read in part, and each pass would parse all of it again
def _sheet(file: File) -> Head:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with file.open() as stream:
        if zipfile.is_zipfile(stream):
            for part in zipfile.ZipFile(stream).infolist():
                check_expansion(part.compress_size, part.file_size, file.name)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        grids = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }
    tables = [name for name, grid in grids.items() if _holds_numbers(grid)]
    if grids and not tables:  # a table of words is far longer than a cover sheet
        tables = [max(grids, key=lambda name: len(grids[name]))]
    grid = [[_text(cell) for cell in row] for row in grids[tables[0]]] if tables else []
    header = find_header(grid[:HEAD_ROWS], file.name)
    rows = grid[header.start :]
    n_footer, footer_warnings = find_footer(rows, len(header.names), file.name)
    rows = [row for row in rows[: len(rows) - n_footer] if any(row)]
    columns = [pa.array([row[j] for row in rows], pa.string()) for j in range(len(header.names))]
    warnings = header.warnings + footer_warnings
    if len(tables) > 1:
        text = f"read {tables[0]!r} of {file.name}, and not {tables[1:]}."
        warnings += (Notice("several_sheets", text),)
    return Head(pa.table(columns, names=header.names), header.indexes, warnings)


def _holds_numbers(grid: Sequence[Sequence[object]]) -> bool:
    """Tell a table from a cover sheet, where a number is the exception."""
    numeric = [any(is_number(_text(cell)) for cell in row) for row in grid[:HEAD_ROWS] if any(row)]
    return sum(numeric) >= max(len(numeric) / 4, 2) or numeric == [False, True]


def _text(cell: object) -> str:
    """A cell as the text that reads back as the same value, whatever the text cells' locale."""
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 2**63:
            return str(int(cell))
        text = repr(cell)
        return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.250 is ambiguous
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)
