"""Finding boxes that a file holds more than once."""

import numpy as np

from cpb.data.boxes import RawBoxes
from cpb.support.arrays import Floats, Mask, map_rows

# Square roots of primes, so that different boxes hardly ever have the same weighted sum.
_WEIGHTS = np.sqrt([2, 3, 5, 7, 11_000_027])


def find_repeats(boxes: RawBoxes) -> Mask:
    """The boxes that equal an earlier one in image, class, coordinates, rotation and score."""
    # Sorting one number a box clears nearly all of them. Only the rest are compared in full.
    ordered = map_rows(_weighted_sums, boxes)
    ordered.sort()
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    is_repeat = np.zeros(len(boxes), bool)
    if not len(shared):
        return is_repeat
    sums = map_rows(_weighted_sums, boxes)
    rows = np.flatnonzero(shared[np.searchsorted(shared[:-1], sums)] == sums)
    some = boxes[rows]
    optional = [np.nan_to_num(c) for c in (some.score, some.rotation) if c is not None]
    table = np.column_stack([some.image, some.label, some.values, *optional])
    order = np.lexsort(table.T)  # stable, so the first of equal boxes stays
    is_repeat[rows[order[1:]]] = (table[order[1:]] == table[order[:-1]]).all(axis=1)
    return is_repeat


def _weighted_sums(boxes: RawBoxes) -> Floats:
    sums: Floats = boxes.image * _WEIGHTS[4]
    for side in range(4):
        sums += boxes.values[:, side] * _WEIGHTS[side]
    return sums
