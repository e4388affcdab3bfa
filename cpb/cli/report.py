import shlex
from typing import Any

import click

from cpb.cli import options
from cpb.cli.output import note_left_out, show


@options.command
@options.truths
@options.runs
@options.margin_file
@options.output("The HTML file.", required=True)
@options.path("--images", metavar="FOLDER", help="Draw the gallery on these photographs.")
@options.path("--figures", metavar="FOLDER", help="Also save the charts and overlays there.")
def report(
    gt: str | list[tuple[str, str]],
    dt: list[tuple[str, str]],
    margins: str,
    output: str,
    images: str | None,
    figures: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Write the evidence as one HTML file that opens offline.

    \b
    cpb report --gt test.json --dt detections.json --margins margins.json -o report.html
    """
    from cpb.operations.report import report

    typed = click.get_current_context().obj
    result = report(
        *(gt, dt, margins, output),
        images=images,
        figures=figures,
        command=shlex.join(["cpb", *(word for word in typed if word != "--json")]),
        **settings,
    )
    note_left_out(result.left_out)
    saved = f", and {len(result.figures)} figures to {figures}" if figures else ""
    show(result, [result.verdict, f"Wrote {output}{saved}"], as_json)
