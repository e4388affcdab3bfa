"""MOTChallenge folders as truth and as detections."""

from pathlib import Path

import numpy as np
import pytest

import cpb
from cpb.io.joining.truth import read_truth
from cpb.settings.reading import ReadingSettings
from tests.helpers import save

TRUE_ROW, FOUND_ROW = "1,1,10,20,40,60,1,1,0.5", "1,-1,11,20,40,60,0.9,-1,-1,-1"


def video(name="walk", truth=(TRUE_ROW,), found=(FOUND_ROW,), length=3):
    info = f"[Sequence]\nname=other\nseqLength={length}\nimWidth=640\nimHeight=480\n"
    save(f"mot/{name}/seqinfo.ini", info.encode())
    for place, rows in (("gt/gt.txt", truth), ("det/det.txt", found)):
        save(f"mot/{name}/{place}", "".join(f"{row}\n" for row in rows).encode())


def walkers(videos=4, frames=10):
    random = np.random.default_rng(0)
    for number in range(videos):
        truth = [f"{frame},1,{100 + frame},100,40,90,1,1,1" for frame in range(1, frames + 1)]
        lefts = enumerate(101 + np.arange(frames) + random.normal(0, 2, frames), 1)
        found = [f"{frame},07,{left:.2f},101,38,88,0.90,-1,-1,-1" for frame, left in lefts]
        video(f"v{number}", truth, found, frames + 2)


def counts(gt="mot", dt="mot"):
    result = cpb.evaluate(gt, dt).counts
    return result.pairs, result.missed, result.spurious


def test_boxes_are_taken_as_they_are_and_frames_without_rows_exist():
    video()
    truth = read_truth("mot", ReadingSettings(), frozenset({"visibility"}))
    assert truth.objects.corners.tolist() == [[10, 20, 50, 80]]
    assert truth.images.videos == ["walk"] * 3
    assert truth.images.sizes.tolist() == [[640, 480]] * 3
    assert truth.file.listing.tags == [{"visibility": 0.5}]


@pytest.mark.parametrize(
    ("name", "ending", "expected"),
    [
        ("MOT17-02", "1,1,1", (2, 0, 0)),
        ("MOT17-02", "0,1,1", (1, 0, 1)),
        *(("MOT17-02", f"0,{distractor},1", (1, 0, 0)) for distractor in (2, 7, 8, 12)),
        ("MOT17-02", "0,3,1", (1, 0, 1)),
        ("MOT17-02", "0,6,1", (1, 0, 1)),
        ("MOT20-01", "0,6,1", (1, 0, 0)),
        ("MOT15", "1,7.25,3.5", (2, 0, 0)),  # world coordinates
    ],
)
def test_classes_follow_the_benchmark(name, ending, expected):
    video(name, [TRUE_ROW, f"2,2,10,20,40,60,{ending}"], [FOUND_ROW, f"2{FOUND_ROW[1:]}"])
    assert counts() == expected


def test_cvat_names_its_own_classes():
    video(truth=[TRUE_ROW, "2,2,10,20,40,60,1,2,1"])
    save("mot/walk/gt/labels.txt", b"person\ncar\n")
    assert read_truth("mot", ReadingSettings()).classes.names == ["car", "person"]
    assert counts() == (1, 1, 0)


def test_the_three_copies_of_a_video_are_one_unit():
    for name in ("02", "04", "05"):
        for detector in ("DPM", "FRCNN", "SDP"):
            video(f"MOT17-{name}-{detector}")
    assert counts() == (9, 0, 0)
    result = cpb.split("mot", "mot", "parts")
    assert result.calibration.units + result.test.units == 3
    for part in (result.calibration, result.test):
        assert len(list(Path(part.gt).iterdir())) == 3 * part.units


@pytest.mark.parametrize("gt", ["mot/walk", "mot/walk/gt", "mot/walk/gt/gt.txt"])
@pytest.mark.parametrize("dt", ["mot", "mot/walk/det/det.txt", "tracker", "tracker/walk.txt"])
def test_any_level_of_the_folder_can_be_given(gt, dt):
    video()
    video("other")
    save("tracker/walk.txt", FOUND_ROW.encode())
    save("tracker/summary.txt", b"HOTA MOTA\n50 60\n")
    assert counts(gt, dt) == (1, 0, 0)


@pytest.mark.parametrize(
    "image",
    [
        {"file_name": "walk/000001.jpg"},
        {"file_name": "train\\walk\\img1\\00000001.jpg"},
        {"image_id": "walk/1"},
    ],
)
def test_other_formats_name_a_frame_in_their_own_ways(image):
    video()
    video("other", truth=["1,1,300,20,40,60,1,1,1"])
    record = {"category_name": "pedestrian", "bbox": [11, 20, 40, 60], "score": 0.9}
    assert counts(dt=save("dt.json", [image | record])) == (1, 1, 0)


def test_frames_of_a_video_that_the_truth_lacks_are_left_out():
    video()
    record = {"category_name": "pedestrian", "bbox": [11, 20, 40, 60]}
    names = {"walk/img1/000001.jpg": 0.9, "other/img1/000001.jpg": 0.8}
    dt = save("dt.json", [record | {"file_name": n, "score": s} for n, s in names.items()])
    assert counts(dt=dt) == (1, 0, 0)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff\r\n{FOUND_ROW},\r\n,,,\r\n".encode(),
        FOUND_ROW.encode("utf-16"),
        b"1,-1,+11,+20,+40,+60,0.9",
        *(FOUND_ROW.replace(",", sign).encode() for sign in (", ", " ", "\t", ";")),
    ],
)
def test_a_file_as_people_save_it(text):
    video()
    save("mot/walk/det/det.txt", text)
    assert counts() == (1, 0, 0)


@pytest.mark.parametrize(
    "row",
    [
        *(FOUND_ROW.replace(",", sign) for sign in ("\t", ";")),
        ",".join(f'"{cell}"' for cell in FOUND_ROW.split(",")),
        ",".join(f"{float(cell):E}" for cell in FOUND_ROW.split(",")),
    ],
)
def test_a_trackers_file_is_recognised_by_its_rows(row):
    video()
    save("tracker/walk.txt", row.encode())
    assert counts(dt="tracker") == counts(dt="tracker/walk.txt") == (1, 0, 0)


def test_an_empty_seqinfo_is_refused(cli):
    video()
    save("mot/walk/seqinfo.ini", b"")
    assert "seqinfo.ini is empty" in cli("match", "--gt", "mot", "--dt", "mot").err


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"found": [FOUND_ROW, "", "2,-1,11,20"]}, "det.txt, line 3: it has 4 values"),
        ({"found": ["frame,id,x,y,w,h,score", FOUND_ROW]}, "'frame' is not a number"),
        ({"found": ["1;-1;11,5;20;40;60;1"]}, "'11,5' is not a number"),
        ({"found": ["1,-1,11,20,40,60"]}, "seventh value"),
        ({"found": ["1,-1,nan,20,40,60,1"]}, "not finite"),
        ({"found": ["0,-1,11,20,40,60,1"]}, "from 1"),
        ({"found": ["1,1,1,2,4,6,1,0,-1", "1,2,1,2,4,6,1,2,-1"]}, "the classes 0, 2"),
        ({"truth": ["4,1,10,20,40,60,1,1,1"]}, "the video has 3 frames"),
        ({"length": "many"}, "seqLength is 'many'"),
        ({"length": 10**12}, "must be a whole number"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(cli, rows, message):
    video(**rows)
    finished = cli("match", "--gt", "mot", "--dt", "mot")
    assert finished.code == 1 and message in finished.err


def test_a_truth_is_refused_as_detections(cli):
    video()
    assert "swapped" in cli("match", "--gt", "mot", "--dt", "mot/walk/gt/gt.txt").err


def test_apply_changes_only_the_boxes_and_gives_those_of_coco():
    walkers()
    cpb.calibrate("mot", "mot", "margins.json", alpha=0.5)
    cpb.apply("margins.json", "mot", "out")
    assert sorted(Path("out").glob("v*/*/*")) == [Path(f"out/v{n}/det/det.txt") for n in range(4)]
    before, after = (np.loadtxt(f"{f}/v0/det/det.txt", str, delimiter=",") for f in ("mot", "out"))
    assert (before[:, [0, 1, 6, 7, 8, 9]] == after[:, [0, 1, 6, 7, 8, 9]]).all()
    common = {"category_name": "pedestrian", "score": 0.9}
    records = [common | {"bbox": box} for box in before[:, 2:6].astype(float).tolist()]
    enlarged = cpb.apply("margins.json", records, image_size="640x480").detections
    assert after[:, 2:6].astype(float).tolist() == [record["bbox"] for record in enlarged]
    assert (after[:, 4].astype(float) > 38).all()


def test_a_conformal_box_is_never_enlarged_again(cli):
    walkers()
    cpb.calibrate("mot", "mot", "margins.json", alpha=0.5)
    cpb.apply("margins.json", "mot/v0/det/det.txt", "v0.txt")
    for command in (("apply", "-o", "again.txt"), ("evaluate", "--gt", "mot")):
        finished = cli(*command, "--margins", "margins.json", "--dt", "v0.txt")
        assert finished.code == 1 and "was written by `cpb apply`" in finished.err


def test_split_keeps_videos_whole_and_unchanged():
    walkers()
    result = cpb.split("mot", "mot", "parts")
    parts = (result.calibration, result.test)
    assert sum(counts(part.gt, part.dt)[0] for part in parts) == counts()[0] == 40
    copies = list(Path("parts").rglob("*.*"))
    assert len(copies) == 4 * 4
    assert all(p.read_bytes() == Path("mot", *p.parts[2:]).read_bytes() for p in copies)


def test_split_refuses_to_cut_a_true_video(cli):
    walkers()
    finished = cli("split", "--gt", "mot", "--dt", "mot", "--unit", "image", "-o", "parts")
    assert "would cut the video" in finished.err and not Path("parts").exists()


def test_a_trackers_file_with_spaces_is_read_beside_those_with_commas():
    video("first"), video("second")
    save("tracker/first.txt", FOUND_ROW.encode())
    save("tracker/second.txt", FOUND_ROW.replace(",", " ").encode())
    save("tracker/notes.txt", b"Run on the first of May with a new model\n")
    assert counts(dt="tracker") == (2, 0, 0)
