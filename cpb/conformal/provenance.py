"""What a margin file was made from. It holds no folder and no date, so equal inputs match."""

from msgspec import Struct

from cpb.conformal.pictures import PictureSizes


class InputFile(Struct):
    role: str  # "ground truth", "label files", "detections", "matches" or "index"
    name: str | None  # without its folder; None for data in memory or from a pipe
    sha256: str | None


class Provenance(Struct):
    cpb_version: str
    inputs: list[InputFile]
    images: int
    objects: int
    detections: int  # at or above the score threshold
    picture_sizes: PictureSizes | None  # None if no picture's size is known
