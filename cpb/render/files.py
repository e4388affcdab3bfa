"""What `apply` and `split` wrote, for people."""

from cpb.batch.result import ApplyResult
from cpb.io.parts import SplitResult
from cpb.render.blocks import Block, Cell, Table, blocks_of, whole
from cpb.support.text import counted, plural


@blocks_of.register
def apply_blocks(result: ApplyResult) -> list[Block]:
    summary = f"Wrote {counted(result.enlarged, 'conformal box')} to {result.output}"
    if result.files > 1 or result.up_to_date or result.failed:
        summary += f" ({counted(result.files, 'file')}: {result.up_to_date:,} already done, "
        summary += f"{len(result.failed):,} failed)"
    return [summary]


@blocks_of.register
def split_blocks(result: SplitResult) -> list[Block]:
    parts = {"calibration": result.calibration, "test": result.test}
    rows: list[list[Cell]] = [
        [name, *map(whole, (one.images, one.objects, one.detections)), one.gt, one.dt]
        for name, one in parts.items()
    ]
    answer = (
        f"Split the data into {counted(result.calibration.units, result.unit)} to calibrate on and "
        f"{result.test.units:,} to test on. No {plural(result.unit)} are cut in two."
    )
    return [
        answer,
        Table("The parts", ["part", "images", "objects", "detections", "--gt", "--dt"], rows),
    ]
