from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer
from msgspec.structs import asdict

from cpb.cli.options import MarginFile, output_option, path_option
from cpb.cli.output import Output, log, note_left_out
from cpb.support.errors import UsageError
from cpb.support.progress import with_progress
from cpb.support.text import counted

_DETECTIONS = path_option(
    "--dt", help="Detections: files, a folder, a glob, or - for JSON Lines.", several=True
)
_OUTPUT = output_option("A file, a folder for a batch, or - for stdout.", "PATH")
_SCHEDULER = typer.Option(metavar="ADDRESS", help="Run a batch on this Dask cluster.")
_REST_OF_GLOB = typer.Argument(hidden=True, metavar="")  # when the shell has expanded one


def apply(
    out: Output,
    margins: MarginFile,
    dt: Annotated[list[str], _DETECTIONS],
    output: Annotated[str | None, _OUTPUT] = None,
    scheduler: Annotated[str | None, _SCHEDULER] = None,
    more: Annotated[list[str] | None, _REST_OF_GLOB] = None,
    **settings: Any,
) -> int:
    """Write the enlarged detections, in the input's own format.

    Several files are mirrored into a folder, and a rerun does only what is missing.

    cpb apply --margins margins.json --dt detections.json -o conformal.json
    cpb apply --margins margins.json --dt archive/ -o conformal/
    detector | cpb apply --margins margins.json --dt - -o -
    """
    from cpb.api.apply import apply

    if output is None and dt != ["-"]:
        raise UsageError("Say where to write with -o: a file, a folder, or - for stdout.")
    output = output or "-"
    out, names = replace(out, file=output), [*dt, *(more or [])]
    progress = partial(with_progress, description="Applying")
    result = apply(margins, names, output, scheduler=scheduler, progress=progress, **settings)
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
    if output != "-":
        failure = {"error": f"{counted(len(result.failed), 'file')} failed."}
        out.show(result, asdict(result) | failure if result.failed else None)
    return 1 if result.failed else 0
