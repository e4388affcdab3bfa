"""Detections that are not written as the calibration's were."""

import numpy as np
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


NAMES = ["pedestrian", "rider", "car", "truck"]


def counted_from_zero(records):
    return changed(records, category_id=lambda record: record["category_id"] - 1)


def enlarged_classes(margins, found, **options):
    return {record["category_id"] for record in cpb.apply(margins, found, **options).detections}


def test_the_calibrations_offset_is_not_added_to_new_names():
    truth, found = coco()
    cars = cpb.calibrate(truth, counted_from_zero(found), class_offset=1, classes="car")
    assert enlarged_classes(cars, counted_from_zero(found)) == {2}
    assert enlarged_classes(cars, counted_from_zero(found), dt_classes=NAMES) == {2}
    with pytest.raises(cpb.DataError, match="one higher, give --class-offset 0"):
        cpb.apply(cars, found)
    assert enlarged_classes(cars, found, class_offset=0) == {3}
    kept = cars.apply([[0, 0, 9, 9]] * 4, [1] * 4, range(4), dt_classes=NAMES).kept
    assert kept.tolist() == [False, False, True, False]


def test_the_calibrations_names_do_not_silently_beat_a_new_index():
    truth, found = coco()
    cars = cpb.calibrate(truth, counted_from_zero(found), dt_classes=NAMES, classes="car")
    assert enlarged_classes(cars, counted_from_zero(found), dt_index=save("same.json", truth)) == {
        2
    }
    categories = changed(truth["categories"], id=lambda one: one["id"] + 10)
    index = save("index.json", truth | {"categories": categories})
    renumbered = changed(found, category_id=lambda record: record["category_id"] + 10)
    with pytest.raises(cpb.DataError, match="numbers the classes otherwise"):
        cpb.apply(cars, renumbered, dt_index=index)
    assert enlarged_classes(cars, renumbered, dt_index=index, dt_classes="") == {13}
    assert enlarged_classes(cars, counted_from_zero(found), dt_index=index, dt_classes=NAMES) == {2}


def test_pixels_are_not_read_as_the_calibrations_shares():
    truth, found = coco()
    shares = changed(found, bbox=lambda r: (np.array(r["bbox"]) / ([1280, 720] * 2)).tolist())
    margins = cpb.calibrate(truth, shares, normalised=True)
    with pytest.raises(cpb.DataError, match="--no-normalised"):
        cpb.apply(margins, found, image_size="1280x720")
    assert cpb.apply(margins, found, normalised=False).enlarged


def test_calibration_images_are_known_again_after_another_format_rounded_their_boxes(margins):
    truth = read(CALIBRATION[1])
    truth["annotations"] = changed(
        truth["annotations"], bbox=lambda one: [value + 0.0004 for value in one["bbox"]]
    )
    assert cpb.evaluate(truth, CALIBRATION[3], margins).overlap.images > 0.9 * len(truth["images"])
