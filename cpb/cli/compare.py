from typing import Any

from cpb.cli.options import AsJson, Config, Detections, Format, Truth
from cpb.cli.output import note_left_out, renderer, show


def compare(
    gt: Truth,
    dt: Detections,
    format: Format = "text",
    config: Config = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Try methods and alphas on repeated splits of one labelled set.

    With --methods additive alone, it also prints the paper's Table 1 and Figure 4.

    \b
    cpb compare --gt truth.json --dt detections.json --alphas 0.1,0.05
    """
    from cpb.display.comparison import comparison_blocks
    from cpb.operations.compare import compare

    renderer(format, as_json)
    result = compare(gt, dt, config=config, **options)
    note_left_out(result.left_out)
    show(result, comparison_blocks(result), as_json, format)
