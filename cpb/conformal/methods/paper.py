"""The two methods of de Grancey et al."""

from typing import ClassVar

from cpb.conformal.methods.shape import Method, Shape, for_both_sides, lengths_of
from cpb.data.boxes import Boxes
from cpb.support.arrays import Floats
from cpb.support.tracing import namespace


class Additive(Shape, tag="additive"):
    t_unit: ClassVar[str] = "pixels"

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        xp = namespace(found.corners)
        return xp.zeros_like(found.corners), xp.ones_like(found.corners)


class Multiplicative(Shape, tag="multiplicative"):
    t_unit: ClassVar[str] = "shares of the box's width or height"

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        scale = for_both_sides(lengths_of(found.corners))
        return namespace(scale).zeros_like(scale), scale


ADDITIVE, MULTIPLICATIVE = Method(Additive()), Method(Multiplicative())
