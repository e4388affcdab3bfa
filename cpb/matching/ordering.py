"""Sorting by several keys, several times faster than `np.lexsort`.

NumPy's plain sort uses vector instructions and its stable sorts do not, so they are avoided here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpb.support.arrays import Ints

# Gives the values of some rows, so that a tie-breaker is computed only where there is a tie.
SortKey = Callable[[Ints], NDArray[Any]]


def dense_ranks(values: NDArray[Any]) -> Ints:
    """0 for the smallest value, 1 for the next, and so on. Equal values share a rank."""
    order = np.argsort(values)
    in_order = values[order]
    ranks = np.zeros(len(values), np.int64)
    ranks[order[1:]] = np.cumsum(in_order[1:] != in_order[:-1])
    return ranks


def order_by(count: int, *keys: SortKey) -> Ints:
    """The rows from 0 to `count` by the first key, with each further key breaking ties."""
    order = np.arange(count)
    tied = np.arange(count)  # the places in `order` that are not settled yet
    tie = np.zeros(count, np.int64)  # for each of them, a number that the rows of one tie share
    for key in keys:
        rows = order[tied]
        ranks = tie * count + dense_ranks(key(rows))
        by_rank = np.argsort(ranks)
        order[tied], ranks = rows[by_rank], ranks[by_rank]
        repeats = np.diff(ranks, prepend=-1, append=-1) == 0
        still_tied = np.flatnonzero(repeats[:-1] | repeats[1:])
        if not len(still_tied):
            break
        tied, tie = tied[still_tied], np.cumsum(~repeats[still_tied])
    return order
