"""Files that cannot be read, or that would be misread, get a message with the cause."""

import gzip
import json
import re
import shlex
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpb.data.vocabulary import detector_classes
from cpb.io import sources
from cpb.io.joining import loading
from tests.helpers import bdd, changed, coco, read, save, saved, without
from tests.io.layouts import Layouts

TRUTH, FOUND = coco(images=150)
FRAMES, FOUND_FRAMES = bdd(images=10)
TEXT = json.dumps(FOUND).encode()


def with_record(**fields):
    return [*FOUND[:6], FOUND[6] | fields]


def annotated(**fields):
    return TRUTH | {"annotations": [*TRUTH["annotations"][:2], TRUTH["annotations"][2] | fields]}


def label(**fields):
    return [{"name": "a", "labels": [{"category": "lane"}, FOUND_FRAMES[1]["labels"][0] | fields]}]


REFUSED = {
    "nan": (
        TRUTH,
        with_record(bbox=[1, float("nan"), 3, 4], score=1),
        r"dt.json, record 7, field bbox\[1\].*finite",
    ),
    "infinite score": (TRUTH, with_record(score=float("-inf")), "record 7, field score.*finite"),
    "nan in truth": (
        annotated(bbox=[float("nan")] * 4),
        FOUND,
        "record 3 of annotations, field bbox",
    ),
    "overflow": (
        TRUTH,
        TEXT.replace(b'"score": 0.', b'"score": 1e999', 1),
        "record 1, field score",
    ),
    "huge": (TRUTH, with_record(bbox=[1e300] * 4, score=1), "record 7, field bbox.*beyond"),
    "text": (TRUTH, with_record(bbox=["1,5", 2, 3, 4]), "record 7, field bbox.*str"),
    "three numbers": (
        TRUTH,
        with_record(bbox=[1, 2, 3], score=0),
        "record 7, field bbox.*length 4",
    ),
    "no score": (TRUTH, with_record(score=None), "record 7, field score"),
    "no image": (TRUTH, with_record(image_id=None), "record 7, field image_id"),
    "no class": (TRUTH, with_record(category_id=None, score=1), "record 7, field category_id"),
    "odd flag": (annotated(iscrowd="maybe"), FOUND, "record 3 of annotations, field iscrowd"),
    "label without score": (FRAMES, label(score=None), r"record 1, field labels\[1\].score"),
    "label without y2": (
        FRAMES,
        label(box2d={"x1": 1, "y1": 1, "x2": 2}),
        r"labels\[1\].box2d.*y2",
    ),
    "cut short": (TRUTH, TEXT[:-30], "truncated"),
    "cut after a bbox": (TRUTH, TEXT[: TEXT.rindex(b"]", 0, -1) + 1], "truncated"),
    "truth cut short": (json.dumps(TRUTH).encode()[:-9], FOUND, "gt.json is truncated"),
    "lines cut short": (TRUTH, "\n".join(map(json.dumps, FOUND)).encode()[:-4], "truncated"),
    "gzip cut short": (TRUTH, gzip.compress(TEXT)[:-30], "truncated"),
    "zip cut short": (TRUTH, b"PK\3\4 and no more", "truncated"),
    "trailing comma": (TRUTH, TEXT[:-1] + b",]", "trailing comma"),
    "nan in a first line": (
        TRUTH,
        b'{"score": NaN, "bbox": [1, 2, 3, 4]}\n{"bbox": [1, 2, 3, 4]}',
        "record 1, field score.*finite",
    ),
    "nan as text": (TRUTH, with_record(score="nan"), "record 7, field score.*finite"),
    "nan in a label": (
        FRAMES,
        label(box2d={"x1": float("nan"), "y1": 1, "x2": 2, "y2": 2}, score=1),
        r"labels\[1\].box2d.*finite",
    ),
    "a fault after nan": (TRUTH, b'[{"a": NaN, "b": NaN},\n{"c": oops}\n\n]', "line 2.*oops"),
    "box under another key": (TRUTH, without(changed(FOUND, box=[1] * 4), "bbox"), "under 'box'"),
    "points for a box": (TRUTH, without(changed(FOUND, at=[1] * 4), "bbox"), "under 'at'"),
    "flat record without a name": (
        FRAMES,
        [{"category": "car", "bbox": [1, 1, 9, 9], "score": 1}],
        "record 1.*`name`",
    ),
    "damaged mask": (
        TRUTH,
        with_record(bbox=None, segmentation={"size": [0, 5], "counts": "?"}),
        "record 7, field segmentation",
    ),
    "label of no class": (FRAMES, label(category="", score=1), r"labels\[1\].category"),
    "images without annotations": (TRUTH, {"images": [], "predictions": FOUND}, "neither COCO nor"),
    "boxes under another key": (FRAMES, [{"name": "a", "detections": FOUND[:3]}], "under 'bbox'"),
    "empty": (TRUTH, b" \n", "is empty"),
    "csv": (TRUTH, b"image,x,y\n1,2,3", "not JSON"),
    "python repr": (TRUTH, repr(FOUND).encode(), "line 1.*near"),
    "latin-1": (json.dumps(TRUTH).replace("rider", "vélo").encode("latin-1"), FOUND, "UTF-8"),
    "other json": (TRUTH, {"predictions": []}, "neither COCO nor BDD100K.*predictions"),
    "deep": (TRUTH, b'[{"x": ' + b"[" * 10**6 + b"]" * 10**6 + b"}]", "nests"),
    "swapped": (FOUND, TRUTH, "swapped"),
    "frames swapped": (FOUND_FRAMES, FRAMES, "swapped"),
    "no image in common": (TRUTH, changed(FOUND, image_id=999), "no image in common"),
    "no class in common": (
        TRUTH,
        changed(FOUND, category_name="Auto"),
        "no class in common.*--merge",
    ),
    "frame twice": (FRAMES + FRAMES[:1], FOUND_FRAMES, "twice"),
    "image id twice": (
        TRUTH | {"images": changed(TRUTH["images"], id=1)},
        FOUND,
        "record 2 of images.*same id",
    ),
    "image ids off by one": (
        TRUTH,
        changed(FOUND, image_id=lambda d: d["image_id"] - 1),
        "off by one.*--dt-index",
    ),
}


@pytest.mark.parametrize(("truth", "detections", "message"), REFUSED.values(), ids=REFUSED)
def test_refusal_names_the_cause(cli, tmp_path, truth, detections, message):
    error = cli.error("calibrate", *saved(truth, detections), "-o", "margins.json")
    assert re.search(message, error), error
    assert not (tmp_path / "margins.json").exists()


def rewritten(order, size=(1, 1)):
    def bbox(detection):
        x, y, w, h = np.divide(detection["bbox"], size * 2).tolist()
        forms = {"xywh": [x, y, w, h], "xyxy": [x, y, x + w, y + h], "yxhw": [y, x, h, w]}
        return (forms | {"cxcywh": [x + w / 2, y + h / 2, w, h], "yxyx": [y, x, y + h, x + w]})[
            order
        ]

    return changed(FOUND, bbox=bbox)


MISREAD = {
    **{f"--box-format {order}": rewritten(order) for order in ("xyxy", "cxcywh", "yxyx", "yxhw")},
    "--normalised": rewritten("xywh", (1280, 720)),
    "--box-format cxcywh --normalised": rewritten("cxcywh", (1280, 720)),
    "--dt-classes _,car,pedestrian,truck,rider": changed(
        FOUND, category_id=lambda d: [0, 2, 4, 1, 3][d["category_id"]]
    ),
    "--class-offset 1": changed(FOUND, category_id=lambda d: d["category_id"] - 1),
    "--box-format xyxy --class-offset -1": changed(
        rewritten("xyxy"), category_id=lambda d: d["category_id"] + 1
    ),
}


@pytest.mark.parametrize(("options", "detections"), MISREAD.items(), ids=MISREAD)
def test_a_better_reading_is_named_and_carried_to_apply(cli, options, detections):
    clean, files = saved(TRUTH, FOUND, "clean_"), saved(TRUTH, detections)
    assert cli.error("match", *files).endswith(f"that way: {options}")
    results = []
    for some, extra in ((clean, []), (files, shlex.split(options))):
        cli.json("calibrate", *some, *extra, "-o", "m.json")
        cli.json(
            "apply",
            "--margins",
            "m.json",
            "--dt",
            some[3],
            "--image-size",
            "1280x720",
            "-o",
            "out.json",
        )
        result = cli.json("evaluate", *some[:3], "out.json", "--margins", "m.json")
        results.append(
            [result["counts"], result["coverage"]["box"], round(result["excess_area"], 3)]
        )
    assert results[0] == results[1]


@pytest.mark.parametrize(("first", "options"), [(0, "coco80"), (1, "coco80 --class-offset -1")])
def test_eighty_classes_against_ninety_one(cli, first, options):
    """With ids from 1, the first eleven classes and so most boxes still pair."""
    names = detector_classes(("coco",))
    ids, used = [int(id) for id in names], {1: 0, 2: 40, 3: 2, 4: 70}
    truth = TRUTH | {
        "categories": [{"id": int(id), "name": name} for id, name in names.items()],
        "annotations": changed(
            TRUTH["annotations"], category_id=lambda a: ids[used[a["category_id"]]]
        ),
    }
    files = saved(truth, changed(FOUND, category_id=lambda d: used[d["category_id"]] + first))
    assert cli.error("match", *files).endswith(f"--dt-classes {options}")
    pairs = cli.json("match", *files, "--dt-classes", *options.split())["pairs"]
    assert pairs == cli.json("match", *saved(TRUTH, FOUND))["pairs"]


def test_stems_that_pass_for_ids(cli):
    truth = TRUTH | {
        "images": changed(TRUTH["images"], file_name=lambda i: f"{151 - i['id']:04}.jpg")
    }
    expected = cli.json("match", *saved(TRUTH, FOUND))["pairs"]
    files = saved(truth, changed(FOUND, image_id=lambda d: 151 - d["image_id"]))
    assert cli.error("match", *files).endswith("--image-ids stems")
    assert cli.error("split", *files, "-o", "parts").endswith("--image-ids stems")
    assert cli.json("match", *files, "--image-ids", "stems")["pairs"] == expected


@pytest.mark.parametrize(
    ("detections", "message"),
    [
        (rewritten("xywh", (1280, 720)), "--normalised"),
        ([{"name": "a", "frames": [{"objects": FOUND_FRAMES[1]["labels"]}]}], "under 'box2d'"),
        ({"images": [], "predictions": FOUND}, "neither COCO nor"),
    ],
)
def test_apply_never_ships_what_it_cannot_read(cli, tmp_path, margin_file, detections, message):
    arguments = ("apply", "--margins", margin_file, "--dt", save("dt.json", detections))
    assert message in cli.error(*arguments, "-o", "out.json")
    assert not (tmp_path / "out.json").exists()


def test_corners_in_both_files_are_noticed(cli):
    def corners(record):
        x, y, width, height = record["bbox"]
        return [x, y, x + width, y + height]

    truth = TRUTH | {"annotations": changed(TRUTH["annotations"], bbox=corners)}
    assert "look like corners" in cli.error("match", *saved(truth, rewritten("xyxy")))


@pytest.mark.parametrize("seed", range(8))
def test_a_poor_detector_is_not_refused(cli, seed):
    random = np.random.default_rng(seed)
    noise = (0.3, 1, 3, 10)[seed % 4]

    def bbox(detection):
        x, y, w, h = detection["bbox"]
        return [x + noise * w * random.normal(), y + noise * h * random.normal(), w, h]

    poor = changed(
        FOUND[: 40 if seed > 3 else None],
        bbox=bbox,
        category_id=lambda _: int(random.integers(1, 5)),
    )
    assert cli.json("match", *saved(TRUTH, poor))["pairs"] < 100


def test_a_detector_that_always_mistakes_one_class_is_not_refused(cli):
    truth = TRUTH | {"categories": [*TRUTH["categories"], {"id": 5, "name": "bus"}]}
    found = changed(FOUND, category_id=lambda d: 5 if d["category_id"] == 4 else d["category_id"])
    assert cli.json("match", *saved(truth, found))["classes"]["truck"]["pairs"] == 0


def test_spelling_out_the_default_overrules_the_diagnosis(cli):
    finished = cli("match", *saved(TRUTH, rewritten("xyxy")), "--box-format", "xywh")
    assert (finished.code, "--box-format xyxy" in finished.err) == (0, True)


def test_limits(cli, monkeypatch):
    files = saved(TRUTH, changed(FOUND[:1], deep=json.loads("[" * 500 + "]" * 500)))
    cli.json("match", *files)
    monkeypatch.setattr(sources, "FREE_EXPANSION", 10**5)
    save("dt.json", gzip.compress(b" " * 10**7))
    assert "expands" in cli.error("match", *files)
    with zipfile.ZipFile("dt.json", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", b" " * 10**7)
    assert "expands" in cli.error("match", *files)
    monkeypatch.setattr(loading, "MOST_BOXES_PER_IMAGE", 100)
    assert "limit is 100" in cli.error("match", *saved(TRUTH, changed(FOUND, image_id=1)))


def test_a_folder_of_mixed_layouts(cli):
    save("dt/a.json", FOUND)
    save("dt/b.json", FOUND_FRAMES)
    assert "mixes layouts" in cli.error("match", "--gt", save("gt.json", TRUTH), "--dt", "dt")


def test_no_detections(cli, margin_file):
    files = saved(TRUTH, [])
    assert "nothing to calibrate" in cli.error("calibrate", *files)
    assert "No margin is enough" in cli.error("calibrate", *files, "--level", "image")
    assert cli.json("evaluate", *files)["coverage"]["objects"]["observed"] == 0
    assert cli.json("evaluate", *files, "--margins", margin_file)["verdict"] == "more_misses"
    cli.json("apply", "--margins", margin_file, "--dt", "dt.json", "-o", "out.json")
    assert read("out.json") == []


ODD_VALUES = [None, True, -1, 1e308, 2**70, "", "x", [], [[]], {}, {"a": 1}, [0, 0, 0, 0]]


def damaged(value, random):
    """`value` with one part, at any depth, replaced or removed."""
    if not value or not isinstance(value, dict | list) or random.random() < 0.1:
        return random.choice(ODD_VALUES)
    if isinstance(value, list):
        at = random.randrange(len(value))
        return [*value[:at], damaged(value[at], random), *value[at + 1 :]]
    key = random.choice(list(value))
    return (
        without([value], key)[0]
        if random.random() < 0.2
        else value | {key: damaged(value[key], random)}
    )


def survives(cli, *arguments):
    finished = cli(*arguments, "--json")
    assert (finished.code == 1) == ("error" in json.loads(finished.out))


@settings(max_examples=250)
@given(
    st.sampled_from(["truth_coco", "truth_frames", "truth_scalabel"]),
    st.sampled_from(Layouts.kinds("found_")),
    st.randoms(use_true_random=True),
)
def test_damaged_files_never_give_a_traceback(cli, margin_file, truth_kind, found_kind, random):
    layouts = Layouts(*coco(images=3))
    gt, dt = getattr(layouts, truth_kind)(), getattr(layouts, found_kind)()
    victim = random.choice([gt, dt])
    content = victim.read_bytes()
    if victim.suffix == ".json" and random.random() < 0.7:
        save(victim, damaged(json.loads(content), random))
    else:
        at = random.randrange(len(content))
        rest = content[at + random.choice([0, 1, 5, 10**6]) :]
        save(victim, content[:at] + random.choice([b"", b"\xff", b'"', b"}", b"\0", b"9"]) + rest)
    survives(
        cli, "evaluate", "--gt", gt, "--dt", dt, "--margins", margin_file, "--slice", "weather"
    )
    survives(cli, "apply", "--margins", margin_file, "--dt", dt, "-o", "out")
    survives(cli, "split", "--gt", gt, "--dt", dt, "-o", "parts")


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_damaged_margin_and_matches_files_never_give_a_traceback(cli, margin_file, random):
    files = saved(*coco(images=25))
    save("m.json", damaged(read(margin_file), random))
    survives(cli, "evaluate", *files, "--margins", "m.json")
    survives(cli, "drift", *files[2:], "--margins", "m.json")
    cli.json("match", *files, "-o", "matches.json")
    survives(
        cli, "calibrate", "--matches", save("matches.json", damaged(read("matches.json"), random))
    )
