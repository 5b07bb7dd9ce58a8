"""Render a document as HTML that needs no other file and runs no script."""

from collections.abc import Iterable
from html import escape

from prefect_kscout.validity.output.report import document as doc

# Every rule is scoped, since a notebook shows this inside its own page.
_STYLE = """
.kscout {max-width:1020px; margin:0 auto; padding:20px 24px; background:#fff; color:#1f2933;
  font:15px/1.55 system-ui,-apple-system,"Segoe UI",Roboto,sans-serif; overflow-wrap:break-word}
.kscout h1 {font-size:34px; line-height:1.2; margin:12px 0 4px}
.kscout h2 {font-size:20px; margin:40px 0 10px; padding-top:18px; border-top:1px solid #e4e7eb}
.kscout p {margin:10px 0; max-width:84ch}
.kscout .minor {color:#5b6875; font-size:13px}
.kscout img {display:block; width:100%; margin:12px 0}
.kscout dl {display:flex; flex-wrap:wrap; gap:10px; margin:18px 0}
.kscout dl div {flex:1 1 120px; padding:10px 14px; background:#f3f6f9; border-radius:8px}
.kscout dt {color:#5b6875; font-size:13px; font-weight:400; float:none; width:auto}
.kscout dd {margin:0; font-size:19px; font-weight:600; float:none; width:auto}
.kscout ul {padding-left:22px}
.kscout .alert {padding:10px 14px 10px 32px; background:#fff7e3; border-left:4px solid #e8a715}
.kscout .scroll {overflow-x:auto; margin:14px 0}
.kscout table {border-collapse:collapse; font-size:14px; font-variant-numeric:tabular-nums}
.kscout th, .kscout td {padding:6px 12px; border-bottom:1px solid #e4e7eb; vertical-align:top}
.kscout th {color:#5b6875; font-size:13px; font-weight:600; vertical-align:bottom; max-width:22ch}
.kscout .l {text-align:left}
.kscout .r {text-align:right}
.kscout td.r, .kscout td:first-child {white-space:nowrap}
.kscout .swatch {display:inline-block; width:11px; height:11px; margin-right:7px; border-radius:3px}
.kscout .bar {display:inline-block; width:80px; height:9px; margin-left:8px}
.kscout summary {cursor:pointer; color:#1d5fa8; margin-top:12px}
"""


def page(title: str, blocks: Iterable[doc.Block]) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="generator" content="kscout">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(title)}</title>\n</head>\n<body>\n{fragment(blocks)}</body>\n</html>\n"
    )


def fragment(blocks: Iterable[doc.Block]) -> str:
    body = "\n".join(map(_block, blocks))
    # The last two classes stop notebooks from reading $...$ as mathematics.
    classes = "kscout tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}">\n<style>{_STYLE}</style>\n{body}\n</div>\n'


def _block(block: doc.Block) -> str:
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
        case doc.Bullets(items, alert):
            bullets = "".join(f"<li>{escape(item)}</li>" for item in items)
            return f'<ul class="{"alert" if alert else ""}">{bullets}</ul>'
        case doc.Picture(_, description):
            return f'<img alt="{escape(description)}" src="{block.uri}">'
        case doc.Table():
            return _table(block)


def _table(table: doc.Table) -> str:
    head = "".join(
        f'<th class="{side}">{escape(name)}</th>'
        for name, side in zip(table.header, table.align, strict=True)
    )
    body = "\n".join(f"<tr>{''.join(map(_cell, row, table.align))}</tr>" for row in table.cells())
    markup = f'<div class="scroll"><table><thead><tr>{head}</tr></thead>\n{body}</table></div>'
    if table.folded:
        return f"<details><summary>{escape(table.folded)}</summary>{markup}</details>"
    return markup


def _cell(cell: doc.Cell, side: str) -> str:
    text, style = escape(cell.text), ""
    if cell.strong:
        text = f"<b>{text}</b>"
    if cell.swatch:
        text = f'<i class="swatch" style="background:{cell.swatch}"></i>{text}'
    if cell.bar is not None:
        fill = f"linear-gradient(to right, #7d9cbd {cell.bar:.0%}, #edf1f5 0)"
        text += f'<i class="bar" style="background:{fill}"></i>'
    if cell.heat:
        hue = "232,126,52" if cell.heat > 0 else "58,134,204"
        style = f' style="background:rgba({hue},{0.55 * abs(cell.heat):.2f})"'
    return f'<td class="{side}"{style}>{text}</td>'
