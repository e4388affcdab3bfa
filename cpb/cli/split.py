from typing import Any

from cpb.cli import options
from cpb.cli.output import note_left_out, show
from cpb.display.blocks import Cell, Table, whole


@options.command
@options.truth()
@options.detections()
@options.output("The folder for the four files.", "FOLDER", required=True)
def split(gt: str, dt: str, output: str, as_json: bool, **settings: Any) -> None:
    """Split one labelled set into calibration and test files.

    The files keep their format, and no video or other unit is cut in two.

    \b
    cpb split --gt truth.json --dt detections.json -o parts
    """
    from cpb.operations.split import split

    result = split(gt, dt, output, **settings)
    note_left_out(result.left_out)
    rows: list[list[Cell]] = [
        [
            name,
            *map(whole, (part.units, part.images, part.objects, part.detections)),
            part.gt,
            part.dt,
        ]
        for name, part in (("calibration", result.calibration), ("test", result.test))
    ]
    columns = ["part", "units", "images", "objects", "detections", "--gt", "--dt"]
    show(result, [Table(f"Split by {result.unit}", columns, rows)], as_json)
