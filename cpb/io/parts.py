"""The calibration and test files that `split` writes."""

from msgspec import Struct

from cpb.support.results import Result


class Part(Struct):
    gt: str
    dt: str
    units: int
    images: int
    objects: int
    detections: int


class SplitResult(Result):
    unit: str
    calibration: Part
    test: Part
    left_out: dict[str, int]
