"""Results to stdout, and everything else to stderr."""

import logging
import shutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from cpb.display import render
from cpb.display.blocks import Block
from cpb.display.notes import left_out_note
from cpb.errors import UsageError

log = logging.getLogger("cpb")

GATE_FAILED = 3


def renderer(format: str, as_json: bool) -> Callable[[list[Block]], str]:
    """Commands ask for this before they work, so that a wrong --format costs no time."""
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else None
    known: dict[str, Callable[[list[Block]], str]] = {
        "text": lambda blocks: render.as_text(blocks, width),
        "markdown": render.as_markdown,
        "csv": render.as_csv,
    }
    name = format.strip().lower()
    if name not in known:
        raise UsageError(f"--format is {format!r}, but must be one of {', '.join(known)}.")
    if as_json and name != "text":
        raise UsageError("--json and --format both choose the output. Leave one out.")
    return known[name]


def show(result: Any, blocks: list[Block], as_json: bool, format: str = "text") -> None:
    if as_json:
        print_json(result)
    elif format.strip().lower() == "text":
        sys.stdout.write(renderer(format, as_json)(blocks))
    else:  # these go into files, whatever the terminal's encoding
        sys.stdout.buffer.write(renderer(format, as_json)(blocks).encode())
    sys.stdout.flush()


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def note_left_out(counts: Mapping[str, int], opening: str = "Left out") -> None:
    if note := left_out_note(counts, opening):
        log.warning(note)
