"""Render a document as HTML that needs no other file and runs no script."""

import re
from collections.abc import Iterable
from html import escape

from prefect_kscout.validity.output.report import document as doc

# Every rule is scoped, since a notebook shows this inside its own page.
_STYLE = """
.kscout {max-width:1020px; margin:0 auto; padding:20px 24px; background:#fff; color:#1f2933;
  font:15px/1.55 system-ui,-apple-system,"Segoe UI",Roboto,sans-serif; overflow-wrap:anywhere}
.kscout h1 {font-size:34px; line-height:1.2; margin:12px 0 4px}
.kscout table + h1, .kscout p + h1 {margin-top:56px; font-size:26px}
.kscout h2 {font-size:20px; margin:36px 0 10px; padding-top:18px; border-top:1px solid #e4e7eb}
.kscout p {margin:10px 0; max-width:84ch}
.kscout .minor {color:#5b6875; font-size:13px}
.kscout img {display:block; width:100%; max-width:760px; margin:12px auto}
.kscout .panels {display:grid; grid-template-columns:repeat(auto-fit,minmax(260px,1fr))}
.kscout .panels img {margin:0; max-width:442px}
.kscout .key span {display:inline-block; margin-right:16px}
.kscout dl {display:flex; flex-wrap:wrap; gap:10px; margin:18px 0}
.kscout dl div {flex:1 1 auto; padding:10px 14px; background:#f3f6f9; border-radius:8px}
.kscout dt {color:#5b6875; font-size:13px; font-weight:400; float:none; width:auto}
.kscout dd {margin:0; font-size:18px; font-weight:600; float:none; width:auto}
.kscout ul {padding-left:22px}
.kscout .alert {padding:10px 14px 10px 32px; background:#fff7e3; border-left:4px solid #e8a715}
.kscout table {border-collapse:collapse; margin:14px 0; font-size:14px;
  font-variant-numeric:tabular-nums}
.kscout th, .kscout td {padding:6px 10px; border-bottom:1px solid #e4e7eb; vertical-align:top}
.kscout th {color:#5b6875; font-size:13px; font-weight:600; vertical-align:bottom}
.kscout .l {text-align:left; min-width:9ch}
.kscout .r {text-align:right}
.kscout .cards .r {overflow-wrap:normal}
.kscout .grid thead {position:sticky; top:0; background:#fff}
.kscout .grid .r {min-width:6ch}
.kscout .cards .named:first-child {min-width:27ch}
.kscout .gauge {white-space:nowrap}
.kscout .swatch {display:inline-block; width:11px; height:11px; margin-right:7px; border-radius:3px}
.kscout .bar {display:inline-block; width:80px; height:9px; margin-left:8px}
.kscout summary {cursor:pointer; color:#1d5fa8; margin-top:12px}
@media (max-width:720px) {
  .kscout {padding:8px 4px}
  .kscout h1 {font-size:28px}
  .kscout dl {gap:6px}
  .kscout dl div {padding:6px 10px}
  .kscout dd {font-size:15px}
  .kscout table, .kscout thead, .kscout tbody {display:block}
  .kscout tr {display:flex; flex-wrap:wrap; border-bottom:1px solid #e4e7eb}
  .kscout th, .kscout td {border:0; padding:1px 0}
  .kscout .cards thead, .kscout .cards td:empty, .kscout .grid th:first-child {display:none}
  .kscout .cards tr {padding:7px 0; column-gap:16px}
  .kscout .cards td {text-align:left}
  .kscout .cards td::before {content:attr(data-label) " "; color:#5b6875; font-size:12px}
  .kscout .cards td.named:first-child::before {content:none}
  .kscout td.named:first-child, .kscout .grid td:first-child {flex-basis:100%}
  .kscout .grid td:first-child {padding-top:6px; font-size:13px}
  .kscout .grid .r {flex:1 1 20px; min-width:0; padding:3px 0; font-size:11px; text-align:center}
  .kscout .grid .swatch {margin-right:3px}
}
"""


def page(title: str, blocks: Iterable[doc.Element]) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="generator" content="kscout">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(title)}</title>\n</head>\n<body>\n{fragment(blocks)}</body>\n</html>\n"
    )


def fragment(blocks: Iterable[doc.Element]) -> str:
    body = "\n".join(map(_block, blocks))
    # The last two classes stop notebooks from reading $...$ as mathematics.
    classes = "kscout tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">\n<style>{_STYLE}</style>\n{body}\n</div>\n'


def without_bullets(markup: str, anchor: str) -> str:
    """Return a rendered page without the list that has this anchor."""
    return re.sub(f'<ul id="{anchor}".*?</ul>\n', "", markup, count=1, flags=re.DOTALL)


def _block(block: doc.Element) -> str:
    match block:
        case doc.Title(text, subtitle):
            return f'<h1>{escape(text)}</h1>\n<p class="minor">{escape(subtitle)}</p>'
        case doc.Heading(text):
            return f"<h2>{escape(text)}</h2>"
        case doc.Paragraph(text, minor):
            return f'<p class="{"minor" if minor else ""}">{escape(text)}</p>'
        case doc.Facts(items):
            facts = (
                f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in items.items()
            )
            return f"<dl>{''.join(facts)}</dl>"
        case doc.Bullets(items, alert, anchor):
            bullets = "".join(f"<li>{escape(item)}</li>" for item in items)
            start = f'<ul id="{anchor}"' if anchor else "<ul"
            return f'{start} class="{"alert" if alert else ""}">{bullets}</ul>'
        case doc.Picture(drawing, description):
            return _picture(drawing, description)
        case doc.TextTable():
            return _table(block)


def _picture(drawing: doc.Drawing, description: str) -> str:
    images = "".join(
        f'<img alt="{escape(description)}" src="{doc.data_uri(png)}">'
        for png in drawing.panels or [drawing.png]
    )
    if not drawing.panels:
        return images
    key = "".join(f"<span>{_content(each)}</span>" for each in drawing.key)
    return f'<div class="panels">{images}</div>\n<p class="minor key">{key}</p>'


def _table(table: doc.TextTable) -> str:
    header = doc.cells(table.header)
    head = "".join(
        f'<th class="{side}">{_content(cell)}</th>'
        for cell, side in zip(header, table.align, strict=True)
    )
    labels = ["" if table.is_grid else cell.text for cell in header]
    body = "\n".join(
        f"<tr>{''.join(map(_cell, doc.cells(row), table.align, labels))}</tr>" for row in table.rows
    )
    markup = (
        f'<table class="{"grid" if table.is_grid else "cards"}">'
        f"<thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table>"
    )
    if table.folded:
        return f"<details><summary>{escape(table.folded)}</summary>{markup}</details>"
    return markup


def _cell(cell: doc.Cell, side: str, label: str) -> str:
    classes = side + " named" * bool(cell.swatch) + " gauge" * (cell.bar is not None)
    attributes = f' data-label="{escape(label)}"' if label else ""
    if cell.heat:
        hue = "232,126,52" if cell.heat > 0 else "58,134,204"
        attributes += f' style="background:rgba({hue},{0.55 * abs(cell.heat):.2f})"'
    return f'<td class="{classes}"{attributes}>{_content(cell)}</td>'


def _content(cell: doc.Cell) -> str:
    text = f"<b>{escape(cell.text)}</b>" if cell.strong else escape(cell.text)
    if cell.swatch:
        text = f'<i class="swatch" style="background:{cell.swatch}"></i>{text}'
    if cell.bar is not None:
        fill = f"linear-gradient(to right, #7d9cbd {cell.bar:.0%}, #edf1f5 0)"
        text += f'<i class="bar" style="background:{fill}"></i>'
    return text + "".join(f"<div>{_content(line)}</div>" for line in cell.lines)
