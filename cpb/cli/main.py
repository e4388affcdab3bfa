"""The `cpb` command: its subcommands, and how errors become messages and exit codes."""

import gc
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from cpb import __version__
from cpb.cli import apply, calibrate, compare, drift, evaluate, match, report, split
from cpb.cli.output import log, print_json
from cpb.display.render import printable
from cpb.errors import CpbError

COMMANDS = (
    *(match.match, calibrate.calibrate, apply.apply, evaluate.evaluate),
    *(split.split, compare.compare, drift.drift, report.report),
)
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _InOrderOfUse(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrderOfUse, commands=COMMANDS)
@click.version_option(__version__, message="cpb %(version)s")
def _cpb() -> None:
    """Give any object detector's boxes a statistical guarantee.

    \b
    cpb calibrate --gt truth.json --dt detections.json -o margins.json
    cpb apply --margins margins.json --dt new.json -o conformal.json

    Exit codes: 0 success, 1 bad or too little data, 2 usage, 3 a failed check.
    """


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        lines = record.getMessage().split("\n")
        with suppress(OSError):
            print(*map(printable, lines), sep="\n", file=sys.stderr)


def run(arguments: list[str]) -> int:
    """Run a command, and give its exit code."""
    log.handlers, log.propagate = [_Stderr()], False
    try:
        looks: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        with _cpb.make_context(
            "cpb", [*arguments] or ["--help"], obj=arguments, **looks
        ) as context:
            _cpb.invoke(context)
        return 0
    except click.exceptions.Exit as finished:
        return finished.exit_code
    except click.UsageError as error:
        where = error.ctx.command_path if error.ctx else "cpb"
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
    # cpb's matrices are small, so BLAS threads would only compete with its own workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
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
