"""What a rule knows of pictures: where labels end, and which sizes it was calibrated on."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from cpb.conformal.methods.shape import for_both_sides
from cpb.conformal.quantile import Sample
from cpb.data.boxes import SLACK, largest_side
from cpb.support.arrays import Floats, Mask, map_rows
from cpb.support.tracing import clamp, namespace

_Length = Annotated[float, Meta(gt=0)]

# How far past the border labels may reach, in pixels: not at all, by rounding, or by a pixel.
_OVERHANGS = (0.0, 0.01, 1.0)
# Labels beyond the border may take one unit and this share of the loss that the quantile allows.
_SHARE_BEYOND = 0.05
_ROUNDING = 0.01  # so that a reader's x + width still reaches the border


class PictureSizes(Struct):
    """The least and the greatest width and height among the calibration's pictures."""

    smallest: tuple[_Length, _Length]
    largest: tuple[_Length, _Length]

    @classmethod
    def of(cls, sizes: Floats) -> "PictureSizes | None":
        known = sizes[~np.isnan(sizes).any(axis=1)]
        if not len(known):
            return None
        return cls(tuple(known.min(axis=0).tolist()), tuple(known.max(axis=0).tolist()))

    def zoom(self, corners: Floats, sizes: Floats) -> Floats:
        """How many times larger than these each box's picture is: 1 for one within their range.

        A picture of unknown size is known to be larger only if the box lies beyond all of these.
        It is then taken to reach as far again beyond the box.
        """
        xp, width, height = namespace(corners), sizes[:, 0], sizes[:, 1]

        def times_larger(x: Floats, y: Floats, than: tuple[float, float]) -> Floats:
            return xp.maximum(x / than[0], y / than[1])

        over = times_larger(width, height, self.largest)
        known = xp.maximum(over, xp.minimum(times_larger(width, height, self.smallest), 1.0))
        far_x, far_y = corners[:, 0] + corners[:, 2], corners[:, 1] + corners[:, 3]
        reach = times_larger(far_x, far_y, self.largest)
        return xp.where(width + height > 0, known, xp.where(reach > 2, reach, 1.0))


class Border(NamedTuple):
    """Whether margins stop at the border of their picture."""

    overhang: float | None  # how far past it they stop; None if they do not
    beyond: Mask | None  # for each side of each calibration pair: whether it counts as uncovered


def choose_border(true: Floats, sizes: Floats, sample: Sample, spare_loss: float) -> Border:
    """Stop at the border if the labels do. `spare_loss` is what the quantile may leave uncovered.

    The choice looks at the same labels as the quantile, and still keeps the theorem. Take a rule
    that also sees the new unit, and stops if the labels beyond the border weigh at most `limit`
    units. It treats all units alike, so it has the guarantee. The new unit adds at most 1 to that
    weight. So stopping only at a weight of `limit - 1`, while counting the labels as uncovered
    up to `limit`, gives boxes that contain that rule's.
    """
    limit = min(1 + _SHARE_BEYOND * spare_loss, spare_loss)
    past = map_rows(_past_border, true, sizes)
    furthest, beyond = largest_side(past), None
    for overhang in _OVERHANGS:
        weight = float(sample.weights[furthest > overhang].sum())
        if beyond is None and weight <= limit:
            beyond = past > overhang
        if weight <= limit - 1:
            return Border(overhang, beyond)
    return Border(None, beyond)


def _past_border(true: Floats, sizes: Floats) -> Floats:
    """How far each side lies outside its picture; infinitely far if the size is unknown."""
    past = np.c_[-true[:, :2], true[:, 2:] - sizes] - SLACK
    return np.where(np.isnan(past), np.inf, past)


def stop_at_border(outer: Floats, corners: Floats, sizes: Floats, overhang: Floats) -> Floats:
    """`outer` without the margin that lies outside the picture. `corners` are the detections.

    Where the size is unknown, or a detection lies outside it, only the left and top are known.
    """
    xp, centres = namespace(corners), (corners[:, :2] + corners[:, 2:]) / 2
    start = xp.where(centres > 0, 0.0 - overhang, -np.inf)
    end = xp.where(centres < sizes, sizes + (overhang + _ROUNDING), np.inf)
    return clamp(outer, for_both_sides(start), for_both_sides(end))


def clip_to_picture(corners: Floats, sizes: Floats) -> Floats:
    """Where the size is unknown, only the left and top are clipped."""
    ends = namespace(sizes).where(sizes > 0, sizes, np.inf)
    return clamp(corners, 0, for_both_sides(ends))
