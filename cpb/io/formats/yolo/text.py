"""The text files of labels and of detections: finding them, and reading their rows of numbers."""

import json
import math
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from cpb.io.formats.format import Location
from cpb.io.sources import first_bytes, reading, refuse_stream
from cpb.support.errors import DataError
from cpb.support.parallel import in_processes
from cpb.support.progress import with_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_NOT_BOXES = re.compile(r"(?i)(^|/)(classes|labels|readme[^/]*|licen[cs]e|requirements)\.txt$")
_ROW_START = re.compile(r"\s*\d[\d.e+]*([^\S\r\n]+[-+.\d][-+.,\deE]*){4}")
_FILES_TO_SAMPLE = 20
_FILES_PER_TASK = 1000


class Row(NamedTuple):
    path: Path
    line: int  # from 1
    words: list[str]
    numbers: list[float]  # the first is the class

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


def read_text(path: Path) -> str:
    refuse_stream(path)
    with reading(str(path)):
        return _decode(path.read_bytes())


def _decode(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def parse_rows(path: Path, text: str) -> list[Row]:
    rows = []
    for line, content in enumerate(text.splitlines(), 1):
        if not (words := content.split()):
            continue
        try:
            numbers = list(map(float, words))
        except ValueError:
            numbers = [math.nan]
        if not math.isfinite(sum(numbers)) or not numbers[0].is_integer():
            raise DataError(
                f"{path}, line {line}: {content[:60]!r} is not a YOLO row. Write the class as a "
                "whole number and then finite numbers, with spaces between them and decimal "
                "points, as in `0 0.5 0.5 0.2 0.1`."
            )
        rows.append(Row(path, line, words, numbers))
    return rows


def box_files(folder: Location) -> list[str]:
    """The text files below a folder, except those that tools put beside the labels."""
    names = (name for name in folder.names if name.lower().endswith(".txt"))
    return [name for name in names if not _NOT_BOXES.search(name)]


def starts_with_row(head: bytes) -> bool:
    return bool(_ROW_START.match(_decode(head)))


def holds_rows(folder: Location) -> bool:
    """Whether some of a folder's first text files have YOLO's rows, or all of them are empty."""
    names = box_files(folder)
    heads = (first_bytes(folder.path / name) for name in names)
    sample = list(islice(filter(bytes.strip, heads), _FILES_TO_SAMPLE))
    return any(map(starts_with_row, sample)) if sample else bool(names)


def read_in_batches(
    read: Callable[[Sequence[Item]], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """`read` on batches of files, on all cores and with a progress bar if there are many."""
    if len(items) <= _FILES_PER_TASK:
        return [read(items)]
    starts = range(0, len(items), _FILES_PER_TASK)
    tasks = [items[start : start + _FILES_PER_TASK] for start in starts]
    return list(with_progress(in_processes(read, tasks), len(tasks), description))
