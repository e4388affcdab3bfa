"""The synthetic street scene as a small YOLO project: `python -m sample_data.generate_yolo`."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from sample_data.generate import HEIGHT, WIDTH, scene

SIZE = np.array([WIDTH, HEIGHT])
SKY, ROAD, CLASS_COLOURS = "#9db4c8", "#55595e", ("#b5533c", "#c98f2e", "#2f5d8a", "#4d7a52")


def yolo_row(label, corners, *rest):
    start, end = np.reshape(corners, (2, 2)) / SIZE
    return " ".join(f"{value:g}" for value in (label, *(start + end) / 2, *end - start, *rest))


def draw_picture(objects, path):
    picture = Image.new("P", (WIDTH, HEIGHT), SKY)
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, HEIGHT / 2, WIDTH, HEIGHT), ROAD)
    for label, corners in objects:
        pen.rectangle(corners, CLASS_COLOURS[label])
    picture.save(path, optimize=True)


def write_project(folder, made):
    """data.yaml, the pictures and labels of the split `val`, and Ultralytics' predictions.json."""
    stems = [Path(entry["name"]).stem for entry in made.images]
    objects = {stem: [] for stem in stems}
    for image, label, corners, fields in made.truth.rows():
        if not fields["crowd"]:  # YOLO has no ignore regions
            objects[stems[image]].append((label, corners))
    for kind in ("images", "labels"):
        (folder / kind / "val").mkdir(parents=True, exist_ok=True)
    for stem, own in objects.items():
        draw_picture(own, folder / f"images/val/{stem}.png")
        if own:
            rows = "".join(yolo_row(*one) + "\n" for one in own)
            (folder / f"labels/val/{stem}.txt").write_text(rows)
    names = "".join(f"  {label}: {name}\n" for label, name in enumerate(made.classes))
    (folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames:\n{names}")
    predictions = [
        {
            "image_id": stems[image],
            "category_id": label + 1,
            "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
            **fields,
        }
        for image, label, (x0, y0, x1, y1), fields in made.detections.rows()
    ]
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")


if __name__ == "__main__":
    write_project(Path(__file__).parent / "yolo", scene(seed=3, images=80))
