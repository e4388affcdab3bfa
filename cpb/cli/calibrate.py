from typing import Any

from cpb.cli import options
from cpb.cli.output import log, note_left_out, show


@options.command
@options.truth(required=False)
@options.detections(required=False)
@options.path("--matches", metavar="FILE", help="From `cpb match -o`, in place of --gt and --dt.")
@options.output("Write the margin file.")
def calibrate(
    gt: str | None,
    dt: str | None,
    matches: str | None,
    output: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find the margins that make boxes contain their objects.

    This is about boxes. Confidence scores stay as they are unless --scores is given.
    Use labelled images that the detector was not trained on.

    \b
    cpb calibrate --gt truth.json --dt detections.json -o margins.json
    cpb calibrate --matches matches.json --alpha 0.05 --by size -o margins.json
    """
    from cpb.display.margins import basis_note, guarantee_notes, margins_blocks, margins_json
    from cpb.operations.calibrate import calibrate

    margins = calibrate(gt, dt, output, matches=matches, **settings)
    note_left_out(margins.summary.left_out)
    blocks = [*margins_blocks(margins), *guarantee_notes(margins)]
    show(margins_json(margins), [*blocks, basis_note(margins)], as_json)
    log.warning(
        f"Wrote {output}" if output else "Nothing was saved: give -o margins.json for that."
    )
