"""`cpb calibrate`: its files, its words and its refusals."""

import re

import numpy as np
import pytest

import cpb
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
def test_a_matches_file_gives_the_same_margins_as_the_two_inputs(cli, options):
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
    first, second = read("a.json"), read("b.json")
    assert first["provenance"].pop("inputs") != second["provenance"].pop("inputs")
    assert first == second


@pytest.mark.parametrize("options", ["--level image", "--score-threshold 0.2", "--scores platt"])
def test_a_matches_file_cannot_give_what_it_lacks(cli, options):
    cli.json("match", *CALIBRATION, "-o", "matches.json")
    assert "--gt and --dt" in cli.error("calibrate", "--matches", "matches.json", *options.split())


def test_the_guarantee_says_what_is_not_covered_and_what_it_rests_on(cli):
    def guarantee(*options):
        return cli.json("calibrate", *CALIBRATION, *options)["guarantee"]

    default = guarantee("--alpha", "0.025")
    assert re.search(
        "97.5% of a new image's detected objects .raw score.* the detector missed are not covered",
        default["sentence"],
    )
    assert default["basis"] == guarantee("--level", "recall")["basis"] == "theorem"
    assert guarantee("--unit", "box")["basis"] == "approximate"
    assert "95% of calibration sets" in guarantee("--delta", "0.05")["sentence"]
    assert "missed ones included" in guarantee("--level", "image")["sentence"]
    each = guarantee("--by", "class", "--level", "coordinate", "--delta", 0.05)
    assert re.match("For any one class .* and any one side, for 95%", each["sentence"])
    assert "pool" not in each["sentence"]


def test_the_papers_unit_has_a_theorem_where_no_boxes_share_an_image(cli):
    one_each = saved(*tiny(*[[(n, [100, 100, 200, 200]) for n in range(1, 20)]] * 2))
    assert cli.json("calibrate", *one_each, "--unit", "box")["guarantee"]["basis"] == "theorem"


@pytest.mark.parametrize(("blind", "code"), [(1, 0), (8, 1)])
def test_a_margin_that_may_be_finite_only_by_luck_is_refused(cli, blind, code):
    objects = [(n, [100, 100, 200, 200]) for n in range(1, 101)]
    finished = cli("calibrate", *saved(*tiny(objects, objects[blind:])), "--level", "image")
    assert (finished.code, "luck" in finished.err) == (code, code == 1)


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
        remedies = re.findall(r"^  (--.*?):", cli.error(*asked), re.M)
        for remedy in remedies:
            assert cli(*asked, *remedy.split()).code == 0, remedy
    assert remedies or images == 6


def test_too_few_videos_get_remedies_that_work(cli, tmp_path):
    files = in_videos(4)
    error = cli.error("calibrate", *files, "-o", "m.json")
    assert re.search("(?s)9 videos.*you have 4. Label 5 more.*--unit image.*same videos", error)
    assert not (tmp_path / "m.json").exists()
    assert "--alpha 0.2:" in error
    assert cli.json("calibrate", *files, "--alpha", 0.2)["guarantee"]["units"] == 4
    cli.error("calibrate", *files, "--alpha", 0.19)
    by_image = cli.json("calibrate", *files, "--unit", "image")["guarantee"]
    assert "not new videos" in by_image["sentence"]


def test_a_refusal_says_what_was_left_out(cli):
    truth, detections = coco(images=30)
    finished = cli("calibrate", *saved(truth, detections), "--score-threshold", 0.995)
    assert finished.code == 1
    assert re.match(r"Left out: \d+ detections under the score threshold", finished.err)


def test_small_groups_are_named(cli):
    truth, detections = coco(images=60, classes=tuple("abcdefgh"))
    truth["categories"].append({"id": 99, "name": "unicorn"})
    out = cli("calibrate", *saved(truth, detections), "--by", "class", "-o", "m.json").out
    assert re.search(r"pooled with no guarantee: [a-h, ]+\.", out)
    assert "no guarantee of their own: unicorn" in out
    new = save("new.json", changed(detections[:3], category_id=99, score=0.9))
    result = cli.json("apply", "--margins", "m.json", "--dt", new, "-o", "out.json")
    assert (result["enlarged"], result["without_own_guarantee"]) == (3, 3)
    pool = re.search("no guarantee: ([a-h])", out)[1]
    applied = cpb.Margins.load("m.json").apply([[0, 0, 50, 50]] * 2, [1, 1], ["a", pool])
    assert applied.without_own_guarantee.tolist() == [False, True]


def test_other_files_in_place_of_a_margin_file(cli, margin_file):
    def error(content):
        return cli.error("evaluate", *TEST, "--margins", save("m.json", content))

    assert "newer cpb" in error(read(margin_file) | {"version": 3, "rule": "unknown"})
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
    for found, old in zip(read("out.json"), read(folder / f"{name}_output.json"), strict=True):
        assert found == old | {"score": pytest.approx(old["score"]), "bbox": found["bbox"]}
        (x, y, width, height), (old_x, old_y, old_width, old_height) = found["bbox"], old["bbox"]
        growth = [
            old_x - x,
            old_y - y,
            x + width - old_x - old_width,
            y + height - old_y - old_height,
        ]
        assert min(growth) > -1e-9
        assert name != "additive" or found["bbox"] == old["bbox"]


def test_the_walls_of_format_version_1_no_longer_cut_boxes():
    path = ROOT / "tests/version_1/learned.json"
    wall = read(path)["rule"]["shape"]["walls"][2]
    box = np.array([[wall - 100, 200, wall + 1, 300]])
    assert cpb.Margins.load(path).apply(box, [0.9], ["car"]).boxes[0, 2] > wall + 3


@pytest.mark.parametrize(
    "edit",
    [
        lambda file: file["rule"]["shape"]["features"].update(deviation=[0, 0, 0, 0]),
        lambda file: file["rule"]["shape"].update(by_class=[1e308] * 4),
        lambda file: file["rule"]["groups"][0]["t"].update(outer=[1e308] * 4),
        lambda file: file["settings"].update(alpha=0.123),
        lambda file: file["settings"].update(by="class"),
    ],
)
def test_an_edited_margin_file_never_writes_boxes_that_are_not_numbers(cli, margin_file, edit):
    edit(content := read(margin_file))
    arguments = ("--margins", save("m.json", content), "--dt", TEST[3], "-o", "out.json")
    assert re.search("[Cc]alibrate.? again", cli.error("apply", *arguments))


def test_a_matches_file_of_format_version_1_still_opens(cli):
    folder = ROOT / "tests/version_1"
    options = ("--method", "additive", "--correction", "max", "--inner", "--by", "size")
    groups = cli.json("calibrate", "--matches", folder / "matches.json", *options)["groups"]
    old = read(folder / "additive.json")["rule"]["groups"][0]
    assert (groups[0]["n"], groups[0]["effective_units"]) == (old["n"], old["effective_units"])
    assert groups[0]["t"]["outer"] == pytest.approx(old["t"]["outer"], rel=0.2)
