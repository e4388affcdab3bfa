import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from cpb.cli.options import (
    AsJson,
    Config,
    MarginFile,
    Runs,
    Truths,
    named_paths,
    named_truths,
    output_option,
)
from cpb.cli.output import note_left_out, show


def report(
    context: Context,
    gt: Truths,
    dt: Runs,
    margins: MarginFile,
    output: Annotated[Path, output_option("The HTML file.")],
    images: Annotated[
        Path | None, Option(metavar="FOLDER", help="Draw the gallery on these photographs.")
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also save the charts and overlays there.")
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write the evidence as one HTML file that opens offline.

    \b
    cpb report --gt test.json --dt detections.json --margins margins.json -o report.html
    """
    from cpb.operations.report import report

    result = report(
        *(named_truths(gt), named_paths(dt), margins, output),
        images=images,
        figures=figures,
        command=shlex.join(["cpb", *(word for word in context.obj if word != "--json")]),
        config=config,
        **options,
    )
    note_left_out(result.left_out)
    saved = f", and {len(result.figures)} figures to {figures}" if figures else ""
    show(result, [result.verdict, f"Wrote {output}{saved}"], as_json)
