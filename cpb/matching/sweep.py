"""Finding, for many windows at once, the boxes of the same group whose centre lies in each."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from cpb.support.arrays import Floats, Ints, Mask, batches, expand_ranges
from cpb.support.parallel import in_threads

Result = TypeVar("Result")
# How far the windows of some rows reach beyond their rectangles, along axis 0 (x) or 1 (y).
Reach = Callable[[slice, int], Floats | float]

CROWDED = 128  # a window with more boxes than this in its range of x is also tried along y
_CELL_BITS = 22
_PAIRS_PER_BATCH = 1 << 16  # small enough to stay in the processor's cache
_WINDOWS_PER_BATCH = 1 << 17


class _Runs(NamedTuple):
    """For each window, where its boxes begin in a sorted order, and how many there are."""

    window: Ints
    start: Ints
    length: Ints

    def take(self, rows: Ints | Mask) -> "_Runs":
        return _Runs(self.window[rows], self.start[rows], self.length[rows])


class Sweep:
    """Boxes sorted by their centres along x, and along y too if they are stacked like text."""

    def __init__(self, group: Ints, corners: Floats) -> None:
        self._group, self._corners = group, corners
        self._along_x = _SortedCentres(group, corners, axis=0)

    @cached_property
    def _along_y(self) -> "_SortedCentres":
        return _SortedCentres(self._group, self._corners, axis=1)

    def visit(
        self, group: Ints, rectangles: Floats, reach: Reach, work: Callable[[Ints, Ints], Result]
    ) -> list[Result]:
        """`work(windows, boxes)` on batches of pairs. A window is a rectangle grown by `reach`.

        Every box whose centre is in a window is paired with it, and so are others that are in its
        range on one axis only. Its pairs are consecutive. There is always at least one batch.
        """

        def search(first: int) -> list[Result]:
            rows = slice(first, first + _WINDOWS_PER_BATCH)

            def runs_along(centres: _SortedCentres) -> _Runs:
                return centres.runs(group[rows], rectangles[rows], reach(rows, centres.axis))

            in_x = runs_along(self._along_x)
            choices = [(self._along_x, in_x)]
            if (in_x.length > CROWDED).any():
                in_y = runs_along(self._along_y)
                in_y = in_y.take(np.argsort(in_y.window)[in_x.window])  # in the same order
                use_y = (in_x.length > CROWDED) & (in_y.length < in_x.length)
                choices = [(self._along_x, in_x.take(~use_y)), (self._along_y, in_y.take(use_y))]
            return [
                work(first + windows, boxes)
                for centres, runs in choices
                for windows, boxes in centres.pairs(runs)
            ]

        found = in_threads(search, range(0, len(group) or 1, _WINDOWS_PER_BATCH))
        return [result for results in found for result in results]


class _SortedCentres:
    """The centres of boxes along one axis, sorted by group and position."""

    def __init__(self, group: Ints, corners: Floats, axis: int) -> None:
        self.axis = axis
        centres = (corners[:, axis] + corners[:, axis + 2]) / 2
        self._low = float(centres.min(initial=0))
        self._span = float(centres.max(initial=0)) - self._low or 1.0
        keys = self._keys(group, centres)
        self._order = np.argsort(keys)
        self._sorted = keys[self._order]

    def runs(self, group: Ints, rectangles: Floats, reach: Floats | float) -> _Runs:
        lows = self._keys(group, rectangles[:, self.axis] - reach)
        highs = self._keys(group, rectangles[:, self.axis + 2] + reach)
        order = np.argsort(lows)  # sorted queries keep the binary search in the cache
        starts = np.searchsorted(self._sorted, lows[order])
        ends = np.searchsorted(self._sorted, highs[order], side="right")
        return _Runs(order, starts, np.maximum(ends - starts, 0))

    def pairs(self, runs: _Runs) -> Iterator[tuple[Ints, Ints]]:
        for batch in batches(runs.length, _PAIRS_PER_BATCH):
            owner, position = expand_ranges(runs.start[batch], runs.length[batch])
            yield runs.window[batch][owner], self._order[position]

    def _keys(self, group: Ints, position: Floats) -> Ints:
        share = np.clip((position - self._low) / self._span, 0, 1)
        keys: Ints = (group << _CELL_BITS) + (share * (2**_CELL_BITS - 1)).astype(np.int64)
        return keys
