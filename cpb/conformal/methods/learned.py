"""The adaptive method's shapes for single boxes: a standard one, and a correction that is learned.

The guarantee rests on t alone, which comes from units that the fit never saw. So these shapes
decide only how large the boxes are, and how evenly they cover.
"""

from functools import cached_property

import numpy as np
from msgspec import Struct

from cpb.conformal.methods.shape import Shape, for_both_sides, lengths_of
from cpb.data.boxes import Boxes, Sides, heights, widths
from cpb.support.arrays import Floats
from cpb.support.curve import Curve
from cpb.support.tracing import clamp, look_up_rows, multiply_matrices, namespace

TERMS = ("1", "log size", "log aspect", "centre x", "centre y", "score rank", "log size squared")
_LEAST_DOUBT = 0.15  # a score of 1 does not mean a perfect box


class Standard(Shape, tag="standard"):
    """How most detectors err: by a little less than in proportion to size, and more when unsure."""

    across_power: float = 0.75  # of the box's length in the direction that the side moves
    along_power: float = 0.17  # of the side's own length
    doubt_power: float = 0.4  # of 1 - score

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return namespace(found.corners).zeros_like(found.corners), self.scale(found)

    def scale(self, found: Boxes) -> Floats:
        xp = namespace(found.corners)
        logs = xp.log(lengths_of(found.corners))
        doubt = xp.log(1 + _LEAST_DOUBT - clamp(found.scores, 0, 1))[:, None]
        scale = xp.exp(
            self.across_power * logs + self.along_power * logs[:, ::-1] + self.doubt_power * doubt
        )
        return for_both_sides(scale)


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
        xp = namespace(found.corners)
        standardised = clamp((clamp(geometry(found.corners), low, high) - mean) / deviation, -4, 4)
        size, rank = standardised[:1, :], self.score_rank(found.scores)[None, :]
        return xp.concat([xp.ones_like(size), standardised, rank, size * size - 1], axis=0).T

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
        xp = namespace(found.corners)
        of_class = look_up_rows(by_class, clamp(found.label, -1, len(by_class) - 1))
        common = of_class + self.by_log_height(xp.log(heights(found.corners)))
        log_scale = multiply_matrices(terms, scale_weights) + common[:, None]
        return multiply_matrices(terms, shift_weights) * base, xp.exp(log_scale) * base

    @cached_property
    def _arrays(self) -> tuple[Floats, ...]:
        by_class = [*self.by_class, 0]  # the last entry is for any class that was never seen
        return tuple(np.array(values, float) for values in (self.shift, self.log_scale, by_class))


def geometry(corners: Floats) -> Floats:
    """Four rows: log size, log aspect, and the centre's x and y."""
    xp, width, height = namespace(corners), widths(corners), heights(corners)
    across, down = xp.log(width), xp.log(height)
    x, y = corners[:, 0] + width / 2, corners[:, 1] + height / 2
    return xp.stack([(across + down) / 2, across - down, x, y])
