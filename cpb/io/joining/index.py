"""--dt-index: the COCO file that a detector's image and class ids refer to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from cpb.data.classes import ClassTable
from cpb.data.keys import ImageKey
from cpb.io.formats.format import Location
from cpb.io.formats.registry import format_of
from cpb.io.joining.image_join import ImageJoin
from cpb.io.joining.truth import image_sizes, image_table
from cpb.io.listing import Image
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Index:
    images: list[Image]
    class_ids: dict[str, str]
    counts_classes_from_zero: bool = False  # it is a YOLO project

    @classmethod
    def of(cls, settings: ReadingSettings) -> "Index":
        """The index that the settings name, or an empty one."""
        if not settings.dt_index:
            return cls([], {})
        location = Location(Path(settings.dt_index), is_truth=True)
        format = format_of(location)
        return cls(*format.read_index(location), format.counts_classes_from_zero)

    def name_images(self, keys: list[ImageKey], file: str) -> list[ImageKey]:
        """The keys, with names in place of bare ids. An id that the index lacks names nothing."""
        if not self.images:
            return keys
        rows = self._join.find(keys, file).tolist()
        return [
            key if isinstance(key, tuple) and key[0] else self.images[row].key if row >= 0 else None
            for key, row in zip(keys, rows)
        ]

    def find(self, keys: Sequence[ImageKey], file: str) -> Ints:
        """Each key's place in `images`, or -1."""
        return self._join.find(keys, file)

    def sizes(self, keys: Sequence[ImageKey], file: str) -> Floats:
        """The size of each key's image; NaN where the index has none."""
        if not self.images:
            return np.full((len(keys), 2), np.nan)
        rows = self._join.find(keys, file)
        return np.where(rows[:, None] >= 0, self._sizes[rows], np.nan)

    def classes(self, table: ClassTable) -> ClassTable:
        return replace(table, ids=self.class_ids) if self.class_ids else table

    @cached_property
    def _sizes(self) -> Floats:
        return image_sizes(self.images, ReadingSettings())

    @cached_property
    def _join(self) -> ImageJoin:
        named = any(image.key[0] for image in self.images)
        return ImageJoin(image_table(self.images, self._sizes), named)
