"""The adaptive method's shape at the levels that count misses."""

import numpy as np

from cpb.conformal.methods.shape import Shape, for_both_sides, lengths_of
from cpb.data.boxes import Boxes, Sides
from cpb.support.arrays import Floats
from cpb.support.curve import Curve
from cpb.support.tracing import namespace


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
        xp, lengths = namespace(found.corners), lengths_of(found.corners)
        logs = xp.log(lengths)
        size = xp.exp(self.across_power * logs + self.along_power * logs[:, ::-1])
        size = size * self.by_score(found.scores)[:, None]
        bias, weights = np.array([self.bias, self.side_weights], float)
        return for_both_sides(lengths) * bias, for_both_sides(size) * weights
