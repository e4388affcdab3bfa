"""A seeded, synthetic street scene and detector. Run it to write the sample data again.

Nothing here comes from a real camera or detector. Like a real one, this detector is biased, errs
more on large, unsure and night-time boxes, errs alike within an image, misses small and occluded
objects, and sees things that are not there. The tests and the benchmarks use it too.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

WIDTH, HEIGHT = 1280, 720
CLASSES = ("pedestrian", "rider", "car", "truck")
CLASS_SHARES = (0.36, 0.07, 0.5, 0.07)
ASPECTS = np.array([0.4, 0.55, 1.4, 1.2])
BIAS = np.array([0.015, 0.01, -0.005, -0.02])  # boxes are a little small, and sit a little high


@dataclass
class Boxes:
    image: np.ndarray
    label: np.ndarray
    corners: np.ndarray
    fields: dict  # further columns, by name

    def rows(self):
        """(image, label, corners, fields) for each box, by image."""
        order = np.argsort(self.image, kind="stable")
        columns = (self.image, self.label, self.corners.round(2), *self.fields.values())
        for image, label, corners, *values in zip(*(column[order].tolist() for column in columns)):
            yield image, label, corners, dict(zip(self.fields, values))


@dataclass
class Scene:
    images: list
    truth: Boxes
    detections: Boxes
    classes: tuple


def scene(seed, images, objects=4.5, clutter=2.5, skill=2.6, classes=CLASSES):
    """`objects` and `clutter` are the mean numbers of objects and false detections an image.

    `skill` is the typical logit of a true detection's score.
    """
    random = np.random.default_rng(seed)
    night = random.random(images) < 0.35
    weather = random.choice(["clear", "overcast", "rainy"], images, p=[0.6, 0.25, 0.15])
    entries = [
        {"name": f"synthetic_{seed}_{i:05}.jpg", "timeofday": ("daytime", "night")[n], "weather": w}
        for i, (n, w) in enumerate(zip(night.tolist(), weather.tolist()))
    ]
    image, label, corners = _placed(random, objects * random.gamma(3, 1 / 3, images), len(classes))
    crowd = (random.random(len(image)) < 0.02) & (label == 0)
    corners[crowd, 2] = np.minimum(corners[crowd, 2] + 3 * _lengths(corners[crowd])[:, 0], WIDTH)
    occluded = random.random(len(image)) < 0.25
    truth = Boxes(image, label, corners, {"crowd": crowd, "occluded": occluded})

    ease = skill + np.log(_lengths(corners)[:, 1] / 60) - 0.7 * night[image] - 0.9 * occluded
    score = 1 / (1 + np.exp(-ease - random.normal(0, 1.2, len(image))))
    seen = np.flatnonzero(random.random(len(image)) < 0.85 + 0.15 * score)
    twice = seen[random.random(len(seen)) < 0.12]
    source = np.concatenate([seen, twice])
    score = np.concatenate([score[seen], score[twice] * random.uniform(0.1, 0.7, len(twice))])
    target = corners[source]
    target[crowd[source], 2] -= 0.75 * _lengths(target[crowd[source]])[:, 0]  # one of the crowd
    lengths = np.tile(_lengths(target), 2)
    blur = (np.exp(random.normal(0, 0.25, images)) * (1 + 0.3 * night))[image[source]]
    spread = (0.5 + 0.02 * lengths) * (blur * (1 + 2.5 * (1 - score)))[:, None]
    shake = np.tile(random.normal(0, 0.6, (images, 2)), 2)[image[source]]
    found = target + BIAS * lengths + spread * (shake + random.standard_t(6, target.shape))
    found[:, 2:] = np.maximum(found[:, 2:], found[:, :2] + 1)

    false = _placed(random, clutter * (0.85 + 0.45 * night), len(classes))
    score = np.concatenate([score, 0.02 + 0.9 * random.beta(1, 4.5, len(false[0]))])
    columns = map(np.concatenate, zip((image[source], label[source], found), false))
    return Scene(entries, truth, Boxes(*columns, {"score": score.round(4)}), classes)


def with_uncertain_detector(made, seed):
    """The scene, seen by a detector that mixes up classes and states its error on each side."""
    random, truth = np.random.default_rng([seed, 1]), made.truth
    seen = ~truth.fields["crowd"] & (random.random(len(truth.image)) < 0.93)
    true, label = truth.corners[seen], truth.label[seen]
    sigma = 0.3 + 0.025 * np.tile(_lengths(true), 2) * np.exp(random.normal(0, 0.5, true.shape))
    found = true + random.normal(0, sigma)
    found[:, 2:] = np.maximum(found[:, 2:], found[:, :2] + 1)
    logits = random.normal(0, 1, (len(label), len(made.classes)))
    logits[np.arange(len(label)), label] += 5
    logits[np.arange(len(label)), label ^ 1] += 3  # pedestrian and rider, car and truck
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    fields = {"score": chances.max(axis=1), "sigma": sigma, "class_scores": chances}
    rounded = {name: values.round(3) for name, values in fields.items()}
    detections = Boxes(truth.image[seen], chances.argmax(axis=1), found, rounded)
    return Scene(made.images, truth, detections, made.classes)


def _placed(random, mean_counts, classes):
    image = np.repeat(np.arange(len(mean_counts)), random.poisson(mean_counts))
    shares = np.resize(CLASS_SHARES, classes) / (1 + np.arange(classes) // 4)
    label = random.choice(classes, len(image), p=shares / shares.sum())
    height = np.exp(random.normal(np.log(62), 0.7, len(image))).clip(12, 480)
    width = height * ASPECTS[label % 4] * np.exp(random.normal(0, 0.15, len(image)))
    x, ground = (
        random.uniform(0, WIDTH, len(image)),
        350 + height * random.uniform(0.4, 0.8, len(image)),
    )
    corners = np.c_[x - width / 2, ground - height, x + width / 2, ground]
    return image, label, corners.clip(0, [WIDTH, HEIGHT] * 2)


def _lengths(corners):
    return corners[:, 2:] - corners[:, :2]


def as_coco(scene):
    """The truth as a COCO data set, and the detections as a list of results."""

    def record(image, label, corners):
        x0, y0, x1, y1 = corners
        bbox = [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)]
        return {"image_id": image + 1, "category_id": label + 1, "bbox": bbox}

    annotations = []
    for *box, fields in scene.truth.rows():
        entry = {"id": len(annotations) + 1, **record(*box)}
        entry["area"] = round(entry["bbox"][2] * entry["bbox"][3])
        annotations.append(entry | {"iscrowd": int(fields.pop("crowd")), **fields})
    images = [
        {"id": i + 1, "file_name": entry["name"], "width": WIDTH, "height": HEIGHT}
        | _weather(entry)
        for i, entry in enumerate(scene.images)
    ]
    truth = {
        "info": {"description": "Synthetic data from cpb's sample_data/generate.py"},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": i + 1, "name": name} for i, name in enumerate(scene.classes)],
    }
    return truth, [record(*box) | fields for *box, fields in scene.detections.rows()]


def as_bdd(scene):
    """The truth and the detections as lists of BDD100K frames."""
    truth = [{"name": e["name"], "attributes": _weather(e), "labels": []} for e in scene.images]
    found = [{"name": entry["name"], "labels": []} for entry in scene.images]
    for frames, boxes in ((truth, scene.truth), (found, scene.detections)):
        for image, label, (x0, y0, x1, y1), fields in boxes.rows():
            box2d = {"x1": x0, "y1": y0, "x2": round(x1 - 1, 2), "y2": round(y1 - 1, 2)}
            extra = {"attributes": fields} if frames is truth else fields
            frames[image]["labels"].append(
                {"category": scene.classes[label], "box2d": box2d, **extra}
            )
    return truth, found


def _weather(entry):
    return {"timeofday": entry["timeofday"], "weather": entry["weather"]}


def write_samples(folder):
    for part, seed, images in (("calibration", 1, 600), ("test", 2, 400)):
        made = scene(seed, images)
        for name, convert in (("coco", as_coco), ("bdd", as_bdd)):
            for role, content in zip(("gt", "dt"), convert(made)):
                _write(folder / name / f"{part}_{role}.json", content)
        uncertain = as_coco(with_uncertain_detector(made, seed))[1]
        _write(folder / "uncertain" / f"{part}_dt.json", uncertain)


def _write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    write_samples(Path(__file__).parent)
