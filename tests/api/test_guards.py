"""Detections that are not written as the calibration's were."""

import pytest

import cpb
from tests.helpers import CALIBRATION, changed, coco, read, save


@pytest.fixture(scope="module")
def margins():
    return cpb.calibrate(*CALIBRATION[1::2])


def test_corners_are_not_enlarged_as_widths_and_heights(margins):
    def as_corners(record):
        x, y, width, height = record["bbox"]
        return [x, y, x + width, y + height]

    corners = save("corners.json", changed(coco()[1], bbox=as_corners))
    with pytest.raises(cpb.DataError, match="Give --box-format xyxy"):
        cpb.apply(margins, corners, "out.json")
    for stated in ("xyxy", "xywh"):
        assert cpb.apply(margins, corners, "out.json", box_format=stated).enlarged


def test_large_boxes_near_the_origin_are_no_corners(margins):
    large = save("large.json", changed(coco()[1], bbox=[10, 10, 600, 500]))
    assert cpb.apply(margins, large, "out.json").enlarged


@pytest.mark.parametrize("command", ["update", "evaluate"])
def test_percentages_are_refused_with_a_truth_too(margins, command):
    truth, found = coco()
    percentages = changed(found, score=lambda record: 100 * record["score"])
    with pytest.raises(cpb.DataError, match="Convert percentages"):
        getattr(cpb, command)(margins=margins, gt=truth, dt=percentages)


def test_json_is_not_written_under_the_name_of_a_table(margins):
    with pytest.raises(cpb.UsageError, match=r"Name the output \.json"):
        cpb.apply(margins, CALIBRATION[3], "out.csv")


def test_a_refusal_leads_with_a_lower_threshold_that_would_do():
    truth, found = (read(path) for path in CALIBRATION[1::2])
    lowered = changed(found, score=lambda r: r["score"] * (1 if r["image_id"] < 5 else 0.49))
    with pytest.raises(cpb.UnsupportedError, match=r"best first:\n  --score-threshold 0\.\d+:"):
        cpb.calibrate(truth, lowered)
