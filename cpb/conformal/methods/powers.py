"""The adaptive method's shape at the levels that count misses."""

import numpy as np

from cpb.conformal.methods.shape import Shape
from cpb.data.boxes import Boxes, Sides, extents
from cpb.support.arrays import Floats
from cpb.support.curve import Curve


class Powers(Shape, tag="powers"):
    """Powers of the box's size, times a weight by score."""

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
