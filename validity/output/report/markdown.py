"""Render a document as GitHub-flavoured markdown, which is what Prefect's artifacts take."""

import html
import re
from collections.abc import Iterable

from prefect_kscout.validity.output.report import document as doc

# Renderers link a bare address however it is escaped, but never inside a code span.
_ADDRESS = re.compile(r"((?:https?://|www\.)[\w./%-]+|(?<![\w.+-])[\w.+-]+@[\w.-]+)", re.IGNORECASE)
# An underscore between two letters or digits is never emphasis.
_MARKUP = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=^\d)[.)](?=\s)")


def render(blocks: Iterable[doc.Element]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _text(text: str) -> str:
    pieces = _ADDRESS.split(" ".join(text.split()))
    return "".join(
        f"`{piece}`" if i % 2 else html.escape(_MARKUP.sub(r"\\\g<0>", piece), quote=False)
        for i, piece in enumerate(pieces)
    )


def _block(block: doc.Element) -> str:
    match block:
        case doc.Title(text, subtitle):
            return f"# {_text(text)}\n\n{_text(subtitle)}".strip()
        case doc.Heading(text):
            return f"## {_text(text)}"
        case doc.Paragraph(text):
            return _text(text)
        case doc.Facts(items):
            row = [doc.Cell(value, strong=True) for value in items.values()]
            return _block(doc.TextTable(list(items), [row], "l" * len(row)))
        case doc.Bullets(items, alert):
            return "\n".join(f"{'> ' if alert else ''}- {_text(item)}" for item in items)
        case doc.Picture(drawing, description):
            return f"![{_text(description)}]({doc.data_uri(drawing.png)})"
        case doc.TextTable(header, rows, align, folded):
            lines = [
                [_text(cell.text) for cell in doc.cells(header)],
                ["--:" if side == "r" else ":--" for side in align],
                *([_cell(cell) for cell in doc.cells(row)] for row in rows),
            ]
            table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
            return f"### {_text(folded)}\n\n{table}" if folded else table


def _cell(cell: doc.Cell) -> str:
    text = _text(cell.text)
    own = f"**{text}**" if cell.strong and text else text
    return "; ".join(filter(None, [own, *map(_cell, cell.lines)]))
