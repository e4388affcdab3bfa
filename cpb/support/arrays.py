"""Group-wise operations on flat arrays, which stand in for loops over images and boxes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cpb.support.parallel import in_blocks

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
Key = TypeVar("Key", bound=Hashable)

_LEAST_ROWS_FOR_BLOCKS = 1 << 17


def number_distinct(values: Iterable[Key]) -> dict[Key, int]:
    """The distinct values, each with its place in the order of first appearance."""
    return {value: number for number, value in enumerate(dict.fromkeys(values))}


def look_up(table: dict[Key, int], values: Sequence[Key]) -> Ints:
    return np.fromiter(map(table.__getitem__, values), np.int64, len(values))


def factorise(values: Sequence[Key]) -> tuple[list[Key], Ints]:
    """The distinct values, and each value's index among them."""
    table = number_distinct(values)
    return list(table), look_up(table, values)


def factorise_numbers(values: Ints) -> tuple[Ints, Ints]:
    """`factorise` for an array. Numbers that lie close together, as ids do, need no sorting."""
    if not len(values):
        return values, np.arange(0)
    low, high = int(values.min()), int(values.max())
    if high - low < len(values):
        cell = values - low if low else values
    else:
        cell = np.unique(values, return_inverse=True)[1]
    rows = np.arange(len(values), dtype=np.min_scalar_type(len(values)))
    first_row = np.full(int(cell.max()) + 1, len(values), rows.dtype)
    np.minimum.at(first_row, cell, rows)
    firsts = np.sort(first_row[first_row < len(values)])
    return values[firsts], np.searchsorted(firsts, first_row)[cell]


def run_starts(values: NDArray[Any]) -> Ints:
    """Where each run of equal values begins."""
    begins = np.ones(len(values), bool)
    begins[1:] = values[1:] != values[:-1]
    return np.flatnonzero(begins)


def stable_order(values: Ints) -> Ints:
    """`np.argsort(values, kind="stable")`, for values under 2**31 such as images or ranks."""
    packed = values.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(values))
    packed.sort()
    packed &= 2**32 - 1
    return packed


def rows_by_value(values: Ints) -> dict[int, Ints]:
    """The rows that have each value, by rising value."""
    order = stable_order(values)
    starts = run_starts(values[order])
    return dict(zip(values[order[starts]].tolist(), np.split(order, starts[1:])))


def expand_ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Every member of the ranges [start, start + count): its range's number, and its value."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def batches(costs: Ints, budget: int) -> list[slice]:
    """Consecutive slices that cost about `budget` each. There is always at least one."""
    edges = run_starts((np.cumsum(costs) - costs) // budget).tolist() or [0]
    return [slice(*span) for span in pairwise([*edges, len(costs)])]


def count_each(values: Ints, length: int) -> Ints:
    """How often each number under `length` occurs. -1 is not counted."""
    has_none = len(values) and values.min() < 0
    return np.bincount(values[values >= 0] if has_none else values, minlength=length)


def mask_of_rows(rows: Ints, length: int) -> Mask:
    mask = np.zeros(length, bool)
    mask[rows] = True
    return mask


def drop_by_reason(**reasons: Mask) -> tuple[Mask, dict[str, Ints]]:
    """The rows that no reason leaves out, and the others under their first reason."""
    kept = np.ones(len(next(iter(reasons.values()))), bool)
    dropped = {}
    for reason, applies in reasons.items():
        dropped[reason] = np.flatnonzero(kept & applies)
        kept &= ~applies
    return kept, dropped


def count_by_reason(dropped: dict[str, Ints]) -> Counter[str]:
    return Counter({reason: len(rows) for reason, rows in dropped.items() if len(rows)})


def rank_in_group(group: Ints, order: Ints) -> Ints:
    """Each row's place within its group, when the rows are taken in `order`."""
    order = order[np.argsort(group[order], kind="stable")]
    starts = run_starts(group[order])
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
    return rank


def map_rows(function: Callable[..., NDArray[Any]], *tables: Any) -> NDArray[Any]:
    """`function(*tables)`, for a function that treats each row alone, a block of rows at a time.

    On a large table, fresh memory for each step of a formula costs more than the arithmetic.
    """
    rows = len(tables[0])
    if rows < _LEAST_ROWS_FOR_BLOCKS:
        return function(*tables)
    first = function(*(table[:1] for table in tables))
    result = np.empty((rows, *first.shape[1:]), first.dtype)

    def fill(block: slice) -> None:
        result[block] = function(*(table[block] for table in tables))

    in_blocks(fill, rows)
    return result


def objects_at(values: Sequence[Any], rows: Ints, length: int) -> Any:
    """An array of Python objects: the `values` in these rows, and None in the others."""
    column = np.full(length, None, object)
    for row, value in zip(rows.tolist(), values):
        column[row] = value
    return column
