"""Finding a CSV's header and delimiter, below whatever title a spreadsheet put first."""

import csv
import re
from itertools import islice
from typing import NamedTuple

from cpb.io.formats.tables.columns import has_box_columns
from cpb.settings.reading import ReadingSettings

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 50
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    start: int  # the bytes above it
    end: int  # the bytes above the first row


def find_header(start_of_file: bytes, settings: ReadingSettings) -> Header:
    """The first line that names a box's columns; else the first of those with the most cells."""
    widest = Header([], ",", 0, 0)
    for line in islice(_LINE.finditer(start_of_file), _MOST_LINES_ABOVE_HEADER):
        text = line[0].decode("utf-8-sig", "replace").rstrip("\r\n")
        for delimiter in _DELIMITERS:
            names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            header = Header(names, delimiter, *line.span())
            if len(names) >= 4 and has_box_columns(names, settings):
                return header
            if len(names) > len(widest.names):
                widest = header
    return widest
