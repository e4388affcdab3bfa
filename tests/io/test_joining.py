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
    files = saved([frame("a", region, "bus")], [frame("a", name, score=1)])
    assert counts(cli.json("match", *files)) == [0, 1, 0, 1]


def test_spellings_of_a_bdd_class_are_one_class(cli):
    truth = [
        frame("a", "CAR"),
        frame("b", " car"),
        frame("c", "\uff43\uff41\uff52"),
        frame("d", "car"),
    ]
    result = cli.json("match", *saved(truth, [frame(name, "Car", score=1) for name in "abcd"]))
    assert [(name, one["pairs"]) for name, one in result["classes"].items()] == [("car", 4)]


def test_a_stop_typed_after_a_class_changes_nothing(cli):
    truth = [frame("a", "car."), frame("b", "car"), frame("c", "person,")]
    found = [frame(name, kind, score=1) for name, kind in zip("abc", ["car", "car.", "pedestrian"])]
    by_class = cli.json("match", *saved(truth, found))["classes"]
    assert {name: one["pairs"] for name, one in by_class.items()} == {"car": 2, "pedestrian": 1}


def scalabel(frames, *classes):
    return {"frames": frames, "config": {"categories": [{"name": name} for name in classes]}}


VANS = [frame("a", "van"), frame("b", "trailer")]
NOT_BDD = {
    "its own list": scalabel(VANS, "car", "van", "trailer"),
    "a foreign class": [*VANS, frame("c", "forklift")],
    "another size": changed(VANS, size={"width": 1242, "height": 375}),
}


@pytest.mark.parametrize("truth", NOT_BDD.values(), ids=NOT_BDD)
def test_other_data_sets_keep_their_vans_and_trailers(cli, truth):
    found = [frame("a", "van", score=1), frame("b", "trailer", score=1)]
    by_class = cli.json("match", *saved(truth, found))["classes"]
    assert by_class["van"]["pairs"] == by_class["trailer"]["pairs"] == 1


def test_a_van_is_a_car_only_in_bdd(cli):
    truth = scalabel([frame("a", "car")], "car", "forklift")
    result = cli.json("match", *saved(truth, [frame("a", "van", "forklift", score=1)]))
    assert (counts(result), result["left_out"]) == ([0, 1, 1, 0], {"of_unlisted_classes": 1})


def test_bdds_own_list_keeps_its_rules(cli):
    vehicles = [{"name": name} for name in ("car", "truck", "trailer", "other vehicle")]
    config = {"categories": [{"name": "vehicle", "subcategories": vehicles}]}
    found = [frame("a", "car", score=1), frame("b", "truck", score=1)]
    result = cli.json("match", *saved({"frames": VANS, "config": config}, found))
    assert counts(result) == [1, 0, 0, 1]


def test_only_bdd_has_a_default_size(cli):
    files = saved([frame("a", "forklift")], [frame("a", "forklift", score=1)])
    assert "--image-size" in cli.error("calibrate", *files, "--clip")


@pytest.mark.parametrize("video", [None, "clip"])
def test_frames_of_one_name(cli, video):
    def frames(*kinds, **more):
        return [
            frame("clip.mp4", kind, frameIndex=at, videoName=video, **more)
            for at, kind in enumerate(kinds)
        ]

    found = frames("car", "bus", "car", score=1)[::-1]
    result = cli.json("match", *saved(frames("car", "bus"), found))
    assert (counts(result), result["left_out"]) == ([2, 0, 0, 0], {"on_unlisted_images": 1})
    assert cli.json("evaluate", *saved(frames("car", "bus"), found))["unit"] == "video"
    assert counts(cli.json("match", *saved(frames("car"), found))) == [1, 0, 0, 0]
    unnumbered = without(found[:1], "frameIndex")
    assert "frameIndex" in cli.error("match", *saved(frames("car", "bus"), unnumbered))
    assert "frameIndex" in cli.error("match", *saved(unnumbered, found))


def test_frames_with_names_of_their_own_may_be_numbered_differently(cli):
    files = saved([frame("a", "car", frameIndex=7)], [frame("a", "car", score=1, frameIndex=0)])
    assert cli.json("match", *files)["pairs"] == 1


def test_tao_lists_classes_by_video_and_merges_some(cli):
    objects = [(1, BBOX, {"category_id": 9}), (2, BBOX, {"category_id": 2})]
    found = [(2, [300, 300, 20, 20], {"category_id": label}) for label in (1, 2, 3, 4)]
    truth, found = tiny(objects, [*found, (1, BBOX)], "abcd")
    truth["categories"][0]["merged"] = [{"id": 9, "name": "old a"}]
    truth["images"] = changed(truth["images"], video_id=0)
    truth["videos"] = [{"id": 0, "neg_category_ids": [3], "not_exhaustive_category_ids": [2]}]
    by_class = cli.json("match", *saved(truth, found))["classes"]
    assert {name: counts(one) for name, one in by_class.items()} == {
        "a": [1, 0, 1, 0],
        "b": [0, 1, 0, 1],
        "c": [0, 0, 1, 0],
        "d": [0, 0, 0, 1],
    }


def test_argoverse_names_its_videos_by_sid(cli):
    truth, found = tiny([(1, BBOX), (2, BBOX)], [(1, BBOX, {"file_name": "north/f.jpg"})])
    images = changed(truth["images"], name="f.jpg", sid=lambda image: image["id"] - 1)
    truth |= {"images": without(images, "file_name"), "sequences": ["north", "south"]}
    cli.json("match", *saved(truth, found), "-o", "matches.json")
    matches = read("matches.json")
    assert (matches["images"]["video"], matches["pairs"]["image"]) == (["north", "south"], [0])


@pytest.mark.parametrize("name", ["IMG_1.heif", "IMG_1.MPO"])
def test_stems_of_rarer_picture_formats(cli, name):
    truth, found = tiny([(1, BBOX)], [("IMG_1", BBOX)])
    truth["images"][0]["file_name"] = name
    assert cli.json("match", *saved(truth, found))["pairs"] == 1


def test_sizes_that_disagree_are_refused(cli):
    truth, found = tiny([(1, BBOX)], [(1, BBOX)])
    resized = truth | {"images": changed(truth["images"], width=608), "annotations": found}
    frames = [frame("1.jpg", "thing", score=1, size={"width": 608, "height": 480})]
    index = ("--dt-index", save("index.json", resized))
    for detections, options in ((resized, ()), (frames, ()), (found, index)):
        error = cli.error("match", *saved(truth, detections), *options)
        assert "608x480 in the first and 640x480" in error
    shares = changed(found, bbox=[10 / 640, 10 / 480, 20 / 640, 40 / 480])
    assert cli.json("match", *saved(truth, shares), *index, "--normalised")["pairs"] == 1


def test_box_format_on_bdd_is_a_usage_error_unless_it_is_carried(cli):
    files = saved(*bdd())
    assert "means nothing" in cli.error("match", *files, "--box-format", "xywh", code=2)
    cli.json("match", *files, "--box-format", "xyxy")
    cli.json("calibrate", *saved(*coco(), "coco_"), "--box-format", "xywh", "-o", "m.json")
    cli.json("evaluate", *files, "--margins", "m.json")
    cli.json("apply", *files[2:], "--margins", "m.json", "-o", "out.json")


def test_image_sizes_as_text(cli):
    truth, found = tiny(*[[(image, BBOX) for image in range(1, 6)]] * 2)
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
