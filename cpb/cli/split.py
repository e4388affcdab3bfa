from typing import Annotated, Any

from cpb.cli.options import Detections, Truth, output_option
from cpb.cli.output import Output, note_left_out


def split(
    out: Output,
    gt: Truth,
    dt: Detections,
    output: Annotated[str, output_option("The folder for the four files.", "FOLDER")],
    **settings: Any,
) -> None:
    """Split one labelled set into calibration and test files.

    The files keep their format, and no video or other unit is cut in two.

    cpb split --gt truth.json --dt detections.json -o parts
    """
    from cpb.api.split import split

    result = split(gt, dt, output, **settings)
    note_left_out(result.left_out)
    out.show(result)
