"""Small files and data sets for the tests."""

import json
import sys
from pathlib import Path

import numpy as np

from cpb.data.boxes import Boxes
from cpb.data.classes import ClassTable
from cpb.data.dataset import Dataset
from cpb.data.images import Images
from sample_data import generate

ROOT = Path(__file__).parent.parent
CPB = (sys.executable, "-m", "cpb")


def sample(part, format="coco"):
    folder = ROOT / "sample_data" / format
    return "--gt", folder / f"{part}_gt.json", "--dt", folder / f"{part}_dt.json"


CALIBRATION, TEST = sample("calibration"), sample("test")


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def read(name):
    return json.loads(Path(name).read_bytes())


def saved(truth, detections, prefix=""):
    """The options that name these two files."""
    return "--gt", save(f"{prefix}gt.json", truth), "--dt", save(f"{prefix}dt.json", detections)


def coco(seed=5, images=60, **options):
    return generate.as_coco(generate.scene(seed, images, **options))


def bdd(seed=5, images=60, **options):
    return generate.as_bdd(generate.scene(seed, images, **options))


def changed(records, **changes):
    """Each record with new fields: values, or functions of the record."""
    return [r | {k: v(r) if callable(v) else v for k, v in changes.items()} for r in records]


def without(records, *keys):
    return [{k: v for k, v in record.items() if k not in keys} for record in records]


def tiny(objects, detections, names=("thing",)):
    """COCO files from (image id, bbox, extra fields) rows."""
    ids = sorted({row[0] for row in objects} | {1})

    def record(image, bbox, extra=None):
        return {"image_id": image, "category_id": 1, "bbox": bbox} | (extra or {})

    truth = {
        "images": [{"id": i, "file_name": f"{i}.jpg", "width": 640, "height": 480} for i in ids],
        "annotations": [record(*row) for row in objects],
        "categories": [{"id": at, "name": name} for at, name in enumerate(names, 1)],
    }
    return truth, [{"score": 0.9} | record(*row) for row in detections]


def boxes(corners, image=0, label=0, score=None):
    corners = np.array(corners, float).reshape(-1, 4)

    def column(values, kind):
        return np.broadcast_to(values, len(corners)).astype(kind)

    scores = None if score is None else column(score, float)
    return Boxes(corners, column(image, np.int64), column(label, np.int64), scores)


def images(count, videos=None, prefix="", size=(1280, 720)):
    names = [f"{prefix}{number}" for number in range(count)]
    videos = [None] * count if videos is None else [f"{prefix}v{video}" for video in videos]
    sizes = np.tile(np.array(size, float), (count, 1))
    return Images(names, videos, list(range(count)), sizes, [{}] * count)


def dataset(objects, detections, table=None, regions=None, classes=4):
    count = 1 + max(objects.image.max(initial=0), detections.image.max(initial=0))
    names = ClassTable.of_truth([(f"class {at}", at) for at in range(classes)], bdd=False)
    regions = boxes([]) if regions is None else regions
    return Dataset(table or images(count), names, objects, regions, detections)


def street(seed, count, **options):
    """A data set from the sample generator, without going through files."""
    made = generate.scene(seed, count, **options)
    true, found = made.truth, made.detections
    truth, crowd = boxes(true.corners, true.image, true.label), true.fields["crowd"]
    detections = boxes(found.corners, found.image, found.label, found.fields["score"])
    return dataset(truth[~crowd], detections, images(count, prefix=f"{seed}-"), truth[crowd])
