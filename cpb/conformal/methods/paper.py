"""The two methods of de Grancey et al."""

from typing import ClassVar

import numpy as np

from cpb.conformal.methods.shape import Method, Shape
from cpb.data.boxes import Boxes, extents
from cpb.support.arrays import Floats


class Additive(Shape, tag="additive"):
    t_unit: ClassVar[str] = "pixels"

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return np.zeros_like(found.corners), np.ones_like(found.corners)


class Multiplicative(Shape, tag="multiplicative"):
    t_unit: ClassVar[str] = "shares of the box's width or height"

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        return np.zeros_like(found.corners), extents(found.corners)


ADDITIVE, MULTIPLICATIVE = Method(Additive()), Method(Multiplicative())
