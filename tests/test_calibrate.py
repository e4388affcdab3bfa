"""`cpb calibrate`: its files, its words and its refusals."""

import re

import pytest

from tests.helpers import CALIBRATION, ROOT, TEST, changed, coco, read, save, saved, tiny


def in_videos(count):
    truth, detections = coco(images=240)
    return saved(
        truth | {"images": changed(truth["images"], video_id=lambda i: i["id"] % count)}, detections
    )


def test_the_papers_margins_by_hand(cli):
    objects = [(n, [100 - n, 100, 200 + n, 200 - n]) for n in range(1, 20)]
    files = saved(*tiny(objects, [(n, [100, 100, 200, 200]) for n in range(1, 20)]))
    options = ("calibrate", *files, "--level", "coordinate", "--method")
    assert cli.json(*options, "additive")["groups"][0]["t"]["outer"] == [18, 0, 0, -2]
    assert cli.json(*options, "multiplicative")["groups"][0]["t"]["outer"] == [0.09, 0, 0, -0.01]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--by class --clip",
        "--unit weather --alpha 0.4",
        "--level recall --score-threshold 0.6 --alpha 0.3",
    ],
)
def test_a_matches_file_gives_the_same_bytes_as_the_two_inputs(cli, tmp_path, options):
    cli.json("match", *CALIBRATION, "--merge", "person=pedestrian,rider", "-o", "matches.json.gz")
    cli.json("calibrate", "--matches", "matches.json.gz", *options.split(), "-o", "a.json")
    cli.json(
        "calibrate",
        *CALIBRATION,
        "--merge",
        "person=pedestrian,rider",
        *options.split(),
        "-o",
        "b.json",
    )
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()


@pytest.mark.parametrize("options", ["--level image", "--score-threshold 0.2", "--scores platt"])
def test_a_matches_file_cannot_give_what_it_lacks(cli, options):
    cli.json("match", *CALIBRATION, "-o", "matches.json")
    assert "--gt and --dt" in cli.error("calibrate", "--matches", "matches.json", *options.split())


def test_the_guarantee_says_what_is_not_covered_and_what_it_rests_on(cli):
    def guarantee(*options):
        return cli.json("calibrate", *CALIBRATION, *options)["guarantee"]

    default = guarantee("--alpha", "0.025")
    assert re.search(
        "97.5% .* objects that the detector missed are not covered", default["sentence"]
    )
    assert default["basis"] == "approximate"
    assert (
        guarantee("--unit", "box")["basis"] == guarantee("--level", "recall")["basis"] == "theorem"
    )
    assert (
        "95% of calibration sets, and counting each image equally"
        in guarantee("--delta", "0.05")["sentence"]
    )
    assert "missed ones included" in guarantee("--level", "image")["sentence"]


def test_the_sentence_does_not_overstate(cli):
    def guarantee(files, *options):
        return cli.json("calibrate", *files, *options)["guarantee"]

    one_each = saved(*tiny(*[[(n, [100, 100, 200, 200]) for n in range(1, 20)]] * 2))
    assert "counting each image equally" in guarantee(one_each)["sentence"]
    assert "equally" not in guarantee(one_each, "--unit", "box")["sentence"]
    each = guarantee(CALIBRATION, "--by", "class", "--level", "coordinate", "--delta", 0.05)
    assert re.match("For any one class .* and any one side, for 95%", each["sentence"])
    pooled = guarantee(saved(*coco(classes=tuple("abcdefgh"))), "--by", "class", "--unit", "box")
    assert (pooled["basis"], "pool" in pooled["caveat"]) == ("approximate", True)


@pytest.mark.parametrize(("blind", "basis"), [(1, "theorem"), (8, "approximate")])
def test_a_margin_that_may_be_finite_only_by_luck_says_so(cli, blind, basis):
    objects = [(n, [100, 100, 200, 200]) for n in range(1, 101)]
    assert (
        cli.json("calibrate", *saved(*tiny(objects, objects[blind:])), "--level", "image")[
            "guarantee"
        ]["basis"]
        == basis
    )


@pytest.mark.parametrize("images", [6, 25, 150])
@pytest.mark.parametrize(
    "options", ["--method additive", "--level image", "--level recall --delta 0.1"]
)
def test_every_remedy_works(cli, images, options):
    truth, detections = coco(images=images)
    truth["images"] = changed(truth["images"], video_id=lambda image: image["id"] % 5)
    files = saved(truth, [d for d in detections if d["image_id"] % 6])
    for unit in ("video", "image"):
        asked = ("calibrate", *files, *options.split(), "--unit", unit, "--alpha", 0.02)
        remedies = re.findall(r"use ((?:--[a-z-]+ [\w.]*\w ?)+)", cli.error(*asked))
        for remedy in remedies:
            assert cli(*asked, *remedy.split()).code == 0, remedy
    assert remedies or images == 6


def test_too_few_videos_get_remedies_that_work(cli, tmp_path):
    files = in_videos(4)
    error = cli.error("calibrate", *files, "-o", "m.json")
    assert re.search("9 videos.*4 videos.*--unit image .*same videos", error)
    assert not (tmp_path / "m.json").exists()
    alpha = float(re.search(r"--alpha (\S+)", error)[1])
    assert cli.json("calibrate", *files, "--alpha", alpha)["guarantee"]["units"] == 4
    cli.error("calibrate", *files, "--alpha", round(alpha - 0.01, 2))
    assert (
        "same videos" in cli.json("calibrate", *files, "--unit", "image")["guarantee"]["assumption"]
    )


def test_small_groups_are_named(cli):
    truth, detections = coco(images=60, classes=tuple("abcdefgh"))
    truth["categories"].append({"id": 99, "name": "unicorn"})
    out = cli("calibrate", *saved(truth, detections), "--by", "class", "-o", "m.json").out
    assert re.search(r"one pool: [a-h, ]+\.", out)
    assert "no guarantee of their own: unicorn" in out
    new = save("new.json", changed(detections[:3], category_id=99, score=0.9))
    result = cli.json("apply", "--margins", "m.json", "--dt", new, "-o", "out.json")
    assert (result["enlarged"], result["without_own_guarantee"]) == (3, 3)


def test_other_files_in_place_of_a_margin_file(cli, margin_file):
    def error(content):
        return cli.error("evaluate", *TEST, "--margins", save("m.json", content))

    assert "newer cpb" in error(read(margin_file) | {"version": 2, "rule": "unknown"})
    assert "not a cpb-margins file" in error(read(TEST[3]))
    assert "damaged" in error(read(margin_file) | {"rule": {}})
    assert "Cannot read nowhere.json" in cli.error("evaluate", *TEST, "--margins", "nowhere.json")


def test_the_margin_file_stays_small(cli, tmp_path):
    cli.json("calibrate", *saved(*coco(images=12_000, objects=2, clutter=0)), "-o", "m.json")
    assert (tmp_path / "m.json").stat().st_size < 90_000


@pytest.mark.parametrize("name", ["learned", "powers", "additive"])
def test_files_of_format_version_1_still_give_their_boxes(cli, name):
    folder = ROOT / "tests/version_1"
    cli.json(
        "apply",
        "--margins",
        folder / f"{name}.json",
        "--dt",
        folder / "detections.json",
        "-o",
        "out.json",
    )
    for found, expected in zip(read("out.json"), read(folder / f"{name}_output.json"), strict=True):
        assert found == expected | {"score": pytest.approx(expected["score"])}


def test_a_matches_file_of_format_version_1_still_opens(cli):
    folder = ROOT / "tests/version_1"
    options = ("--method", "additive", "--correction", "max", "--inner", "--by", "size")
    groups = cli.json("calibrate", "--matches", folder / "matches.json", *options)["groups"]
    assert groups == read(folder / "additive.json")["rule"]["groups"]
