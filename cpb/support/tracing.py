"""What the array API lacks, for code that runs on NumPy and is also traced into an ONNX graph.

A traced array has no values yet, so nothing may branch on them or assign to some of its rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array")


def namespace(array: Any) -> Any:
    """NumPy, or the library of a traced array."""
    return array.__array_namespace__()


def may_hold(mask: Any) -> bool:
    """False only if the mask is known to be false everywhere, so that work can be skipped."""
    return not isinstance(mask, np.ndarray) or bool(mask.any())


def look_up_rows(table: np.ndarray, rows: Array) -> Array:
    xp = namespace(rows)
    found: Array = xp.take(xp.asarray(table), rows, axis=0)
    return found


def replace_where(mask: Any, values: Array, function: Callable[[Array], Array], x: Any) -> Array:
    """`values`, with `function(x)` where `mask` holds."""
    if not isinstance(mask, np.ndarray):
        replaced: Array = namespace(mask).where(mask, function(x), values)
        return replaced
    if mask.any():
        values = np.array(values)  # type: ignore[assignment]
        values[mask] = function(x[mask])  # type: ignore[index]
    return values


def interpolate(x: Any, knots: Sequence[float], values: Sequence[float]) -> Any:
    """`numpy.interp`."""
    if isinstance(x, np.ndarray):
        return np.interp(x, knots, values)
    xp, at, level = namespace(x), np.array(knots, float), np.array(values, float)
    slopes = np.append(np.diff(level) / np.maximum(np.diff(at), 1e-300), 0)
    x = xp.clip(x, float(at[0]), float(at[-1]))
    piece = count_at_or_below(at[1:], x)
    return look_up_rows(level, piece) + look_up_rows(slopes, piece) * (x - look_up_rows(at, piece))


def count_at_or_below(edges: Any, x: Any) -> Any:
    """For each of `x`: how many of the rising `edges` it has reached."""
    if isinstance(x, np.ndarray):
        return np.searchsorted(edges, x, side="right")
    xp = namespace(x)
    reached = x[:, None] >= xp.asarray(np.append(edges, np.inf))[None, :]
    return xp.sum(xp.astype(reached, xp.int64), axis=1)
