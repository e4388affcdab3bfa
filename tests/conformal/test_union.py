"""The union rule and the flagged area, against a raster."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpb.conformal import union
from cpb.conformal.cost import flagged_shares
from cpb.conformal.union import Growth, covered
from cpb.conformal.union_search import UnionSearch
from cpb.data.boxes import OUTWARD

CELLS = 2  # to a pixel: whole boxes at scale 1 meet at halves
spans = st.tuples(st.integers(0, 20), st.integers(1, 12))
box = st.builds(lambda x, y: [x[0], y[0], sum(x), sum(y)], spans, spans)


def raster(boxes):
    grid = np.zeros((32 * CELLS, 32 * CELLS), bool)
    for x0, y0, x1, y1 in (np.array(boxes) * CELLS).clip(0).astype(int).reshape(-1, 4):
        grid[y0:y1, x0:x1] = True
    return grid


def raster_covers(target, boxes):
    return not (raster([target]) & ~raster(boxes)).any()


def needed(objects, boxes, scale=None):
    objects, boxes = (np.array(some, float).reshape(-1, 4) for some in (objects, boxes))
    growth = Growth(
        boxes, np.ones_like(boxes) if scale is None else scale, np.zeros(len(boxes), int)
    )
    return growth.needed(objects, np.zeros(len(objects), int))


@settings(max_examples=300)
@given(st.lists(box, min_size=1, max_size=4), st.lists(box, min_size=1, max_size=12))
def test_the_margin_needed_is_the_rasters(objects, boxes):
    for target, t in zip(objects, needed(objects, boxes)):
        margins = np.arange(0, 33, 1 / CELLS)
        exact = next(m for m in margins if raster_covers(target, np.array(boxes) + m * OUTWARD))
        assert exact - 1e-9 <= t < exact + 0.001


@settings(max_examples=300)
@given(st.lists(st.tuples(box, st.integers(0, 1)), min_size=1, max_size=30), st.integers(1, 5))
def test_covered_is_the_rasters_within_each_group(rows, objects):
    corners, group = np.array([b for b, _ in rows], float), np.array([g for _, g in rows])
    found = covered(corners[:objects], group[:objects], corners[objects:], group[objects:])
    others = [corners[objects:][group[objects:] == own] for own in group[:objects]]
    assert found.tolist() == [*map(raster_covers, corners[:objects], others)]


def covers(target, boxes):
    """Cell by cell, for any coordinates."""
    inside = []
    for axis in (0, 1):
        edges = np.unique(np.r_[boxes[:, axis::2].ravel(), target[axis::2]].clip(*target[axis::2]))
        middles = (edges[1:] + edges[:-1]) / 2
        inside.append(1 * (boxes[:, axis, None] <= middles) * (middles <= boxes[:, axis + 2, None]))
    return (inside[0].T @ inside[1]).all()


@pytest.mark.parametrize("count", [3, 20, 150])
@pytest.mark.parametrize("seed", range(5))
def test_any_scales_and_crowds_of_small_boxes(count, seed):
    random = np.random.default_rng(seed)
    start, corner = random.uniform(0, 200, (count, 2)), random.uniform(0, 100, (8, 2))
    boxes = np.c_[start, start + random.uniform(1, 25, (count, 2))]
    objects, scale = (
        np.c_[corner, corner + random.uniform(5, 120, (8, 2))],
        random.uniform(0.3, 3, (count, 4)),
    )
    for target, t in zip(objects, needed(objects, boxes, scale)):
        assert covers(target, boxes + (t + 1e-8) * scale * OUTWARD)
        assert t == 0 or not covers(target, boxes + (t - 0.001 / 3) * scale * OUTWARD)


def test_two_boxes_cover_what_neither_does():
    assert needed([[0, 0, 10, 10]], [[0, 0, 4, 10], [6, 0, 10, 10]])[0] == pytest.approx(
        1, abs=1e-3
    )
    assert needed([[0, 0, 10, 10]], [[0, 0, 5, 10], [5, 0, 10, 10]])[0] == 0


def test_no_margin_covers_without_a_detection():
    assert needed([[0, 0, 1, 1]], [])[0] == np.inf


@given(st.lists(st.tuples(box, st.integers(0, 2)), max_size=20))
def test_flagged_share_is_the_rasters(rows):
    corners = np.array([b for b, _ in rows], float).reshape(-1, 4) - 2
    image = np.array([at for _, at in rows], int)
    shares = flagged_shares(corners, image, np.full((3, 2), 32.0), np.arange(3))
    assert shares == pytest.approx([raster(corners[image == at]).mean() for at in range(3)])


def test_stacked_lines_are_compared_with_their_neighbours_only(monkeypatch):
    lines = np.array([[0, 25 * at, 400, 25 * at + 20] for at in range(1001)], float)
    found, compared, t_per_side = lines[::2], [], UnionSearch._t_per_side

    def counting(growth, rectangles, box):
        compared.append(len(box))
        return t_per_side(growth, rectangles, box)

    monkeypatch.setattr(UnionSearch, "_t_per_side", counting)
    growth = Growth(found, np.ones_like(found), np.zeros(len(found), np.int64))
    needed = growth.needed(lines, np.zeros(len(lines), np.int64))
    # A missed line is covered once its two neighbours, 30 pixels apart, have grown to meet.
    assert needed == pytest.approx(15 * (np.arange(len(lines)) % 2), abs=1e-3)
    assert sum(compared) < 20 * len(lines)


def test_scattered_boxes_are_compared_with_their_neighbours_only(monkeypatch):
    """Ten times the boxes, over the same share of the picture, is about ten times the work."""
    compared, t_per_side = [], UnionSearch._t_per_side
    monkeypatch.setattr(
        UnionSearch,
        "_t_per_side",
        lambda *given: compared.append(len(given[2])) or t_per_side(*given),
    )

    def comparisons(count):
        compared.clear()
        centres = np.random.default_rng(0).uniform(0, 1000, (count, 2))
        objects = np.tile(centres, 2) + 200 / count**0.5 * OUTWARD
        needed(objects, objects[: count * 9 // 10] + 0.5)
        return sum(compared)

    assert comparisons(5000) < 12 * comparisons(500)


def test_the_order_of_objects_does_not_matter():
    random = np.random.default_rng(0)
    centres, halves = random.uniform(0, 600, (2, 1500, 2)), random.uniform(2, 12, (2, 1500, 2))
    objects, boxes = np.concatenate([centres - halves, centres + halves], axis=2)
    assert needed(objects, boxes).tolist() == needed(objects[::-1], boxes)[::-1].tolist()


def test_cutting_the_groups_into_blocks_changes_nothing(monkeypatch):
    random = np.random.default_rng(0)
    objects, boxes = np.tile(random.uniform(0, 60, (2, 300, 2)), 2) + 9 * OUTWARD
    growth = Growth(boxes, np.ones_like(boxes), 2 * random.integers(1, 20, 300))
    group = random.integers(0, 42, 300)  # the odd ones, and those at both ends, have no detection
    in_one_block = growth.needed(objects, group).tolist()
    monkeypatch.setattr(union, "_DETECTIONS_PER_BLOCK", 7)
    assert growth.needed(objects, group).tolist() == in_one_block
