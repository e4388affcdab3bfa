"""What the array API lacks, for code that runs on NumPy and is also traced into an ONNX graph.

A traced array has no values yet, so nothing may branch on them or assign to some of its rows. Such
code takes its functions from `namespace`, and is annotated as if it ran on NumPy alone.
"""

from collections.abc import Callable, Sequence, Set
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cpb.support.arrays import Floats, Ints, Mask


class Namespace(Protocol):
    """The functions of the array API standard."""

    def __getattr__(self, name: str) -> Callable[..., NDArray[Any]]: ...


def is_traced(array: object) -> bool:
    return not isinstance(array, np.ndarray | np.generic)


def namespace(array: Any) -> Namespace:
    """NumPy, or the library of a traced array."""
    library: Namespace = np if type(array) is np.ndarray else array.__array_namespace__()
    return library


def may_hold(mask: Mask) -> bool:
    """False only if the mask is known to be false everywhere, so that work can be skipped."""
    return is_traced(mask) or bool(mask.any())


def possible_values(array: Ints, candidates: Set[int]) -> list[int]:
    """The candidates, without those that are known not to be in the array."""
    return sorted(candidates if is_traced(array) else candidates & set(np.unique(array).tolist()))


def look_up_rows(table: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`table[rows]`. Row -1 is the last one."""
    if not is_traced(rows):
        return table.take(rows, axis=0)
    xp = namespace(rows)
    return xp.take(xp.asarray(table), rows, axis=0)


def replace_where(
    mask: Mask, values: Floats, function: Callable[..., Floats], *columns: Floats
) -> Floats:
    """`values`, with `function(*columns)` where `mask` holds. `values` may be changed in place."""
    if is_traced(mask):
        return namespace(mask).where(mask, function(*columns), values)
    rows = np.flatnonzero(mask)
    if len(rows):
        values[rows] = function(*(column[rows] for column in columns))
    return values


def clamp(values: NDArray[Any], low: ArrayLike, high: ArrayLike) -> NDArray[Any]:
    """`numpy.clip`."""
    if not is_traced(values):
        return values.clip(low, high)
    xp = namespace(values)
    low, high = (xp.asarray(limit, dtype=values.dtype) for limit in (low, high))
    return xp.clip(values, low, high)


def multiply_matrices(rows: Floats, weights: Floats) -> Floats:
    """`rows @ weights`. Traced, that would need a branch, which not every runtime has."""
    if not is_traced(rows):
        return rows @ weights
    first, *others = (rows[:, at, None] * row for at, row in enumerate(weights))
    total: Floats = sum(others, first)
    return total


def interpolate(x: Floats, knots: Sequence[float], values: Sequence[float]) -> Floats:
    """`numpy.interp`."""
    if not is_traced(x):
        return np.interp(x, knots, values)
    at, level = np.array(knots, float), np.array(values, float)
    # A piece between two equal knots is never chosen, so its slope does not matter.
    slopes = np.append(np.diff(level) / np.maximum(np.diff(at), 1e-300), 0)
    piece = count_at_or_below(at[1:], x)
    past_knot = clamp(x, at[0], at[-1]) - look_up_rows(at, piece)
    found: Floats = look_up_rows(slopes, piece) * past_knot + look_up_rows(level, piece)
    return found


def count_at_or_below(edges: ArrayLike, x: NDArray[Any]) -> Ints:
    """For each of `x`: how many of the rising `edges` it has reached."""
    xp = namespace(x)
    if not np.size(edges):
        return xp.zeros_like(x, dtype=xp.int64)
    return xp.searchsorted(xp.asarray(np.asarray(edges), dtype=x.dtype), x, side="right")
