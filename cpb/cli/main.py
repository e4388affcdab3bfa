"""The `cpb` command: its subcommands, and how errors become messages and exit codes."""

import gc
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from cpb import __version__
from cpb.cli import apply, calibrate, compare, drift, evaluate, match, report, split
from cpb.cli.options import with_settings
from cpb.cli.output import log, print_json
from cpb.display.render import printable
from cpb.errors import CpbError

COMMANDS = (
    *(match.match, calibrate.calibrate, apply.apply, evaluate.evaluate),
    *(split.split, compare.compare, drift.drift, report.report),
)
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cpb {__version__}")
        raise typer.Exit


def _cpb(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Give any object detector's boxes a statistical guarantee.

    \b
    cpb calibrate --gt truth.json --dt detections.json -o margins.json
    cpb apply --margins margins.json --dt new.json -o conformal.json

    Exit codes: 0 success, 1 bad or too little data, 2 usage, 3 a failed check.
    """


def _application(arguments: list[str]) -> typer.Typer:
    names = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    application = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=names)
    application.callback()(_cpb)
    # Building every command's flags would cost more than a small run does.
    asked = [command for command in COMMANDS if [command.__name__] == arguments[:1]]
    for command in asked or COMMANDS:
        application.command()(with_settings(command))
    return application


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lines = record.getMessage().split("\n")
        with suppress(OSError):
            print(*map(printable, lines), sep="\n", file=sys.stderr)


def run(arguments: list[str]) -> int:
    """Run a command, and give its exit code."""
    log.handlers, log.propagate = [_Stderr()], False
    try:
        command = typer.main.get_command(_application(arguments))
        code = command.main(arguments or ["--help"], "cpb", standalone_mode=False, obj=arguments)
        return code if isinstance(code, int) else 0
    except typer.TyperException as error:
        message, code = f"{error.format_message()} See `cpb COMMAND --help`.", error.exit_code
    except CpbError as error:
        message, code = str(error), error.exit_code
    except (KeyboardInterrupt, typer.Abort):
        message, code = "Interrupted.", _INTERRUPTED
    except MemoryError:
        message, code = "Out of memory. Raise --score-threshold, or use a larger machine.", 1
    except SystemExit:  # how typer leaves when the reader of a pipe has gone
        return _PIPE_CLOSED
    except OSError as error:
        message, code = f"{error.filename or 'The output'}: {error.strerror or error}.", 1
    log.error(f"Error: {message}")
    if "--json" in arguments:
        with suppress(OSError):
            print_json({"error": message.encode(errors="backslashreplace").decode()})
    return int(code)


def main() -> None:
    # cpb's matrices are small, so BLAS threads would only compete with its own workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Parsing makes millions of objects and no cycles, which the collector would scan in vain.
    gc.set_threshold(200_000, 50, 50)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # nobody is reading any more; keep Python from complaining at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)
