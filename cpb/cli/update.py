from typing import Annotated, Any

from cpb.cli.options import Detections, MarginFile, Truth, output_option
from cpb.cli.output import Output, log, note_left_out


def update(
    out: Output,
    margins: MarginFile,
    gt: Truth,
    dt: Detections,
    output: Annotated[str | None, output_option("Write the next margin file.")] = None,
    **settings: Any,
) -> None:
    """Keep margins on target with labels that arrive late.

    The margins grow if they missed too many of these objects, and shrink if they missed too few.
    The new file's promise is about the long run, for any data. The old file stays as it is.

    cpb update --margins margins.json --gt late.json --dt detections.json -o next.json
    """
    from cpb.api.update import update
    from cpb.render.margins import margins_json

    result = update(margins, gt, dt, output, **settings)
    note_left_out(result.batch.left_out)
    out.show(result, margins_json(result) | {"batch": result.batch})
    log.warning(
        f"Wrote {output}" if output else "The margins were not saved: give -o next.json for that."
    )
