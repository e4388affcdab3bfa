"""What `apply` did."""

from typing import Any

from cpb.support.results import Result


class ApplyResult(Result):
    output: str
    enlarged: int
    without_own_guarantee: int  # of those: of a class, size or resolution that calibration lacked
    rescaled: int  # of those: on pictures of another resolution
    left_out: dict[str, int]
    kept_as_they_were: dict[str, int]  # the same detections, with --keep-rest
    files: int
    up_to_date: int  # files that an earlier run had done
    failed: dict[str, str]


class AppliedInMemory(ApplyResult):
    detections: Any  # the conformalized detections, of the kind that was given
