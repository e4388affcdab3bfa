import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import click
from msgspec.structs import asdict

from cpb.cli import options
from cpb.cli.output import log, note_left_out, refuse_clashing_outputs, show
from cpb.errors import UsageError
from cpb.text import counted

Item = TypeVar("Item")


@options.command
@options.margin_file
@click.option(
    "--dt",
    metavar="PATH",
    required=True,
    multiple=True,
    help="Detections: files, a folder, a glob, or - for JSON Lines.",
)
@click.argument("more", nargs=-1, metavar="")  # the rest of a glob that the shell expanded
@options.output("A file, a folder for a batch, or - for stdout.", "PATH")
@click.option("--scheduler", metavar="ADDRESS", help="Run a batch on this Dask cluster.")
def apply(
    margins: str,
    dt: tuple[str, ...],
    more: tuple[str, ...],
    output: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Write the enlarged detections, in the input's own format.

    Several files are mirrored into a folder, and a rerun does only what is missing.

    \b
    cpb apply --margins margins.json --dt detections.json -o conformal.json
    cpb apply --margins margins.json --dt archive/ -o conformal/
    detector | cpb apply --margins margins.json --dt - -o -
    """
    from cpb.operations.apply import apply

    if output is None and dt != ("-",):
        raise UsageError("Say where to write with -o: a file, a folder, or - for stdout.")
    output = output or "-"
    refuse_clashing_outputs({"as_json": as_json, "output": output})
    names = [*dt, *more]
    if "" in names:
        raise UsageError("--dt is empty. Give it a path.")
    result = apply(margins, names, output, progress=_progress, **settings)
    note_left_out(result.left_out)
    note_left_out(result.kept_as_they_were, "Kept with their own boxes")
    if result.rescaled:
        log.warning(
            f"Rescaled the margins of {counted(result.rescaled, 'box')} on pictures of another "
            "resolution than the calibration's. Where a file states no size, give --image-size or "
            "--dt-index. For a guarantee, calibrate on pictures like these."
        )
    if result.without_own_guarantee:
        log.warning(
            f"Enlarged with no guarantee of their own: {result.without_own_guarantee:,}, of a "
            "class, size or resolution that calibration saw too little of."
        )
    for error in result.failed.values():
        log.error(f"Error: {error}")
    summary = f"Wrote {counted(result.enlarged, 'conformal box')} to {output}"
    if result.files > 1 or result.up_to_date or result.failed:
        summary += f" ({counted(result.files, 'file')}: {result.up_to_date:,} already done, "
        summary += f"{len(result.failed):,} failed)"
    if output != "-":
        failure = (
            {"error": f"{counted(len(result.failed), 'file')} failed."} if result.failed else {}
        )
        show(asdict(result) | failure, [summary], as_json)
    if result.failed:
        raise click.exceptions.Exit(1)


def _progress(items: Iterable[Item], total: int) -> Iterator[Item]:
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    # No refreshing thread: workers are forked only from a process that has none.
    with Progress(console=Console(stderr=True), auto_refresh=False) as bar:
        task, drawn = bar.add_task("Applying", total=total), 0.0
        for item in items:
            bar.advance(task)
            if time.monotonic() > drawn + 0.1:
                bar.refresh()
                drawn = time.monotonic()
            yield item
