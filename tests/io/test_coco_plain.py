"""The quick reader of bare COCO results gives what the general one gives."""

import json

import numpy as np
import pytest

from cpb.io.formats.coco import Results
from cpb.io.formats.coco_plain import read_bare_results
from cpb.io.listing import Request
from tests.helpers import changed, coco


def encoded(records):
    return json.dumps(records).encode()


@pytest.mark.parametrize("floor", [-np.inf, 0.5])
@pytest.mark.parametrize("count", [3, 20, 300])
def test_both_readers_agree(floor, count):
    records = coco(images=80)[1][::-1][:count]
    records[0] |= {"bbox": [1, 2, 3, 4], "score": 1, "image_id": -(2**40)}
    quick = read_bare_results(encoded(records), floor)
    general = Results().read(encoded(changed(records, note=1)), Request(floor))
    for name in ("image_keys", "class_keys", "total", "scored"):
        assert repr(getattr(quick, name)) == repr(getattr(general, name))
    assert np.array_equal(quick.rows, general.rows)
    assert quick.boxes.columns().keys() == general.boxes.columns().keys()
    for name, column in general.boxes.columns().items():
        assert np.array_equal(column, getattr(quick.boxes, name))


@pytest.mark.parametrize(
    "change",
    [{"image_id": 2**53 + 1}, {"category_id": 1.5}, {"image_id": "7"}, {"bbox": [1e12, 0, 1, 1]}],
)
def test_anything_else_is_left_to_the_general_reader(change):
    assert read_bare_results(encoded(changed(coco(images=5)[1], **change)), 0) is None
