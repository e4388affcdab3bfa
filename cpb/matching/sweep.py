"""A spatial index: for many windows at once, the boxes of the same group whose centre is in each.

Boxes are sorted by group and by the x of their centre, so a window's boxes are one run of that
order. A crowded group is first cut into horizontal bands, and a window has a run in each band that
it crosses.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cpb.data.boxes import SLACK
from cpb.support.arrays import Floats, Ints, batches, expand_ranges, run_starts
from cpb.support.parallel import in_threads

Result = TypeVar("Result")
# How far the windows of some rows reach beyond their rectangles, along axis 0 (x) or 1 (y).
Reach = Callable[[slice, int], Floats | float]

CROWDED = 64  # a group with more boxes than this is cut into bands
_BAND_HEIGHT = 5  # in mean heights of the group's boxes
_LEAST_BOXES_PER_BAND = 8
_BAND_BITS, _X_BITS = 10, 20  # a sort key is one integer: group, band, x
_PAIRS_PER_BATCH = 1 << 15  # small enough to stay in the processor's cache
_WINDOWS_PER_BATCH = 1 << 16


class Sweep:
    def __init__(self, group: Ints, corners: Floats) -> None:
        x, y = ((corners[:, axis] + corners[:, axis + 2]) / 2 for axis in (0, 1))
        self._left = float(x.min(initial=0))
        self._width = float(x.max(initial=0)) - self._left or 1.0
        self._bands = _Bands(group, y, corners)
        (band,) = self._bands.locate(group, y)
        keys = (band << _X_BITS) + self._x_cells(x)
        self._order = np.argsort(keys)
        self._sorted_keys = keys[self._order]

    def visit(
        self, group: Ints, rectangles: Floats, reach: Reach, work: Callable[[Ints, Ints], Result]
    ) -> list[Result]:
        """`work(windows, boxes)` on batches of pairs. A window is a rectangle grown by `reach`.

        Every box whose centre is in a window is paired with it, and so are some above and below it.
        A window's pairs are consecutive and in one batch. There is always at least one batch.
        """

        def search(first: int) -> list[Result]:
            rows = slice(first, first + _WINDOWS_PER_BATCH)
            x0, y0, x1, y1 = rectangles[rows].T
            across, down = reach(rows, 0), reach(rows, 1)
            top, bottom = self._bands.locate(group[rows], y0 - down, y1 + down)
            left, right = self._x_cells(x0 - across), self._x_cells(x1 + across)
            # Sorted windows keep the binary search in the cache.
            order = np.argsort((top << _X_BITS) + left)
            band_counts = (bottom - top + 1)[order]
            results = []
            for some in batches(band_counts, 4 * _WINDOWS_PER_BATCH):
                place, band = expand_ranges(top[order[some]], band_counts[some])
                window = order[some][place]
                starts, lengths = self._find_runs(band, left[window], right[window])
                for runs in _batch_whole_windows(window, lengths):
                    run, position = expand_ranges(starts[runs], lengths[runs])
                    results.append(work((first + window[runs])[run], self._order[position]))
            return results

        found = in_threads(search, range(0, len(group) or 1, _WINDOWS_PER_BATCH))
        return [result for results in found for result in results]

    def _find_runs(self, band: Ints, left: Ints, right: Ints) -> tuple[Ints, Ints]:
        """Where the boxes of each band and range of x begin in the order, and how many they are."""
        starts = np.searchsorted(self._sorted_keys, (band << _X_BITS) + left)
        ends = np.searchsorted(self._sorted_keys, (band << _X_BITS) + right, side="right")
        return starts, np.maximum(ends - starts, 0)

    def _x_cells(self, x: Floats) -> Ints:
        share = np.clip((x - self._left) / self._width, 0, 1)
        cells: Ints = (share * (2**_X_BITS - 1)).astype(np.int64)
        return cells


class _Bands:
    """The horizontal bands of each group. A group that is not crowded has one."""

    def __init__(self, group: Ints, y: Floats, corners: Floats) -> None:
        self._groups = groups_larger_than(CROWDED, group)
        rows, slot = self._find_crowded(group)
        y, boxes = y[rows], np.bincount(slot)
        self._top, bottom = np.full(len(boxes), np.inf), np.full(len(boxes), -np.inf)
        np.minimum.at(self._top, slot, y)
        np.maximum.at(bottom, slot, y)
        box_height = np.bincount(slot, corners[rows, 3] - corners[rows, 1]) / boxes
        most_bands = np.minimum(boxes // _LEAST_BOXES_PER_BAND, 2**_BAND_BITS - 1)
        self._height = np.maximum(
            _BAND_HEIGHT * box_height + SLACK, (bottom - self._top) / most_bands
        )
        self._last = np.floor((bottom - self._top) / self._height)

    def locate(self, group: Ints, *ys: Floats) -> list[Ints]:
        """For each array of y, the bands. They are numbered by group, and then from the top."""
        rows, slot = self._find_crowded(group)
        bands = [group << _BAND_BITS for _ in ys]
        for band, y in zip(bands, ys):
            within_group = (y[rows] - self._top[slot]) / self._height[slot]
            band[rows] += within_group.clip(0, self._last[slot]).astype(np.int64)
        return bands

    def _find_crowded(self, group: Ints) -> tuple[Ints, Ints]:
        """The rows whose group is crowded, and that group's place among the crowded ones."""
        rows = np.flatnonzero(np.isin(group, self._groups))
        return rows, np.searchsorted(self._groups, group[rows])


def groups_larger_than(size: int, group: Ints) -> Ints:
    """The groups that have more than `size` rows, in rising order."""
    in_order = np.sort(group)
    large: Ints = in_order[size:][in_order[size:] == in_order[:-size]]
    return large[run_starts(large)]


def _batch_whole_windows(window: Ints, lengths: Ints) -> list[slice]:
    """Slices of the runs that keep those of one window together."""
    starts = run_starts(window)
    bounds = np.append(starts, len(window))
    some_windows = batches(np.add.reduceat(lengths, starts), _PAIRS_PER_BATCH)
    return [slice(bounds[some.start], bounds[some.stop]) for some in some_windows]
