"""A function that is stored as plain numbers."""

from msgspec import Struct

from cpb.support.arrays import Floats
from cpb.support.tracing import interpolate


class Curve(Struct):
    """Straight lines between knots, and level beyond them."""

    x: list[float]
    y: list[float]

    def __post_init__(self) -> None:
        if not 0 < len(self.x) == len(self.y):
            raise ValueError("a curve's knots differ in length")
        if self.x != sorted(self.x):
            raise ValueError("a curve's knots are out of order")

    def __call__(self, x: Floats) -> Floats:
        return interpolate(x, self.x, self.y)
