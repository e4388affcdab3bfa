from pathlib import Path
from typing import Annotated, Any

from cpb.cli.options import AsJson, Config, Detections, Truth, output_option
from cpb.cli.output import log, note_left_out, show
from cpb.display.blocks import Cell, Table, whole


def match(
    gt: Truth,
    dt: Detections,
    output: Annotated[Path | None, output_option("Write a matches file for `calibrate`.")] = None,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Pair detections with true objects.

    Counts the pairs, the missed objects, the spurious detections, and those that are ignored
    because they lie in a crowd region.

    \b
    cpb match --gt truth.json --dt detections.json -o matches.json
    """
    from cpb.operations.match import match

    result = match(gt, dt, output, config=config, **options)
    note_left_out(result.left_out)
    rows: list[list[Cell]] = [
        [name, *map(whole, (counts.pairs, counts.missed, counts.spurious, counts.ignored))]
        for name, counts in [*result.classes.items(), ("all classes", result)]
    ]
    title = (
        "{images:,} images, {matcher} matching: score from {score_threshold:g}, IoU from {iou:g}"
    )
    columns = ["class", "pairs", "missed", "spurious", "ignored"]
    show(
        result,
        [Table(title.format(images=result.images, **result.settings), columns, rows)],
        as_json,
    )
    if output:
        log.warning(f"Wrote {output}")
