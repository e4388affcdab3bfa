"""What a method is. Side j of a box moves out by `shift_j + t * scale_j`, and a level chooses t."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct
from numpy.typing import NDArray

from cpb.data.boxes import Boxes, residuals
from cpb.settings.guarantee import GuaranteeSettings
from cpb.support.arrays import Floats, Ints, map_rows
from cpb.support.tracing import namespace


class Shape(Struct, tag_field="kind", forbid_unknown_fields=True):
    """How a box's margins are shared among its sides, and how they differ between boxes."""

    t_unit: ClassVar[str] = "units of each box's own scale"

    def shift_and_scale(self, found: Boxes) -> tuple[Floats, Floats]:
        """Two (n, 4) arrays that depend on each detection's own box, score and class alone.

        `cpb export` traces this method, so it is written as `cpb.support.tracing` says.
        """
        raise NotImplementedError

    def nonconformity(self, found: Boxes, true: Floats) -> Floats:
        """For each side, the t at which it just reaches the truth."""

        def of_block(found: Boxes, true: Floats) -> Floats:
            shift, scale = self.shift_and_scale(found)
            return (residuals(found.corners, true) - shift) / scale

        return map_rows(of_block, found, true)


def lengths_of(corners: Floats) -> Floats:
    """Two columns: width and height."""
    return corners[:, 2:] - corners[:, :2]


def for_both_sides(by_axis: NDArray[Any]) -> NDArray[Any]:
    """Two columns, for x and y, as four: x_min, y_min, x_max, y_max."""
    return namespace(by_axis).concat([by_axis, by_axis], axis=1)


class Pairs(NamedTuple):
    """Detections with their true boxes."""

    found: Boxes
    true: Floats
    picture_sizes: Floats  # NaN where unknown
    source: Ints  # the independent picture, scene or video that each pair is from


@dataclass(frozen=True)
class Method:
    shape: Shape  # the one that is used as long as nothing is fitted
    # A method that can fit a shape is cpb's own. It also takes one quantile for the whole box, and
    # stops margins at the picture's border. The others are the paper's, and stay exactly so.
    fit: Callable[[Pairs, GuaranteeSettings], Shape] | None = None
