"""Blocks as plain text, Markdown or CSV. In each, users' text stays text."""

import csv
import io
import re
import textwrap

from cpb.render.blocks import Block, Cell, Label, Number, Table

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=[/\w])|(?<=www)\.")
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_TEXT_IN_SPREADSHEET = re.compile(r"\s*([=+\-@'].*|[\d\s.,:/%eE-]*\d%?\s*|true|false)", re.I)


def printable(text: object) -> str:
    """Control characters as escapes, so that a name cannot move the cursor or break a row."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(text))


def as_text(blocks: list[Block], width: int | None = None) -> str:
    """Paragraphs wrap at `width`. Tables never wrap or cut a cell."""

    shown = [block for block in blocks if isinstance(block, str) or block.brief != []]

    def paragraph(text: str) -> str:
        line = printable(text)
        return (
            textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
            if width
            else line
        )

    return "\n\n".join(paragraph(b) if isinstance(b, str) else _text_table(b) for b in shown) + "\n"


def as_markdown(blocks: list[Block]) -> str:
    return (
        "\n\n".join(_escaped(b) if isinstance(b, str) else _markdown_table(b) for b in blocks)
        + "\n"
    )


def as_csv(blocks: list[Block]) -> str:
    """One long table, with a line for each cell and numbers unrounded."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["table", "row", "column", "value"])
    for block in blocks:
        if isinstance(block, str):
            writer.writerow(["Note", "", "", _spreadsheet_cell(block)])
            continue
        for name, *cells in block.rows:
            for column, cell in zip(block.columns[1:], cells):
                if cell != "":
                    writer.writerow(map(_spreadsheet_cell, (block.title, name, column, cell)))
    return output.getvalue()


def _text_table(table: Table) -> str:
    shown = table.rows if table.brief is None else [table.rows[row] for row in table.brief]
    lines = [[*map(printable, table.columns)], *([*map(printable, row)] for row in shown)]
    for column in range(len(table.columns)):
        lengths = [_columns_taken(line[column]) for line in lines]
        widest, numeric = max(lengths), table.is_numeric(column)
        for line, length in zip(lines, lengths):
            padding = " " * (widest - length)
            line[column] = padding + line[column] if numeric else line[column] + padding
    text = [printable(table.title), *(("  " + "  ".join(line)).rstrip() for line in lines)]
    if len(shown) < len(table.rows):
        text.append(f"  ({len(table.rows) - len(shown):,} more rows in --json)")
    return "\n".join(text)


def _columns_taken(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _markdown_table(table: Table) -> str:
    rule = ["---:" if table.is_numeric(column) else "---" for column in range(len(table.columns))]
    head, rows = [*map(_escaped, table.columns)], [[*map(_escaped, row)] for row in table.rows]
    lines = ["| " + " | ".join(cells) + " |" for cells in (head, rule, *rows)]
    return "\n".join([f"**{_escaped(table.title)}**", "", *lines])


def _escaped(cell: Cell) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(cell))


def _spreadsheet_cell(cell: Cell) -> str | float | None:
    if isinstance(cell, Number):
        return cell.value
    text = printable(cell.key if isinstance(cell, Label) else cell)
    return "'" + text if _NOT_TEXT_IN_SPREADSHEET.fullmatch(text) else text
