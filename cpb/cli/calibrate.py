from typing import Annotated, Any

from cpb.cli.options import OptionalDetections, OptionalTruth, output_option, path_option
from cpb.cli.output import Output, log, note_left_out

_MATCHES = path_option("--matches", help="From `cpb match -o`, in place of --gt and --dt.")


def calibrate(
    out: Output,
    gt: OptionalTruth = None,
    dt: OptionalDetections = None,
    matches: Annotated[str | None, _MATCHES] = None,
    output: Annotated[str | None, output_option("Write the margin file.")] = None,
    **settings: Any,
) -> None:
    """Find the margins that make boxes contain their objects.

    Use labelled images that the detector was not trained on. Confidence scores stay as they are
    unless --scores is given.

    cpb calibrate --gt truth.json --dt detections.json -o margins.json
    cpb calibrate --matches matches.json --alpha 0.05 --by size -o margins.json
    """
    from cpb.api.calibrate import calibrate
    from cpb.render.margins import margins_json

    margins = calibrate(gt, dt, output, matches=matches, **settings)
    note_left_out(margins.summary.left_out)
    out.show(margins, margins_json(margins))
    log.warning(
        f"Wrote {output}" if output else "Nothing was saved: give -o margins.json for that."
    )
