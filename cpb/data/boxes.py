"""Boxes as columns, and geometry on arrays of (x_min, y_min, x_max, y_max)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cpb.support.arrays import Floats, Hashes, Ints, Mask

Sides = tuple[float, float, float, float]

SIDES = ("x_min", "y_min", "x_max", "y_max")
OUTWARD = np.array([-1.0, -1.0, 1.0, 1.0])
# Lengths closer than this are equal: x + w and its like are not exact in floating point.
SLACK = 1e-9
_MISSING = np.array([np.nan])


@dataclass(frozen=True, kw_only=True)
class BoxColumns:
    """The optional columns of a table with one row for each box.

    A column that is added here is selected, joined and carried from a reader to `Boxes` with the
    others. Where only some of the joined parts may have it, it must hold floats.
    """

    # What `apply` wrote beside the detector's own box and score. NaN where it wrote nothing.
    shipped: Floats | None = None
    shipped_inner: Floats | None = None
    shipped_score: Floats | None = None
    uncertainty: Floats | None = None
    features: Floats | None = None  # (boxes, the fields of --features, sides); NaN where missing
    class_scores: Any = None  # (boxes, labels) in `Boxes`, and as they were read in `RawBoxes`
    # Detections that cannot count as false, because their class is not fully labelled there.
    unverifiable: Mask | None = None
    # Among ignore regions: 1 for an ignored object, which excuses only a detection that pairs with
    # it. 0 or NaN for a region proper, which excuses any number of detections inside it.
    is_single_object: Floats | None = None
    is_crowd: Floats | None = None  # among ignore regions: 1 if COCO's iscrowd marks it
    # Index into a list of the distinct sets of annotation fields.
    tag: Ints | None = None
    # The degrees by which the file turns the box about its centre; NaN is like 0. `Boxes.corners`
    # is the upright box around the turned one.
    rotation: Floats | None = None
    # 1 if the file gives only a polygon or a mask, whose extent is the box; else 0 or NaN.
    from_outline: Floats | None = None

    def __len__(self) -> int:
        return len(vars(self)["image"])

    def __getitem__(self, rows: Ints | Mask | slice) -> Self:
        columns = self.columns()
        if isinstance(rows, slice):
            return type(self)(**{name: values[rows] for name, values in columns.items()})
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return type(self)(**{name: values.take(rows, axis=0) for name, values in columns.items()})

    def columns(self) -> dict[str, Any]:
        """The columns that this table has, by name."""
        return {name: values for name, values in vars(self).items() if values is not None}

    @property
    def scores(self) -> Floats:
        score: Floats | None = vars(self)["score"]
        assert score is not None, "only detections have scores"
        return score

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One table of all the parts, as `GrowingTable` joins them."""
        table = GrowingTable(capacity=sum(map(len, parts)))
        for part in parts:
            table.append(part)
        return cls(**table.finish())


class GrowingTable:
    """Joins tables as they arrive, so that a large file's boxes are never in memory twice.

    A column that only some of the parts have is NaN in the rest.
    """

    def __init__(self, capacity: int = 0) -> None:
        self._columns: dict[str, Any] = {}
        self._rows, self._capacity = 0, capacity

    @property
    def is_started(self) -> bool:
        return bool(self._columns)

    def append(self, part: BoxColumns) -> None:
        start, end, arrived = self._rows, self._rows + len(part), part.columns()
        if end > self._capacity:
            self._resize(end + end // 16)
        for name, values in arrived.items():
            if name not in self._columns:
                self._columns[name] = np.empty((self._capacity, *values.shape[1:]), values.dtype)
                if start:
                    self._fill(name, slice(start), _MISSING)
        for name in self._columns if end > start else ():
            self._fill(name, slice(start, end), arrived.get(name, _MISSING))
        self._rows = end

    def finish(self) -> dict[str, Any]:
        self._resize(self._rows)
        return self._columns

    def _fill(self, name: str, rows: slice, values: Any) -> None:
        column = self._columns[name]
        column = self._columns[name] = column.astype(np.result_type(column, values), copy=False)
        column[rows] = values

    def _resize(self, capacity: int) -> None:
        # In place, the system moves pages and copies nothing. No view of a column exists yet.
        for column in self._columns.values():
            column.resize((capacity, *column.shape[1:]), refcheck=False)
        self._capacity = capacity


@dataclass(frozen=True)
class Boxes(BoxColumns):
    """True objects, ignore regions or detections, as upright corners in pixels."""

    corners: Floats
    image: Ints
    label: Ints
    score: Floats | None = None


@dataclass(frozen=True)
class RawBoxes(BoxColumns):
    """Boxes as a file writes them. The file's `Convention` turns them into `Boxes`."""

    values: Floats  # four numbers for each box. `shipped` and `shipped_inner` are written likewise
    image: Ints  # index into the file's own image keys
    label: Ints  # index into the file's own class keys
    score: Floats | None = None


def widths(corners: Floats) -> Floats:
    return corners[:, 2] - corners[:, 0]


def heights(corners: Floats) -> Floats:
    return corners[:, 3] - corners[:, 1]


def areas(corners: Floats) -> Floats:
    return widths(corners) * heights(corners)


def extents(corners: Floats) -> Floats:
    """For each side, the box's length across it: width, height, width, height."""
    lengths = np.empty_like(corners)
    lengths[:, 0] = lengths[:, 2] = widths(corners)
    lengths[:, 1] = lengths[:, 3] = heights(corners)
    return lengths


def is_empty(corners: Floats) -> Mask:
    return (corners[:, 2] <= corners[:, 0]) | (corners[:, 3] <= corners[:, 1])


def turned_extents(corners: Floats, degrees: Floats) -> Floats:
    """The upright box around each box that is turned about its centre. An empty box stays empty."""
    angle = np.radians(np.where(is_empty(corners), 0, np.nan_to_num(degrees)))
    cosine, sine = np.abs(np.cos(angle)).round(15), np.abs(np.sin(angle)).round(15)
    width, height = widths(corners), heights(corners)
    growth = np.c_[width * (cosine - 1) + height * sine, height * (cosine - 1) + width * sine]
    extent: Floats = corners + np.tile(growth / 2, 2) * OUTWARD
    return extent


def intersections(a: Floats, b: Floats) -> Floats:
    """The area that each row of `a` shares with the same row of `b`."""
    across = np.minimum(a[:, 2], b[:, 2]) - np.maximum(a[:, 0], b[:, 0])
    down = np.minimum(a[:, 3], b[:, 3]) - np.maximum(a[:, 1], b[:, 1])
    shared: Floats = np.maximum(across, 0) * np.maximum(down, 0)
    return shared


def ious(a: Floats, b: Floats) -> Floats:
    shared = intersections(a, b)
    return shared / (areas(a) + areas(b) - shared)


def residuals(predicted: Floats, true: Floats) -> Floats:
    """How far the truth sticks out of the prediction on each side; negative where it is inside."""
    beyond: Floats = (true - predicted) * OUTWARD
    return beyond


def sides_covered(outer: Floats, true: Floats) -> Mask:
    return residuals(outer, true) <= SLACK


def contains(outer: Floats, true: Floats) -> Mask:
    covered = sides_covered(outer, true)
    return covered[:, 0] & covered[:, 1] & covered[:, 2] & covered[:, 3]


def largest_side(values: Floats) -> Floats:
    """`values.max(axis=1)` for four columns, several times faster."""
    return np.maximum(
        np.maximum(values[:, 0], values[:, 1]), np.maximum(values[:, 2], values[:, 3])
    )


def fit_in(corners: Floats, image_size: tuple[float, float]) -> bool:
    """Whether the boxes can all be on pictures of that size: none has its centre beyond it."""
    return bool(((corners[:, :2] + corners[:, 2:]) / 2 <= image_size).all())


def clip_to_image(corners: Floats, image_sizes: Floats) -> Floats:
    return np.clip(corners, 0, np.concatenate([image_sizes, image_sizes], axis=-1))


def scramble_hashes(values: Hashes) -> Hashes:
    """A hash of each value (the finaliser of SplitMix64)."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return (values ^ (values >> 31)).astype(np.uint64, copy=False)


def box_hashes(corners: Floats, cells_per_pixel: int = 4096) -> Hashes:
    """A hash of each box that is the same in every file format.

    It breaks ties without regard to the order of records. The odd offset keeps decimal
    coordinates off the edges of the grid, where the last bit would decide the cell.
    """
    cells = np.floor(corners * cells_per_pixel + 0.318309886).astype(np.int64).view(np.uint64)
    primes = np.array([2**61 - 1, 1_000_000_007**2, 998_244_353**2, 2_147_483_647], np.uint64)
    return scramble_hashes(cells @ primes)
