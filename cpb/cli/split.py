from pathlib import Path
from typing import Annotated, Any

from cpb.cli.options import AsJson, Config, Detections, Truth, output_option
from cpb.cli.output import note_left_out, show
from cpb.display.blocks import Cell, Table, whole


def split(
    gt: Truth,
    dt: Detections,
    output: Annotated[Path, output_option("The folder for the four files.", "FOLDER")],
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Split one labelled set into calibration and test files.

    The files keep their format, and no video or other unit is cut in two.

    \b
    cpb split --gt truth.json --dt detections.json -o parts
    """
    from cpb.operations.split import split

    result = split(gt, dt, output, config=config, **options)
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
