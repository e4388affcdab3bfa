"""CSV as programs and spreadsheets save it. Every cell is read as text, so that 007 stays 007."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cpb.io.formats.tables.cells import Rows
from cpb.io.formats.tables.columns import Columns, find_columns
from cpb.io.formats.tables.csv_header import find_header
from cpb.io.listing import Request
from cpb.io.sources import Source, Text, first_bytes, reading, release
from cpb.settings.reading import ReadingSettings
from cpb.support.errors import DataError
from cpb.support.text import counted

BLOCK_BYTES = 1 << 20
_HEADER_BYTES = 100_000
# A comma that cannot be a thousands separator, as that in 1,234 could.
_DECIMAL_COMMA = r"(?i)^\s*[-+]?(0?,\d+|\d{4,},\d+|[\d.'\pZ]+,(\d{1,2}|\d{4,}))(e[-+]?\d+)?\s*$"
# What a spreadsheet would run. A name such as -a1.jpg calls nothing, and stays as it is.
_FORMULA = r"(?s)^(\s*(=.|[-+@].*[(|!]))"


class CsvFile:
    def __init__(self, path: Path, settings: ReadingSettings) -> None:
        self._label, self._text = str(path), Source.file(path).text()
        if not len(self._text):
            raise DataError(f"{path} is empty. Export it again, with at least its header.")
        self._header = find_header(self._text[:_HEADER_BYTES], settings)
        with reading(self._label):
            self._text[: self._header.end].decode()
        self.columns: Columns = find_columns(self._header.names, settings, self._label)
        is_marked = first_bytes(path).startswith((codecs.BOM_UTF8, b"\xff\xfe", b"\xfe\xff"))
        self._byte_order_mark = codecs.BOM_UTF8 if is_marked else b""

    def read(self, request: Request) -> Iterator[Rows]:
        needed, parts = self.columns.needed(request), []
        for rows in self.batches():
            parts.append(rows.table.select(needed))
        yield Rows(self._label, pa.concat_tables(parts), self.columns, 0, rows.decimal_mark)

    def batches(self) -> Iterator[Rows]:
        """There is always at least one."""
        rows_before, decimal_mark = 0, None
        for block in _cut_between_rows(self._text, self._header.end):
            table = _drop_empty_rows(self._parse(block))
            decimal_mark = decimal_mark or self._decimal_mark(table)
            yield Rows(self._label, table, self.columns, rows_before, decimal_mark)
            rows_before += table.num_rows
            release(self._text)

    def encode(self, tables: Iterable[Any]) -> Iterator[bytes]:
        """The tables as one CSV, with this file's title, delimiter and line ends."""
        header = self._header
        line_end = "\r\n" if self._text[: header.end].endswith(b"\r\n") else "\n"
        yield self._byte_order_mark + self._text[: header.start]
        yield from encode_csv(tables, header.delimiter, line_end)

    def _parse(self, block: bytes) -> Any:
        # Arrow gets a copy and no callback. If one of its threads lets go of a Python object
        # while the interpreter ends, the process aborts.
        copy, names = pa.BufferOutputStream(), self._header.names
        copy.write(block)
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(copy.getvalue()),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=len(block) + 1, use_threads=False
                ),
                pyarrow.csv.ParseOptions(delimiter=self._header.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return self._parse_uneven(block)

    def _parse_uneven(self, block: bytes) -> Any:
        """Skips the blank rows that have too few cells for Arrow, and names any other fault."""
        names, delimiter = self._header.names, self._header.delimiter
        with reading(self._label):
            lines = io.StringIO(block.decode(), newline="")
        try:
            rows = [row for row in csv.reader(lines, delimiter=delimiter) if "".join(row).strip()]
        except csv.Error as error:
            raise DataError(f"{self._label} is not valid CSV ({error}). Save it again.") from None
        for row in rows:
            if len(row) != len(names):
                raise DataError(
                    f"{self._label}: the row {delimiter.join(row)[:80]!r} has "
                    f"{counted(len(row), 'cell')}, and the header has {len(names)}. Mend or remove "
                    f"it. A cell that holds {delimiter!r} needs quotes."
                )
        columns = [pa.array([row[at] for row in rows], pa.string()) for at in range(len(names))]
        return pa.Table.from_arrays(columns, names)

    def _decimal_mark(self, table: Any) -> str:
        names = [*self.columns.box, *self.columns.named("score")]
        found = (pc.any(pc.match_substring_regex(table[n], _DECIMAL_COMMA)).as_py() for n in names)
        return "," if any(found) else "."


def encode_csv(
    tables: Iterable[Any], delimiter: str = ",", line_end: str = "\n"
) -> Iterator[bytes]:
    """Arrow's own writer would put every cell of text in quotes, numbers that are text included."""

    def lines(columns: list[Any]) -> bytes:
        rows = pc.binary_join_element_wise(*(_as_cells(c, delimiter) for c in columns), delimiter)
        return "".join([row + line_end for row in rows.to_pylist()]).encode()

    for number, table in enumerate(tables):
        if not number:
            yield lines([pa.array([name]) for name in table.column_names])
        yield lines(table.columns)


def _as_cells(column: Any, delimiter: str) -> Any:
    text = column.cast(pa.string()).fill_null("")
    if not pc.any(pc.match_substring_regex(text, f'[=(|!"\r\n{delimiter}]')).as_py():
        return text
    text = pc.replace_substring_regex(text, _FORMULA, r"'\1")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'["\r\n{delimiter}]'), quoted, text)


def _drop_empty_rows(table: Any) -> Any:
    is_empty = pa.scalar(True)
    for column in table.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(is_empty).as_py():
            return table
    return table.filter(pc.invert(is_empty))


def _cut_between_rows(text: Text, start: int) -> Iterator[bytes]:
    """At least one block. A line break after an odd number of quotes is inside a cell."""
    counted_to, quotes = start, 0
    while (end := text.find(b"\n", max(counted_to, start + BLOCK_BYTES)) + 1) > 0:
        counted_to, quotes = end, quotes + text[counted_to:end].count(b'"')
        if quotes % 2 == 0:
            yield text[start:end]
            start = end
    yield text[start:]
