"""What a detector states about a box beside its score: numeric fields, and each class's score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cpb.data.boxes import BoxColumns
from cpb.data.validation import InvalidValue
from cpb.support.arrays import Floats, Mask

CLASS_SCORES = "class_scores"


def feature_column(values: Sequence[Any], name: str) -> Floats:
    """A number for each side of each box; NaN on all four where the field is missing.

    A value is one number, four (for x_min, y_min, x_max, y_max), or None.
    """
    try:
        column = np.array(values, float)
        if column.shape[1:] in ((), (1,), (4,)):
            return sides_of_feature(column)
    except (TypeError, ValueError):
        pass  # the values differ in kind, or one is at fault
    column = np.empty((len(values), 4))
    for row, value in enumerate(values):
        try:
            column[row] = np.array(None if isinstance(value, str) and not value else value, float)
        except (TypeError, ValueError):
            raise InvalidValue(f"{name} is neither one number nor four", row) from None
    return sides_of_feature(column)


def sides_of_feature(column: Floats) -> Floats:
    sides = np.broadcast_to(column[:, None] if column.ndim == 1 else column, (len(column), 4))
    return np.where(np.isfinite(sides).all(axis=1, keepdims=True), sides, np.nan)


def class_scores_column(values: Sequence[Any]) -> Any:
    """For each box: its scores by class id or name, or by position; or None. None if all are."""
    column = np.full(len(values), None, object)
    for row, value in enumerate(values):
        try:
            entries = value.items() if isinstance(value, dict) else enumerate(_or_empty(value))
            scores = {key if type(key) is int else str(key): float(one) for key, one in entries}
        except (TypeError, ValueError):
            problem = f"{CLASS_SCORES} is neither a list of numbers nor a number for each class"
            raise InvalidValue(problem, row) from None
        if scores and np.isfinite(sum(scores.values())):
            column[row] = scores
    return column if any(column) else None


def _or_empty(value: Any) -> Any:
    return () if value is None else value


def has_class_scores(found: BoxColumns) -> Mask:
    if found.class_scores is None:
        return np.zeros(len(found), bool)
    return np.array([isinstance(scores, dict) for scores in found.class_scores], bool)


def features_of(found: BoxColumns, count: int) -> Floats:
    """(boxes, features, sides), also where the format has no fields."""
    return np.full((len(found), count, 4), np.nan) if found.features is None else found.features


def count_stated(found: BoxColumns, features: Sequence[str]) -> dict[str, int]:
    """How many of the boxes have each field."""
    present = ~np.isnan(features_of(found, len(features))[:, :, 0])
    counts = dict(zip(features, present.sum(axis=0).tolist()))
    return counts | {CLASS_SCORES: int(has_class_scores(found).sum())}
