"""A YOLO model counts its classes from 0, and its predictions.json may count from 1."""

import numpy as np
import pytest

import cpb
from cpb.io.joining.truth import read_truth
from cpb.settings.reading import ReadingSettings
from tests.helpers import CALIBRATION, ROOT, changed, read, save, without

PROJECT = ROOT / "sample_data" / "yolo"
DATA_FILE, PREDICTIONS = PROJECT / "data.yaml", PROJECT / "predictions.json"


@pytest.fixture(scope="module")
def margins():
    return cpb.calibrate(DATA_FILE, PREDICTIONS, by="class")


@pytest.fixture
def from_zero():
    return save(
        "from_zero.json", changed(read(PREDICTIONS), category_id=lambda r: r["category_id"] - 1)
    )


def boxes_of(margins, found, **options):
    cpb.apply(margins, found, "out.json", **options)
    return [record["bbox"] for record in read("out.json")]


def test_arrays_must_say_how_they_count_if_the_calibration_counted_from_1(margins):
    names = list(margins.classes.yolo_ids.values())
    given = np.array([[10.0, 10, 90, 60]]), np.array([0.9])
    image = {"boxes": given[0], "scores": given[1], "labels": [2]}
    for ambiguous in (
        lambda: margins.apply(*given, [2]),
        lambda: cpb.apply(margins, [image]),
        lambda: cpb.export(margins, "vectors.json"),
    ):
        with pytest.raises(cpb.DataError, match="cannot tell how they count"):
            ambiguous()
    expected = margins.apply(*given, [names[2]]).boxes
    assert (margins.apply(*given, [2], dt_classes=names).boxes == expected).all()
    assert (margins.apply(*given, [2], class_offset=0).boxes == expected).all()
    assert (margins.apply(*given, [3], class_offset=-1).boxes == expected).all()
    cpb.export(margins, "vectors.json", class_offset=0)
    classes = read("vectors.json")["parameters"]["classes"]
    assert {one["id"]: one["name"] for one in classes} == dict(enumerate(names))


@pytest.mark.parametrize("stated_in_calibration", [{}, {"class_offset": -1}])
@pytest.mark.parametrize("index", [{}, {"dt_index": DATA_FILE}])
def test_an_offset_means_the_same_in_every_command(from_zero, stated_in_calibration, index):
    margins = cpb.calibrate(DATA_FILE, PREDICTIONS, by="class", **stated_in_calibration)
    names = list(margins.classes.yolo_ids.values())
    named = changed(read(PREDICTIONS), category_name=lambda r: names[r["category_id"] - 1])
    expected = boxes_of(margins, save("named.json", named), **index)
    assert boxes_of(margins, PREDICTIONS, **index) == expected
    assert boxes_of(margins, PREDICTIONS, class_offset=-1, **index) == expected
    assert boxes_of(margins, PREDICTIONS, class_offset=-1, dt_classes=names, **index) == expected
    assert boxes_of(margins, from_zero, class_offset=0, **index) == expected
    text = save("a.txt", b"2 0.5 0.5 0.1 0.1 0.9\n")
    cars = cpb.calibrate(DATA_FILE, PREDICTIONS, classes=names[2], **stated_in_calibration)
    assert cpb.apply(cars, text, "out.txt", image_size="640x480", **index).enlarged == 1
    assert not cpb.drift(margins, PREDICTIONS, **index).drifted


def test_a_file_whose_numbering_is_in_doubt_is_refused(margins, from_zero):
    of_coco = cpb.calibrate(*CALIBRATION[1::2])
    for known, found, options in (
        (margins, from_zero, {}),
        (margins, PREDICTIONS, {"dt_classes": list(margins.classes.yolo_ids.values())}),
        (of_coco, PREDICTIONS, {"dt_index": DATA_FILE}),
    ):
        with pytest.raises(cpb.DataError, match="cannot tell how they count"):
            boxes_of(known, found, **options)


def test_text_files_are_not_taken_to_have_the_ids_of_another_format():
    of_coco, text = cpb.calibrate(*CALIBRATION[1::2]), save("a.txt", b"2 0.5 0.5 0.1 0.1 0.9\n")
    with pytest.raises(cpb.DataError, match="YOLO text, whose classes count from 0"):
        cpb.apply(of_coco, text, "out.txt")
    assert cpb.apply(of_coco, text, "out.txt", class_offset=1).enlarged == 1


def test_ids_are_not_guessed_if_the_calibration_did_not_show_how_they_count(from_zero):
    names = cpb.calibrate(DATA_FILE, PREDICTIONS).classes.ids
    named = changed(read(PREDICTIONS), category_name=lambda r: names[str(r["category_id"])])
    by_name = cpb.calibrate(DATA_FILE, without(named, "category_id"))
    for margins in (by_name, cpb.calibrate(DATA_FILE, from_zero)):
        with pytest.raises(cpb.DataError, match="cannot tell how they count"):
            boxes_of(margins, PREDICTIONS)
        assert boxes_of(margins, PREDICTIONS, class_offset=-1)


def test_a_label_that_rounding_puts_a_hair_outside_ends_at_the_border():
    save("labels/a.txt", b"0 0.050000 0.5 0.100001 0.2\n0 0.04 0.5 0.09 0.2\n")
    truth = read_truth("labels", ReadingSettings(image_size=(1000, 1000)))
    assert truth.objects.corners[:, 0].tolist() == [0, pytest.approx(-5)]
