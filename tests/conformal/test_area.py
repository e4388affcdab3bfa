"""The covered share of an object's area, against a raster."""

import numpy as np
import pytest

from cpb.conformal.area import AreaCover, covered_shares
from cpb.conformal.union import Growth
from cpb.data.boxes import OUTWARD


def whole_boxes(random, count, groups, span):
    start = random.integers(0, span, (count, 2))
    corners = np.c_[start, start + random.integers(1, 25, (count, 2))]
    return corners.astype(float), random.integers(0, groups, count)


def raster_shares(objects, object_group, boxes, box_group):
    grids = np.zeros((object_group.max() + 1, 300, 300), bool)
    for (x0, y0, x1, y1), group in zip(boxes.clip(0).astype(int), box_group):
        grids[group, y0:y1, x0:x1] = True
    rows = zip(objects.astype(int), object_group)
    return np.array([grids[group, y0:y1, x0:x1].mean() for (x0, y0, x1, y1), group in rows])


@pytest.mark.parametrize(("count", "groups", "span"), [(60, 30, 30), (150, 4, 50), (300, 2, 250)])
def test_shares_equal_those_of_a_raster(count, groups, span):
    random = np.random.default_rng(0)
    objects, object_group = whole_boxes(random, 400, groups + 1, span)
    boxes, group = whole_boxes(random, count, groups, span)
    expected = raster_shares(objects, object_group, boxes, group)
    assert covered_shares(objects, object_group, boxes, group) == pytest.approx(expected)

    scale = random.integers(1, 4, boxes.shape).astype(float)
    cover = AreaCover(Growth(boxes, scale, group), objects, object_group)
    for t in (0, 1, 3, 20):
        expected = raster_shares(objects, object_group, boxes + t * scale * OUTWARD, group)
        assert 1 - cover.uncovered_shares(t) == pytest.approx(expected)
        assert (cover.needed_at_points() <= t).mean() == pytest.approx(expected.mean(), abs=0.01)


@pytest.mark.parametrize(
    ("boxes", "share"), [([], 0), ([[50, 50, 60, 60]], 0), ([[0, 0, 9, 9]], 1)]
)
def test_all_or_nothing_is_covered(boxes, share):
    boxes, group = np.array(boxes, float).reshape(-1, 4), np.zeros(len(boxes), int)
    assert covered_shares(np.array([[1.0, 1, 5, 5]]), np.array([0]), boxes, group) == [share]
