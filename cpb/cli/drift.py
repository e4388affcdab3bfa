from typing import Annotated, Any

from cpb.cli.options import Detections, MarginFile, switch
from cpb.cli.output import GATE_FAILED, Output, note_left_out

_CHECK = switch(
    "--check", "Exit 3 on a large change that chance and the calibration's videos do not explain."
)


def drift(
    out: Output,
    margins: MarginFile,
    dt: Detections,
    check: Annotated[bool, _CHECK] = False,
    **settings: Any,
) -> int:
    """Compare new detections with the calibration's, without labels.

    cpb drift --margins margins.json --dt today.json --check
    """
    from cpb.api.drift import drift

    result = drift(margins, dt, **settings)
    note_left_out(result.left_out)
    out.show(result)
    return GATE_FAILED if check and result.drifted else 0
