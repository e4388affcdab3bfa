"""The `cpb` command: its subcommands, and how errors become messages and exit codes."""

import gc
import inspect
import io
import logging
import os
import re
import shlex
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from cpb import __version__
from cpb.cli import (
    apply,
    calibrate,
    compare,
    drift,
    evaluate,
    export,
    match,
    report,
    show,
    split,
    update,
)
from cpb.cli.options import Command, switch, with_shared_options
from cpb.cli.output import log, print_json, typed_command
from cpb.render.plain import printable
from cpb.support.errors import CpbError, UsageError

_MAIN, _EVIDENCE, _FIELD = "The main job", "More evidence", "In the field"
COMMANDS: dict[Command, str] = {
    **dict.fromkeys([match.match, calibrate.calibrate, apply.apply, evaluate.evaluate], _MAIN),
    **dict.fromkeys([report.report, split.split, compare.compare], _EVIDENCE),
    **dict.fromkeys([show.show, export.export, drift.drift, update.update], _FIELD),
}
_WITH_FORMATS = ("evaluate", "compare", "drift", "show")
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"cpb {__version__}")
        raise typer.Exit


_VERSION = switch("--version", "Print the version.", callback=_print_version, is_eager=True)


def _cpb(version: Annotated[bool, _VERSION] = False) -> None:
    """Give any object detector's boxes a statistical guarantee.

    cpb calibrate --gt truth.json --dt detections.json -o margins.json
    cpb apply --margins margins.json --dt new.json -o conformal.json

    Exit codes: 0 success, 1 bad or too little data, 2 usage, 3 a failed check.
    """


def _application(first_word: str | None) -> typer.Typer:
    """Setting up a command's options takes time, so only one that can run gets them."""
    app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]})
    app.callback()(_cpb)
    for command, panel in COMMANDS.items():
        name = command.__name__
        if first_word in (name, None):
            function = with_shared_options(command, name in _WITH_FORMATS)
        else:
            function = _not_run
        app.command(name, help=_help(command), rich_help_panel=panel)(function)
    return app


def _help(command: Command) -> str:
    """The docstring with its prose on long lines, for the terminal to wrap. Examples stay."""
    return re.sub(r"(?<=\S)\n(?!\n|cpb |detector \|)", " ", inspect.getdoc(command) or "")


def _not_run() -> None:
    raise UsageError("Put the command's name first, as in `cpb match --help`.")


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lines = record.getMessage().split("\n")
        with suppress(OSError):
            print(*map(printable, lines), sep="\n", file=sys.stderr)


def run(arguments: list[str]) -> int:
    """Run a command, and give its exit code."""
    log.handlers, log.propagate = [_Stderr()], False
    typed_command.set(shlex.join(["cpb", *(word for word in arguments if word != "--json")]))
    words = [*arguments] or ["--help"]
    try:
        group = typer.main.get_command(_application(words[0]))
        with group.make_context("cpb", words) as context:
            return int(group.invoke(context) or 0)
    except typer.Exit as finished:
        return finished.exit_code
    except typer.TyperException as error:
        where = getattr(getattr(error, "ctx", None), "command_path", "cpb")
        message, code = f"{error.format_message()} See `{where} --help`.", error.exit_code
    except CpbError as error:
        message, code = str(error), error.exit_code
    except KeyboardInterrupt:
        message, code = "Interrupted.", _INTERRUPTED
    except MemoryError:
        message, code = "Out of memory. Raise --score-threshold, or use a larger machine.", 1
    except BrokenPipeError:
        return _PIPE_CLOSED
    except OSError as error:
        message, code = f"{error.filename or 'The output'}: {error.strerror or error}.", 1
    log.error(f"Error: {message}")
    if "--json" in arguments:
        with suppress(OSError):
            print_json({"error": message})
    return code


def _fill_closed_streams() -> None:
    """Keep a file that is opened later from becoming stdin, stdout or stderr by its number."""
    # Each takes the lowest free number. Opened the wrong way round, it still fails when used.
    if sys.stdin is None:
        os.open(os.devnull, os.O_WRONLY)
    if sys.stdout is None:
        os.open(os.devnull, os.O_RDONLY)
    if sys.stderr is None:  # `print` would send messages to stdout instead
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="ignore")


def main() -> None:
    if "_CPB_COMPLETE" in os.environ:  # the shell asks how a command line may go on
        _application(None)(prog_name="cpb")
    # cpb's matrices are small, so BLAS threads would only compete with its own workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # In a virtual machine, a fresh huge page costs more than it saves in so short a run.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # Parsing makes millions of objects and no cycles, which the collector would scan in vain.
    gc.set_threshold(1_000_000, 50, 50)
    _fill_closed_streams()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    code = run(sys.argv[1:])
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # nobody is reading any more; keep Python from complaining at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # spares the last collection, which takes a tenth of a small run
    sys.exit(code)
