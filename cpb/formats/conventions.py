"""The ways in which files write a box as four numbers."""

from dataclasses import dataclass

import numpy as np

from cpb.boxes import Floats
from cpb.settings import BoxFormat

_LAST_PIXEL = np.array([0.0, 0.0, 1.0, 1.0])
_SWAPPED_AXES = [1, 0, 3, 2]


@dataclass(frozen=True)
class Convention:
    order: BoxFormat
    inclusive: bool = False  # BDD100K's x2 and y2 name the last pixel, not the edge after it
    normalised: bool = False

    def to_corners(self, values: Floats, image_sizes: Floats | None = None) -> Floats:
        corners = values.copy()
        self.make_corners(corners, image_sizes)
        return corners

    def make_corners(self, corners: Floats, image_sizes: Floats | None = None) -> None:
        """`to_corners` in place. On a large file, fresh memory costs more than the arithmetic."""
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
