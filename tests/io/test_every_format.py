"""One data set gives the same margins and the same result in every format."""

import io
from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import pytest
import yaml
from PIL import Image

import cpb
from tests.helpers import save
from tests.io.layouts import Layouts
from tests.io.test_voc import annotation, voc_object

WIDTH, HEIGHT = 640, 480
VIDEOS, FRAMES = 3, 12
NAMES = ("pedestrian", "traffic cone", "vélo")
TRUTH_FORMATS = ("coco", "bdd", "csv", "parquet", "voc", "mot", "yolo")
DETECTION_FORMATS = ("coco", "bdd", "csv", "parquet", "mot", "yolo")


def random_data_set(seed, classes):
    """Frames of videos, with misses, false detections, low scores and frames without objects."""
    random = np.random.default_rng(seed)
    names = [f"v{v}/{frame:06d}.jpg" for v in range(VIDEOS) for frame in range(1, FRAMES + 1)]
    images = [
        {"id": id, "file_name": name, "width": WIDTH, "height": HEIGHT}
        for id, name in enumerate(names, 1)
    ]
    objects, detections = [], []
    for image in images:
        for _ in range(random.poisson(2.5)):
            box = np.r_[random.uniform(20, 330, 2), random.uniform(30, 120, 2)].round(2)
            place = {"image_id": image["id"], "category_id": int(random.integers(classes)) + 1}
            if random.random() < 0.9:
                objects.append(place | {"bbox": box.tolist(), "iscrowd": 0})
            if random.random() < 0.9:
                found = (box + random.normal(0, 3, 4)).round(2).tolist()
                detections.append(place | {"bbox": found, "score": round(random.beta(4, 1), 3)})
    categories = [{"id": id, "name": name} for id, name in enumerate(NAMES[:classes], 1)]
    return {"images": images, "annotations": objects, "categories": categories}, detections


class Formats(Layouts):
    """Each `write_*` method takes the role, gt or dt, and returns the path to give."""

    def records(self, role):
        return self.truth["annotations"] if role == "gt" else self.detections

    def by_image(self, role):
        """Each image's name without its suffix, and its records."""
        records = {id: [] for id in self.files}
        for record in self.records(role):
            records[record["image_id"]].append(record)
        return {self.files[id].removesuffix(".jpg"): own for id, own in records.items()}

    def write_coco(self, role):
        content = self.truth | {"annotations": self.records(role)}
        return save(f"{role}.json", content)

    def write_bdd(self, role):
        content = {"frames": self.frames(self.records(role)), "config": {"imageSize": self.size}}
        return save(f"{role}_frames.json", content)

    def write_csv(self, role):
        return self.table("csv", role)

    def write_parquet(self, role):
        return self.table("parquet", role)

    def write_voc(self, role):
        def as_object(record):
            x, y, width, height = record["bbox"]
            box = (x + 1, y + 1, x + width, y + height)
            return voc_object(self.names[record["category_id"]], box)

        for name, records in self.by_image(role).items():
            save(f"voc/{name}.xml", annotation(*map(as_object, records)).encode())
        return Path("voc")

    def write_mot(self, role):
        texts = defaultdict(str)
        for name, records in self.by_image(role).items():
            video, frame = name.split("/")
            for record in records:
                rest = [1, record["category_id"], 1] if role == "gt" else [record["score"], -1]
                texts[video] += ",".join(map(str, [int(frame), -1, *record["bbox"], *rest])) + "\n"
        info = f"[Sequence]\nseqLength={FRAMES}\nimWidth={WIDTH}\nimHeight={HEIGHT}\n"
        for video, text in texts.items():
            save(f"mot/{video}/{'gt/gt' if role == 'gt' else 'det/det'}.txt", text.encode())
            save(f"mot/{video}/seqinfo.ini", info.encode())
            if len(self.names) > 1:
                save(f"mot/{video}/gt/labels.txt", "\n".join(self.names.values()).encode())
        return Path("mot")

    def write_yolo(self, role):
        def as_row(record):
            x, y, width, height = record["bbox"]
            box = (x + width / 2) / WIDTH, (y + height / 2) / HEIGHT, width / WIDTH, height / HEIGHT
            score = [record["score"]] if role == "dt" else []
            return " ".join(map(str, [record["category_id"] - 1, *box, *score])) + "\n"

        folder = "yolo/labels/val" if role == "gt" else "predicted"
        for name, records in self.by_image(role).items():
            if records:
                save(f"{folder}/{name}.txt", "".join(map(as_row, records)).encode())
        if role == "dt":
            return Path(folder)
        picture = io.BytesIO()
        Image.new("L", (WIDTH, HEIGHT)).save(picture, "JPEG")
        for name in self.files.values():
            save(f"yolo/images/val/{name}", picture.getvalue())
        content = {"val": "images/val", "names": list(self.names.values())}
        return save("yolo/data.yaml", yaml.safe_dump(content).encode())


def figures(gt, dt, **options):
    """What a user gets from calibrating on the files, and then evaluating those margins."""
    cpb.calibrate(gt, dt, "margins.json", alpha=0.2, unit="image", **options)
    result = cpb.evaluate(gt, dt, "margins.json")
    assert result.counts.pairs > 30 and result.counts.missed and result.counts.spurious
    shares = [value for s in result.coverage.values() for value in msgspec.structs.astuple(s)]
    return [*msgspec.structs.astuple(result.counts), result.excess_area, *shares]


@pytest.mark.parametrize("detection_format", DETECTION_FORMATS)
@pytest.mark.parametrize("truth_format", TRUTH_FORMATS)
def test_any_truth_with_any_detections_gives_the_result_of_coco(truth_format, detection_format):
    seed = [TRUTH_FORMATS.index(truth_format), DETECTION_FORMATS.index(detection_format)]
    # MOTChallenge's detections are all pedestrians.
    formats = Formats(*random_data_set(seed, 1 if detection_format == "mot" else len(NAMES)))
    expected = figures(save("clean_gt.json", formats.truth), save("clean.json", formats.detections))
    gt = getattr(formats, f"write_{truth_format}")("gt")
    dt = getattr(formats, f"write_{detection_format}")("dt")
    # YOLO's text files have class numbers, which only a YOLO truth can name.
    needs_names = detection_format == "yolo" and truth_format != "yolo"
    options = {"dt_classes": NAMES} if needs_names else {}
    assert figures(gt, dt, **options) == pytest.approx(expected)
