from typing import Literal

from cpb.io.export.parameters import DetectorClass
from cpb.support.results import Result


class ExportResult(Result):
    output: str
    kind: Literal["onnx", "vectors"]
    guarantee: str
    margins_sha256: str
    classes: list[DetectorClass]
    cases: int  # the made-up detections that the graph was checked on, or that the file holds
    largest_difference: float | None  # in pixels, between the graph's boxes and cpb's own
