"""A YOLO model counts its classes from 0, and its predictions.json may count from 1."""

import numpy as np
import pytest

import cpb
from tests.helpers import ROOT

PROJECT = ROOT / "sample_data" / "yolo"


def test_arrays_must_say_how_they_count_if_the_calibration_counted_from_1():
    margins = cpb.calibrate(PROJECT / "data.yaml", PROJECT / "predictions.json", by="class")
    names = list(margins.classes.yolo_ids.values())
    given = np.array([[10.0, 10, 90, 60]]), np.array([0.9])
    image = {"boxes": given[0], "scores": given[1], "labels": [2]}
    for ambiguous in (
        lambda: margins.apply(*given, [2]),
        lambda: cpb.apply(margins, [image]),
        lambda: cpb.export(margins, "vectors.json"),
    ):
        with pytest.raises(cpb.DataError, match="counts them from 0"):
            ambiguous()
    expected = margins.apply(*given, [names[2]]).boxes
    assert (margins.apply(*given, [2], dt_classes=names, class_offset=0).boxes == expected).all()
    assert (margins.apply(*given, [3], class_offset=0).boxes == expected).all()
    assert cpb.export(margins, "vectors.json", dt_classes=names, class_offset=0)
