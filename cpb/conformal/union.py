"""The union rule: how far detections must grow until together they cover an object.

At t, detection d spans `corners[d] + t * scale[d]` outwards. A point needs the smallest t at
which some detection reaches it, and an object needs what its hardest point does. That is at
least what its corners need, and at most what the best single detection needs. The two nearly
always agree, and only the other objects are searched.
"""

from typing import NamedTuple

import numpy as np

from cpb.data.boxes import OUTWARD, SLACK, extents, heights, largest_side, widths
from cpb.matching.sweep import CROWDED, Sweep
from cpb.support.arrays import Floats, Ints, Mask, batches, expand_ranges, rows_by_value, run_starts
from cpb.support.parallel import in_threads

_TOLERANCE_PX = 5e-4
_MOST_BOXES_PER_PIECE = 16  # with more, an object is cut into quarters that need fewer
_MOST_CUTS = 5
_SEARCH_DISTANCES = (0, 2, 8, 32, 128)  # in widths or heights of the object
_CELLS_PER_BATCH = 1 << 20


class _Open(NamedTuple):
    """Rectangles whose t lies in [low, high], with the detections that matter in that range."""

    owner: Ints
    corners: Floats
    low: Floats
    high: Floats
    counts: Ints
    boxes: Ints  # `counts` of them for each rectangle, one after the other


def covered(objects: Floats, object_group: Ints, boxes: Floats, box_group: Ints) -> Mask:
    """Whether each object lies inside the union of the boxes of its group."""
    growth = Growth(boxes, np.ones_like(boxes), box_group)
    return growth.needed(objects, object_group, limit=SLACK) <= SLACK


class Growth:
    def __init__(self, corners: Floats, scale: Floats, group: Ints) -> None:
        self._corners, self._scale = corners, scale
        self._sweep = Sweep(group, corners)
        order = np.argsort(group, kind="stable")
        starts = run_starts(group[order])
        self._groups = group[order[starts]]
        self._is_crowded = np.diff(starts, append=len(group)) > CROWDED

        def largest_in_group(values: Floats) -> Floats:
            return np.maximum.reduceat(values[order], starts)

        # Along x and along y, for each group.
        self._half_length = [largest_in_group(length(corners)) / 2 for length in (widths, heights)]
        self._fastest = [largest_in_group(np.maximum(*scale.T[axis::2])) for axis in (0, 1)]

    def needed(
        self, objects: Floats, group: Ints, limit: float = np.inf, exact: bool = True
    ) -> Floats:
        """The smallest t >= 0 that covers each object; infinite if its group has no detection.

        A value above `limit` only says that the true one is too. Without `exact`, the result
        is what the object's corners need: a lower bound that is much quicker.
        """
        result = np.full(len(objects), np.inf)
        if not len(self._groups):
            return result
        slot = np.searchsorted(self._groups, group).clip(max=len(self._groups) - 1)
        rows = np.flatnonzero(self._groups[slot] == group)
        objects, group, slot = objects.take(rows, axis=0), group[rows], slot[rows]
        high = np.minimum(self._upper_bound(objects, group, slot), 2 * limit)
        values = np.maximum(high, 0)

        todo = np.flatnonzero(high > 0)
        objects, group, slot, high = objects[todo], group[todo], slot[todo], high[todo]
        low = np.zeros(len(objects))

        def reach(rows: slice, axis: int) -> Floats:
            """How far from an object the centre of a detection that touches it can lie."""
            growth = high[rows] * self._fastest[axis][slot[rows]]
            return np.asarray(self._half_length[axis][slot[rows]] + growth + SLACK)

        def narrow(owner: Ints, box: Ints) -> _Open:
            return self._narrowed(objects, low, high, owner, box)

        parts = self._sweep.visit(group, objects, reach, narrow)
        bounds = _Open(*map(np.concatenate, zip(*parts)))
        if exact:
            size = float(np.median(widths(objects[:1000]))) if len(objects) else 1
            tolerance = min(_TOLERANCE_PX, 1e-5 * size) / float(self._scale.max())
            values[todo[bounds.owner]] = self._settled(bounds, limit, tolerance)
        else:
            values[todo[bounds.owner]] = bounds.low
        result[rows] = values
        return result

    def _upper_bound(self, objects: Floats, group: Ints, slot: Ints) -> Floats:
        """What one detection near each object needs; infinite if there is none.

        An object without a bound is compared with its whole group, so in a crowded group the
        search goes further out.
        """
        best = self._best_nearby(objects, group, _SEARCH_DISTANCES[0])
        for distance in _SEARCH_DISTANCES[1:]:
            rows = np.flatnonzero(np.isinf(best) & self._is_crowded[slot])
            if len(rows):
                best[rows] = self._best_nearby(objects[rows], group[rows], distance)
        return best

    def _best_nearby(self, objects: Floats, group: Ints, distance: float) -> Floats:
        best = np.full(len(objects), np.inf)

        def lower(owner: Ints, box: Ints) -> None:
            whole, starts = self._to_cover(objects.take(owner, axis=0), box)[0], run_starts(owner)
            best[owner[starts]] = np.minimum.reduceat(largest_side(whole), starts)

        def reach(rows: slice, axis: int) -> Floats:
            return distance * (objects[rows, axis + 2] - objects[rows, axis])

        self._sweep.visit(group, objects, reach, lower)
        return best

    def _to_cover(self, rectangles: Floats, box: Ints) -> tuple[Floats, Floats]:
        """The t at which each side of a detection passes its rectangle, and its scale."""
        scale = self._scale.take(box, axis=0)
        return (rectangles - self._corners.take(box, axis=0)) * OUTWARD / scale, scale

    def _narrowed(
        self, corners: Floats, low: Floats, high: Floats, owner: Ints, box: Ints
    ) -> _Open:
        """Tighter bounds for the rectangles in `owner`, which lists each one's detections."""
        rectangles = corners.take(owner, axis=0)
        whole, scale = self._to_cover(rectangles, box)
        touch = whole - extents(rectangles) / scale
        starts = run_starts(owner)
        owners, run = (
            owner[starts],
            np.repeat(np.arange(len(starts)), np.diff(starts, append=len(owner))),
        )
        high = np.minimum(high[owners], np.minimum.reduceat(largest_side(whole), starts))
        high = np.maximum(high, low[owners])

        useful = np.flatnonzero(largest_side(touch) < high[run])
        whole, touch, run = whole.take(useful, axis=0), touch.take(useful, axis=0), run[useful]
        starts = run_starts(run)
        left, top = np.maximum(whole[:, :2], touch[:, 2:]).T
        right, bottom = np.maximum(whole[:, 2:], touch[:, :2]).T
        reached = [np.maximum(x, y) for x in (left, right) for y in (top, bottom)]
        hardest = high.copy()
        hardest[run[starts]] = np.max([np.minimum.reduceat(t, starts) for t in reached], axis=0)
        low = np.clip(hardest, low[owners], high)

        is_open = (low < high)[run]
        counts = np.bincount(run[is_open], minlength=len(owners))
        return _Open(owners, corners.take(owners, axis=0), low, high, counts, box[useful[is_open]])

    def _settled(self, bounds: _Open, limit: float, tolerance: float, cuts: int = 0) -> Floats:
        values = bounds.high.copy()
        starts = np.cumsum(bounds.counts) - bounds.counts
        is_open = (bounds.counts > 0) & (bounds.low <= limit)
        crowded = is_open & (bounds.counts > _MOST_BOXES_PER_PIECE) & (cuts < _MOST_CUTS)

        def by_quarters(rows: Ints) -> None:
            x0, y0, x1, y1 = bounds.corners[rows].T
            xs, ys = (x0, (x0 + x1) / 2, x1), (y0, (y0 + y1) / 2, y1)
            pieces = [np.c_[xs[i], ys[j], xs[i + 1], ys[j + 1]] for i in (0, 1) for j in (0, 1)]
            parent = np.tile(rows, 4)
            owner, at = expand_ranges(starts[parent], bounds.counts[parent])
            low, high = bounds.low[parent], bounds.high[parent]
            quarters = self._narrowed(np.concatenate(pieces), low, high, owner, bounds.boxes[at])
            # No quarter needs to be known below what another one is sure to need.
            floor = np.tile(quarters.low.reshape(4, -1).max(axis=0), 4)
            quarters = quarters._replace(low=floor, high=np.maximum(quarters.high, floor))
            values[rows] = self._settled(quarters, limit, tolerance, cuts + 1).reshape(4, -1).max(0)

        rows = np.flatnonzero(crowded)
        for batch in batches(bounds.counts[rows], _CELLS_PER_BATCH // 16) if len(rows) else ():
            by_quarters(rows[batch])

        def by_bisection(rows: Ints) -> None:
            counts = bounds.counts[rows, None]
            at = starts[rows, None] + np.minimum(np.arange(counts.max()), counts - 1)
            corners, scale = self._corners[bounds.boxes[at]], self._scale[bounds.boxes[at]]
            low, high = bounds.low[rows], bounds.high[rows]
            values[rows] = _bisected(bounds.corners[rows], corners, scale, low, high, tolerance)

        rows = np.flatnonzero(is_open & ~crowded & (bounds.low < bounds.high))
        counts = bounds.counts[rows]
        jobs = [
            rows[alike[batch]]
            for alike in rows_by_value(np.ceil(np.log2(counts)).astype(np.int64)).values()
            for batch in batches((counts[alike] + 1) ** 2, _CELLS_PER_BATCH // 4)
        ]
        in_threads(by_bisection, jobs)
        return values


def _bisected(
    rectangles: Floats,
    corners: Floats,
    scale: Floats,
    low: Floats,
    high: Floats,
    tolerance: float,
) -> Floats:
    """The smallest t in [low, high] at which a row of boxes covers its rectangle, erring up."""
    rows, step = np.arange(len(low)), 0
    while len(rows):
        # The answer is usually one of the two bounds, so they are tried first.
        middle = (low[rows] + high[rows]) / 2
        t = (low[rows], high[rows] - tolerance / 2, middle)[min(step, 2)]
        boxes = corners[rows] + t[:, None, None] * scale[rows] * OUTWARD
        holds = _covers(rectangles[rows], boxes)
        high[rows[holds]], low[rows[~holds]] = t[holds], t[~holds]
        rows = rows[high[rows] - low[rows] > np.maximum(tolerance, 1e-14 * high[rows])]
        step += 1
    return high


def _covers(rectangles: Floats, boxes: Floats) -> Mask:
    """A gap would start at the rectangle's own corner or just past the far edge of a box."""
    inside = []
    for axis in (0, 1):
        start, end = rectangles[:, axis, None] + SLACK / 2, rectangles[:, axis + 2, None]
        near, far = boxes[:, :, axis], boxes[:, :, axis + 2]
        probes = far + SLACK / 2
        probes = np.where((probes > start) & (probes < end), probes, start)
        probes = np.concatenate([start, probes], axis=1)[:, :, None]
        inside.append(((near[:, None] <= probes) & (probes < far[:, None])).astype(np.float32))
    holds: Mask = (inside[0] @ inside[1].transpose(0, 2, 1)).min(axis=(1, 2)) > 0
    return holds
