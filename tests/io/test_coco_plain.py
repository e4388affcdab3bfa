"""The quick reader of plain COCO records gives what the general one gives."""

import json

import numpy as np
import pytest

from cpb.io.formats.coco import Results
from cpb.io.formats.coco_plain import read_plain_records
from cpb.io.listing import Request
from tests.helpers import changed, coco


def encoded(records):
    return json.dumps(records).encode()


def assert_readers_agree(records, floor):
    quick = read_plain_records(encoded(records), Request(floor))
    general = Results().read(encoded(changed(records, attributes=None)), Request(floor))
    for name in ("image_keys", "class_keys", "total", "scored", "crowd_masks", "without_box"):
        assert repr(getattr(quick, name)) == repr(getattr(general, name))
    assert np.array_equal(quick.rows, general.rows)
    for ours, theirs in ((quick.boxes, general.boxes), (quick.regions, general.regions)):
        assert ours.columns().keys() == theirs.columns().keys()
        for name, column in theirs.columns().items():
            assert np.array_equal(column, getattr(ours, name))


@pytest.mark.parametrize("floor", [-np.inf, 0.5, 2])
@pytest.mark.parametrize("count", [1, 3, 20, 300])
def test_both_readers_agree_on_detections(floor, count):
    records = coco(images=80)[1][::-1][:count]
    records[0] |= {"bbox": [1, 2, 3, 4], "score": 1, "image_id": -(2**40), "area": 12}
    assert_readers_agree(records, floor)


@pytest.mark.parametrize("count", [2, 20, 300])
def test_both_readers_agree_on_annotations(count):
    records = coco(images=80)[0]["annotations"][::-1][:count]
    records[0] |= {"iscrowd": 1, "segmentation": [[0, 0, 5, 0, 5, 5]]}
    del records[1]["iscrowd"]
    assert_readers_agree(records, None)


@pytest.mark.parametrize(
    "change",
    [
        {"image_id": 2**53 + 1},
        {"category_id": 1.5},
        {"image_id": "7"},
        {"bbox": [1e12, 0, 1, 1]},
        {"bbox_original": [0, 0, 1, 1]},
        {"file_name": None},
    ],
)
@pytest.mark.parametrize("count", [1, 20])
def test_other_detections_are_left_to_the_general_reader(change, count):
    records = coco(images=20)[1][:count]
    records[-1] |= change
    assert read_plain_records(encoded(records), Request(0)) is None


@pytest.mark.parametrize(
    "change",
    [{"iscrowd": 2}, {"ignore": 1}, {"score": 1}, {"segmentation": {"counts": "", "size": [1, 1]}}],
)
def test_other_annotations_are_left_to_the_general_reader(change):
    records = coco(images=5)[0]["annotations"]
    records[-1] |= change
    assert read_plain_records(encoded(records), Request()) is None
