"""`cpb calibrate --report`, its advice on the threshold, and `compare` on detectors and videos."""

import re
from pathlib import Path

import pytest

import cpb
from tests.helpers import CALIBRATION, changed, coco, read, save, saved


def in_videos(count, only=None, seed=5):
    truth, found = coco(seed, 280)
    images = changed(truth["images"], sequence=lambda image: f"v{image['id'] % count}")
    images = [image for image in images if only is None or only(image["sequence"])]
    return saved(truth | {"images": images}, found)


@pytest.mark.parametrize("coverage", ["95%", "95", "0.95", " 95 % "])
def test_coverage_is_exactly_an_alpha(cli, coverage):
    assert cli.json("calibrate", *CALIBRATION, "--coverage", coverage)["settings"]["alpha"] == 0.05


@pytest.mark.parametrize("options", ["1", "100%", "0.95%", "most", "nan", "90 --alpha 0.1"])
def test_a_coverage_that_is_unclear_is_a_usage_error(cli, options):
    assert "--coverage" in cli.error(
        "calibrate", *CALIBRATION, "--coverage", *options.split(), code=2
    )


def test_a_flag_beats_the_other_name_in_a_config_file():
    files = CALIBRATION[1::2]
    assert (
        cpb.calibrate(*files, coverage=0.8, config=save("c", b"alpha: 0.3")).settings.alpha == 0.2
    )
    assert (
        cpb.calibrate(*files, alpha=0.3, config=save("c", b"coverage: 80%")).settings.alpha == 0.3
    )


@pytest.mark.parametrize(
    "options", ["", "--level recall --alpha 0.3", "--scores platt --by class --inner --clip"]
)
def test_the_report_leaves_the_margin_file_as_it_is(cli, options):
    cli.json("calibrate", *CALIBRATION, *options.split(), "-o", "a.json")
    result = cli.json(
        "calibrate", *CALIBRATION, *options.split(), "-o", "b.json", "--report", "r.html"
    )
    assert read("a.json") == read("b.json")
    assert (result["cross_validation"]["folds"], result["cross_validation"]["verdict"]) == (
        10,
        "consistent",
    )
    assert "It held in cross-validation" in Path("r.html").read_text()


@pytest.mark.parametrize(
    "options", ["--unit image", "--per-unit", "--unit image --level image --alpha 0.3"]
)
def test_a_videos_row_is_a_calibration_on_the_others_and_a_test_on_it(cli, options):
    result = cli.json("calibrate", *in_videos(7), *options.split(), "--report", "r.html")
    row = result["cross_validation"]["videos"][0]
    assert [len(result["cross_validation"]["videos"]), row["name"]] == [7, "v0"]
    cli.json(
        "calibrate", *in_videos(7, lambda name: name != "v0"), *options.split(), "-o", "m.json"
    )
    test = cli.json("evaluate", *in_videos(7, lambda name: name == "v0"), "--margins", "m.json")
    wanted = test["coverage"][test["promised"][0]]
    assert row["n"] == wanted["n"]
    assert row["observed"] == pytest.approx(
        wanted["observed"], abs=0.0 if "per" in options else 0.08
    )


def test_folds_that_are_too_small_for_alpha_say_so(cli):
    finished = cli("calibrate", *in_videos(9), "--report", "r.html")
    assert (finished.code, "a target of only 88%" in finished.out) == (0, True)


def test_one_command_gives_no_two_outputs_one_place(cli):
    assert "same file" in cli.error("calibrate", *CALIBRATION, "-o", "x", "--report", "x", code=2)


def test_a_refusal_lists_what_a_few_videos_support(cli):
    error = cli.error("calibrate", *in_videos(7), "--coverage", "95%")
    assert re.search("needs 19 videos.*you have 7. Label 12 more", error)
    assert re.findall(r"^  (--.*?):", error, re.M) == ["--per-unit", "--alpha 0.13", "--unit image"]
    guarantee = cli.json("calibrate", *in_videos(7), "--coverage", "95%", "--per-unit")["guarantee"]
    assert (
        "With a chance of at least 7 in 8, at least 95% of a new video's" in guarantee["sentence"]
    )


def test_a_threshold_that_hides_most_objects_is_named(cli):
    truth, found = coco(images=200)
    assert cli.json("calibrate", *saved(truth, found))["better_threshold"] is None
    files = saved(truth, changed(found, score=lambda d: 0.55 * d["score"]))
    advice = cli.json("calibrate", *files)["better_threshold"]
    threshold = advice["better"]["score_threshold"]
    counts = cli.json("match", *files, "--score-threshold", threshold)
    assert advice["better"] == {
        "score_threshold": threshold,
        "detected": counts["pairs"],
        "false_detections": counts["spurious"],
    }
    assert counts["pairs"] > 1.5 * advice["now"]["detected"]
    assert f"--score-threshold {threshold}" in cli("calibrate", *files).out
    assert cli.json("calibrate", *files, "--score-threshold", 0.5)["better_threshold"] is None


def test_detectors_are_compared_on_the_same_splits(cli):
    found = read(CALIBRATION[3])
    sure = save("sure.json", [d for d in found if d["score"] > 0.9])
    runs = [f"all={CALIBRATION[3]}", f"sure={sure}", f"again={CALIBRATION[3]}"]
    arguments = [*CALIBRATION[:2], *(word for run in runs for word in ("--dt", run))]
    result = cli.json(
        "compare", *arguments, "--coverage", "90%", "--method", "adaptive", "--splits", 20
    )
    every, fewer, again = result["trials"]
    assert every["coverages"] == again["coverages"]
    assert fewer["means"]["excess_area"] < every["means"]["excess_area"]
    worse, same, _ = result["differences"]
    assert worse["names"] == ["all", "sure"]
    assert (
        worse["detected"]["low"]
        < fewer["detected"] - every["detected"]
        < worse["detected"]["high"]
        < 0
    )
    assert same["excess_area"] == {"mean": 0, "low": 0, "high": 0}


def test_compare_leaves_one_of_a_few_videos_out(cli):
    result = cli.json("compare", *in_videos(7), "--alphas", "0.3,0.1", "--method", "adaptive")
    assert (result["splits"], result["leaves_one_out"]) == (7, True)
    assert [(trial["refused"], trial["by_image"]) for trial in result["trials"]] == [
        (0, False),
        (0, True),
    ]
