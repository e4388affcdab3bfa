"""Records as real tools write them give the result of a clean file."""

import json
import math

import numpy as np
import pytest
from pycocotools import mask as masks

import cpb
from cpb.data.boxes import RawBoxes
from cpb.io.formats.json import chunks
from cpb.io.repeats import find_repeats
from tests.helpers import bdd, boxes, changed, coco, read, save, saved, tiny, without

TRUTH, FOUND = coco(images=30)
FRAMES, FOUND_FRAMES = bdd(images=30)
BBOX = [10, 20, 30, 40]
NAN = float("nan")


def counts(result):
    return [result[key] for key in ("pairs", "missed", "spurious", "ignored")]


def paired_boxes(cli, *files):
    cli.json("match", *files, "-o", "matches.json")
    pairs = read("matches.json")["pairs"]
    return pairs["truth"], pairs["detection"]


def applied(margin_file, detections, **options):
    cpb.apply(margin_file, save("in.json", detections), "out.json", **options)
    return read("out.json")


def annotated(annotations):
    return TRUTH | {"annotations": annotations}


def relabelled(frames, **changes):
    return changed(frames, labels=lambda frame: changed(frame["labels"], **changes))


def as_text(records):
    return changed(records, bbox=lambda record: list(map(str, record["bbox"])))


def as_polygons(records):
    def polygon(record):
        x, y, width, height = record["bbox"]
        return [[x, y, x + width, y, x, y + 1], [x, y, x + 1, y, x, y + height]]

    return without(changed(records, segmentation=polygon), "bbox")


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


SAME_AS_COCO = {
    "numbers as text": (
        annotated(as_text(TRUTH["annotations"])),
        changed(as_text(FOUND), score=lambda record: str(record["score"])),
    ),
    "nan in records": (
        annotated(changed(TRUTH["annotations"], area=NAN, attributes={"depth": -math.inf})),
        changed(FOUND, note='NaN " Infinity', pose=[NAN, math.inf], category_name=NAN),
    ),
    "nan in tables": (
        TRUTH | {"info": {"mean": NAN}, "images": changed(TRUTH["images"], video_id=NAN)},
        as_lines(changed(FOUND, depth=NAN)),
    ),
    "polygons": (annotated(as_polygons(TRUTH["annotations"])), as_polygons(FOUND)),
    "polygons as lines": (TRUTH, as_lines(changed(as_polygons(FOUND), bbox=[]))),
    "repeats": (annotated(changed(TRUTH["annotations"] * 2, id=0)), FOUND * 3),
}
SAME_AS_BDD = {
    "numbers as text": (
        relabelled(FRAMES, box2d=lambda label: {k: str(v) for k, v in label["box2d"].items()}),
        relabelled(FOUND_FRAMES, score=lambda label: str(label["score"])),
    ),
    "nan": ({"frames": changed(FRAMES, speed=NAN), "mean": NAN}, relabelled(FOUND_FRAMES, z=NAN)),
    "repeats": (changed(FRAMES, labels=lambda frame: frame["labels"] * 2), FOUND_FRAMES * 2),
}


@pytest.mark.parametrize(
    ("clean", "odd"),
    [pytest.param((TRUTH, FOUND), odd, id=name) for name, odd in SAME_AS_COCO.items()]
    + [pytest.param((FRAMES, FOUND_FRAMES), odd, id=f"bdd {n}") for n, odd in SAME_AS_BDD.items()],
)
def test_like_a_clean_file(cli, margin_file, monkeypatch, clean, odd):
    def figures(files):
        result = cli.json("evaluate", *files, "--margins", margin_file, "--slice", "weather")
        return [*counts(result["counts"]), result["coverage"]["box"]["observed"], result["unit"]]

    expected, files = figures(saved(*clean, "clean_")), saved(*odd)
    monkeypatch.setattr(chunks, "PIECE_BYTES", 3000)
    assert figures(files) == expected
    cli.json("apply", "--margins", margin_file, *files[2:], "-o", "out.json")
    assert figures([*files[:3], "out.json"]) == expected
    cli.json("split", *files, "-o", "parts")


def test_apply_keeps_nan_as_it_was(margin_file):
    record = changed(FOUND[:1], score=0.9, pose=[NAN, "NaN", -math.inf], depth=math.inf)
    for detections in (record, TRUTH | {"annotations": record, "info": NAN}):
        text = json.dumps(applied(margin_file, detections))
        assert '"pose": [NaN, "NaN", -Infinity], "depth": Infinity' in text
    assert '"info": NaN' in text


def test_repeats_are_counted_across_files(cli):
    save("dt/a.json", FOUND)
    save("dt/a (1).json", FOUND)
    truth = save("gt.json", annotated(TRUTH["annotations"] + TRUTH["annotations"][:2]))
    left_out = cli.json("evaluate", "--gt", truth, "--dt", "dt")["left_out"]
    confident = sum(record["score"] >= 0.5 for record in FOUND)
    assert (left_out["repeated"], left_out["repeated_objects"]) == (confident, 2)
    assert left_out["below_threshold"] == 2 * (len(FOUND) - confident)


def test_only_exact_repeats_are_repeats():
    corners = [[0, 0, 5, 5]] * 5 + [[0, 0, 5, 5.001]]
    found = boxes(corners, [0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0], [1, 1, 1, 0.9, 1, 1])
    raw = RawBoxes(found.corners, found.image, found.label, found.score)
    assert np.flatnonzero(find_repeats(raw)).tolist() == [4]


@pytest.mark.parametrize("blank", [{"bbox": []}, {"bbox": None}, {}, {"segmentation": [[]]}])
def test_a_record_without_a_box_is_left_out_and_counted(cli, margin_file, blank):
    truth, found = tiny([(1, BBOX)], [(1, BBOX)])
    truth["annotations"].insert(0, {"image_id": 1} | blank)
    found.insert(0, {"image_id": 1} | blank)
    result = cli.json("match", *saved(truth, found))
    assert counts(result) == [1, 0, 0, 0]
    assert result["left_out"] == {"without_box": 1, "objects_without_box": 1}
    assert [record["bbox_original"] for record in applied(margin_file, found)] == [BBOX]
    assert applied(margin_file, found, keep_rest=True)[0] == found[0]


def test_bdd_records_without_a_box(cli, margin_file):
    label = {"category": "car", "score": 1, "box2d": {"x1": 1, "y1": 1, "x2": 9, "y2": 9}}
    frames = [{"name": "a", "labels": [{"category": "lane"}, label | {"box2d": {}}, label]}]
    flat = changed([{"bbox": []}, {"bbox": [1, 1, 9, 9]}], name="a", category="car", score=1)
    for found in (frames, flat):
        result = cli.json("match", *saved(frames, found))
        assert counts(result) == [1, 0, 0, 0]
        assert result["left_out"] == {"without_box": 1, "objects_without_box": 1}
    lane, car = applied(margin_file, frames)[0]["labels"]
    assert (lane, car["box2d_original"]) == ({"category": "lane"}, label["box2d"])


def test_masks_give_their_boxes(cli, margin_file):
    pixels = np.zeros((480, 640), np.uint8, order="F")
    pixels[20:60, 10:40] = 1
    compressed = {"size": [480, 640], "counts": masks.encode(pixels)["counts"].decode()}
    runs = {"size": [480, 640], "counts": [4820, *[40, 440] * 29, 40, 600 * 480 + 420]}
    truth, found = tiny(
        [(1, None, {"segmentation": runs})], [(1, None, {"segmentation": compressed})]
    )
    assert paired_boxes(cli, *saved(truth, found)) == ([[10, 20, 40, 60]],) * 2
    assert applied(margin_file, found)[0]["bbox_original"] == BBOX
    assert "no bbox" in cli.error("match", *saved(truth, found), "--box-format", "cxcywh")


def turned(degrees, **more):
    return {"attributes": {"occluded": False, "rotation": degrees}, **more}


@pytest.mark.parametrize(
    ("fields", "extent"),
    [
        (turned(90), [5, 25, 45, 55]),
        (turned("-270.0"), [5, 25, 45, 55]),
        (turned(math.degrees(math.atan2(3, 4))), [1, 15, 49, 65]),
        (turned(90, segmentation=[[10, 20, 40, 20, 40, 60, 10, 60]]), [5, 25, 45, 55]),
        (turned(90, segmentation={"size": [1, 1], "counts": [1]}), [10, 20, 40, 60]),
        (turned("left"), [10, 20, 40, 60]),
    ],
)
def test_a_turned_box_is_its_extent(cli, fields, extent):
    true, found = paired_boxes(cli, *saved(*tiny([(1, BBOX, fields)], [(1, BBOX, fields)])))
    assert true[0] == found[0] == pytest.approx(extent)


def test_apply_writes_a_turned_box_upright(cli, margin_file):
    truth, found = tiny([(1, [5, 25, 40, 30])], [(1, BBOX, turned(90))], ["pedestrian"])
    upright = applied(margin_file, changed(without(found, "attributes"), bbox=[5, 25, 40, 30]))
    once = applied(margin_file, found)
    assert (once[0]["bbox"], once[0]["bbox_original"]) == (upright[0]["bbox"], BBOX)
    assert once[0]["attributes"] == {"occluded": False, "rotation": 0, "rotation_original": 90}
    assert applied(margin_file, once) == once
    assert paired_boxes(cli, *saved(truth, once))[1] == [[5, 25, 45, 55]]
    restored = applied(margin_file, changed(once, score=0.1), keep_rest=True)
    assert restored == changed(found, score=0.1)


MASK = {"iscrowd": 1, "segmentation": {"size": [480, 640], "counts": [307200]}}
CVAT = {"attributes": {"occluded": False}}


@pytest.mark.parametrize(
    ("fields", "pairs", "is_noted"),
    [
        ([MASK | CVAT, *[{}] * 19], 20, True),
        ([MASK] * 10 + [{}] * 10, 20, True),
        ([MASK | CVAT | {"ignore": 1}, MASK | CVAT, *[{}] * 18], 19, True),
        ([MASK, *[{}] * 19], 19, False),
        ([MASK] * 10 + [MASK | {"iscrowd": 0}] * 10, 10, True),
        ([{"iscrowd": 1} | CVAT] * 10 + [{}] * 10, 10, False),
    ],
)
def test_masks_marked_as_crowds(cli, monkeypatch, fields, pairs, is_noted):
    monkeypatch.setattr(chunks, "PIECE_BYTES", 600)
    objects = [(image, BBOX, own) for image, own in enumerate(fields, 1)]
    finished = cli("match", *saved(*tiny(objects, [row[:2] for row in objects])), "--json")
    assert counts(json.loads(finished.out)) == [pairs, 0, 0, 20 - pairs]
    assert ("crowd" in finished.err) == is_noted


@pytest.mark.parametrize(
    "quiet",
    [
        {"name": "a", "labels": [], "roi": {"bbox": [0, 0, 9, 9]}},
        {"name": "a", "labels": None, "boxes": []},
        {"name": "a", "image_id": 1},
        {"url": "a", "attributes": {"box": [0, 0, 9, 9]}},
    ],
)
def test_a_frame_without_labels_on_its_own(margin_file, quiet):
    """In a pipe, each line may be all that is read at one time."""
    cpb.apply(margin_file, save("dt.jsonl", as_lines([quiet])), "out.jsonl")
    assert read("out.jsonl") == quiet


def test_an_empty_output_can_be_read_again(cli, margin_file):
    save("in/quiet.jsonl", as_lines(changed(FOUND, score=0.01)))
    save("in/frames.jsonl", as_lines(FOUND_FRAMES))
    cli.json("apply", "--margins", margin_file, "--dt", "in", "-o", "out")
    evaluate = ("evaluate", "--gt", save("gt.json", FRAMES), "--margins", margin_file, "--dt")
    assert cli.json(*evaluate, "out/quiet.jsonl")["counts"]["pairs"] == 0
    assert cli.json(*evaluate, "out")["counts"] == cli.json(*evaluate, "in/frames.jsonl")["counts"]


def with_annotations(**changes):
    return annotated(changed(TRUTH["annotations"], **changes))


CARS = [record for record in FOUND if record["category_id"] == 3]
NOTHING_LEFT = {
    "empty objects": (with_annotations(bbox=[5, 5, -1, 5]), FOUND, "zero or less.*Width"),
    "boxless objects": (with_annotations(bbox=[]), FOUND, "annotations without a box"),
    "crowds": (with_annotations(iscrowd=1), FOUND, "crowd.*iscrowd"),
    "objects elsewhere": (with_annotations(image_id=999), FOUND, "does not list.*image_id"),
    "other objects": (with_annotations(category_id=3), FOUND, "not selected.*--classes"),
    "empty detections": (TRUTH, changed(FOUND, bbox=[5, 5, 0, 5], category_id=1), "zero or less"),
    "boxless detections": (TRUTH, changed(FOUND, bbox=[]), "detections without a box"),
    "other detections": (TRUTH, CARS, "not selected.*--classes"),
}


@pytest.mark.parametrize("command", [cpb.match, cpb.evaluate, cpb.calibrate])
@pytest.mark.parametrize(("truth", "found", "cause"), NOTHING_LEFT.values(), ids=NOTHING_LEFT)
def test_nothing_left_to_judge(command, truth, found, cause):
    with pytest.raises(cpb.DataError, match=f"left to judge.*{cause}"):
        command(*saved(truth, found)[1::2], classes="pedestrian")


BLIND = {
    "nothing": [],
    "low scores": changed(FOUND, score=0.4),
    "low scores in the chosen class": CARS + changed(FOUND, score=0.01),
    "low scores and an empty box": [*changed(FOUND, score=0.01), CARS[0] | {"bbox": [0] * 4}],
    "a blank record for each picture": [{"image_id": id, "bbox": []} for id in (1, 2)],
}


@pytest.mark.parametrize("found", BLIND.values(), ids=BLIND)
def test_a_detector_that_found_nothing_is_judged(cli, found):
    result = cli.json("evaluate", *saved(TRUTH, found), "--classes", "pedestrian")
    assert result["coverage"]["objects"]["observed"] == 0


@pytest.mark.parametrize("odd", [0, "n/a", NAN])
def test_a_numeric_field_is_cut_into_fifths(cli, odd):
    objects = [(id, BBOX, {"seen": id / 100 if id > 1 else odd}) for id in range(1, 41)]
    result = cli.json("evaluate", *saved(*tiny(objects, objects)), "--slice", "seen")
    assert len(result["slices"]["seen"]) == (5 if odd == 0 else 6)
