"""Finding, for many intervals at once, the points of the same group that lie in each."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cpb.arrays import batches, expanded
from cpb.boxes import Floats, Ints
from cpb.parallel import in_threads

Result = TypeVar("Result")

_CELL_BITS = 22
_PAIRS_PER_BATCH = 1 << 16  # small enough to stay in the processor's cache
_QUERIES_PER_BATCH = 1 << 17


class Sweep:
    """Points sorted by group and x."""

    def __init__(self, group: Ints, x: Floats) -> None:
        self._low = float(x.min(initial=0))
        self._span = float(x.max(initial=0)) - self._low or 1.0
        keys = self._keys(group, x)
        self._order = np.argsort(keys)
        self._sorted = keys[self._order]

    def visit(
        self, group: Ints, low: Floats, high: Floats, work: Callable[[Ints, Ints], Result]
    ) -> list[Result]:
        """`work(intervals, points)` on batches of the pairs with low <= x <= high.

        A few pairs that lie just outside come too. There is always at least one batch.
        """

        def search(first: int) -> list[Result]:
            rows = slice(first, first + _QUERIES_PER_BATCH)
            lows = self._keys(group[rows], low[rows])
            order = np.argsort(lows)  # sorted queries keep the binary search in the cache
            starts = np.searchsorted(self._sorted, lows[order])
            highs = self._keys(group[rows], high[rows])[order]
            counts = np.maximum(np.searchsorted(self._sorted, highs, side="right") - starts, 0)
            order += first
            results = []
            for batch in batches(counts, _PAIRS_PER_BATCH):
                owner, position = expanded(starts[batch], counts[batch])
                results.append(work(order[batch][owner], self._order[position]))
            return results

        found = in_threads(search, range(0, len(group) or 1, _QUERIES_PER_BATCH))
        return [result for results in found for result in results]

    def _keys(self, group: Ints, x: Floats) -> Ints:
        share = np.clip((x - self._low) / self._span, 0, 1)
        keys: Ints = (group << _CELL_BITS) + (share * (2**_CELL_BITS - 1)).astype(np.int64)
        return keys
