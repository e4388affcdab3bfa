"""How images and classes of the two files find each other."""

import pytest

from tests.helpers import bdd, changed, coco, read, save, saved, tiny, without

BOX2D = {"x1": 10, "y1": 10, "x2": 29, "y2": 49}
BBOX = [10, 10, 20, 40]


def frame(name, *categories, score=None, **fields):
    labels = [{"category": category, "box2d": BOX2D, "score": score} for category in categories]
    return {"name": name, "labels": labels, **fields}


def counts(result):
    return [result[key] for key in ("pairs", "missed", "spurious", "ignored")]


def test_bdd_corners_are_inclusive(cli):
    detections = [{"image_id": "a", "category_name": "car", "bbox": BBOX, "score": 1}]
    result = cli.json("evaluate", *saved([frame("a.jpg", "car")], detections))
    assert (result["excess_area"], result["coverage"]["box"]["observed"]) == (0, 1)


@pytest.mark.parametrize(
    ("true", "found"),
    [
        ("person", "pedestrian"),
        ("pedestrian", "Person"),
        ("bike", "bicycle"),
        ("car", "van"),
        ("caravan", "van"),
    ],
)
def test_bdd_renames(cli, true, found):
    files = saved([frame("a", true)], [frame("a", found, score=1)])
    assert counts(cli.json("match", *files)) == [1, 0, 0, 0]


@pytest.mark.parametrize("name", ["person", "pedestrian"])
def test_a_coco_person_meets_a_bdd_one_either_way(cli, name):
    truth, detections = tiny([(1, BBOX)], [(1, BBOX, {"category_name": "person"})], ["person"])
    for files in ((truth, [frame("1.jpg", name, score=1)]), ([frame("1.jpg", name)], detections)):
        assert cli.json("match", *saved(*files), "--classes", "PERSON")["pairs"] == 1


def test_renames_do_not_apply_between_coco_files(cli):
    found = [(1, BBOX, {"category_name": name}) for name in ("van", "car")]
    result = cli.json("match", *saved(*tiny([(1, BBOX)], found, ["car"])))
    assert (counts(result), result["left_out"]) == ([1, 0, 0, 0], {"of_unlisted_classes": 1})


def test_classes_that_differ_only_in_case_stay_apart(cli):
    files = saved(*tiny([(1, BBOX)], [(1, BBOX, {"category_name": "A"})], ["a", "A"]))
    assert counts(cli.json("match", *files)) == [0, 1, 1, 0]


@pytest.mark.parametrize(("region", "name"), [("other person", "pedestrian"), ("Trailer", "truck")])
def test_bdd_ignore_regions(cli, region, name):
    files = saved([frame("a", region)], [frame("a", name, score=1)])
    assert counts(cli.json("match", *files)) == [0, 0, 0, 1]


def test_spellings_of_a_bdd_class_are_one_class(cli):
    truth = [
        frame("a", "CAR"),
        frame("b", " car"),
        frame("c", "\uff43\uff41\uff52"),
        frame("d", "car"),
    ]
    result = cli.json("match", *saved(truth, [frame(name, "Car", score=1) for name in "abcd"]))
    assert [(name, one["pairs"]) for name, one in result["classes"].items()] == [("car", 4)]


def test_image_sizes_as_text(cli):
    truth, found = tiny([(1, BBOX)], [(1, [10, 10, 20, 40])])
    truth["images"] = changed(truth["images"], width="100", height="80.0")
    options = ("--level", "image", "--alpha", 0.5, "--score-threshold", 0)
    price = cli.json("calibrate", *saved(truth, found), *options)["price"]
    assert price["flagged_share"] == pytest.approx(0.1, abs=0.002)


def test_merge_and_classes_by_name_or_id(cli):
    files = saved(*coco())
    every = cli.json("match", *files)["classes"]
    merged = cli.json("match", *files, "--merge", "Person=pedestrian,2", "--classes", "person,3")
    assert list(merged["classes"]) == ["car", "Person"]
    assert merged["classes"]["car"] == every["car"]
    people = merged["classes"]["Person"]
    objects = sum(every[name]["pairs"] + every[name]["missed"] for name in ("pedestrian", "rider"))
    assert people["pairs"] + people["missed"] == objects
    assert "'cars', which the truth does not have" in cli.error(
        "match", *files, "--classes", "cars"
    )
    assert "both" in cli.error("match", *files, "--merge", "a=car", "--merge", "b=car", code=2)


@pytest.mark.parametrize(
    "options", ["--merge pedestrian=person", "--merge a=pedestrian,person", "--classes person"]
)
def test_a_typed_synonym_reaches_the_detectors_class(cli, options):
    files = saved(*tiny([(1, BBOX)], [(1, BBOX, {"category_name": "person"})], ["pedestrian"]))
    assert cli.json("match", *files, *options.split())["pairs"] == 1


def test_numbers_for_class_names_are_ids(cli):
    files = saved(*tiny([(1, BBOX)], [(1, BBOX, {"category_name": "0"})], ["car"]))
    assert cli.json("match", *files, "--dt-classes", "car")["pairs"] == 1


def test_class_ids_that_changed_since_calibration(cli, margin_file):
    def renumbered(key):
        return {key: lambda record: 5 - record[key]}

    truth, found = coco()
    truth["categories"] = changed(truth["categories"], **renumbered("id"))
    truth["annotations"] = changed(truth["annotations"], **renumbered("category_id"))
    files = saved(truth, changed(found, **renumbered("category_id")))
    assert "--dt-index gt.json" in cli("evaluate", *files, "--margins", margin_file).err
    assert "--dt-index" not in cli("evaluate", *saved(*coco()), "--margins", margin_file).err


def test_bare_ids_are_refused_if_the_calibrations_files_disagreed_on_them(cli):
    truth, found = coco()
    names = {entry["id"]: entry["name"] for entry in truth["categories"]}
    named = changed(
        found,
        category_name=lambda d: names[d["category_id"]],
        category_id=lambda d: d["category_id"] - 1,
    )
    cli.json("calibrate", *saved(truth, named), "-o", "m.json")
    arguments = ("apply", "--margins", "m.json", "-o", "out.json", "--dt")
    assert cli.json(*arguments, "dt.json")["without_own_guarantee"] == 0
    assert "--dt-classes" in cli.error(
        *arguments, save("ids.json", without(named, "category_name"))
    )


def test_names_that_repeat_across_videos(cli):
    truth = [frame("1.jpg", "car", videoName="a"), frame("1.jpg", "bus", video_name="b")]
    found = [frame("1", "car", score=1, videoName="a"), frame("data/b/1.JPG", "bus", score=1)]
    assert counts(cli.json("match", *saved(truth, found))) == [2, 0, 0, 0]
    assert "several images" in cli.error("match", *saved(truth, [frame("1.jpg", "car", score=1)]))


def test_a_frame_of_another_video_is_not_taken_for_the_truths(cli):
    truth = [frame(f"{n}.jpg", "car", videoName="a") for n in (1, 2)]
    found = [
        frame("1.jpg", "car", score=1, videoName="a"),
        frame("2.jpg", "car", score=1, videoName="b"),
    ]
    result = cli.json("match", *saved(truth, found))
    assert (counts(result), result["left_out"]) == ([1, 1, 0, 0], {"on_unlisted_images": 1})


def test_numeric_stems_win_only_if_they_resolve_more(cli):
    truth, found = tiny([(1, BBOX), (2, [200, 200, 20, 40])], [(2, BBOX), (7, [200, 200, 20, 40])])
    truth["images"] = changed(
        truth["images"], file_name=lambda i: {1: "002.jpg", 2: "007.jpg"}[i["id"]]
    )
    assert counts(cli.json("match", *saved(truth, found))) == [2, 0, 0, 0]
    assert counts(cli.json("match", *saved(truth, found[:1]))) == [0, 2, 1, 0]


def test_a_coco_detector_against_bdd_truth(cli):
    (index, found), (truth, _) = coco(images=150), bdd(images=150)
    expected = counts(cli.json("match", *saved(index, found)))
    files = saved(truth, found)
    assert "--dt-index" in cli.error("match", *files)
    save("index.json", index)
    assert counts(cli.json("match", *files, "--dt-index", "index.json")) == expected
    save("images.json", {"images": index["images"]})
    assert "--dt-classes" in cli.error("match", *files, "--dt-index", "images.json")
    names = ("--dt-classes", "background,pedestrian,rider,car,truck")
    assert counts(cli.json("match", *files, "--dt-index", "images.json", *names)) == expected

    cli.json("calibrate", *files, "--dt-index", "index.json", "--classes", "car", "-o", "m.json")
    assert cli.json("evaluate", *files, "--margins", "m.json")["counts"]["pairs"] > 100
    save("index.json", b"").unlink()
    cli.json("apply", "--margins", "m.json", "--dt", "dt.json", "-o", "out.json")
    assert {detection["category_id"] for detection in read("out.json")} == {3}


def test_lvis_counts_a_detection_as_false_only_where_its_class_is_fully_labelled(cli):
    far = [300, 300, 20, 20]
    objects = [(1, BBOX, {"category_id": label}) for label in (1, 2)]
    found = [(1, far, {"category_id": label}) for label in (1, 2, 3, 4)]
    truth, found = tiny(objects, [*found, (1, BBOX, {"category_id": 2})], "abcd")
    truth["images"][0] |= {"neg_category_ids": [3], "not_exhaustive_category_ids": [2]}
    by_class = cli.json("match", *saved(truth, found))["classes"]
    assert [*map(counts, by_class.values())] == [
        [0, 1, 1, 0],
        [1, 0, 0, 1],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
    ]


def test_everything_left_out_is_counted(cli):
    objects = [(1, BBOX), (1, [0, 0, 0, 5])]
    found = [(1, BBOX), (9, BBOX), (1, BBOX, {"category_id": 5}), (1, [5, 5, 3, -1])]
    truth, found = tiny(objects, found)
    truth["annotations"].append(truth["annotations"][0] | {"image_id": 77})
    reasons = [
        "on_unlisted_images",
        "of_unlisted_classes",
        "empty",
        "empty_objects",
        "objects_on_unlisted_images",
    ]
    result = cli.json("match", *saved(truth, found))
    assert (counts(result), result["left_out"]) == ([1, 0, 0, 0], dict.fromkeys(reasons, 1))
    assert cli("match", *saved(truth, found)).err.count("1 detection ") == 3


def test_a_truth_without_tables_of_names(cli):
    truth, found = tiny([(1, BBOX)], [(1, BBOX)])
    truth = {"images": without(truth["images"], "file_name"), "annotations": truth["annotations"]}
    assert cli.json("match", *saved(truth, found))["classes"]["1"]["pairs"] == 1
