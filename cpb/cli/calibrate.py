from typing import Annotated, Any

from cpb.cli.options import (
    OptionalDetections,
    OptionalTruth,
    Photographs,
    output_option,
    path_option,
)
from cpb.cli.output import Output, log, note_left_out, typed_command

_MATCHES = path_option("--matches", help="From `cpb match -o`, in place of --gt and --dt.")
_REPORT = path_option("--report", metavar="FILE", help="Cross-validate, and write the HTML report.")


def calibrate(
    out: Output,
    gt: OptionalTruth = None,
    dt: OptionalDetections = None,
    matches: Annotated[str | None, _MATCHES] = None,
    output: Annotated[str | None, output_option("Write the margin file.")] = None,
    report: Annotated[str | None, _REPORT] = None,
    images: Photographs = None,
    **settings: Any,
) -> None:
    """Find the margins that make boxes contain their objects.

    Use labelled images that the detector was not trained on. Confidence scores stay as they are
    unless --scores is given.

    cpb calibrate --gt truth.json --dt detections.json -o margins.json
    cpb calibrate --gt truth.json --dt dt.json --coverage 95% --report report.html
    cpb calibrate --matches matches.json --alpha 0.05 --by size -o margins.json
    """
    from cpb.api.calibrate import calibrate
    from cpb.render.margins import margins_json

    margins = calibrate(
        gt,
        dt,
        output,
        matches=matches,
        report=report,
        images=images,
        command=typed_command.get(),
        **settings,
    )
    note_left_out(margins.summary.left_out)
    extras = {key: getattr(margins, key) for key in ("better_threshold", "cross_validation")}
    out.show(margins, margins_json(margins) | extras)
    log.warning(
        f"Wrote {output}"
        if output
        else "The margins were not saved: give -o margins.json for that."
    )
    if report:
        log.warning(f"Wrote {report}")
