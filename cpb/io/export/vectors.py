"""The file of test vectors, which docs/formula.md describes."""

from collections.abc import Mapping

import msgspec

from cpb.io.export.interface import Inputs, Outputs
from cpb.io.export.parameters import Parameters

FORMAT, VERSION = "cpb-vectors", 1


def encode_vectors(
    parameters: Parameters, metadata: Mapping[str, str], inputs: Inputs, outputs: Outputs
) -> bytes:
    """Indented JSON, with each case on one line. NaN becomes null."""
    columns = inputs._asdict() | outputs.by_name()
    rows = zip(*(values.tolist() for values in columns.values()))
    cases = b",\n    ".join(msgspec.json.encode(dict(zip(columns, row))) for row in rows)
    about = {"format": FORMAT, "version": VERSION, **metadata, "parameters": parameters}
    opening = msgspec.json.format(msgspec.json.encode(about)).removesuffix(b"\n}")
    return b'%b,\n  "cases": [\n    %b\n  ]\n}\n' % (opening, cases)
