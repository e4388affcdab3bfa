import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

import cpb
from cpb.boxes import OUTWARD
from cpb.conformal.rule import Group, Quantiles, Rule
from cpb.conformal.shapes import Additive, Multiplicative
from cpb.formats.conventions import Convention
from tests.helpers import CALIBRATION, TEST, boxes, changed, read, sample, save, without

leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
)
values = st.recursive(
    leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)
extras = st.dictionaries(st.text(max_size=4).map("x{}".format), values, max_size=3)
coordinate = st.integers(0, 100_000).map(lambda hundredths: hundredths / 100)
length = st.integers(300, 30_000).map(lambda hundredths: hundredths / 100)
bbox = st.tuples(coordinate, coordinate, length, length).map(list)


def fixed_rule(shape, t):
    return Rule(shape, [Group("all", [], Quantiles(tuple(t)), 1, 1)])


def applied(cli, margins, detections, *options):
    cli.json(
        "apply",
        "--margins",
        margins,
        "--dt",
        save("in.json", detections),
        "-o",
        "out.json",
        *options,
    )
    return read("out.json")


@settings(max_examples=60)
@given(st.lists(st.tuples(bbox, st.sampled_from([0.1, 0.5, 1]), extras), max_size=5), extras)
def test_nothing_changes_but_the_documented_fields(cli, margin_file, rows, outside):
    records = [e | {"image_id": 1, "category_id": 3, "bbox": b, "score": s} for b, s, e in rows]
    out = applied(cli, margin_file, outside | {"annotations": records}, "--keep-rest")
    assert without([out], "annotations") == [outside]
    assert [("bbox_original" in record) for record in out["annotations"]] == [
        s >= 0.5 for _, s, _ in rows
    ]
    restored = changed(
        out["annotations"], bbox=lambda record: record.get("bbox_original", record["bbox"])
    )
    assert json.dumps(without(restored, "bbox_original")) == json.dumps(records)

    labels = [
        e
        | {
            "category": "car",
            "box2d": dict(zip(["x1", "y1", "x2", "y2"], [*b[:2], 2000, 2000])),
            "score": s,
        }
        for b, s, e in rows
    ]
    frames = [outside | {"name": "a", "labels": [outside, *labels]}, {"name": "b", "labels": None}]
    out = applied(cli, margin_file, frames)
    lane, *kept = out[0]["labels"]
    assert (lane, out[1]) == (outside, frames[1])
    restored = without(changed(kept, box2d=lambda label: label["box2d_original"]), "box2d_original")
    assert restored == [label for label in labels if label["score"] >= 0.5]


@settings(max_examples=300)
@given(bbox, bbox, st.sampled_from([Additive(), Multiplicative()]), st.booleans())
def test_a_tie_is_still_covered_in_the_written_numbers(found, true, shape, whole):
    """The margin is exactly this pair's score, and a reader compares without any slack."""
    xywh = Convention("xywh")
    found, true = (xywh.to_corners(np.round([box], 0 if whole else 2)) for box in (found, true))
    outer = fixed_rule(shape, shape.scores(boxes(found), true)[0]).enlarge(boxes(found)).outer
    spare = (xywh.to_corners(xywh.from_corners(outer)) - true) * OUTWARD
    assert 0 <= spare.min() <= spare.max() <= 0.01 + 1e-8


def test_negative_margins_shrink_but_never_invert():
    outer = fixed_rule(Additive(), [-8, -1, -8, -1]).enlarge(boxes([0, 0, 10, 10])).outer
    assert outer.tolist() == [[2, 1, 8, 9]]


def test_normalised_boxes_are_rounded_finely():
    outer = fixed_rule(Additive(), [0.001] * 4).enlarge(boxes([0.1, 0.1, 0.9, 0.9])).outer
    assert outer[0] == pytest.approx([0.099, 0.099, 0.901, 0.901], abs=2e-7)


def test_pycocotools_loads_the_output_and_area_follows(cli, margin_file):
    out = applied(cli, margin_file, changed(read(TEST[3]), area=1))
    assert [d["area"] for d in out] == pytest.approx([d["bbox"][2] * d["bbox"][3] for d in out])
    with contextlib.redirect_stdout(io.StringIO()):
        assert len(COCO(str(TEST[1])).loadRes("out.json").anns) == len(out) > 1000


@pytest.mark.parametrize("format", ["coco", "bdd"])
def test_nothing_is_enlarged_twice(cli, margin_file, format):
    raw = read(sample("test", format)[3])
    cli.json(
        "calibrate",
        *CALIBRATION,
        "--inner",
        "--scores",
        "platt",
        "--score-threshold",
        0.2,
        "-o",
        "m.json",
    )
    earlier = applied(cli, "m.json", raw, "--keep-rest")
    for options in ([], ["--keep-rest"]):
        assert applied(cli, margin_file, earlier, *options) == applied(
            cli, margin_file, raw, *options
        )


@pytest.mark.parametrize(
    "options", ["", "--inner --clip", "--level image --clip", "--by size --scores isotonic"]
)
@pytest.mark.parametrize("format", ["coco", "bdd"])
def test_evaluate_gives_the_same_on_the_output_as_on_the_raw_file(cli, options, format):
    test = sample("test", format)
    cli.json("calibrate", *CALIBRATION, *options.split(), "-o", "m.json")
    applied(cli, "m.json", read(test[3]), "--keep-rest", "--image-size", "1280x720")
    raw, shipped = (
        cli.json("evaluate", *test[:3], dt, "--margins", "m.json", "--ap")
        for dt in (test[3], "out.json")
    )
    assert shipped == raw | {key: shipped[key] for key in ("excess_area", "price")}
    assert shipped["excess_area"] == pytest.approx(raw["excess_area"])


def test_evaluate_judges_the_boxes_that_were_shipped(cli, margin_file):
    out = applied(cli, margin_file, read(TEST[3]))
    files = (*TEST[:3], save("out.json", changed(out, bbox=lambda d: d["bbox_original"])))
    assert "--margins" in cli.error("evaluate", *files, code=2)
    result = cli.json("evaluate", *files, "--margins", margin_file, "--ap")
    assert (
        result["coverage"]["box"]["observed"]
        == cli.json("evaluate", *TEST)["coverage"]["box"]["observed"]
    )
    assert (result["scores"], result["ap"]) == (None, None)
    assert "cut away" in result["omitted"]["scores"]


def test_clip_takes_sizes_from_the_file_an_index_or_the_flag(cli):
    cli.json("calibrate", *CALIBRATION, "--clip", "--method", "additive", "-o", "m.json")
    record = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 100, 100], "score": 1}
    images = [{"id": 1, "file_name": "a.jpg", "width": 101, "height": 102}]
    assert "--image-size" in cli.error(
        "apply", "--margins", "m.json", "--dt", save("in.json", [record]), "-o", "o"
    )
    outputs = [
        applied(cli, "m.json", [record], "--image-size", "101x102"),
        applied(cli, "m.json", [record], "--dt-index", save("index.json", {"images": images})),
        applied(cli, "m.json", {"images": images, "annotations": [record]})["annotations"],
    ]
    assert [out[0]["bbox"] for out in outputs] == [[0, 0, 101, 102]] * 3


def test_clip_never_takes_sizes_that_may_be_of_other_images(cli):
    cli.json("calibrate", *CALIBRATION, "--dt-index", CALIBRATION[1], "--clip", "-o", "m.json")
    record = {"image_id": 1, "category_id": 1, "bbox": [1500, 800, 100, 200], "score": 1}
    assert applied(cli, "m.json", [record], "--image-size", "1920x1080")[0]["bbox"][3] > 200
    label = {"category": "car", "box2d": {"x1": 1500, "y1": 800, "x2": 1600, "y2": 999}, "score": 1}
    for unsized in ([record], [{"name": "a", "labels": [label]}]):
        assert "--image-size" in cli.error(
            "apply", "--margins", "m.json", "--dt", save("in.json", unsized), "-o", "o"
        )


def test_a_flat_submission_is_corners_whatever_the_calibrations_format(cli):
    cli.json("calibrate", *CALIBRATION, "--box-format", "xywh", "-o", "m.json")
    flat = {"name": "a", "category": "car", "bbox": [500, 300, 599, 399], "score": 1}
    assert applied(cli, "m.json", [flat])[0]["bbox"] == pytest.approx([492, 292, 607, 407], abs=7)


def test_clip_covers_the_part_of_the_truth_inside_the_image(cli):
    def narrowed(files, prefix):
        truth = read(files[1])
        return (
            "--gt",
            save(f"{prefix}.json", truth | {"images": changed(truth["images"], height=380)}),
            *files[2:],
        )

    cli.json("calibrate", *narrowed(CALIBRATION, "a"), "--clip", "-o", "m.json")
    assert (
        cli.json("evaluate", *narrowed(TEST, "b"), "--margins", "m.json")["coverage"]["box"][
            "observed"
        ]
        > 0.88
    )
    out = applied(cli, "m.json", read(TEST[3]), "--image-size", "1280x380")
    assert max(d["bbox"][1] + d["bbox"][3] for d in out) == pytest.approx(380)


def test_an_empty_inner_box_is_null(cli):
    cli.json("calibrate", *CALIBRATION, "--inner", "--method", "additive", "-o", "m.json")
    records = [
        {"image_id": 1, "category_id": 1, "bbox": [100, 100, side, side], "score": 1}
        for side in (5, 200)
    ]
    small, large = applied(cli, "m.json", records)
    assert small["bbox_inner"] is None
    assert large["bbox"][2] > 200 > large["bbox_inner"][2] > 100


def test_sizes_scores_and_classes_that_calibration_never_saw(margin_file):
    corners = np.array(
        [[50, 50, 53, 53], [0, 0, 1e5, 1e5], [300, 300, 305, 9000], [9000, 0, 9100, 50]]
    )
    result = cpb.Margins.load(margin_file).apply(
        corners, [0.5, 1, 40, 1e6], ["car", "ufo", "ufo", "rider"]
    )
    growth = (result.boxes - corners) * OUTWARD / np.tile(corners[:, 2:] - corners[:, :2], 2)
    assert result.kept.all()
    assert 0 <= growth.min() <= growth.max() < 0.6


def test_an_input_is_never_overwritten(cli, margin_file):
    dt = save("in.json", read(TEST[3]))
    Path("link.json").symlink_to(dt)
    for output in (dt, "link.json", margin_file):
        assert "overwrite" in cli.error(
            "apply", "--margins", margin_file, "--dt", dt, "-o", output, code=2
        )
    assert "overwrite" in cli.error("calibrate", *CALIBRATION[:3], dt, "-o", dt, code=2)
    assert read(dt) == read(TEST[3])
