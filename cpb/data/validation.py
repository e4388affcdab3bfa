"""The one validation of coordinates and scores, for files and arrays alike.

A caller catches `InvalidValue` and adds the place in its own terms: a record, a line or a row.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from cpb.support.arrays import Floats, Mask
from cpb.support.errors import DataError

LARGEST_COORDINATE = 1e9
LARGEST_SHARE = 2  # a box may leave its picture, but a larger number is in pixels


class InvalidValue(ValueError):
    """`row` counts boxes from 0. `side` says which of the four coordinates it is, if it is one."""

    def __init__(self, problem: str, row: int, side: int | None = None) -> None:
        super().__init__(problem, row, side)
        self.problem, self.row, self.side = problem, row, side

    def __str__(self) -> str:
        return self.problem

    def as_error(self, place: str, remedy: str) -> DataError:
        kind = MissingScoreError if isinstance(self, InvalidScore) else DataError
        return kind(f"{place}: {self.problem}. {remedy}")


class InvalidScore(InvalidValue):
    pass


class MissingScoreError(DataError):
    """A detection has no usable score. That may mean that the input is a ground truth."""


def validate_coordinates(values: ArrayLike, largest: float = LARGEST_COORDINATE) -> Floats:
    """Four numbers for each box, of any numeric type, as finite floats. Floats are not copied."""
    boxes = np.asarray(values, np.float64).reshape(-1, 4)
    if len(boxes) and not max(boxes.max(), -boxes.min()) <= largest:
        row, side = divmod(int(np.abs(boxes).argmax()), 4)  # NaN counts as the largest
        if math.isfinite(boxes[row, side]):
            raise InvalidValue(f"a coordinate is beyond {largest:,.0f}", row, side)
        raise InvalidValue("a coordinate is not a number, or is not finite", row, side)
    return boxes


def validate_scores(values: ArrayLike, has_box: Mask | None = None) -> Floats:
    """The scores as floats. Only a record without a box may have None or NaN."""
    scores = np.asarray(values, np.float64)
    is_invalid = ~np.isfinite(scores)
    if has_box is not None:
        is_invalid &= has_box
    if is_invalid.any():
        problem = "the detection has no score, or one that is not a finite number"
        raise InvalidScore(problem, int(is_invalid.argmax()))
    return scores
