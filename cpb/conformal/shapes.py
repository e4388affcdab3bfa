"""Methods. Side j of a box moves out by `shift_j + t * scale_j`; a level chooses t."""

import numpy as np
from msgspec import Struct

from cpb.boxes import OUTWARD, SLACK, Boxes, Floats, Sides, extents, residuals
from cpb.curve import Curve
from cpb.parallel import in_blocks


class Shape(Struct, tag_field="kind", forbid_unknown_fields=True):
    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        """Two (n, 4) arrays that depend on each detection's own box, score and class alone."""
        raise NotImplementedError

    def scores(self, found: Boxes, true: Floats) -> Floats:
        """For each side, the t at which it just reaches the truth."""

        def block(rows: slice) -> Floats:
            shift, scale = self.shift_and_scale(found[rows])
            return (residuals(found.corners[rows], true[rows]) - shift) / scale

        return np.concatenate(in_blocks(block, len(found)))

    def trimmed(self, outer: Floats) -> Floats:
        """Enlarged boxes, less any part that `scores` never counts on."""
        return outer

    def for_union(self, boxes: Floats, objects: Floats) -> tuple[Floats, Floats]:
        """Stand-ins such that, where their union covers, that of the `trimmed` boxes does."""
        return boxes, objects


class Additive(Shape, tag="additive"):
    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return np.zeros_like(found.corners), np.ones_like(found.corners)


class Multiplicative(Shape, tag="multiplicative"):
    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return np.zeros_like(found.corners), extents(found.corners)


class Fitted(Shape, kw_only=True):
    """The shapes of the adaptive method."""

    # Where labels are whole pixels, the part of a margin that stops short of the next is no use.
    whole_pixels: bool = False

    def scores(self, found: Boxes, true: Floats) -> Floats:
        # This undoes `trimmed`, so the guarantee holds also for a label that is not whole.
        return super().scores(found, _whole_outwards(true) if self.whole_pixels else true)

    def trimmed(self, outer: Floats) -> Floats:
        return np.floor(outer * OUTWARD + SLACK) * OUTWARD if self.whole_pixels else outer

    def for_union(self, boxes: Floats, objects: Floats) -> tuple[Floats, Floats]:
        if not self.whole_pixels:
            return boxes, objects
        # A trimmed box has a pixel if the box, less half a pixel, has that pixel's centre.
        return boxes - 0.5 * OUTWARD, _whole_outwards(objects) - 0.4999 * OUTWARD


class Powers(Fitted, tag="powers"):
    """The adaptive method at levels image and recall: powers of size, times a weight by score."""

    bias: Sides  # the shift, as a share of the box's width or height
    across_power: float  # of the box's length in the direction that the side moves
    along_power: float  # of the side's own length: a long side flags more for each pixel
    side_weights: Sides
    by_score: Curve

    def __post_init__(self) -> None:
        if min(*self.side_weights, *self.by_score.y) <= 0:
            raise ValueError("the shape has a weight of zero or less")

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        lengths = extents(found.corners)
        logs = np.log(lengths[:, :2])
        size = np.exp(self.across_power * logs + self.along_power * logs[:, ::-1])
        size *= self.by_score(found.scores)[:, None]
        return lengths * self.bias, np.concatenate([size, size], axis=1) * self.side_weights


def are_whole_pixels(true: Floats) -> bool:
    return bool((np.abs(true - np.rint(true)) < SLACK / 2).all() and true.max() > 2)


def _whole_outwards(true: Floats) -> Floats:
    whole: Floats = np.ceil(true * OUTWARD - SLACK / 2) * OUTWARD
    return whole


def fixed_shape(method: str) -> Additive | Multiplicative:
    """The method's shape; for `adaptive`, the one that it uses without enough data to fit."""
    return Additive() if method == "additive" else Multiplicative()
