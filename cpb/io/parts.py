"""The calibration and test files that `split` writes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from cpb.data.keys import ImageKey
from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of
from cpb.io.inputs import Input
from cpb.settings.reading import ReadingSettings
from cpb.support.errors import UsageError
from cpb.support.paths import is_stream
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


@dataclass(frozen=True)
class Splittable:
    """One input of `split`."""

    given: Input
    is_truth: bool

    def target(self, folder: Path, stem: str) -> Path:
        """Where a part of it goes."""
        location = self._location
        if is_stream(location.path):
            raise UsageError(
                f"{location.path} is a pipe, and split reads its inputs twice. Save it to a file."
            )
        target = folder / format_of(location).subset_name(location, stem)
        if target.name == stem and target.exists():  # an earlier split's files would stay in it
            raise UsageError(f"{target} exists. Remove it, or choose another folder with -o.")
        return target

    def write_subset(self, target: Path, images: set[ImageKey], settings: ReadingSettings) -> Path:
        settings = settings.for_truth() if self.is_truth else settings
        return format_of(self._location).write_subset(self._location, target, images, settings)

    @cached_property
    def _location(self) -> Location:
        return Location(Path(self.given), self.is_truth)
