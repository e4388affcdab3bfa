"""`cpb evaluate` and `cpb compare`: their figures and their formats."""

import csv
import io
import re
from statistics import mean, stdev

import pytest
from markdown_it import MarkdownIt

from tests.helpers import CALIBRATION, ROOT, TEST, changed, coco, read, save, saved, tiny

ODD_NAMES = ("[red]x[/red] |*a*| <b>", '=1+1,"q"', "行人\x1b[2J", "007")


def test_every_figure_by_hand(cli):
    objects = [
        (1, [0, 0, 10, 10]),
        (1, [100, 0, 10, 10]),
        (1, [2, 2, 2, 2]),
        (1, [300, 0, 9, 9]),
        (2, [0, 0, 10, 10]),
    ]
    detections = [
        (1, [0, 0, 12, 10]),
        (1, [101, 0, 10, 10]),
        (2, [0, 0, 10, 13]),
        (2, [200, 0, 5, 5]),
    ]
    result = cli.json("evaluate", *saved(*tiny(objects, detections)))
    assert result["counts"] == {"pairs": 3, "missed": 2, "spurious": 1, "ignored": 0}
    assert {name: (one["observed"], one["n"]) for name, one in result["coverage"].items()} == {
        **dict.fromkeys(["x_min", "box"], (2 / 3, 3)),
        **dict.fromkeys(["y_min", "x_max", "y_max"], (1, 3)),
        "objects": (3 / 5, 5),  # the small one is missed, but lies inside another's box
        "image": (1 / 2, 2),
        "recall": (3 / 4, 2),
        "detected": (3 / 5, 5),
    }
    assert result["excess_area"] == pytest.approx((0.2 + 0 + 0.3) / 3)


@pytest.mark.parametrize(
    ("level", "promised"),
    [
        ("coordinate", ["x_min", "y_min", "x_max", "y_max"]),
        ("box", ["box"]),
        ("image", ["image"]),
        ("recall", ["recall"]),
    ],
)
def test_only_what_the_level_promises_has_a_target_and_is_gated(cli, level, promised):
    cli.json("calibrate", *CALIBRATION, "--level", level, "--alpha", 0.15, "-o", "m.json")
    result = cli.json("evaluate", *TEST, "--margins", "m.json", "--check")
    assert {k: v["target"] for k, v in result["coverage"].items() if v["target"]} == dict.fromkeys(
        promised, 0.85
    )
    assert (result["price"] is not None) == (level in ("image", "recall"))
    shifted = changed(
        read(TEST[3]), bbox=lambda d: [d["bbox"][0] + 0.15 * d["bbox"][2], *d["bbox"][1:]]
    )
    result = cli.json(
        "evaluate", *TEST[:3], save("dt.json", shifted), "--margins", "m.json", "--check", code=3
    )
    assert result["verdict"] == "below_target"


def test_plain_limits(cli, margin_file):
    arguments = ("evaluate", *TEST, "--margins", margin_file)
    assert not cli.json(*arguments, "--min-coverage", 0.85, "--max-excess-area", 1)["failed_limits"]
    assert (
        "box coverage" in cli.json(*arguments, "--min-coverage", 0.99, code=3)["failed_limits"][0]
    )
    assert (
        "excess area" in cli.json(*arguments, "--max-excess-area", 0.1, code=3)["failed_limits"][0]
    )


def test_calibration_images_in_the_test_set_void_the_claim(cli, margin_file):
    result = cli.json("evaluate", *CALIBRATION, "--margins", margin_file)
    assert (result["verdict"], result["coverage"]["box"]["target"]) == ("calibration_data", None)
    assert "holds calibration data" in cli.error(
        "evaluate", *CALIBRATION, "--margins", margin_file, "--check"
    )
    truth = read(TEST[1]) | {"images": read(CALIBRATION[1])["images"][:400]}
    namesakes = cli.json("evaluate", *saved(truth, read(TEST[3])), "--margins", margin_file)
    assert namesakes["verdict"] == "consistent"


def test_calibration_videos_in_the_test_set_void_the_claim(cli):
    def videos(seed, first_frame):
        truth, detections = coco(seed, 200)
        fields = {
            "sequence": lambda i: f"v{i['id'] % 20}",
            "file_name": lambda i: f"{first_frame + i['id']}.png",
        }
        return saved(truth | {"images": changed(truth["images"], **fields)}, detections)

    cli.json("calibrate", *videos(1, 0), "-o", "m.json")
    assert cli.json("evaluate", *videos(2, 1000), "--margins", "m.json")["overlap"] == {
        "images": 0,
        "videos": 20,
    }
    # The same names of videos and frames with other labels are another data set.
    assert cli.json("evaluate", *videos(2, 0), "--margins", "m.json")["verdict"] == "consistent"
    parts = cli.json("split", *videos(1, 0), "-o", "parts")
    first, second = (
        {i["sequence"] for i in read(parts[name]["gt"])["images"]}
        for name in ("calibration", "test")
    )
    assert (len(first), len(second), first & second) == (10, 10, set())


@pytest.mark.parametrize("format", ["coco", "bdd"])
def test_slices_partition_the_pairs(cli, margin_file, format):
    files = [str(word).replace("coco", format) for word in TEST]
    result = cli.json(
        "evaluate",
        *files,
        "--margins",
        margin_file,
        "--slice",
        "TimeOfDay,occluded",
        "--slice",
        "score",
    )
    assert list(result["slices"]) == ["class", "size", "TimeOfDay", "occluded", "score"]
    whole = result["coverage"]["box"]
    for some in result["slices"].values():
        covered = sum(one["coverage"]["observed"] * one["coverage"]["n"] for one in some)
        assert covered == pytest.approx(whole["observed"] * whole["n"])
    day, night = (one["coverage"]["observed"] for one in result["slices"]["TimeOfDay"])
    assert night < day - 0.05
    assert "weather" in cli.error("evaluate", *files, "--slice", "season")


def test_worst_finds_a_label_error(cli, margin_file):
    truth = read(TEST[1])
    truth["annotations"].append({"image_id": 7, "category_id": 3, "bbox": [500, 20, 180, 100]})
    found = [
        *read(TEST[3]),
        {"image_id": 7, "category_id": 3, "bbox": [500, 20, 100, 100], "score": 0.99},
    ]
    worst = cli.json("evaluate", *saved(truth, found), "--margins", margin_file, "--worst", 2)[
        "worst"
    ]
    assert [len(worst["pairs"]), len(worst["images"])] == [2, 2]
    assert (worst["pairs"][0]["truth"], worst["pairs"][0]["side"]) == ([500, 20, 680, 120], "x_max")


def test_names_stay_text_in_every_format(cli):
    arguments = ("evaluate", *saved(*coco(classes=ODD_NAMES)))
    shown = {name.replace("\x1b", "\\x1b") for name in ODD_NAMES}
    assert {one["name"] for one in cli.json(*arguments)["slices"]["class"]} == set(ODD_NAMES)
    assert all(name in cli(*arguments).out for name in shown)

    tokens = MarkdownIt().enable("table").parse(cli(*arguments, "--format", "Markdown").out)
    cells = [token.children for token in tokens if token.children]
    assert shown <= {parts[0].content for parts in cells if len(parts) == 1}

    rows = list(csv.DictReader(io.StringIO(cli(*arguments, "--format", "csv").out)))
    guarded = {f"'{name}" if name[0] in "=0" else name for name in shown}
    assert {row["row"] for row in rows if row["table"].startswith("By class")} == guarded
    box = next(row["value"] for row in rows if (row["row"], row["column"]) == ("box", "observed"))
    assert float(box) == cli.json(*arguments)["coverage"]["box"]["observed"]


def test_runs_of_one_name_give_a_mean_and_a_deviation(cli, margin_file):
    found = read(TEST[3])
    paths = [
        save(f"{n}.json", changed(found, score=lambda d, n=n: d["score"] ** n)) for n in (1, 2, 3)
    ]
    alone = [
        cli.json("evaluate", *TEST[:3], path, "--margins", margin_file)["scores"]["d_ece"]
        for path in paths
    ]
    named = [
        "--dt",
        "fog=1.json",
        "--dt",
        "snow=3.json",
        "--dt",
        "fog=2.json",
        "--margins",
        margin_file,
    ]
    fog, snow = cli.json("evaluate", *TEST[:2], *named)["rows"]
    assert fog["d_ece"] == {
        "mean": pytest.approx(mean(alone[:2])),
        "sd": pytest.approx(stdev(alone[:2])),
    }
    assert snow["d_ece"] == {"mean": alone[2], "sd": None}
    assert "D-ECE sd" in cli("evaluate", *TEST[:2], *named).out


def test_each_name_can_have_its_own_truth(cli):
    _, gt, _, dt = saved(*coco())
    truths = ["--gt", f"city={gt}", "--gt", f"sample={TEST[1]}"]
    runs = cli.json("evaluate", *truths, "--dt", f"sample={TEST[3]}", "--dt", f"city={dt}")["runs"]
    assert [run["evaluation"] for run in runs] == [
        cli.json("evaluate", *files) for files in (TEST, saved(*coco()))
    ]
    assert "each name" in cli.error("evaluate", *truths, "--dt", f"town={dt}", code=2)


def test_compare_ranks_the_methods(cli):
    trials = cli.json("compare", *CALIBRATION, "--alpha", 0.1, "--splits", 30)["trials"]
    by_name = {(trial["method"], trial["correction"]): trial for trial in trials}
    assert len(by_name) == 5
    assert all(
        0.89 < trial["coverage"]["mean"] < 0.95 and len(trial["coverages"]) == 30
        for trial in trials
    )
    ours, paper = by_name["adaptive", None], by_name["additive", "bonferroni"]
    assert ours["means"]["excess_area"] < 0.6 * paper["means"]["excess_area"]
    assert (paper["worst_band"], paper["worst_band_coverage"] < 0.85) == ("96 px or more", True)
    assert ours["under_target"] == mean(value < 0.9 for value in ours["coverages"])


def test_compare_prints_the_papers_table(cli):
    out = cli("compare", *CALIBRATION, "--config", ROOT / "configs/paper-box.yaml").out
    lines = [line.split() for line in out[out.index("Table 1") :].splitlines()[1:8]]
    head, *sides, without, with_it = ([float(word) for word in line[-3:]] for line in lines)
    assert head == [0.7, 0.9, 0.95]
    assert all(side == pytest.approx(head, abs=0.015) for side in sides)
    assert all(low < target <= high for low, target, high in zip(without, head, with_it))
    assert "Level box" in out
    assert "Figure 4" in out


@pytest.mark.parametrize("level", ["image", "recall"])
def test_compare_at_the_levels_that_count_misses(cli, level):
    arguments = (
        "compare",
        *CALIBRATION,
        "--level",
        level,
        "--alphas",
        "0.2,0.001",
        "--methods",
        "adaptive",
    )
    possible, impossible = cli.json(*arguments)["trials"]
    assert possible["coverage"]["mean"] == pytest.approx(0.8, abs=0.04)
    assert 0 < possible["means"]["flagged_share"] < 0.2
    assert impossible["refused"] == 10
    assert "Too little data" in cli(*arguments).out


def test_the_gate_judges_each_video_once_however_long_it_is(cli):
    def in_videos(seed, video_of):
        truth, found = coco(seed, 400)
        return truth | {"images": changed(truth["images"], sequence=video_of)}, found

    cli.json("calibrate", *saved(*in_videos(1, lambda i: f"a{i['id'] % 40}")), "-o", "m.json")
    truth, found = in_videos(2, lambda i: f"b{i['id'] // 2 if i['id'] < 40 else 'long'}")
    found = changed(
        found,
        bbox=lambda d: [d["bbox"][0] + 0.2 * d["bbox"][2] * (d["image_id"] < 40), *d["bbox"][1:]],
    )
    result = cli.json("evaluate", *saved(truth, found), "--margins", "m.json", "--check", code=3)
    assert (
        result["promised_coverage"]["box"]["observed"]
        < 0.5
        < 0.8
        < result["coverage"]["box"]["observed"]
    )


def test_a_small_test_says_what_it_rules_out_and_how_much_more_would_do(cli, margin_file):
    finished = cli("evaluate", *saved(*coco(images=8)), "--margins", margin_file, "--check")
    assert finished.code == 1
    assert re.search(r"only rule out a coverage under \d.* about \d+ images", finished.out)


def test_the_boxes_that_the_iou_hides_are_counted_at_a_small_alpha(cli):
    cli.json("calibrate", *CALIBRATION, "--alpha", 0.01, "-o", "m.json")
    found = changed(
        read(TEST[3]),
        bbox=lambda d: [
            d["bbox"][0] + 0.45 * d["bbox"][2] * (d["image_id"] % 20 == 0),
            *d["bbox"][1:],
        ],
    )
    arguments = ("evaluate", *TEST[:3], save("dt.json", found), "--margins", "m.json")
    result = cli.json(*arguments)
    assert result["with_near_misses"]["observed"] < result["coverage"]["box"]["observed"] - 0.02
    assert "IoU of 0.3" in cli(*arguments).out


def test_ap_is_not_taken_from_logits_that_apply_cut(cli):
    truth, found = coco()
    files = saved(truth, changed(found, score=lambda d: 10 * (d["score"] - 0.7)))
    cli.json("calibrate", *files, "--score-threshold", 0, "-o", "m.json")
    cli.json("apply", "--margins", "m.json", "--dt", files[3], "-o", "out.json")
    result = cli.json("evaluate", *files[:3], "out.json", "--margins", "m.json", "--ap")
    assert (result["ap"], "cut away" in result["omitted"]["ap"]) == (None, True)
