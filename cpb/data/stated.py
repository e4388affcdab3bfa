"""What a detector states about a box beside its score: numeric fields, and each class's score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from cpb.data.boxes import BoxColumns, Boxes
from cpb.data.classes import ClassTable
from cpb.data.validation import InvalidValue
from cpb.settings.reading import ReadingSettings
from cpb.support.arrays import Floats, Ints, Mask
from cpb.support.errors import DataError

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
    """For each box: a dictionary of its scores by class, a list of them, or None. None if all are.

    `with_class_chances` turns this into numbers, once the detector's numbering is known.
    """
    column = np.full(len(values), None, object)
    for row, value in enumerate(values):
        try:
            if isinstance(value, dict):
                scores: Any = {str(k): float(one) for k, one in value.items() if one is not None}
            else:
                scores = [] if value is None else [float(one) for one in value]
        except (TypeError, ValueError):
            problem = f"{CLASS_SCORES} is neither a list of numbers nor a number for each class"
            raise InvalidValue(problem, row) from None
        if scores and np.isfinite(sum(scores.values() if isinstance(scores, dict) else scores)):
            column[row] = scores
    return column if any(column) else None


def with_class_chances(
    found: Boxes,
    classes: ClassTable,
    settings: ReadingSettings,
    source: str,
    synonyms: bool = False,
) -> Boxes:
    """`class_scores` as they were read become a chance for each label; NaN for a box without."""
    if found.class_scores is None:
        return found
    in_order = classes.labels_in_id_order(settings)

    @cache
    def labels_of(keys: tuple[str, ...]) -> Ints:
        return classes.labels_of([(key, None) for key in keys], settings, synonyms)

    chances = np.full((len(found), len(classes.names)), np.nan)
    for row, stated in enumerate(found.class_scores):
        if isinstance(stated, dict):
            labels, values = labels_of(tuple(stated)), np.array(list(stated.values()))
        elif isinstance(stated, list):
            labels, values = in_order, np.array(stated)
        else:
            continue
        if len(labels) != len(values):
            raise DataError(
                f"{source} has {CLASS_SCORES} with {len(values)} numbers, and {len(labels)} class "
                "ids are known, so cpb cannot tell which is whose. Leave out any background "
                "score, name the detector's classes with --dt-classes, or give the scores by name."
            )
        if values.min() < 0:  # logits
            values = np.exp(values - values.max())
        shares = values / max(values.sum(), 1e-12)
        chances[row] = np.bincount(labels[labels >= 0], shares[labels >= 0], len(classes.names))
    return replace(found, class_scores=chances)


def has_class_scores(found: BoxColumns) -> Mask:
    if found.class_scores is None:
        return np.zeros(len(found), bool)
    has: Mask = ~np.isnan(found.class_scores[:, 0])
    return has


def features_of(found: BoxColumns, count: int) -> Floats:
    """(boxes, features, sides), also where the format has no fields."""
    return np.full((len(found), count, 4), np.nan) if found.features is None else found.features


def count_stated(found: BoxColumns, features: Sequence[str]) -> dict[str, int]:
    """How many of the boxes have each field."""
    present = ~np.isnan(features_of(found, len(features))[:, :, 0])
    counts = dict(zip(features, present.sum(axis=0).tolist()))
    return counts | {CLASS_SCORES: int(has_class_scores(found).sum())}
