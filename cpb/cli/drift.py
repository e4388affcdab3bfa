from typing import Any

import click

from cpb.cli import options
from cpb.cli.output import GATE_FAILED, note_left_out, show
from cpb.display.blocks import Cell, Number, Table, share
from cpb.text import listed


@options.command
@options.margin_file
@options.detections()
@click.option("--check", is_flag=True, help="Exit 3 on a shift that is significant and large.")
@options.table_format
def drift(margins: str, dt: str, check: bool, format: str, as_json: bool, **settings: Any) -> None:
    """Compare new detections with the calibration's, without labels.

    \b
    cpb drift --margins margins.json --dt today.json --check
    """
    from cpb.operations.drift import drift

    result = drift(margins, dt, **settings)
    note_left_out(result.left_out)
    rows: list[list[Cell]] = [
        [
            *(shift.feature, Number(shift.median_before, ".3g"), Number(shift.median_now, ".3g")),
            *(shift.where, share(shift.share_before), share(shift.share_now)),
            "DRIFT"
            if shift.drifted
            else "real, but small"
            if shift.significant
            else "within chance",
        ]
        for shift in result.shifts
    ]
    title = (
        f"{result.detections:,} detections now, {result.calibration_detections:,} in calibration"
    )
    columns = [
        "",
        "median before",
        "median now",
        "largest change",
        "share before",
        "share now",
        "finding",
    ]
    finding = "No drift found."
    if result.drifted:
        moved = listed(shift.feature for shift in result.shifts if shift.drifted)
        finding = f"Drift in: {moved}. Label some of the new data, and evaluate or calibrate on it."
    show(result, [Table(title, columns, rows), finding, result.caveat], as_json, format)
    if check and result.drifted:
        raise click.exceptions.Exit(GATE_FAILED)
