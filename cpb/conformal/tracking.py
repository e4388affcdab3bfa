"""Quantile tracking: margins that follow the miss rate of labels which arrive late.

docs/field.md states the method and proves its bound. Distances here are counted in steps.
"""

from typing import Annotated

from msgspec import Meta, Struct

from cpb.conformal.provenance import Provenance
from cpb.conformal.rule import Quantiles
from cpb.data.boxes import Sides
from cpb.settings.field import Count, Share

_Amount = Annotated[float, Meta(ge=0)]

GAIN = 0.5  # about this share of a small gap in coverage closes with each full batch
_MISSES_IN_FULL_BATCH = 5  # a batch that is expected to have fewer weighs less
_LARGEST_MOVE = 2.5  # times alpha; the rest is carried over


class Tracker(Struct, frozen=True):
    """Follows one promised measure: the box, or one side."""

    offset: float = 0.0  # of the margins, from the calibration's
    carried: _Amount = 0.0  # what the limit on a move has held back so far
    most_carried: _Amount = 0.0
    highest_score: _Amount = 0.0  # the offset that would have covered every label so far
    weight: _Amount = 0.0  # of all batches
    misses: _Amount = 0.0  # the sum of the batches' miss rates, each times its weight

    def after_batch(
        self, miss_rate: float, pairs: int, highest_score: float, alpha: float
    ) -> "Tracker":
        weight = min(pairs / full_batch_size(alpha), 1.0)
        error = weight * (miss_rate - alpha)
        at_once = min(error, _LARGEST_MOVE * alpha)
        released = weight * alpha * self.carried
        carried = self.carried - released + (error - at_once)
        if error > 0:  # a label past the border at which margins stop is missed at any offset
            highest_score = max(highest_score, self.offset)
        return Tracker(
            self.offset + at_once + released,
            carried,
            max(self.most_carried, carried),
            max(self.highest_score, highest_score),
            self.weight + weight,
            self.misses + weight * miss_rate,
        )

    @property
    def coverage(self) -> float:
        """The weighted mean over all batches."""
        return 1 - self.misses / self.weight

    @property
    def largest_shortfall(self) -> float:
        """How far under its target `coverage` can be, for any data with scores this high."""
        return (self.highest_score + self.most_carried + 1) / self.weight


class Update(Struct):
    """One labelled batch."""

    number: Count
    data: Provenance
    pairs: int
    coverage: Share  # under the margins before this update; of the weakest side, if each has one
    median_margins: Sides  # after it: in pixels, estimated for the calibration's detections


class Tracking(Struct):
    start: Quantiles  # the calibration's
    trackers: Annotated[dict[str, Tracker], Meta(min_length=1)]  # by promised measure
    pairs: int  # in all batches
    history: Annotated[list[Update], Meta(min_length=1)]  # the latest updates

    def __post_init__(self) -> None:
        if not all(one.misses <= one.weight > 0 for one in self.trackers.values()):
            raise ValueError("the totals of its updates are out of range")

    @property
    def updates(self) -> int:
        return self.history[-1].number

    @property
    def coverage(self) -> float:
        return min(tracker.coverage for tracker in self.trackers.values())

    @property
    def largest_shortfall(self) -> float:
        return max(tracker.largest_shortfall for tracker in self.trackers.values())


def recent_pairs(alpha: float) -> float:
    """How many pairs a calibration needs to be as steady as tracked margins, at the least.

    Each batch's noise fades by `GAIN` with every later one, which leaves this many full batches.
    """
    return full_batch_size(alpha) * (2 - GAIN) / GAIN


def full_batch_size(alpha: float) -> int:
    """From this many pairs on, a batch has its full weight of 1."""
    return round(_MISSES_IN_FULL_BATCH / alpha)
