from typing import Annotated, Any

from cpb.cli.options import (
    MarginFile,
    Photographs,
    Runs,
    Truths,
    named_paths,
    named_truths,
    output_option,
    path_option,
)
from cpb.cli.output import Output, note_left_out, typed_command

_FIGURES = path_option("--figures", metavar="FOLDER", help="Also save the charts and examples.")


def report(
    out: Output,
    gt: Truths,
    dt: Runs,
    margins: MarginFile,
    output: Annotated[str, output_option("The HTML file.")],
    images: Photographs = None,
    figures: Annotated[str | None, _FIGURES] = None,
    **settings: Any,
) -> None:
    """Write the evidence from a test set as one HTML file that opens offline.

    cpb report --gt test.json --dt detections.json --margins margins.json -o report.html
    """
    from cpb.api.report import report

    inputs = named_truths(gt), named_paths(dt), margins
    result = report(
        *inputs, output, images=images, figures=figures, command=typed_command.get(), **settings
    )
    note_left_out(result.left_out)
    out.show(result)
