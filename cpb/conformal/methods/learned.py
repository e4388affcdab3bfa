"""The adaptive method's shapes for single boxes: a standard one, and a correction that is learned.

The guarantee rests on t alone, which comes from units that the fit never saw. So these shapes
decide only how large the boxes are, and how evenly they cover.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from cpb.conformal.methods.shape import Shape
from cpb.data.boxes import Boxes, Sides, extents
from cpb.support.arrays import Floats
from cpb.support.curve import Curve

TERMS = ("1", "log size", "log aspect", "centre x", "centre y", "score rank", "log size squared")
_LEAST_DOUBT = 0.15  # a score of 1 does not mean a perfect box


class Standard(Shape, tag="standard"):
    """How most detectors err: by a little less than in proportion to size, and more when unsure."""

    across_power: float = 0.75  # of the box's length in the direction that the side moves
    along_power: float = 0.17  # of the side's own length
    doubt_power: float = 0.4  # of 1 - score

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return np.zeros_like(found.corners), self.scale(found)

    def scale(self, found: Boxes) -> Floats:
        logs = np.log(found.corners[:, 2:] - found.corners[:, :2])
        doubt = np.log(1 + _LEAST_DOUBT - found.scores.clip(0, 1))[:, None]
        scale = np.exp(
            self.across_power * logs + self.along_power * logs[:, ::-1] + self.doubt_power * doubt
        )
        return np.concatenate([scale, scale], axis=1)


class Features(Struct, dict=True):
    """Turns a detection into the `TERMS`, held to the range that the fit saw."""

    low: Sides
    high: Sides
    mean: Sides
    deviation: Sides
    score_rank: Curve

    def __post_init__(self) -> None:
        if min(self.deviation) <= 0:
            raise ValueError("the model has a deviation of zero or less")

    def terms(self, found: Boxes) -> Floats:
        low, high, mean, deviation = self._arrays
        terms = np.ones((len(TERMS), len(found)))
        terms[1:5] = ((geometry(found.corners).clip(low, high) - mean) / deviation).clip(-4, 4)
        terms[5] = self.score_rank(found.scores)
        terms[6] = terms[1] ** 2 - 1
        return terms.T

    @cached_property
    def _arrays(self) -> Floats:
        return np.array([self.low, self.high, self.mean, self.deviation])[:, :, None]


class Learned(Shape, tag="learned", dict=True):
    base: Standard  # shift and scale are multiples of its scale
    features: Features
    shift: list[Sides]  # a row for each term
    log_scale: list[Sides]
    by_class: list[float]  # added to the log scale, for each label
    by_log_height: Curve  # likewise

    def __post_init__(self) -> None:
        if not len(self.shift) == len(self.log_scale) == len(TERMS):
            raise ValueError("the model has the wrong number of terms")

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        shift_weights, scale_weights, by_class = self._arrays
        base, terms = self.base.scale(found), self.features.terms(found)
        common = by_class[found.label.clip(-1, len(by_class) - 1)]
        common += self.by_log_height(np.log(found.corners[:, 3] - found.corners[:, 1]))
        return terms @ shift_weights * base, np.exp(terms @ scale_weights + common[:, None]) * base

    @cached_property
    def _arrays(self) -> tuple[Floats, ...]:
        by_class = [*self.by_class, 0]  # the last entry is for any class that was never seen
        return tuple(np.array(values, float) for values in (self.shift, self.log_scale, by_class))


def geometry(corners: Floats) -> Floats:
    """Four rows: log size, log aspect, and the centre's x and y."""
    lengths = extents(corners)
    across, down = np.log(lengths[:, 0]), np.log(lengths[:, 1])
    x, y = corners[:, 0] + lengths[:, 0] / 2, corners[:, 1] + lengths[:, 1] / 2
    return np.array([(across + down) / 2, across - down, x, y])
