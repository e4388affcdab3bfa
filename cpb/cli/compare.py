from typing import Any

from cpb.cli import options
from cpb.cli.output import note_left_out, show


@options.command
@options.truth()
@options.detections()
@options.table_format
def compare(gt: str, dt: str, format: str, as_json: bool, **settings: Any) -> None:
    """Try methods and alphas on repeated splits of one labelled set.

    With --methods additive alone, it also prints the paper's Table 1 and Figure 4.

    \b
    cpb compare --gt truth.json --dt detections.json --alphas 0.1,0.05
    """
    from cpb.display.comparison import comparison_blocks
    from cpb.operations.compare import compare

    result = compare(gt, dt, **settings)
    note_left_out(result.left_out)
    show(result, comparison_blocks(result), as_json, format)
