from typing import Any

from cpb.cli import options
from cpb.cli.output import log, note_left_out, show
from cpb.display.blocks import Cell, Table, whole


@options.command
@options.truth()
@options.detections()
@options.output("Write a matches file for `calibrate`.")
def match(gt: str, dt: str, output: str | None, as_json: bool, **settings: Any) -> None:
    """Pair detections with true objects.

    Counts the pairs, the missed objects, the spurious detections, and those that are ignored
    because they lie in a crowd region.

    \b
    cpb match --gt truth.json --dt detections.json -o matches.json
    """
    from cpb.operations.match import match

    result = match(gt, dt, output, **settings)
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
