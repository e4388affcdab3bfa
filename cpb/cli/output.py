"""Results to stdout, and everything else to stderr."""

import logging
import shutil
import sys
from collections.abc import Mapping
from typing import Any

import msgspec

from cpb.display import render
from cpb.display.blocks import Block
from cpb.display.notes import left_out_note
from cpb.errors import UsageError

log = logging.getLogger("cpb")

GATE_FAILED = 3


def show(result: Any, blocks: list[Block], as_json: bool, format: str = "text") -> None:
    if as_json and format != "text":
        raise UsageError("--json and --format both choose the output. Leave one out.")
    if as_json:
        print_json(result)
    elif format == "text":
        width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else None
        sys.stdout.write(render.as_text(blocks, width))
    else:
        sys.stdout.write(render.as_csv(blocks) if format == "csv" else render.as_markdown(blocks))
    sys.stdout.flush()


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def note_left_out(counts: Mapping[str, int], opening: str = "Left out") -> None:
    if note := left_out_note(counts, opening):
        log.warning(note)
