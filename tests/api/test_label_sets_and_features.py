"""--label-alpha and --features, through each command and kind of input."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpb
from tests.helpers import CALIBRATION, ROOT, TEST, changed, read, save, saved, tiny, without

FOLDER = ROOT / "sample_data" / "uncertain"
DT, NEW = FOLDER / "calibration_dt.json", FOLDER / "test_dt.json"
NAMES = dict(enumerate(("pedestrian", "rider", "car", "truck"), 1))


@pytest.fixture(scope="module")
def margins(tmp_path_factory):
    path = tmp_path_factory.mktemp("informed") / "margins.json"
    cpb.calibrate(CALIBRATION[1], DT, path, label_alpha=0.02, features="sigma")
    return path


@pytest.fixture(scope="module")
def expected(margins):
    return cpb.apply(margins, read(NEW)).detections


def corners(records):
    boxes = np.array([record["bbox"] for record in records])
    return np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]


def test_a_miss_under_another_class_is_counted(cli):
    files = saved(*tiny([(1, [0, 0, 9, 9])], [(1, [0, 0, 9, 9], {"category_id": 2})], ("a", "b")))
    for command in ("match", "evaluate"):
        found = cli.json(command, *files)["confusions"]
        assert found == [{"true": "a", "detected_as": "b", "count": 1}]


def test_the_gate_judges_the_labels_too(cli, margins):
    judging = "evaluate", "--gt", TEST[1], "--margins", margins, "--check"
    result = cli.json(*judging, "--dt", NEW)
    assert result["coverage"]["label"]["target"] == 0.98
    assert 1 < result["label_set_size"] < 1.3
    wrong = changed(
        read(NEW),
        category_id=lambda r: 1 if r["image_id"] % 5 == 0 else r["category_id"],
        class_scores=lambda r: [1, 0, 0, 0] if r["image_id"] % 5 == 0 else r["class_scores"],
    )
    failed = cli(*judging, "--dt", save("wrong.json", wrong))
    assert failed.code == 3
    assert failed.out.startswith("Below target: the share of detected objects whose true class")


def test_class_scores_make_the_sets_smaller(margins):
    plain = cpb.calibrate(CALIBRATION[1], without(read(DT), "class_scores"), label_alpha=0.02)
    sizes = [cpb.evaluate(TEST[1], NEW, one).label_set_size for one in (margins, plain)]
    assert sizes[0] <= sizes[1] < 2


def test_a_set_starts_with_the_own_class_and_has_its_form(margins, expected):
    assert all(r["category_set"][0] == r["category_id"] for r in expected)
    assert any(r["category_set"] == [4, 3] for r in expected)
    named = changed(read(NEW), category_name=lambda r: NAMES[r["category_id"]])
    sets = [r["category_set"] for r in cpb.apply(margins, named).detections]
    assert sets == [[NAMES[id] for id in r["category_set"]] for r in expected]
    from_0 = changed(read(NEW), category_id=lambda r: r["category_id"] - 1)
    sets = [r["category_set"] for r in cpb.apply(margins, from_0, class_offset=1).detections]
    assert sets == [[id - 1 for id in r["category_set"]] for r in expected]


def test_arrays_give_what_files_give(margins, expected):
    records = read(NEW)
    column = {key: np.array([r[key] for r in records]) for key in records[0]}
    given = corners(records), column["score"], column["category_id"]
    loaded = cpb.Margins.load(margins)
    fields = {"features": {"sigma": column["sigma"]}, "class_scores": column["class_scores"]}
    result = loaded.apply(*given, **fields)
    assert result.boxes[result.kept] == pytest.approx(corners(expected))
    sets = [r["category_set"] for r in expected]
    assert [one for one, kept in zip(result.label_sets, result.kept) if kept] == sets
    image = dict(zip(("boxes", "scores", "labels"), given)) | column
    for out in (loaded.apply(image), cpb.apply(margins, [image]).detections[0]):
        assert out["boxes"] == pytest.approx(corners(expected))
        assert list(out["category_set"]) == sets
    with pytest.raises(cpb.DataError, match="no detection with sigma"):
        loaded.apply(*given)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("by_side", [False, True])
def test_tables_give_what_json_gives(margins, expected, suffix, by_side):
    table = pd.DataFrame(read(NEW))
    table[["x", "y", "width", "height"]] = table.pop("bbox").tolist()
    if by_side:
        sides = [f"sigma_{side}" for side in ("x_min", "y_min", "x_max", "y_max")]
        table[sides] = table.pop("sigma").tolist()
    getattr(table, f"to_{suffix}")(f"dt.{suffix}", index=False)
    cpb.apply(margins, f"dt.{suffix}", f"out.{suffix}")
    out = getattr(pd, f"read_{suffix}")(f"out.{suffix}")
    assert out["x"].tolist() == pytest.approx([r["bbox"][0] for r in expected])
    assert out["category_set"].tolist() == [str(r["category_set"]) for r in expected]


def test_bdd_labels_may_have_the_field_among_their_attributes(margins, expected):
    labels = [
        {
            "category": NAMES[r["category_id"]],
            "box2d": {"x1": x1, "y1": y1, "x2": x2 - 1, "y2": y2 - 1},
            "score": r["score"],
            "class_scores": dict(zip(NAMES.values(), r["class_scores"])),
            "attributes": {"sigma": r["sigma"]},
        }
        for r, (x1, y1, x2, y2) in zip(read(NEW), corners(read(NEW)).tolist())
    ]
    frames = [{"name": "a.jpg", "labels": [{"category": "lane"}, *labels]}]
    out = cpb.apply(margins, frames).detections[0]["labels"][1:]
    assert [one["box2d"]["x1"] for one in out] == pytest.approx(corners(expected)[:, 0])
    assert [len(one["category_set"]) for one in out] == [len(r["category_set"]) for r in expected]


def test_a_file_without_the_field_is_refused_and_a_record_without_it_is_not(cli, margins):
    applying = "apply", "--margins", margins, "-o", "out.json", "--dt"
    bare = save("bare.json", without(read(NEW), "sigma"))
    assert "no detection with sigma" in cli.error(*applying, bare)
    assert not Path("out.json").exists()
    assert "sigma" in cli.error("evaluate", "--gt", TEST[1], "--dt", bare, "--margins", margins)
    some = changed(read(NEW), sigma=lambda r: r["sigma"] if r["image_id"] % 2 else None)
    assert cli.json(*applying, save("some.json", some))["enlarged"] > 1500
    odd = save("odd.json", changed(read(NEW), sigma=[1, 2]))
    assert "neither one number nor four" in cli.error(*applying, odd)


def test_what_cannot_work_says_why(cli):
    assert "spelling" in cli.error("calibrate", *CALIBRATION, "--features", "sigma")
    assert "needs 9,999 images" in cli.error("calibrate", *CALIBRATION, "--label-alpha", 0.0001)
    for more in (
        ["--delta", 0.1],
        ["--level", "recall"],
        ["--classes", "car"],
        ["--features", "area"],
    ):
        assert cli("calibrate", *CALIBRATION, "--label-alpha", 0.1, *more).code == 2


@pytest.mark.parametrize("option", [["--label-alpha", 0.05], ["--features", "sigma"]])
def test_export_and_update_refuse_by_name(cli, option):
    cli.json("calibrate", "--gt", CALIBRATION[1], "--dt", DT, *option, "-o", "m.json")
    assert option[0] in cli.error("export", "--margins", "m.json", "-o", "vectors.json")
    labelled = "--gt", TEST[1], "--dt", NEW
    assert option[0] in cli.error("update", "--margins", "m.json", *labelled, "-o", "new.json")
    assert cli("show", "--margins", "m.json").code == 0


def label_coverage(margins, records):
    return cpb.evaluate(TEST[1], records, margins).coverage["label"].observed


def test_class_scores_follow_the_numbering_that_apply_is_given(margins, expected):
    order = [3, 4, 1, 2]  # the new id is the place in this list
    records = changed(
        read(NEW),
        category_id=lambda r: order.index(r["category_id"]),
        class_scores=lambda r: [r["class_scores"][id - 1] for id in order],
    )
    by_id = changed(records, class_scores=lambda r: dict(enumerate(r["class_scores"])))
    for given in (records, by_id):
        out = cpb.apply(margins, given, dt_classes=[NAMES[id] for id in order]).detections
        sets = [{order[id] for id in r["category_set"]} for r in out]
        assert sets == [set(r["category_set"]) for r in expected]
    with pytest.raises(cpb.DataError, match="5 numbers, and 4 class ids"):
        cpb.apply(margins, changed(read(NEW), class_scores=lambda r: [0, *r["class_scores"]]))


def test_sets_hold_when_class_scores_come_or_go(margins):
    mostly_gone = [*read(NEW)[:9], *without(read(NEW)[9:], "class_scores")]
    assert label_coverage(margins, mostly_gone) > 0.97
    plain = cpb.calibrate(CALIBRATION[1], without(read(DT), "class_scores"), label_alpha=0.02)
    sure = changed(read(NEW), class_scores=lambda r: {r["category_id"]: 1})
    assert label_coverage(plain, sure) == label_coverage(plain, without(sure, "class_scores"))


def test_a_merged_class_is_in_a_set_with_all_its_ids():
    merged = cpb.calibrate(CALIBRATION[1], DT, label_alpha=0.02, merge="person=pedestrian,rider")
    people = [r for r in cpb.apply(merged, read(NEW)).detections if r["category_id"] < 3]
    assert people
    assert all({1, 2} <= set(r["category_set"]) for r in people)


def test_an_empty_frame_needs_no_fields(margins):
    assert cpb.Margins.load(margins).apply([], [], []).label_sets == []
