"""What a format hands over as data: how it writes a box, and what its labels mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cpb.data.boxes import Boxes, RawBoxes, turned_extents
from cpb.settings.reading import BoxFormat
from cpb.support.arrays import Floats
from cpb.support.errors import DataError, UsageError

_LAST_PIXEL = np.array([0.0, 0.0, 1.0, 1.0])
_SWAPPED_AXES = [1, 0, 3, 2]


class TruthRules(NamedTuple):
    """What a data set's labels mean beyond what they say."""

    has_bdd_renames: bool = False
    region_classes: Mapping[str, str] = {}  # classes that are ignore regions of another class
    default_size: tuple[float, float] | None = None
    crowd_masks_are_objects: bool = False
    note: str | None = None  # for the user, after the file's name, if the file left room for doubt
    # The ways in which detectors usually number this truth's classes, if there are several. Each
    # has a description, such as "counting from 1", and the class name of each id.
    class_numberings: Mapping[str, Mapping[str, str]] = {}


@dataclass(frozen=True)
class Convention:
    order: BoxFormat
    inclusive: bool = False  # BDD100K's x2 and y2 name the last pixel, not the edge after it
    normalised: bool = False
    is_fixed: bool = False  # the format has one order, so --box-format does not apply
    default_size: tuple[float, float] | None = None  # of most pictures in this format

    def check_box_format(self, given: BoxFormat | None, file: str) -> None:
        """`given` is what the user asked for now, not what a margin file carries."""
        if self.is_fixed and given not in (None, self.order):
            raise UsageError(
                f"--box-format {given} means nothing here: the format of {file} always has "
                f"{self.order} boxes. Leave it out."
            )

    def to_boxes(
        self, raw: RawBoxes, image_sizes: Floats | None = None, *, overwrite: bool = False
    ) -> Boxes:
        """The boxes as upright corners in pixels. Normalised ones need each one's image size.

        With `overwrite`, `raw` gives up its memory, and its coordinates must not be read again.
        On a large file, fresh memory costs more than the arithmetic.
        """
        has_outlines = raw.from_outline is not None and (raw.from_outline > 0).any()
        if has_outlines and self.order != "xywh":
            raise DataError(
                "Some detections have a polygon or mask and no bbox, which does not go with "
                f"--box-format {self.order}. Give each a bbox, or use --box-format xywh."
            )
        columns = raw.columns()
        columns["corners"] = columns.pop("values")
        for name in columns.keys() & {"corners", "shipped", "shipped_inner"}:
            columns[name] = columns[name] if overwrite else columns[name].copy()
            self._convert_in_place(columns[name], image_sizes)
        if raw.rotation is not None:  # what `apply` shipped is upright already
            columns["corners"] = turned_extents(columns["corners"], raw.rotation)
        return Boxes(**columns)

    def to_corners(self, values: Floats, image_sizes: Floats | None = None) -> Floats:
        corners = values.copy()
        self._convert_in_place(corners, image_sizes)
        return corners

    def _convert_in_place(self, corners: Floats, image_sizes: Floats | None = None) -> None:
        if self.order[0] == "y":
            corners[:] = corners[:, _SWAPPED_AXES]
        for axis in (0, 1):
            low, high = corners[:, axis], corners[:, axis + 2]
            if self.order == "cxcywh":
                low -= high / 2
            if self.order not in ("xyxy", "yxyx"):
                high += low
            if self.inclusive:
                high += 1
        if self.normalised:
            assert image_sizes is not None
            corners *= np.tile(image_sizes, 2)

    def from_corners(self, corners: Floats, image_sizes: Floats | None = None) -> Floats:
        values = corners - _LAST_PIXEL if self.inclusive else corners.copy()
        if self.order not in ("xyxy", "yxyx"):
            values[:, 2:] -= values[:, :2]
        if self.order == "cxcywh":
            values[:, :2] += values[:, 2:] / 2
        if self.normalised:
            assert image_sizes is not None
            values /= np.tile(image_sizes, 2)
        else:
            values = values.round(10) + 0.0  # drops the noise of the subtraction, and minus zero
        return values[:, _SWAPPED_AXES] if self.order[0] == "y" else values
