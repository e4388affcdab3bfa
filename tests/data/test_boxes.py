"""Tables of boxes, joined as they arrive."""

import numpy as np

from cpb.data.boxes import Boxes, GrowingTable
from tests.helpers import boxes


def numbered(start, count, **columns):
    rows = np.arange(start, start + count)
    return Boxes(np.tile(rows[:, None], 4).astype(float), rows, rows % 3, **columns)


def test_a_growing_table_keeps_every_row_in_order():
    table, sizes = GrowingTable(), np.random.default_rng(0).integers(0, 50, 200)
    for start, count in zip(np.cumsum(sizes) - sizes, sizes):
        table.append(numbered(start, count))
    joined, expected = table.finish(), numbered(0, sizes.sum()).columns()
    assert joined.keys() == expected.keys()
    for name, column in expected.items():
        assert joined[name].dtype == column.dtype
        assert np.array_equal(joined[name], column)


def test_a_column_that_only_some_parts_have_is_nan_in_the_others():
    flagged = numbered(2, 1, is_crowd=np.array([True]), class_scores=np.array([{"car": 1}]))
    joined = Boxes.joined([numbered(0, 2), flagged, numbered(3, 1)])
    assert np.array_equal(joined.is_crowd, [np.nan, np.nan, 1, np.nan], equal_nan=True)
    assert joined.class_scores[2] == {"car": 1}


def test_joining_copies_the_parts():
    part = boxes([[0, 0, 1, 1]])
    Boxes.joined([part]).corners[:] = 7
    assert part.corners.tolist() == [[0, 0, 1, 1]]
