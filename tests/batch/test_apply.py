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
from cpb.conformal.methods.paper import Additive, Multiplicative
from cpb.conformal.rule import Group, Quantiles, Rule
from cpb.data.boxes import OUTWARD
from cpb.io.conventions import Convention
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
    outer = (
        fixed_rule(shape, shape.nonconformity(boxes(found), true)[0]).enlarge(boxes(found)).outer
    )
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
    assert 0 <= growth.min() <= growth.max() < 1.1
    assert result.without_own_guarantee.tolist() == [False, True, True, True]


def test_an_input_is_never_overwritten(cli, margin_file):
    dt = save("in.json", read(TEST[3]))
    Path("link.json").symlink_to(dt)
    for output in (dt, "link.json", margin_file):
        assert "overwrite" in cli.error(
            "apply", "--margins", margin_file, "--dt", dt, "-o", output, code=2
        )
    assert "overwrite" in cli.error("calibrate", *CALIBRATION[:3], dt, "-o", dt, code=2)
    assert read(dt) == read(TEST[3])


def test_an_area_that_is_not_the_boxs_own_is_kept(cli, margin_file):
    record = {"image_id": 1, "category_id": 1, "bbox": [9, 9, 40, 50], "score": 0.9, "area": 1234}
    once = applied(cli, margin_file, [record, record | {"area": 2000}])
    assert [one.get("area_original") for one in once] == [1234, None]
    assert applied(cli, margin_file, once) == once
    cli.json("calibrate", *CALIBRATION, "--score-threshold", 0.95, "-o", "m.json")
    assert applied(cli, "m.json", once, "--keep-rest") == [record, record | {"area": 2000}]


@pytest.mark.parametrize("field", [{"score_original": 0.7}, {"bbox_inner": [1, 2, 3, 4]}])
def test_a_users_field_under_one_of_cpbs_names_is_not_destroyed(cli, margin_file, field):
    record = {"image_id": 1, "category_id": 1, "bbox": [9, 9, 40, 50], "score": 0.9} | field
    arguments = ("--margins", margin_file, "--dt", save("in.json", [record]), "-o", "out.json")
    assert "Rename the field" in cli.error("apply", *arguments)


def test_the_calibrations_image_size_never_stands_in_for_a_larger_one(cli):
    cli.json("calibrate", *CALIBRATION, "--image-size", "1280x720", "-o", "m.json")
    record = {"image_id": 1, "category_id": 1, "bbox": [1100, 300, 178, 100], "score": 0.9}
    images = [{"id": 1, "width": 1400, "height": 720}]

    def right_side(*options):
        x, _, width, _ = applied(cli, "m.json", [record], *options)[0]["bbox"]
        return x + width

    assert right_side("--image-size", "1280x720") == pytest.approx(1280.01)
    assert min(right_side(), right_side("--dt-index", save("i.json", {"images": images}))) > 1285


def test_another_resolution_is_rescaled_and_said_so(cli, margin_file):
    found = changed(read(TEST[3])[:50], bbox=lambda d: [3 * v for v in d["bbox"]])
    arguments = ("apply", "--margins", margin_file, "--dt", save("in.json", found), "-o", "o.json")
    result = cli.json(*arguments, "--image-size", "3840x2160")
    assert result["rescaled"] == result["without_own_guarantee"] == result["enlarged"] > 0
    assert "Rescaled" in cli(*arguments).err


PERSON = {"bbox": [10, 10, 80, 190], "score": 0.9, "category_id": 1}
MISTAKES = {
    "--class-offset 1": {"category_id": 0},
    "'pedestrain'": {"category_id": "pedestrain"},
    "'people'": {"category_id": "people"},
    "normalised": {"bbox": [0.1, 0.1, 0.3, 0.8]},
    "end before they start": {"bbox": [300, 200, -260, -120]},
    "percentages": {"score": 90},
}


@pytest.mark.parametrize(("cause", "mistake"), MISTAKES.items(), ids=MISTAKES)
def test_files_and_arrays_have_the_same_guards(cause, mistake):
    margins, record = cpb.calibrate(*CALIBRATION[1::2], classes="pedestrian"), PERSON | mistake
    corners = Convention("xywh").to_corners(np.array([record["bbox"]] * 3, float))
    with pytest.raises(cpb.DataError, match=cause):
        margins.apply(corners, [record["score"]] * 3, [record["category_id"]] * 3)
    with pytest.raises(cpb.DataError, match=cause):
        cpb.apply(margins, save("in.json", [record] * 3), "out.json")


def test_the_remedies_for_ids_from_zero_work_on_arrays():
    margins = cpb.calibrate(*CALIBRATION[1::2], classes="pedestrian")
    for remedy in ({"class_offset": 1}, {"dt_classes": "pedestrian,rider"}):
        result = margins.apply([[10, 10, 90, 200]] * 2, [0.9] * 2, [0, 1], **remedy)
        assert result.kept.tolist() == [True, False]
