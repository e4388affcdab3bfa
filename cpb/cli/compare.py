from typing import Any

from cpb.cli.options import Runs, Truth, named_paths
from cpb.cli.output import Output, note_left_out


def compare(out: Output, gt: Truth, dt: Runs, **settings: Any) -> None:
    """Try methods, alphas or detectors on repeated splits of one labelled set.

    It tries both corrections unless one is given.
    With --methods additive alone, it also prints the paper's Table 1 and Figure 4.

    cpb compare --gt truth.json --dt detections.json --alphas 0.1,0.05
    cpb compare --gt truth.json --dt old=a.json --dt new=b.json
    """
    from cpb.api.compare import compare

    result = compare(gt, named_paths(dt), **settings)
    note_left_out(result.left_out)
    out.show(result)
