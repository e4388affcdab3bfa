"""A calibrated rule: from detections to conformal boxes."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cpb.boxes import (
    OUTWARD,
    SLACK,
    Boxes,
    Floats,
    Ints,
    Mask,
    Sides,
    clipped,
    heights,
    is_empty,
    widths,
)
from cpb.conformal.adaptive import Learned
from cpb.conformal.shapes import Additive, Multiplicative, Powers
from cpb.parallel import in_blocks
from cpb.text import range_names

AnyShape = Additive | Multiplicative | Learned | Powers


class Quantiles(Struct, omit_defaults=True):
    """The t of each side: x_min, y_min, x_max, y_max."""

    outer: Sides
    inner: Sides | None = None


class Group(Struct):
    name: str
    members: list[int]  # labels or size bands; none for the first group, which is all the data
    t: Quantiles
    n: int
    effective_units: float


class Enlarged(NamedTuple):
    outer: Floats
    inner: Floats | None  # NaN where it would be empty


class Rule(Struct, dict=True):
    shape: AnyShape
    groups: list[Group]
    by: Literal["class", "size"] | None = None
    size_bands: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if len({group.t.inner is None for group in self.groups}) != 1:
            raise ValueError("the groups are missing or do not agree")
        if any(not 0 <= member < 10**7 for group in self.groups for member in group.members):
            raise ValueError("a group has an unknown member")

    def with_quantiles(self, quantiles: list[Quantiles]) -> "Rule":
        return replace(self, groups=[replace(g, t=t) for g, t in zip(self.groups, quantiles)])

    def group_of(self, found: Boxes) -> Ints:
        """Each detection's group; 0, all the data, where it has none."""
        if self.by is None:
            return np.zeros(len(found), np.int64)
        member = members_of(found, self.by, self.size_bands)
        table = self._group_of_member
        return table[np.where((member >= 0) & (member < len(table)), member, -1)]

    def lacks_own_guarantee(self, found: Boxes) -> Mask:
        lacks: Mask = (self.group_of(found) == 0) & (self.by is not None)
        return lacks

    def outer_t(self, found: Boxes) -> Floats:
        return self._per_detection(self._outer, found)

    def enlarge(self, found: Boxes, image_sizes: Floats | None = None) -> Enlarged:
        """The boxes as they are shipped: rounded and, with `image_sizes`, clipped."""

        def block(rows: slice) -> Enlarged:
            return self._enlarged(found[rows], None if image_sizes is None else image_sizes[rows])

        outer, inner = zip(*in_blocks(block, len(found)))
        return Enlarged(np.concatenate(outer), None if inner[0] is None else np.concatenate(inner))

    def _enlarged(self, found: Boxes, image_sizes: Floats | None) -> Enlarged:
        shift, scale = self.shape.shift_and_scale(found)
        steps = _steps_per_unit(found.corners)
        moved = found.corners + (shift + self.outer_t(found) * scale) * OUTWARD
        moved = self.shape.trimmed(moved)
        # Negative margins can make two sides cross. Swapping them moves both outwards.
        x0, y0, x1, y1 = moved.T
        moved.T[:] = np.minimum(x0, x1), np.minimum(y0, y1), np.maximum(x0, x1), np.maximum(y0, y1)
        outer = _rounded(moved, steps, OUTWARD)
        inner = None
        if self._inner is not None:
            t = self._per_detection(self._inner, found)
            inner = _rounded(found.corners + (shift - t * scale) * OUTWARD, steps, -OUTWARD)
        if image_sizes is not None:
            outer = clipped(outer, image_sizes)
            inner = None if inner is None else clipped(inner, image_sizes)
        if inner is not None:
            inner[is_empty(inner)] = np.nan
        return Enlarged(outer, inner)

    def _per_detection(self, table: Floats, found: Boxes) -> Floats:
        return table[:1] if self.by is None else table.take(self.group_of(found), axis=0)

    @cached_property
    def _outer(self) -> Floats:
        return np.array([group.t.outer for group in self.groups])

    @cached_property
    def _inner(self) -> Floats | None:
        return np.array([g.t.inner for g in self.groups]) if self.groups[0].t.inner else None

    @cached_property
    def _group_of_member(self) -> Ints:
        """Its last entry stands for every member that is in no group."""
        members = [member for group in self.groups for member in group.members]
        table = np.zeros(max(members, default=0) + 2, np.int64)
        for number, group in enumerate(self.groups):
            table[group.members] = number
        return table


def members_of(found: Boxes, by: str, size_bands: tuple[float, ...]) -> Ints:
    return found.label if by == "class" else size_band(found.corners, size_bands)


def size_band(corners: Floats, edges: tuple[float, ...]) -> Ints:
    return np.searchsorted(edges, heights(corners) + SLACK, side="right")


def band_names(edges: tuple[float, ...]) -> list[str]:
    return range_names(edges, " px") if edges else ["any height"]


def _steps_per_unit(corners: Floats) -> Floats:
    """Hundredths of a pixel; far finer for boxes so small that they must be normalised."""
    return np.where(np.maximum(widths(corners), heights(corners)) > 2, 1e2, 1e7)[:, None]


def _rounded(corners: Floats, steps: Floats, direction: Floats) -> Floats:
    # Whole numbers survive x + w exactly. Other values get a nudge, so that a side that ties
    # with the truth still reaches it after any reader's arithmetic.
    whole = corners == np.rint(corners)
    nudge = np.where(whole & whole[:, [2, 3, 0, 1]], 0, SLACK)
    rounded: Floats = np.ceil((corners * direction + nudge) * steps) / steps * direction
    return rounded + 0.0
