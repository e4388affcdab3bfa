"""Blocks as HTML, for notebooks and the report. Users' text stays text."""

from html import escape

from cpb.render.blocks import Block, Cell, Number, Table
from cpb.render.plain import printable

BELOW_TARGET = "BELOW TARGET"


def as_html(blocks: list[Block]) -> str:
    return "\n".join(f"<p>{_text(b)}</p>" if isinstance(b, str) else _table(b) for b in blocks)


def _table(table: Table) -> str:
    head = "".join(
        f'<th scope="col"{_class("number", table.is_numeric(at))}>{_text(column)}</th>'
        for at, column in enumerate(table.columns)
    )
    rows = "\n".join(
        f'<tr{_class("below", BELOW_TARGET in cells)}><th scope="row">{_text(name)}</th>'
        f"{''.join(map(_cell, cells))}</tr>"
        for name, *cells in table.rows
    )
    return (
        f'<div class="scroll" tabindex="0"><table>\n<caption>{_text(table.title)}</caption>\n'
        f"<thead><tr>{head}</tr></thead>\n<tbody>\n{rows}\n</tbody></table></div>"
    )


def _cell(cell: Cell) -> str:
    if not isinstance(cell, Number):
        return f"<td>{_text(cell)}</td>"
    return f'<td class="number" data-value="{"" if cell.value is None else cell.value}">{cell}</td>'


def _class(name: str, applies: bool) -> str:
    return f' class="{name}"' if applies else ""


def _text(text: Cell) -> str:
    # A notebook would typeset what lies between two dollar signs in one run of text.
    return escape(printable(text)).replace("$", "<span>$</span>")
