"""Drift, for people."""

from cpb.evaluation.drift import Drift, Shift
from cpb.render.blocks import Block, Cell, Number, Table, blocks_of, share
from cpb.support.text import listed


@blocks_of.register
def drift_blocks(result: Drift) -> list[Block]:
    rows: list[list[Cell]] = [
        [
            *(shift.feature, Number(shift.median_before, ".3g"), Number(shift.median_now, ".3g")),
            *(shift.where, share(shift.share_before), share(shift.share_now), _finding(shift)),
        ]
        for shift in result.shifts
    ]
    title = (
        f"{result.detections:,} detections now, {result.calibration_detections:,} in calibration"
    )
    columns = ["", "median before", "median now", "largest change", "share before", "share now"]
    answer = "No drift found."
    if result.drifted:
        moved = listed(shift.feature for shift in result.shifts if shift.drifted)
        answer = f"Drift in: {moved}. Label some of the new data, and evaluate or calibrate on it."
    return [answer, Table(title, [*columns, "finding"], rows), result.caveat]


def _finding(shift: Shift) -> str:
    if shift.drifted:
        return "DRIFT"
    return "real, but small" if shift.significant else "within chance"
