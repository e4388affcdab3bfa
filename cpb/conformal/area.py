"""How much of each object's area lies under the union of growing detections."""

import numpy as np

from cpb.conformal.union import Growth
from cpb.data.boxes import SLACK, box_hashes, extents, largest_side
from cpb.support.arrays import Floats, Ints, batches, rows_by_value, run_starts

POINTS = 8  # sampled in each object
_LATTICE_STEP = 3  # point i lies in column i and row 3 i, so each row and column has one
_CELLS_PER_BATCH = 1 << 18


def covered_shares(objects: Floats, object_group: Ints, boxes: Floats, box_group: Ints) -> Floats:
    """The share of each object's area that is inside the union of the boxes of its group."""
    growth = Growth(boxes, np.ones_like(boxes), box_group)
    return 1 - AreaCover(growth, objects, object_group, limit=SLACK).uncovered_shares(0)


class AreaCover:
    """Objects, and the detections that reach them as t grows from 0 to `limit`."""

    def __init__(self, growth: Growth, objects: Floats, group: Ints, limit: float = np.inf) -> None:
        self._objects = objects
        contacts = growth.find_contacts(objects, group, limit)
        self.whole_at = contacts.whole_at  # a t that covers all of each object, or infinity
        # For each contact and side: the t at which the detection passes the object's side, and
        # the share of the object's length that it gains for each unit of t.
        self._owner, self._passes_at = contacts.owner, contacts.passes_at
        self._speed = contacts.scale / extents(objects).clip(SLACK).take(self._owner, axis=0)
        self._touches_at = largest_side(self._passes_at - 1 / self._speed)

    def uncovered_shares(self, t: float) -> Floats:
        """The exact share of each object's area that no detection covers at `t`."""
        is_open = self.whole_at > t
        rows = np.flatnonzero(is_open[self._owner] & (self._touches_at < t))
        gaps = (self._passes_at.take(rows, axis=0) - t) * self._speed.take(rows, axis=0)
        boxes = gaps.clip(0, 1)  # as if the object were the unit square
        boxes[:, 2:] = 1 - boxes[:, 2:]
        owner, shares = self._owner[rows], is_open.astype(float)
        starts = run_starts(owner)
        shares[owner[starts]] = (1 - _union_areas(boxes, starts)).clip(0, 1)
        return shares

    def needed_at_points(self) -> Floats:
        """The smallest t >= 0 that covers each of `POINTS` evenly spread points of each object.

        The points are shifted by a hash of the object, so the mean share has no bias and does not
        depend on the order of the records.
        """
        needed = np.tile(self.whole_at, (POINTS, 1))
        starts = run_starts(self._owner)
        hashes = box_hashes(self._objects)[self._owner]
        shift_x, shift_y = hashes / 2**64, hashes / 2**48 % 1
        left, top, right, bottom = np.ascontiguousarray(self._passes_at.T)
        to_left, to_top, to_right, to_bottom = np.ascontiguousarray(1 / self._speed.T)
        for point in range(POINTS if len(starts) else 0):
            x = (point + shift_x) / POINTS
            y = (point * _LATTICE_STEP % POINTS + shift_y) / POINTS
            along_x = np.maximum(left - x * to_left, right - (1 - x) * to_right)
            along_y = np.maximum(top - y * to_top, bottom - (1 - y) * to_bottom)
            first = np.minimum.reduceat(np.maximum(along_x, along_y), starts)
            needed[point, self._owner[starts]] = first.clip(0)
        return needed.T


def _union_areas(boxes: Floats, starts: Ints) -> Floats:
    """The area of the union of each run of boxes. The runs begin at `starts`."""
    counts, areas = np.diff(starts, append=len(boxes)), np.empty(len(starts))
    # Runs of about the same length are measured together, each padded with copies of its last box.
    for alike in rows_by_value(np.ceil(2 * np.log2(counts)).astype(np.int64)).values():
        for batch in batches(2 * counts[alike] ** 2, _CELLS_PER_BATCH):
            runs = alike[batch]
            places = np.minimum(np.arange(counts[runs].max()), counts[runs, None] - 1)
            areas[runs] = _measure_strips(boxes[starts[runs, None] + places])
    return areas


def _measure_strips(boxes: Floats) -> Floats:
    """The area of the union of each row of boxes, which lie in the unit square.

    Between two neighbouring x of their edges, the union has one height. Taken from the top down,
    each box in such a strip adds what it has below those before it.
    """
    from_top = np.take_along_axis(boxes, np.argsort(boxes[:, :, 1])[:, :, None], axis=1)
    edges = np.sort(np.concatenate([boxes[:, :, 0], boxes[:, :, 2]], axis=1)).T
    starts, ends = edges[:-1], edges[1:]
    height, covered_down_to = np.zeros(starts.shape), np.zeros(starts.shape)
    for x0, y0, x1, y1 in from_top.transpose(1, 2, 0):
        bottom = y1 * ((x0 <= starts) & (ends <= x1))
        height += np.maximum(bottom - np.maximum(y0, covered_down_to), 0)
        np.maximum(covered_down_to, bottom, out=covered_down_to)
    areas: Floats = (height * (ends - starts)).sum(axis=0)
    return areas
