"""Results to stdout, and everything else to stderr."""

import logging
import shutil
import sys
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import msgspec

from cpb.data.left_out import left_out_note
from cpb.render.blocks import blocks_of
from cpb.render.plain import as_csv, as_markdown, as_text
from cpb.support.errors import UsageError
from cpb.support.paths import is_standard_output
from cpb.support.results import Result

log = logging.getLogger("cpb")

GATE_FAILED = 3


# The command line that is running, for a report to say how it was made.
typed_command: ContextVar[str] = ContextVar("typed_command")


@dataclass(frozen=True)
class Output:
    """How a command prints its result. Two claims on stdout are refused before any work is done."""

    as_json: bool
    format: str
    file: str | None  # what -o names

    def __post_init__(self) -> None:
        if self.as_json and self.format != "text":
            raise UsageError("--json and --format both choose the output. Leave one out.")
        if self.as_json and self._file_is_stdout:
            raise UsageError("--json and the output cannot both go to stdout. Name a file with -o.")

    def show(self, result: Result, in_json: Any = None) -> None:
        """Print the result. It makes way, to stderr, for a file that -o sends to stdout."""
        stream = sys.stderr if self._file_is_stdout else sys.stdout
        if self.as_json:
            print_json(result if in_json is None else in_json)
        elif stream is not None:  # else closed by the caller
            blocks = blocks_of(result)
            if self.format == "text":
                width = min(shutil.get_terminal_size().columns, 100) if stream.isatty() else None
                stream.write(as_text(blocks, width))
            else:
                stream.write(as_csv(blocks) if self.format == "csv" else as_markdown(blocks))
            stream.flush()

    @property
    def _file_is_stdout(self) -> bool:
        return self.file is not None and is_standard_output(self.file)


def print_json(value: Any) -> None:
    if sys.stdout is None:
        return
    try:
        encoded = msgspec.json.encode(value)
    except UnicodeEncodeError:
        encoded = msgspec.json.encode(escape_stray_bytes(msgspec.to_builtins(value)))
    sys.stdout.buffer.write(msgspec.json.format(encoded) + b"\n")
    sys.stdout.flush()


def escape_stray_bytes(value: Any) -> Any:
    """JSON and charts take only Unicode, and a file's name may be any bytes."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return dict(map(escape_stray_bytes, value.items()))
    if isinstance(value, list | tuple):
        return [escape_stray_bytes(item) for item in value]
    return value


def note_left_out(counts: Mapping[str, int], opening: str = "Left out") -> None:
    if note := left_out_note(counts, opening):
        log.warning(note)
