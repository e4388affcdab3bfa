"""Videos, runs of alike pictures and copies are found without a field that names them."""

import numpy as np
import pytest

from cpb.data.images import Images
from cpb.matching.scenes import find_units
from tests.helpers import boxes, changed, coco, read, saved


def filmed(random, frames, speed, objects=4):
    """The true boxes of one video, by frame. `speed` is in box widths a frame."""
    start, direction = random.uniform(0, 900, (objects, 2)), random.normal(0, 1, (objects, 2))
    corner = start + 60 * speed * direction * np.arange(frames)[:, None, None]
    return list(np.concatenate([corner, corner + 60], axis=2))


def found(names, pictures, unit=None):
    table = Images(names, [None] * len(names), [None] * len(names), None, [{}] * len(names))
    image = np.repeat(np.arange(len(names)), [len(picture) for picture in pictures])
    return find_units(table, boxes(np.concatenate(pictures), image), unit)


@pytest.mark.parametrize("speed", [0, 0.03, 0.25])
@pytest.mark.parametrize(
    "pattern",
    [
        "drive{video}/{frame:06}.png",
        "v{video}_{frame}.jpg",
        "f{frame:04}_cam{video}.jpg",
        "clip{video}_mp4-{frame}_jpg.rf.0123456789abcdef.jpg",
    ],
)
def test_numbered_frames_are_videos(pattern, speed):
    random = np.random.default_rng(0)
    rows = [
        (pattern.format(video=video, frame=frame), picture, video)
        for video in range(6)
        for frame, picture in enumerate(filmed(random, 20 + 10 * video, speed))
    ]
    names, pictures, videos = map(list, zip(*(rows[at] for at in random.permutation(len(rows)))))
    units = found(names, pictures)
    assert (units.name, units.count, len(set(zip(units.of_image, videos)))) == ("video", 6, 6)
    assert found(names, pictures, "image").count == len(names)


def test_short_runs_among_still_pictures_are_scenes():
    random = np.random.default_rng(0)
    pictures = [p for run in range(200) for p in filmed(random, 1 if run % 4 else 3, 0.01)]
    units = found([f"img_{number}.jpg" for number in range(len(pictures))], pictures)
    assert (units.name, units.count) == ("scene", 200)


@pytest.mark.parametrize("spread", [0, 3, 10, 30, 300])
@pytest.mark.parametrize("count", [15, 100, 3000])
def test_independent_pictures_stay_independent_also_from_a_fixed_camera(spread, count):
    for seed in range(10):
        corner = 300 + np.random.default_rng(seed).normal(0, spread, (count, 1, 2))
        pictures = list(np.concatenate([corner, corner + 80], axis=2))
        assert found([f"{number}.jpg" for number in range(count)], pictures).name == "image"


def test_copies_of_a_picture_stay_together_in_every_command(cli):
    truth, detections = coco(images=300)
    name = lambda image: f"p{image['id'] // 3}_jpg.rf.{image['id']:032x}.jpg"  # noqa: E731
    files = saved(truth | {"images": changed(truth["images"], file_name=name)}, detections)
    assert cli.json("compare", *files, "--splits", 2)["unit"] == "scene"
    parts = cli.json("split", *files, "-o", "parts")
    first, second = (
        {image["id"] // 3 for image in read(parts[part]["gt"])["images"]}
        for part in ("calibration", "test")
    )
    assert not first & second

    def verdict(parts):
        calibration, test = (
            ("--gt", parts[p]["gt"], "--dt", parts[p]["dt"]) for p in ("calibration", "test")
        )
        assert "each scene counts as one draw" in cli("calibrate", *calibration, "-o", "m.json").out
        result = cli.json("evaluate", *test, "--margins", "m.json")
        return result["unit"], result["verdict"] == "calibration_data"

    assert verdict(parts) == ("scene", False)
    assert verdict(cli.json("split", *files, "--unit", "image", "-o", "cut")) == ("scene", True)
