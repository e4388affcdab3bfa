"""The adaptive method at levels coordinate and box: a learnt shift and scale for each side.

The guarantee rests on t alone, which comes from units that the fit never saw. So this model
decides only how large the boxes are, and how evenly they cover.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from cpb.boxes import OUTWARD, Boxes, Floats, Sides, extents
from cpb.conformal.shapes import Fitted
from cpb.curve import Curve

TERMS = ("1", "log size", "log aspect", "centre x", "centre y", "score rank", "log size squared")
# At a wall a side moves this much slower with t, and reaches it at this share of the expected t.
_WALL_SCALE, _WALL_REACH = 0.1, 0.8


class Features(Struct, dict=True):
    """Turns a detection into the `TERMS`, held to the range that the fit saw."""

    low: Sides
    high: Sides
    mean: Sides
    deviation: Sides
    score_rank: Curve

    def terms(self, found: Boxes, lengths: Floats) -> Floats:
        low, high, mean, deviation = self._arrays
        terms = np.ones((len(TERMS), len(found)))
        standard = (geometry(found.corners, lengths).clip(low, high) - mean) / deviation
        terms[1:5] = standard.clip(-4, 4)
        terms[5] = self.score_rank(found.scores)
        terms[6] = terms[1] ** 2 - 1
        return terms.T

    @cached_property
    def _arrays(self) -> Floats:
        return np.array([self.low, self.high, self.mean, self.deviation])[:, :, None]


class Learned(Fitted, tag="learned", dict=True):
    features: Features
    shift: list[Sides]  # a row for each term, in shares of the box's width or height
    log_scale: list[Sides]
    by_class: list[float]  # added to the log scale, for each label
    by_log_height: Curve  # likewise
    expected_t: float = 0.0
    # For each side, the coordinate that labels stop at (the picture's border), if there is one.
    walls: tuple[float | None, float | None, float | None, float | None] = (None,) * 4

    def __post_init__(self) -> None:
        if not len(self.shift) == len(self.log_scale) == len(TERMS):
            raise ValueError("the model has the wrong number of terms")

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        shift_weights, scale_weights, by_class, walls = self._arrays
        lengths = extents(found.corners)
        terms = self.features.terms(found, lengths)
        common = by_class[found.label.clip(-1, len(by_class) - 1)]
        common += self.by_log_height(np.log(lengths[:, 1]))
        shift = terms @ shift_weights * lengths
        scale = np.exp(terms @ scale_weights + common[:, None]) * lengths
        if self.walls == (None,) * 4:
            return shift, scale
        # A side that would cross a wall stops just past it, unless it began far beyond it.
        gap, reach = (walls - found.corners) * OUTWARD, self.expected_t * scale
        stopped = np.abs(gap - shift) < reach
        shift = np.where(stopped, gap - _WALL_REACH * _WALL_SCALE * reach, shift)
        return shift, np.where(stopped, _WALL_SCALE * scale, scale)

    @cached_property
    def _arrays(self) -> tuple[Floats, ...]:
        by_class = [*self.by_class, 0]  # the last entry is for any class that was never seen
        return tuple(np.array(v, float) for v in (self.shift, self.log_scale, by_class, self.walls))


def geometry(corners: Floats, lengths: Floats) -> Floats:
    """Four rows: log size, log aspect, and the centre's x and y."""
    across, down = np.log(lengths[:, 0]), np.log(lengths[:, 1])
    x, y = corners[:, 0] + lengths[:, 0] / 2, corners[:, 1] + lengths[:, 1] / 2
    return np.array([(across + down) / 2, across - down, x, y])
