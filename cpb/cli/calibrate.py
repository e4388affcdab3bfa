from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cpb.cli.options import AsJson, Config, MaybeDetections, MaybeTruth, output_option
from cpb.cli.output import log, note_left_out, show


def calibrate(
    gt: MaybeTruth = None,
    dt: MaybeDetections = None,
    matches: Annotated[
        Path | None, Option(metavar="FILE", help="From `cpb match -o`, in place of --gt and --dt.")
    ] = None,
    output: Annotated[Path | None, output_option("Write the margin file.")] = None,
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the margins that make boxes contain their objects.

    This is about boxes. Confidence scores stay as they are unless --scores is given.
    Use labelled images that the detector was not trained on.

    \b
    cpb calibrate --gt truth.json --dt detections.json -o margins.json
    cpb calibrate --matches matches.json --alpha 0.05 --by size -o margins.json
    """
    from cpb.display.margins import basis_note, margins_blocks, margins_json
    from cpb.operations.calibrate import calibrate

    margins = calibrate(gt, dt, output, matches=matches, config=config, **options)
    note_left_out(margins.summary.left_out)
    blocks = [*margins_blocks(margins), f"Guarantee: {margins.guarantee.sentence}"]
    show(margins_json(margins), [*blocks, basis_note(margins)], as_json)
    log.warning(
        f"Wrote {output}" if output else "Nothing was saved: give -o margins.json for that."
    )
