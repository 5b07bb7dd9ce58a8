"""A report as plain data. Every string in it is text, which only the renderers escape."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple


@dataclass(frozen=True)
class Title:
    text: str
    subtitle: str = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    minor: bool = False


@dataclass(frozen=True)
class Facts:
    """A few headline values, by name."""

    items: dict[str, str]


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    alert: bool = False
    anchor: str = ""  # its id in HTML


@dataclass(frozen=True)
class Cell:
    """Markdown keeps the text and its emphasis. The rest only decorates what the text says."""

    text: str
    strong: bool = False
    swatch: str | None = None  # a colour
    bar: float | None = None  # from 0 to 1
    heat: float | None = None  # from -1 to 1
    lines: Sequence["Cell"] = ()  # below the text


Row = Sequence[str | Cell]


def cells(row: Row) -> list[Cell]:
    return [Cell(each) if isinstance(each, str) else each for each in row]


@dataclass(frozen=True)
class TextTable:
    """On a narrow screen each row becomes a card, or in a grid a label above a line of numbers."""

    header: Row
    rows: Sequence[Row]
    align: str  # "l" or "r" for each column
    folded: str = ""  # if given, HTML hides the table behind this label
    is_grid: bool = False

    def with_columns(self, kept: Sequence[int]) -> "TextTable":
        header, *rows = ([row[j] for j in kept] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows, align="".join(self.align[j] for j in kept))

    def without_empty_columns(self) -> "TextTable":
        columns = zip(*map(cells, self.rows), strict=True)
        used = (any(cell.text or cell.lines for cell in column) for column in columns)
        return self.with_columns([j for j, is_used in enumerate(used) if is_used])


class Drawing(NamedTuple):
    """A figure as a PNG, and as a PNG for each of its panels if it has several."""

    png: bytes
    panels: Sequence[bytes] = ()  # HTML prefers these, since they wrap to any width
    key: Sequence[Cell] = ()  # the legend, which is in no panel


@dataclass(frozen=True)
class Picture:
    drawing: Drawing
    description: str


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


Element = Title | Heading | Paragraph | Facts | Bullets | TextTable | Picture
