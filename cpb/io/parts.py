"""The calibration and test files that `split` writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from cpb.data.keys import FullImageKey, ImageKey
from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of, memory_format_of
from cpb.io.inputs import Input, path_of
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
        if (location := self._location) is None:
            return folder / (stem + memory_format_of(self.given).suffix)
        if is_stream(location.path):
            raise UsageError(
                f"{location.path} is a pipe, and split reads its inputs twice. Save it to a file."
            )
        target = folder / format_of(location).subset_name(location, stem)
        if target.name == stem and target.exists():  # an earlier split's files would stay in it
            raise UsageError(f"{target} exists. Remove it, or choose another folder with -o.")
        return target

    def write_subset(
        self, target: Path, images: Mapping[ImageKey, FullImageKey], settings: ReadingSettings
    ) -> Path:
        """`images` has this input's keys of the chosen images, each with the truth's key."""
        settings = settings.for_truth() if self.is_truth else settings
        if (location := self._location) is not None:
            return format_of(location).write_subset(location, target, set(images), settings)
        memory_format_of(self.given).write_subset(
            self.given, target, images, self.is_truth, settings
        )
        return target

    @cached_property
    def _location(self) -> Location | None:
        path = path_of(self.given)
        return None if path is None else Location(path, self.is_truth)
