"""The search for the t at which the union of growing detections covers each object.

That t is at least the one that covers the object's four corners, and at most the one at which a
single detection covers it. These two bounds nearly always agree. Where they do not, t is found by
bisection.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cpb.data.boxes import OUTWARD, SLACK, extents, heights, largest_side, widths
from cpb.matching.sweep import CROWDED, Result, Sweep
from cpb.support.arrays import Floats, Ints, Mask, batches, expand_ranges, rows_by_value, run_starts

_MOST_BOXES_PER_PIECE = 16  # with more, an object is cut into quarters that need fewer
_MOST_CUTS = 5
_SEARCH_DISTANCES = (0, 2, 8, 32, 128)  # in widths or heights of the object
_CELLS_PER_BATCH = 1 << 20


class _Bounds(NamedTuple):
    """Rectangles whose t lies in [low, high], with the detections that matter in that range."""

    rows: Ints  # of the rectangles, among those that were asked about
    corners: Floats
    low: Floats
    high: Floats
    counts: Ints
    boxes: Ints  # `counts` detections for each rectangle, one rectangle after the other


class Contacts(NamedTuple):
    """The pairs of an object and a detection that touch before one detection covers the object."""

    whole_at: Floats  # for each object: that t, at least 0; infinite if its group has no detection
    owner: Ints  # the object of each pair; an object's pairs are consecutive
    passes_at: Floats  # the t at which each side of the detection passes that of the object
    scale: Floats


class UnionSearch:
    """One block of detections, sorted by group. There must be at least one."""

    def __init__(self, corners: Floats, scale: Floats, group: Ints) -> None:
        self._corners, self._scale = corners, scale
        self._outward_sides = corners * OUTWARD  # signed so that larger is further out
        self._sweep = Sweep(group, corners)
        starts = run_starts(group)
        self._groups = group[starts]
        self._is_crowded = np.diff(starts, append=len(group)) > CROWDED

        def largest_in_group(values: Floats) -> Floats:
            return np.maximum.reduceat(values, starts)

        # Along x and along y, for each group.
        self._largest_half_length = [
            largest_in_group(length(corners)) / 2 for length in (widths, heights)
        ]
        self._largest_scale = [largest_in_group(np.maximum(*scale.T[axis::2])) for axis in (0, 1)]

    def find_t(self, objects: Floats, group: Ints, limit: float, tolerance: float | None) -> Floats:
        """See `Growth.needed`. Without a `tolerance`, the result is the lower bound."""
        t, parts = self._visit_open_objects(objects, group, limit, self._bound_from_zero)
        bounds = _Bounds(*map(np.concatenate, zip(*parts)))
        if tolerance is None:
            t[bounds.rows] = bounds.low
        else:
            t[bounds.rows] = self._search_between(bounds, limit, tolerance)
        return t

    def find_contacts(self, objects: Floats, group: Ints, limit: float) -> Contacts:
        """See `Growth.find_contacts`."""

        def keep_contacts(
            corners: Floats, high: Floats, owner: Ints, box: Ints
        ) -> tuple[Ints, Floats, Floats]:
            own = corners.take(owner, axis=0)
            passes_at, scale = self._t_per_side(own * OUTWARD, box)
            starts = run_starts(owner)
            best = np.minimum.reduceat(largest_side(passes_at), starts).clip(0)
            high[owner[starts]] = np.minimum(high[owner[starts]], best)
            rows = np.flatnonzero(largest_side(passes_at - extents(own) / scale) < high[owner])
            return owner[rows], passes_at.take(rows, axis=0), scale.take(rows, axis=0)

        whole_at, parts = self._visit_open_objects(objects, group, limit, keep_contacts)
        return Contacts(whole_at, *map(np.concatenate, zip(*parts)))

    def _visit_open_objects(
        self,
        objects: Floats,
        group: Ints,
        limit: float,
        work: Callable[[Floats, Floats, Ints, Ints], Result],
    ) -> tuple[Floats, list[Result]]:
        """An upper bound on each object's t, and `work(objects, bounds, owner, box)` in batches.

        The batches pair each object whose bound is above 0 with the detections that may touch it
        below that bound.
        """
        high = np.full(len(objects), np.inf)
        place = np.searchsorted(self._groups, group).clip(max=len(self._groups) - 1)
        known = np.flatnonzero(self._groups[place] == group)
        bound = self._upper_bound(objects.take(known, axis=0), group[known], place[known])
        high[known] = bound.clip(0, 2 * limit)
        todo = known[bound > 0]
        open_place, open_high = place[todo], high[todo]

        def reach(rows: slice, axis: int) -> Floats:
            """How far from an object the centre of a detection that touches it can lie."""
            growth = open_high[rows] * self._largest_scale[axis][open_place[rows]]
            return np.asarray(self._largest_half_length[axis][open_place[rows]] + growth + SLACK)

        def visit(window: Ints, box: Ints) -> Result:
            return work(objects, high, todo[window], box)

        return high, self._sweep.visit(group[todo], objects.take(todo, axis=0), reach, visit)

    def _bound_from_zero(self, objects: Floats, high: Floats, owner: Ints, box: Ints) -> _Bounds:
        return self._tighten_bounds(objects, np.broadcast_to(0.0, len(high)), high, owner, box)

    def _upper_bound(self, objects: Floats, group: Ints, place: Ints) -> Floats:
        """What one detection near each object needs; infinite if there is none.

        An object without a bound is compared with its whole group, so in a crowded group the
        search goes further out.
        """
        best = self._best_nearby(objects, group, _SEARCH_DISTANCES[0])
        for distance in _SEARCH_DISTANCES[1:]:
            rows = np.flatnonzero(np.isinf(best) & self._is_crowded[place])
            if len(rows):
                best[rows] = self._best_nearby(objects[rows], group[rows], distance)
        return best

    def _best_nearby(self, objects: Floats, group: Ints, distance: float) -> Floats:
        best, outward_sides = np.full(len(objects), np.inf), objects * OUTWARD

        def keep_best(owner: Ints, box: Ints) -> None:
            whole, _ = self._t_per_side(outward_sides.take(owner, axis=0), box)
            starts = run_starts(owner)
            best[owner[starts]] = np.minimum.reduceat(largest_side(whole), starts)

        def reach(rows: slice, axis: int) -> Floats:
            return distance * (objects[rows, axis + 2] - objects[rows, axis])

        self._sweep.visit(group, objects, reach, keep_best)
        return best

    def _t_per_side(self, outward_sides: Floats, box: Ints) -> tuple[Floats, Floats]:
        """The t at which each side of a detection passes that of a rectangle, and its scale."""
        scale = self._scale.take(box, axis=0)
        t = outward_sides - self._outward_sides.take(box, axis=0)
        t /= scale
        return t, scale

    def _tighten_bounds(
        self, corners: Floats, low: Floats, high: Floats, owner: Ints, box: Ints
    ) -> _Bounds:
        """Bounds on t from pairs of a rectangle (`owner`) and a detection that may touch it.

        The upper bound is what the best single detection needs. The lower bound is what the
        hardest corner needs from the detection that reaches it first.
        """
        starts = run_starts(owner)
        owners = owner[starts]
        run = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(owner)))
        corners = corners.take(owners, axis=0)
        # For each side of a detection, the t at which it passes the rectangle, and enters it.
        whole, scale = self._t_per_side((corners * OUTWARD).take(run, axis=0), box)
        touch = whole - extents(corners).take(run, axis=0) / scale
        high = np.minimum(high[owners], np.minimum.reduceat(largest_side(whole), starts))
        high = np.maximum(high, low[owners])

        useful = np.flatnonzero(largest_side(touch) < high[run])
        whole, touch, run = whole.take(useful, axis=0), touch.take(useful, axis=0), run[useful]
        starts = run_starts(run)
        left, top, right, bottom = (np.maximum(whole[:, at], touch[:, at - 2]) for at in range(4))
        reached = [np.maximum(x, y) for x in (left, right) for y in (top, bottom)]
        hardest = high.copy()
        hardest[run[starts]] = np.max([np.minimum.reduceat(t, starts) for t in reached], axis=0)
        low = np.clip(hardest, low[owners], high)

        is_open = (low < high)[run]
        counts = np.bincount(run[is_open], minlength=len(owners))
        return _Bounds(owners, corners, low, high, counts, box[useful[is_open]])

    def _search_between(
        self, bounds: _Bounds, limit: float, tolerance: float, cuts: int = 0
    ) -> Floats:
        """The t of each rectangle, at most `tolerance` too high."""
        values = bounds.high.copy()
        starts = np.cumsum(bounds.counts) - bounds.counts
        is_open = (bounds.counts > 0) & (bounds.low <= limit)
        crowded = is_open & (bounds.counts > _MOST_BOXES_PER_PIECE) & (cuts < _MOST_CUTS)

        def search_quarters(rows: Ints) -> None:
            x0, y0, x1, y1 = bounds.corners[rows].T
            xs, ys = (x0, (x0 + x1) / 2, x1), (y0, (y0 + y1) / 2, y1)
            pieces = [np.c_[xs[i], ys[j], xs[i + 1], ys[j + 1]] for i in (0, 1) for j in (0, 1)]
            parent = np.tile(rows, 4)
            owner, at = expand_ranges(starts[parent], bounds.counts[parent])
            low, high = bounds.low[parent], bounds.high[parent]
            quarters = self._tighten_bounds(
                np.concatenate(pieces), low, high, owner, bounds.boxes[at]
            )
            # No quarter needs to be known below what another one is sure to need.
            floor = np.tile(quarters.low.reshape(4, -1).max(axis=0), 4)
            quarters = quarters._replace(low=floor, high=np.maximum(quarters.high, floor))
            values[rows] = (
                self._search_between(quarters, limit, tolerance, cuts + 1).reshape(4, -1).max(0)
            )

        rows = np.flatnonzero(crowded)
        for batch in batches(bounds.counts[rows], _CELLS_PER_BATCH // 16) if len(rows) else ():
            search_quarters(rows[batch])

        def bisect_rows(rows: Ints) -> None:
            counts = bounds.counts[rows, None]
            at = starts[rows, None] + np.minimum(np.arange(counts.max()), counts - 1)
            corners, scale = self._corners[bounds.boxes[at]], self._scale[bounds.boxes[at]]
            low, high = bounds.low[rows], bounds.high[rows]
            values[rows] = _bisect(bounds.corners[rows], corners, scale, low, high, tolerance)

        rows = np.flatnonzero(is_open & ~crowded & (bounds.low < bounds.high))
        counts = bounds.counts[rows]
        jobs = [
            rows[alike[batch]]
            for alike in rows_by_value(np.ceil(np.log2(counts)).astype(np.int64)).values()
            for batch in batches((counts[alike] + 1) ** 2, _CELLS_PER_BATCH // 4)
        ]
        for job in jobs:
            bisect_rows(job)
        return values


def _bisect(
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
    """Whether each rectangle lies inside the union of its row of boxes.

    A gap would start at the rectangle's own edge or just past the far edge of a box, along x and
    along y alike. So only the points where those lines cross are probed.
    """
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
