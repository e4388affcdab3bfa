"""Results to stdout, and everything else to stderr."""

import logging
import shutil
import sys
from collections.abc import Mapping
from typing import Any

import click
import msgspec

from cpb.display import render
from cpb.display.blocks import Block
from cpb.display.notes import left_out_note
from cpb.errors import UsageError
from cpb.paths import is_standard_output

log = logging.getLogger("cpb")

GATE_FAILED = 3


def refuse_clashing_outputs(options: Mapping[str, Any]) -> None:
    """Check a command's options for two claims on stdout, before any work is done."""
    if options["as_json"] and options.get("format", "text") != "text":
        raise UsageError("--json and --format both choose the output. Leave one out.")
    if options["as_json"] and _file_goes_to_stdout(options):
        raise UsageError("--json and the output cannot both go to stdout. Name a file with -o.")


def show(result: Any, blocks: list[Block], as_json: bool, format: str = "text") -> None:
    """Print the result. It makes way, to stderr, for a file that -o sends to stdout."""
    if as_json:
        print_json(result)
        return
    stream = sys.stderr if _file_goes_to_stdout(click.get_current_context().params) else sys.stdout
    if stream is None:  # closed by the caller
        return
    if format == "text":
        width = min(shutil.get_terminal_size().columns, 100) if stream.isatty() else None
        stream.write(render.as_text(blocks, width))
    else:
        stream.write(render.as_csv(blocks) if format == "csv" else render.as_markdown(blocks))
    stream.flush()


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


def _file_goes_to_stdout(options: Mapping[str, Any]) -> bool:
    return options.get("output") is not None and is_standard_output(options["output"])


def note_left_out(counts: Mapping[str, int], opening: str = "Left out") -> None:
    if note := left_out_note(counts, opening):
        log.warning(note)
