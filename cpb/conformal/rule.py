"""A calibrated rule: from detections to conformal boxes.

`cpb export` traces this code into an ONNX graph, so it is written as `cpb.support.tracing` says.
docs/formula.md states it for those who port it by hand.
"""

import dataclasses
from functools import cached_property
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from cpb.conformal.label_sets import LabelSets
from cpb.conformal.methods import AnyShape
from cpb.conformal.methods.shape import for_both_sides
from cpb.conformal.pictures import PictureSizes, clip_to_picture, stop_at_border
from cpb.data.boxes import OUTWARD, SLACK, Boxes, Sides, heights, is_empty, widths
from cpb.support.arrays import Floats, Ints, Mask
from cpb.support.parallel import in_blocks
from cpb.support.text import range_names
from cpb.support.tracing import clamp, count_at_or_below, look_up_rows, may_hold, namespace


class Quantiles(Struct, omit_defaults=True):
    """The t of each side: x_min, y_min, x_max, y_max."""

    outer: Sides
    inner: Sides | None = None


class Group(Struct):
    name: str
    members: list[int]  # labels or size bands; none for the first group, which is all the data
    t: Quantiles
    n: Annotated[int, Meta(gt=0)]
    effective_units: Annotated[float, Meta(gt=0)]

    @property
    def is_pool(self) -> bool:
        """Whether it gathers classes or bands that were each too rare for a quantile."""
        return len(self.members) > 1


class Enlarged(NamedTuple):
    outer: Floats
    inner: Floats | None  # NaN where it would be empty
    label_sets: Mask | None = None  # (boxes, classes)

    @staticmethod
    def join(parts: list["Enlarged"]) -> "Enlarged":
        columns = zip(*parts)
        return Enlarged(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]

    def take(self, rows: Ints) -> "Enlarged":
        return Enlarged(*(None if c is None else c.take(rows, axis=0) for c in self))  # type: ignore[arg-type]


class Rule(Struct, dict=True):
    shape: AnyShape
    groups: list[Group]
    by: Literal["class", "size"] | None = None
    size_bands: tuple[float, ...] = ()
    # Margins stop this many pixels past the picture's border; with None they do not stop.
    border_overhang: Annotated[float, Meta(ge=0)] | None = None
    picture_sizes: PictureSizes | None = None
    clip: bool = False
    label_sets: LabelSets | None = None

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
        return look_up_rows(table, clamp(member, -1, len(table) - 1))

    def lacks_own_group(self, found: Boxes) -> Mask:
        """Under --by: the detections whose class or size band has no quantile of its own."""
        lacks = np.array([self.by is not None, *(group.is_pool for group in self.groups[1:])])
        return lacks[self.group_of(found)]

    def outer_t(self, found: Boxes) -> Floats:
        return self._per_detection(self._outer, found)

    def zoom(self, found: Boxes, sizes: Floats) -> Floats:
        """How many times larger each detection's picture is than the calibration's."""
        if self.picture_sizes is None:
            return namespace(found.corners).ones_like(found.corners[:, 0])
        return self.picture_sizes.zoom(found.corners, sizes)

    def enlarge(self, found: Boxes, sizes: Floats | None = None) -> Enlarged:
        """The boxes as they are shipped. `sizes` has each one's picture; NaN where unknown."""
        known = np.full((len(found), 2), np.nan) if sizes is None else sizes
        parts = in_blocks(lambda rows: self.enlarge_block(found[rows], known[rows]), len(found))
        boxes = Enlarged.join(parts)
        if self.label_sets is None:
            return boxes
        return boxes._replace(label_sets=self.label_sets.members(found))

    def enlarge_block(self, found: Boxes, sizes: Floats) -> Enlarged:
        """`enlarge` on one thread. It can be traced."""
        xp = namespace(found.corners)
        outer, inner, _ = self._move_sides(found)
        zoom = self.zoom(found, sizes)[:, None]
        if self.picture_sizes is not None and may_hold(zoom != 1):
            # The picture may be a resized one, or show more or less at the same resolution.
            # Taking the wider margin of the two readings is safe under both.
            resized = self._move_sides(dataclasses.replace(found, corners=found.corners / zoom))
            outer = xp.maximum(outer * OUTWARD, resized.outer * zoom * OUTWARD) * OUTWARD
            if inner is not None and resized.inner is not None:
                inner = xp.minimum(inner * OUTWARD, resized.inner * zoom * OUTWARD) * OUTWARD
        steps = rounding_steps(found.corners)
        outer = _round_towards(outer, steps, OUTWARD)
        if self.border_overhang is not None:
            overhang = self.border_overhang * xp.maximum(zoom, 1.0)
            outer = stop_at_border(outer, found.corners, sizes, overhang)
        if self.clip:
            outer = clip_to_picture(outer, sizes)
        if inner is not None:
            inner = _round_towards(inner, steps, -OUTWARD)
            inner = clip_to_picture(inner, sizes) if self.clip else inner
            inner = xp.where(is_empty(inner)[:, None], np.nan, inner)
        return Enlarged(outer, inner)

    def _move_sides(self, found: Boxes) -> Enlarged:
        shift, scale = self.shape.shift_and_scale(found)
        moved = found.corners + (shift + self.outer_t(found) * scale) * OUTWARD
        # Negative margins can make two sides cross. Swapping them moves both outwards.
        xp, start, end = namespace(moved), moved[:, :2], moved[:, 2:]
        outer = xp.concat([xp.minimum(start, end), xp.maximum(start, end)], axis=1)
        if self._inner is None:
            return Enlarged(outer, None)
        t = self._per_detection(self._inner, found)
        return Enlarged(outer, found.corners + (shift - t * scale) * OUTWARD)

    def _per_detection(self, table: Floats, found: Boxes) -> Floats:
        return table[:1] if self.by is None else look_up_rows(table, self.group_of(found))

    @cached_property
    def _outer(self) -> Floats:
        return np.array([group.t.outer for group in self.groups], float)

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
    return count_at_or_below(edges, heights(corners) + SLACK)


def band_names(edges: tuple[float, ...]) -> list[str]:
    return range_names(edges, " px") if edges else ["any height"]


def rounding_steps(corners: Floats) -> Floats:
    """Steps to a pixel: a hundred, or far more for boxes so small that they must be normalised."""
    xp = namespace(corners)
    is_in_pixels = xp.maximum(widths(corners), heights(corners)) > 2
    return xp.where(is_in_pixels, xp.asarray(1e2), 1e7)[:, None]


def _round_towards(corners: Floats, steps: Floats, direction: Floats) -> Floats:
    # Whole numbers survive x + w exactly. Other values get a nudge, so that a side that ties
    # with the truth still reaches it after any reader's arithmetic.
    xp = namespace(corners)
    whole = corners == xp.round(corners)
    nudge = xp.where(for_both_sides(whole[:, :2] & whole[:, 2:]), xp.asarray(0.0), SLACK)
    rounded: Floats = xp.ceil((corners * direction + nudge) * steps) / steps * direction
    return rounded + 0.0
