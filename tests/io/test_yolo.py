"""YOLO projects as people leave them, and the text files of `save_txt`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import cpb
from cpb.io.formats.yolo import text
from cpb.io.inputs import digest_of
from cpb.io.joining.loading import load
from cpb.io.joining.truth import read_truth
from cpb.render.report.photographs import Photographs
from cpb.settings.combined import Settings
from cpb.support.errors import DataError
from sample_data import generate, generate_yolo
from tests.helpers import ROOT, changed, read, save, saved, tiny
from tests.io.test_layouts import figures, place

SAMPLE = ROOT / "sample_data/yolo"
DATA, PREDICTIONS = SAMPLE / "data.yaml", SAMPLE / "predictions.json"
ROW = "0 0.5 0.5 0.2 0.4\n"


def write(name, content):
    return save(name, content.encode())


def picture(name, size=(100, 50), orientation=None):
    exif = Image.Exif()
    if orientation:
        exif[0x0112] = orientation
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size).save(name, exif=exif)


def project(labels=None, entries="val: valid/images", split="set/valid"):
    """`labels` has the text for each stem, or None for a picture without a label file."""
    for stem, rows in (labels or {"a": ROW}).items():
        picture(f"{split}/images/{stem}.jpg")
        if rows is not None:
            write(f"{split}/labels/{stem}.txt", rows)
    return write("set/data.yaml", f"names: [car, no]\n{entries}\n")


def truth(path, **options):
    return read_truth(path, Settings(**options))


def as_text(records, stem_of, size, folder="found"):
    """COCO records as a folder of YOLO rows."""
    rows = {}
    for record in records:
        x, y, width, height = record["bbox"]
        box = np.array([x + width / 2, y + height / 2, width, height]) / (size * 2)
        values = [record["category_id"] - 1, *box.tolist()]
        values += [record["score"]] if "score" in record else []
        rows.setdefault(stem_of(record), []).append(" ".join(map(str, values)) + "\n")
    for stem, own in rows.items():
        write(f"{folder}/{stem}.txt", "".join(own))
    return Path(folder)


def sample_as_text():
    return as_text(read(PREDICTIONS), lambda record: record["image_id"], [1280, 720])


@settings(max_examples=25)
@given(st.lists(st.tuples(place, st.sampled_from([0.2, 0.6, 0.9])), min_size=1, max_size=8))
def test_any_data_set_gives_the_result_of_its_coco_files(rows):
    for folder in ("set", "found"):
        shutil.rmtree(folder, ignore_errors=True)
    objects = [(i, b, {"category_id": c}) for (i, b, c), _ in rows]
    found = [(i, [b[0] + 1, *b[1:]], {"category_id": c, "score": s}) for (i, b, c), s in rows]
    gt, dt = tiny(objects, found, "abc")
    gt["images"] = changed(gt["images"], width=512, height=256)  # shares of these are exact
    for image in gt["images"]:
        picture(f"set/images/{image['id']:03}.png", (512, 256))
    as_text(gt["annotations"], lambda a: f"{a['image_id']:03}", [512, 256], "set/labels")
    data = write("set/data.yaml", "val: images\nnames: [a, b, c]")
    rows = as_text(dt, lambda d: f"{d['image_id']:03}", [512, 256])
    coco_gt, coco_dt = saved(gt, dt)[1::2]
    for pair in ((data, rows), ("set/labels", rows)):
        assert figures(*pair).expected == figures(coco_gt, coco_dt)


@pytest.mark.parametrize(
    ("entries", "split"),
    [
        ("val: ../valid/images", "set/valid"),
        ("val: ../valid/images", "valid"),
        ("val: /content/drive/Signs-1/valid", "set/valid"),
        ("path: D:\\ml\\data\nval: valid\\images", "set/valid"),
        ("path: /gone\nval: C:/Users/x/VALID/Images", "set/valid"),
        ("path: set\nval: [valid/images]", "set/valid"),
        ("path: ../datasets/cars\nval: valid/images", "datasets/cars/valid"),
        ("path: /kaggle/cars\nval: valid/images", "set/data/cars/valid"),
        ("path: /kaggle/cars\nval: valid/images", "data/cars/valid"),
        ("path: # none\nvalidation: valid/images", "set/valid"),
        ("val: /gone/list.txt", "set/valid"),
    ],
)
def test_stale_paths_lead_to_the_split(entries, split):
    project({"other": ROW}, split="set/train")
    write("set/list.txt", "C:\\old\\valid\\images\\a.jpg\r\n")
    assert truth(project(entries=entries, split=split)).images.names == ["a.jpg"]


def test_the_folder_that_was_used_is_named_and_none_is_guessed(caplog):
    truth(project(entries="val: /content/valid/images"))
    assert "using set/valid/images" in caplog.text
    project(split="set")
    with pytest.raises(DataError, match="Correct `path` and `val`"):
        truth(project(entries="val: /content/test/images"))
    project(split="set/one/test")
    with pytest.raises(DataError, match="could be set/one/test/images, set/two/test/images"):
        truth(project(entries="val: /content/test/images", split="set/two/test"))


@pytest.mark.parametrize("given", ["data.yaml", "", "valid", "valid/labels"])
def test_boxes_polygons_repeats_and_pictures_without_labels(given):
    polygon = "1 0.1 0.2 0.3 0.2 0.2 0.6\n"
    project({"a": f"\ufeff{ROW}\r\n{ROW}{polygon}", "b": "", "c": None})
    write("set/valid/labels/no_picture.txt", ROW)
    found = truth(Path("set", given))
    assert found.images.names == ["a.jpg", "b.jpg", "c.jpg"]
    assert found.classes.names == ["car", "no"]
    assert found.objects.corners == pytest.approx(np.array([[40, 15, 60, 35], [10, 10, 30, 30]]))


def test_a_pose_has_its_own_box():
    data = project({"a": "0 0.5 0.5 0.2 0.4 0.1 0.1 0.9 0.9"}, "val: valid\nkpt_shape: [2, 2]")
    assert truth(data).objects.corners == pytest.approx(np.array([[40, 15, 60, 35]]))


def test_oriented_labels_get_a_note(caplog):
    truth(project({"a": "0 0.5 0.1 0.9 0.5 0.5 0.9 0.1 0.5"}))
    assert "oriented boxes" in caplog.text


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_the_size_and_the_photograph(orientation):
    data = project()
    picture("set/valid/images/a.jpg", orientation=orientation)
    images, size = truth(data).images, (50, 100) if orientation >= 5 else (100, 50)
    assert tuple(images.sizes[0]) == size
    assert Photographs(Path("auto"), images).open(0)[0].size == size


def test_labels_without_pictures_need_a_size():
    data = project()
    shutil.rmtree("set/valid/images")
    with pytest.raises(DataError, match="--image-size"):
        truth(data)
    assert truth(data, image_size=(10, 10)).objects.corners[0] == pytest.approx([4, 3, 6, 7])


def test_a_folder_of_several_splits_is_refused():
    for split in ("train", "val"):
        project(split=f"other/{split}")
    with pytest.raises(DataError, match="several splits: train, val"):
        truth("other")


@pytest.mark.parametrize("row", ["2 0.5 0.5 0.2 0.2", "0 50 20 10 10"])
def test_a_few_corrupt_pictures_are_left_out_and_many_are_refused(row, caplog):
    with pytest.raises(DataError, match=r"bad\.txt, line 2"):
        truth(project({"a": ROW, "bad": ROW + row}))
    assert len(truth(project(dict.fromkeys(range(20), ROW))).images) == 21
    assert "Left out 1 picture" in caplog.text


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("nc: 3\nnames: [a]", "`nc` is 3"),
        ("names: {1: a, 2: b}", "from 0 without gaps"),
        ("task: detect", "not a YOLO data file"),
        ("names: [a", "not valid YAML"),
        (
            "a0: &a0 x\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
            + "names: *a12",
            "aliases",
        ),
    ],
)
def test_a_bad_data_file_is_refused(entries, message):
    with pytest.raises(DataError, match=message):
        truth(write(project(), f"val: valid\n{entries}"))


def test_nothing_in_a_data_file_is_run():
    script = "download: |\n  open('ran', 'w')\nother: !!python/object/apply:os.mkdir [ran]"
    assert len(truth(project(entries=f"val: valid\n{script}")).objects) == 1
    with pytest.raises(DataError, match="Correct `path`"):
        truth(project(entries=f"val: absent\n{script}"))
    assert not Path("ran").exists()


def test_numeric_and_dotted_stems_find_their_pictures():
    data = project({"007": ROW, "a.png": ROW})
    record = {"category_id": 1, "bbox": [40, 15, 20, 20], "score": 0.9}
    listed = save("dt.json", [record | {"image_id": id} for id in (7, "a.png")])
    for stem in ("007", "a.png"):
        write(f"found/{stem}.txt", "0 0.5 0.5 0.2 0.4 0.9 12")
    for dt in (listed, "found"):
        assert load(data, dt, Settings(), 0).detections.image.tolist() == [0, 1]


@pytest.mark.parametrize("ids", [(0, 1, 2, 3), (1, 2, 3, 4), (1, 13, 27, 90)])
def test_each_usual_numbering_of_classes_is_found(ids):
    """As the first, 12th, 25th and last of 80 classes, COCO's ids are 1, 13, 27 and 90."""
    shutil.copytree(SAMPLE, "set")
    if ids[-1] == 90:
        for path in Path("set/labels/val").iterdir():
            rows = path.read_text().splitlines(keepends=True)
            path.write_text("".join(f"{(0, 11, 24, 79)[int(row[0])]}{row[1:]}" for row in rows))
        write("set/data.yaml", "val: images/val\nnc: 80")
    dt = save(
        "dt.json", changed(read(PREDICTIONS), category_id=lambda d: ids[d["category_id"] - 1])
    )
    assert figures("set/data.yaml", dt).expected == figures(DATA, PREDICTIONS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW, "save_conf=True"),
        ("0 0.5 0.5 0.2 0.4 17", "save_conf=True"),
        ("0 0.5 0.1 0.9 0.5 0.5 0.9 0.1 0.5 0.8", "oriented box"),
        ("0 50 20 10 10 0.9", "shares of the picture"),
        ("0 0,5 0,5 0,2 0,4 0,9", "decimal points"),
        ("0 0.5 0.5 0.2 0.4 nan", "finite"),
    ],
)
def test_bad_detections_are_refused_with_a_remedy(cli, row, message):
    write("found/a.txt", row)
    error = cli.error("match", "--gt", project(), "--dt", "found")
    assert "a.txt, line 1" in error
    assert message in error


def test_apply_gives_text_the_boxes_that_it_gives_json(cli):
    """The margins differ by class, and the two kinds of file number the classes differently."""
    cpb.calibrate(DATA, PREDICTIONS, "m.json", classes=["car"])
    cpb.apply("m.json", PREDICTIONS, "out.json", image_size="1280x720")
    cpb.apply("m.json", sample_as_text(), "out")
    lines = [line for path in sorted(Path("out").glob("*.txt")) for line in path.open()]
    rows, wanted = np.loadtxt(lines), read("out.json")
    boxes = np.c_[rows[:, 1:3] - rows[:, 3:5] / 2, rows[:, 3:5]] * [1280, 720, 1280, 720]
    assert boxes == pytest.approx(np.array([d["bbox"] for d in wanted]), abs=0.021)
    assert rows[:, [0, 5]].tolist() == [[2, d["score"]] for d in wanted]
    assert "was enlarged" in cli.error("calibrate", "--gt", DATA, "--dt", "out")


def test_ids_that_calibration_did_not_see_are_never_guessed(cli):
    options = "--margins", "m.json", "--image-size", "1280x720"
    cpb.calibrate(DATA, sample_as_text(), "m.json", classes=["car"])
    listed = "apply", *options, "--dt", PREDICTIONS, "-o", "out.json"
    assert "--class-offset -1" in cli.error(*listed)
    cars = cli.json(*listed, "--class-offset", -1)["enlarged"]
    assert {record["category_id"] for record in read("out.json")} == {3}

    cpb.calibrate(DATA, PREDICTIONS, "m.json", classes=["car"], class_offset=-1)
    assert cli.json("apply", *options, "--dt", "found", "-o", "out")["enlarged"] == cars


def test_split_writes_projects_and_loses_nothing(cli):
    files = "--gt", DATA, "--dt", sample_as_text()
    result = cli.json("split", *files, "-o", "parts")
    parts = [result[name] for name in ("calibration", "test")]
    halves = [cli.json("match", "--gt", part["gt"], "--dt", part["dt"]) for part in parts]
    whole = cli.json("match", *files)
    for key in ("images", "pairs", "missed", "spurious"):
        assert halves[0][key] + halves[1][key] == whole[key] > 0


def test_reading_in_batches_changes_nothing(monkeypatch):
    whole = figures(DATA, sample_as_text())
    monkeypatch.setattr(text, "_FILES_PER_TASK", 7)
    assert figures(DATA, "found").expected == whole


def test_pictures_are_used_only_when_asked_for():
    images, own = truth(project()).images, Path("set/valid/images/a.jpg").resolve()
    Path("elsewhere").mkdir()
    folders = (None, Path("elsewhere"), Path("auto"), Path("set"))
    assert [Photographs(folder, images).path(0) for folder in folders] == [None, None, own, own]


def test_a_data_file_is_identified_with_its_labels():
    assert digest_of(project()) != digest_of(project({"a": ROW * 2}))


def test_the_sample_is_what_its_generator_writes():
    generate_yolo.write_project(Path("made"), generate.scene(seed=3, images=80))
    assert figures("made/data.yaml", "made/predictions.json").expected == figures(DATA, PREDICTIONS)
