"""Data in memory gives the results of its files."""

import copy

import numpy as np
import pandas
import pytest
import supervision

import cpb
from tests.helpers import CALIBRATION, coco, saved
from tests.io.layouts import Layouts
from tests.io.test_layouts import figures

TRUTH, FOUND = coco()
NAMES = {entry["id"]: entry["name"] for entry in TRUTH["categories"]}
KINDS = ("json", "arrays", "supervision", "frame")


def arrays(records, truth=TRUTH):
    images = []
    for image in truth["images"]:
        own = [record for record in records if record["image_id"] == image["id"]]
        boxes = np.array([record["bbox"] for record in own]).reshape(-1, 4)
        key, field = ("scores", "score") if "score" in records[0] else ("iscrowd", "iscrowd")
        images.append(
            {
                "boxes": np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]],
                "labels": np.array([record["category_id"] for record in own], int),
                key: np.array([record[field] for record in own]),
                "image_size": (1280, 720),
            }
        )
    return images


def as_supervision(image):
    names = np.array([NAMES[label] for label in image["labels"]], str)
    return supervision.Detections(
        image["boxes"],
        confidence=image["scores"],
        class_id=image["labels"] - 1,
        tracker_id=np.arange(len(names)),
        data={"class_name": names},
    )


def detections(kind):
    if kind == "frame":
        frame = pandas.DataFrame(Layouts(TRUTH, FOUND).rows(FOUND))
        return frame.set_axis(frame.index[::-1])
    if kind == "supervision":
        return [as_supervision(image) for image in arrays(FOUND)]
    return copy.deepcopy(FOUND) if kind == "json" else arrays(FOUND)


@pytest.mark.parametrize("kind", KINDS)
def test_detections_give_the_results_of_their_file(kind, margin_file):
    gt, dt = saved(TRUTH, FOUND)[1::2]
    assert figures(TRUTH, detections(kind), margin_file).expected == figures(gt, dt, margin_file)
    assert cpb.drift(margin_file, detections(kind)).drifted == cpb.drift(margin_file, dt).drifted


def test_a_truth_gives_the_results_of_its_file():
    expected = figures(*saved(TRUTH, FOUND)[1::2])
    frame = pandas.DataFrame(Layouts(TRUTH, FOUND).rows(TRUTH["annotations"]))
    assert figures(frame, detections("frame")).expected == expected
    assert figures(arrays(TRUTH["annotations"]), arrays(FOUND)).expected == expected


def test_other_images_at_the_same_positions_are_not_calibration_data():
    margins = cpb.calibrate(arrays(TRUTH["annotations"]), arrays(FOUND))
    truth, found = coco(seed=6)
    result = cpb.evaluate(arrays(truth["annotations"], truth), arrays(found, truth), margins)
    assert result.overlap.images == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("keep_rest", [False, True])
def test_apply_gives_back_the_same_kind(kind, keep_rest):
    margins = cpb.calibrate(*CALIBRATION[1::2], inner=True, scores="platt")
    options = {"keep_rest": keep_rest, "image_size": "1280x720"}
    gt, dt = saved(TRUTH, FOUND)[1::2]
    cpb.apply(margins, dt, "expected.json", **options)
    given, output = detections(kind), "out.csv" if kind == "frame" else "out.json"
    once = cpb.apply(margins, given, **options).detections
    twice = cpb.apply(margins, once, output, **options).detections
    assert type(twice) is type(given)
    assert repr(given) == repr(detections(kind))
    for result in (once, twice):
        assert figures(gt, result, margins).expected == figures(gt, "expected.json", margins)
    assert cpb.apply(margins, output, f"again_{output}").enlarged > 0


@pytest.mark.parametrize("kind", [*KINDS, "both arrays"])
def test_split_writes_files_that_lose_nothing(kind):
    given = arrays(TRUTH["annotations"]) if kind == "both arrays" else TRUTH, detections(kind)
    result = cpb.split(*given, "parts")
    halves = [cpb.match(part.gt, part.dt) for part in (result.calibration, result.test)]
    for key in ("images", "pairs", "missed", "spurious", "ignored"):
        assert sum(getattr(half, key) for half in halves) == getattr(cpb.match(*given), key)


def test_margins_take_and_give_supervision_detections(margin_file):
    margins, image = (
        cpb.Margins.load(margin_file),
        max(arrays(FOUND), key=lambda i: len(i["boxes"])),
    )
    expected = margins.apply(image["boxes"], image["scores"], image["labels"])
    result = margins.apply(as_supervision(image))
    assert isinstance(result, supervision.Detections)
    assert result.xyxy.tolist() == expected.boxes[expected.kept].tolist()
    assert result.tracker_id.tolist() == np.flatnonzero(expected.kept).tolist()
    assert result.data["xyxy_original"].tolist() == image["boxes"][expected.kept].tolist()
    assert margins.apply(result).xyxy.tolist() == result.xyxy.tolist()
    assert len(margins.apply(supervision.Detections.empty())) == 0


ONE = {"boxes": [[0, 0, 9, 9]], "labels": [1], "scores": [1]}


@pytest.mark.parametrize(
    ("found", "message"),
    [
        ([ONE | {"boxes": [[0, np.nan, 9, 9]]}], "Item 0.*box 0.*not finite"),
        ([ONE | {"scores": [np.inf]}], "no score"),
        ([ONE | {"scores": [1, 1]}], r"`scores` has the shape \(2,\)"),
        ([ONE | {"labels": [1.5]}], "without a class"),
        ([ONE, ONE], "joined by position"),
        (ONE, "a list with a dictionary of arrays"),
        ([{"image_id": 0, "category_id": 1, "score": 1, "bbox": [np.nan] * 4}], "not finite"),
        (np.zeros((1, 4)), "cannot read this ndarray"),
    ],
)
def test_a_fault_is_named(found, message):
    truth = [{"boxes": [[0, 0, 9, 9]], "labels": [1]}]
    assert cpb.match(truth, [ONE]).pairs == 1
    with pytest.raises(cpb.DataError, match=message):
        cpb.match(truth, found)
