"""CSV as programs and spreadsheets save it. Every cell is read as text, so that 007 stays 007."""

import codecs
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cpb.io.formats.tables.cells import Rows
from cpb.io.formats.tables.columns import Columns, find_columns
from cpb.io.formats.tables.csv_header import find_header
from cpb.io.sources import Source, first_bytes, reading, release
from cpb.settings.reading import ReadingSettings
from cpb.support.errors import DataError

BLOCK_BYTES = 1 << 20
_HEADER_BYTES = 100_000
# A comma that cannot be a thousands separator, as that in 1,234 could.
_DECIMAL_COMMA = r"(?i)^\s*[-+]?(0?,\d+|\d{4,},\d+|[\d.]+,(\d{1,2}|\d{4,}))(e[-+]?\d+)?\s*$"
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

    def read(self, fields: frozenset[str]) -> Rows:
        needed, parts = self.columns.needed(fields), []
        for rows in self.batches():
            parts.append(rows.table.select(needed))
        return Rows(self._label, pa.concat_tables(parts), self.columns, 0, rows.decimal_mark)

    def batches(self) -> Iterator[Rows]:
        """There is always at least one."""
        rows_before, decimal_mark = 0, None
        for table in self._parse():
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

    def _parse(self) -> Iterator[Any]:
        names, uneven = self._header.names, []

        def on_uneven_row(row: Any) -> str:
            if not row.text.replace(self._header.delimiter, "").strip():
                return "skip"
            uneven.append(row)
            return "error"

        body, is_empty = pa.py_buffer(self._text)[self._header.end :], True
        try:
            for batch in self._open(body, on_uneven_row) if body.size else ():
                is_empty = False
                yield _drop_empty_rows(pa.Table.from_batches([batch]))
        except pa.ArrowInvalid as error:
            with reading(self._label):  # which names the cause if it is the encoding
                for _ in codecs.iterdecode(_blocks(body), "utf-8"):
                    pass
            if uneven:
                raise DataError(
                    f"{self._label}: the row {uneven[0].text[:80]!r} has "
                    f"{uneven[0].actual_columns} cells, and the header has {len(names)}. Mend or "
                    f"remove it. A cell that holds {self._header.delimiter!r} needs quotes."
                ) from None
            if any(block.strip() for block in _blocks(body)):  # else there are just no rows
                raise DataError(
                    f"{self._label} is not valid CSV ({error}). Save it again."
                ) from None
        if is_empty:
            yield pa.schema([(name, pa.string()) for name in names]).empty_table()

    def _open(self, body: Any, on_uneven_row: Any) -> Any:
        names = self._header.names
        return pyarrow.csv.open_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self._header.delimiter,
                newlines_in_values=True,
                invalid_row_handler=on_uneven_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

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


def _blocks(body: Any) -> Iterator[bytes]:
    return (body[at : at + BLOCK_BYTES].to_pybytes() for at in range(0, body.size, BLOCK_BYTES))
