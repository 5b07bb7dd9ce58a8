"""A report as plain data. Every string in it is text, which only the renderers escape."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass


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


@dataclass(frozen=True)
class Cell:
    """Markdown keeps the text and its emphasis. The rest only decorates what the text says."""

    text: str
    strong: bool = False
    swatch: str | None = None  # a colour
    bar: float | None = None  # from 0 to 1
    heat: float | None = None  # from -1 to 1


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    align: str  # "l" or "r" for each column
    folded: str = ""  # if given, HTML hides the table behind this label

    def cells(self) -> list[list[Cell]]:
        return [[Cell(x) if isinstance(x, str) else x for x in row] for row in self.rows]


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str

    @property
    def uri(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


Block = Title | Heading | Paragraph | Facts | Bullets | Table | Picture
