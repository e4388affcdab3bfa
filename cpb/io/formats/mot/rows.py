"""The rows of a MOTChallenge text file: frame, id, left, top, width, height, c, ..."""

import re
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np

from cpb.data.keys import as_number
from cpb.data.validation import InvalidValue, validate_coordinates
from cpb.io.sources import Source, reading
from cpb.support.arrays import Floats, Ints
from cpb.support.errors import DataError
from cpb.support.text import counted

FRAME, BOX, CONFIDENCE, CLASS, VISIBILITY = 0, slice(2, 6), 6, 7, 8
# Every frame up to the last is listed, so a time stamp in its place would fill the memory.
MOST_FRAMES = 5_000_000
REMEDY = "Mend or remove that line."

_LEAST_COLUMNS = 6
_USUAL_COLUMNS = 10
# A frame, an id that is no fraction, and four more cells, which are checked when they are read.
_ROW = re.compile(rb'"?\d[\d.eE+]*"? *([,;\t]) *(?!0\.0*[1-9])(.*?\1){4}')
# A row has no place for the detector's own box. `apply` writes the width with a plus sign, which
# every reader of numbers takes, so that cpb can tell a conformal box and never enlarges it again.
_CONFORMAL_BOX, _SCORE = (".15g", ".15g", "+.15g", ".15g"), (".15g",)
_BLANK = " \t\r\n,;\x1a"


def looks_like_row(line: bytes) -> bool:
    """Spaces are no delimiter here: numbers between spaces may be another format's."""
    return bool(_ROW.match(line))


def may_be_row(line: bytes) -> bool:
    """Also with spaces between the numbers."""
    return looks_like_row(line) or looks_like_row(b",".join(line.split()))


def read_text(path: Path) -> str:
    with reading(str(path)):
        return Source.file(path).text()[:].decode("utf-8-sig")


class Rows:
    """A file's lines as they are written, and their numbers. Blank lines are no rows."""

    def __init__(self, path: Path) -> None:
        self.path, self._all_lines = path, read_text(path).splitlines(keepends=True)
        self.lines = [line for line in self._all_lines if line.strip(_BLANK)]
        first = self.lines[0].strip(_BLANK) if self.lines else ""
        self._delimiter = next((sign for sign in ";,\t" if sign in first), None)
        self.numbers = self._parse() if self.lines else np.empty((0, _USUAL_COLUMNS))
        self.frames = self._checked_frames()

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        numbers = [at for at, line in enumerate(self._all_lines, 1) if line.strip(_BLANK)]
        return f"{self.path}, line {numbers[row]}"

    def column(self, index: int, default: float) -> Floats:
        is_there = index < self.numbers.shape[1]
        return self.numbers[:, index] if is_there else np.full(len(self), default)

    def boxes(self) -> Floats:
        try:
            return validate_coordinates(self.numbers[:, BOX])
        except InvalidValue as fault:
            raise fault.as_error(self.place(fault.row), REMEDY) from None

    def classes(self) -> Ints | None:
        """None if the eighth column is missing, unused (-1) or MOT15's world coordinate."""
        column = self.column(CLASS, -1)
        is_class = (column == column.round()) & (np.abs(column) < 1e6)
        return column.astype(np.int64) if is_class.all() and (column >= 0).any() else None

    def has_conformal_boxes(self) -> bool:
        sizes = (line.split(self._delimiter)[4:6] for line in self.lines if "+" in line)
        return any(width[0] == "+" and height.lstrip()[0] != "+" for width, height in sizes)

    def replace_boxes(self, rows: Ints, boxes: Floats) -> None:
        self._replace_cells(rows, BOX.start, boxes, _CONFORMAL_BOX)

    def replace_scores(self, rows: Ints, scores: Floats) -> None:
        self._replace_cells(rows, CONFIDENCE, scores[:, None], _SCORE)

    def encode(self, is_written: Iterable[bool]) -> bytes:
        return "".join(compress(self.lines, is_written)).encode()

    def _replace_cells(
        self, rows: Ints, first_column: int, values: Floats, styles: tuple[str, ...]
    ) -> None:
        """Writes each row of `values` into one of `lines`. The other cells keep their text."""
        for row, new in zip(rows.tolist(), values.tolist()):
            line = self.lines[row]
            content = line.rstrip()
            cells = content.split(self._delimiter)
            cells[first_column : first_column + len(new)] = map(format, new, styles)
            self.lines[row] = (self._delimiter or " ").join(cells) + line[len(content) :]

    def _parse(self) -> Floats:
        lines = [line.rstrip(_BLANK) for line in self.lines]
        try:
            numbers = np.loadtxt(
                lines, delimiter=self._delimiter, comments=None, quotechar='"', ndmin=2
            )
        except ValueError as error:
            raise self._first_fault(lines) or DataError(f"{self.path}: {error} {REMEDY}") from None
        if numbers.shape[1] < _LEAST_COLUMNS:
            raise self._wrong_row(0, f"it has {counted(numbers.shape[1], 'value')}")
        return numbers

    def _first_fault(self, lines: list[str]) -> DataError | None:
        usual = len(lines[0].split(self._delimiter))
        for row, line in enumerate(lines):
            cells = [cell.strip(' "') for cell in line.split(self._delimiter)]
            for cell in cells:
                if as_number(cell) is None:
                    return self._wrong_row(row, f"{cell[:40]!r} is not a number such as 12.5")
            if len(cells) != usual:
                count = counted(len(cells), "value")
                return self._wrong_row(row, f"it has {count}, and the first row has {usual}")
        return None

    def _wrong_row(self, row: int, problem: str) -> DataError:
        return DataError(
            f"{self.place(row)}: {problem}. MOTChallenge has no header, and its rows are frame, "
            f"id, left, top, width, height, confidence. {REMEDY}"
        )

    def _checked_frames(self) -> Ints:
        frames = self.numbers[:, FRAME]
        is_valid = (frames >= 1) & (frames <= MOST_FRAMES) & (frames == frames.round())
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise DataError(
                f"{self.place(row)}: the frame is {frames[row]:.15g}. MOTChallenge counts frames "
                f"in whole numbers from 1, and cpb reads up to {MOST_FRAMES:,}. Renumber them."
            )
        return frames.astype(np.int64)
