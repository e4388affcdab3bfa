from typing import Annotated, Any

from cpb.cli.options import MarginFile, output_option
from cpb.cli.output import Output

_OUTPUT = output_option("NAME.onnx for a graph, or NAME.json for test vectors.")


def export(
    out: Output, margins: MarginFile, output: Annotated[str, _OUTPUT], **settings: Any
) -> None:
    """Write the margins for a runtime without Python.

    An ONNX graph is checked against cpb's own answers before it is written. Test vectors are for a
    port by hand of the formula in docs/formula.md.

    cpb export --margins margins.json -o margins.onnx
    cpb export --margins margins.json -o vectors.json
    """
    from cpb.api.export import export

    out.show(export(margins, output, **settings))
