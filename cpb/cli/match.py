from typing import Annotated, Any

from cpb.cli.options import Detections, Truth, output_option
from cpb.cli.output import Output, log, note_left_out


def match(
    out: Output,
    gt: Truth,
    dt: Detections,
    output: Annotated[str | None, output_option("Write a matches file for `calibrate`.")] = None,
    **settings: Any,
) -> None:
    """Pair detections with true objects, and count what is detected, missed and false.

    cpb match --gt truth.json --dt detections.json -o matches.json
    """
    from cpb.api.match import match

    result = match(gt, dt, output, **settings)
    note_left_out(result.left_out)
    out.show(result)
    if output:
        log.warning(f"Wrote {output}")
