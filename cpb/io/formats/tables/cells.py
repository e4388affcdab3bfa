"""Some rows of a table, and their cells as numbers or as keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpb.io.formats.tables.columns import Columns
from cpb.support.arrays import Floats, Ints, factorise_numbers
from cpb.support.errors import DataError

_NO_VALUE = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none"])
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
# By decimal mark: a number whose thousands separators cannot be taken for decimal marks.
_GROUPED_DIGITS = {
    ".": r"^[-+]?\d{1,3}((,\d{3})+\.\d+|([\pZ']\d{3})+(\.\d+)?)$",
    ",": r"^[-+]?\d{1,3}((\.\d{3})+,\d+|([\pZ']\d{3})+(,\d+)?)$",
}
_QUOTE_BEFORE_FORMULA = re.compile(r"^'(?=\s*[-=+@])")


@dataclass(frozen=True)
class Rows:
    label: str
    table: Any  # a pyarrow.Table
    columns: Columns
    rows_before: int = 0
    decimal_mark: str = "."  # of numbers that are written as text

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def place(self, row: int, column: str) -> str:
        return f"{self.label}, data row {self.rows_before + row + 1}, column {column}"

    def numbers(self, name: str, *, strict: bool = True) -> Floats:
        """NaN for an empty cell. Text that is no number is refused, or without `strict` is NaN."""
        column = self.table[name]
        try:
            if is_text(column):
                column = self._parse_numbers(column.cast(pa.string()), name, strict)
            values: Floats = column.cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowException:
            raise self._wrong_type(name, "one number") from None
        return values

    def as_cells(self, values: Floats, like: str) -> Any:
        """The numbers as a column: text if the column `like` is text, else 64-bit floats."""
        column = pa.array(values, from_pandas=True)  # NaN becomes an empty cell
        if not is_text(self.table[like]):
            return column
        return pc.replace_substring(column.cast(pa.string()), ".", self.decimal_mark)

    def distinct(self, names: Sequence[str | None]) -> tuple[list[tuple[Any, ...]], Ints]:
        """The combinations of values in these columns, and each row's place among them.

        An empty cell is None, and so is every cell of a column that is None.
        """
        combinations: list[tuple[Any, ...]] = [()] if len(self) else []
        combination = np.zeros(len(self), np.int64)
        for name in names:
            if name is None:
                combinations = [(*known, None) for known in combinations]
                continue
            values, codes = self._encode(name)
            pairs = combination * len(values) + codes if len(combinations) > 1 else codes
            used, combination = factorise_numbers(pairs)
            knowns, codes = np.divmod(used, len(values))
            combinations = [
                (*combinations[known], values[code])
                for known, code in zip(knowns.tolist(), codes.tolist())
            ]
        # Cells that differ only in their spaces have become equal.
        place: dict[tuple[Any, ...], int] = {}
        merged = np.array([place.setdefault(one, len(place)) for one in combinations], np.int64)
        return list(place), combination if len(place) == len(merged) else merged[combination]

    def _encode(self, name: str) -> tuple[list[Any], Any]:
        """A column's values, of which the last is None, and each row's place among them."""
        column = self.table[name]
        try:
            encoded = column.dictionary_encode().combine_chunks()
        except pa.ArrowException:
            raise self._wrong_type(name, "one name or number") from None
        values = [*map(_as_key, encoded.dictionary.to_pylist()), None]
        return values, encoded.indices.cast(pa.int32()).fill_null(len(values) - 1).to_numpy()

    def _parse_numbers(self, text: Any, name: str, strict: bool) -> Any:
        if self.decimal_mark == ".":
            try:
                return text.cast(pa.float64())
            except pa.ArrowInvalid:
                pass  # empty cells, spaces, or a fault that is found below
        cells = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
        is_grouped = pc.match_substring_regex(cells, _GROUPED_DIGITS[self.decimal_mark])
        if pc.any(is_grouped).as_py():
            digits = pc.replace_substring_regex(cells, rf"[^-+\d{self.decimal_mark}]", "")
            cells = pc.if_else(is_grouped, digits, cells)
        if (
            self.decimal_mark == ","
        ):  # beside decimal commas, 1.234 could mean either, so it is refused
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        is_number = pc.match_substring_regex(cells, _NUMBER)
        is_fine = pc.or_(is_number, pc.is_in(pc.utf8_lower(cells), _NO_VALUE))
        if strict and (row := pc.index(is_fine, False).as_py()) >= 0:
            mark = "comma" if self.decimal_mark == "," else "point"
            raise DataError(
                f"{self.place(row, name)}: {text[row].as_py()[:40]!r} is not a plain number. Write "
                f"every number with a decimal {mark}, and without a thousands separator, unit or "
                "percent sign."
            )
        return pc.if_else(is_number, cells, None)

    def _wrong_type(self, name: str, wanted: str) -> DataError:
        return DataError(
            f"{self.label}: the column {name} holds {self.table[name].type}, and must hold "
            f"{wanted} in each row. Convert it, or name another column with --columns."
        )


def is_text(column: Any) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _as_key(value: Any) -> Any:
    if type(value) is int:
        return value
    if isinstance(value, str):
        text = value.strip()
        return (_QUOTE_BEFORE_FORMULA.sub("", text) if text.startswith("'") else text) or None
    if isinstance(value, float):
        return None if np.isnan(value) else value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value if value is None or isinstance(value, int) else str(value)
