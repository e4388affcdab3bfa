"""Methods. Side j of a box moves out by `shift_j + t * scale_j`; a level chooses t."""

import numpy as np
from msgspec import Struct

from cpb.boxes import Boxes, Floats, extents, residuals


class Shape(Struct, tag_field="kind", forbid_unknown_fields=True):
    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        """Two (n, 4) arrays that depend on each detection's own box, score and class alone."""
        raise NotImplementedError

    def scores(self, found: Boxes, true: Floats) -> Floats:
        """For each side, the t at which it just reaches the truth."""
        shift, scale = self.shift_and_scale(found)
        return (residuals(found.corners, true) - shift) / scale

    def trimmed(self, outer: Floats) -> Floats:
        """Enlarged boxes, less any part that `scores` never counts on."""
        return outer


class Additive(Shape, tag="additive"):
    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return np.zeros_like(found.corners), np.ones_like(found.corners)


class Multiplicative(Shape, tag="multiplicative"):
    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return np.zeros_like(found.corners), extents(found.corners)


class Powers(Shape, tag="powers"):
    """The adaptive method at levels image and recall: a power of size times a function of score."""

    size_power: float
    height_weight: float  # vertical margins, relative to horizontal ones
    score_knots: list[float]
    score_weights: list[float]

    def __post_init__(self) -> None:
        weights = [self.height_weight, *self.score_weights]
        if not 0 < len(self.score_knots) == len(self.score_weights) or min(weights) <= 0:
            raise ValueError("the shape's weights do not fit its knots")

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        weight = np.interp(found.scores, self.score_knots, self.score_weights)
        scale = extents(found.corners) ** self.size_power * weight[:, None]
        scale[:, 1::2] *= self.height_weight
        return np.zeros_like(scale), scale


def fixed_shape(method: str) -> Additive | Multiplicative:
    """The method's shape; for `adaptive`, the one that it uses without enough data to fit."""
    return Additive() if method == "additive" else Multiplicative()
