"""One COCO workload written again in each other format, as a truth and its detections."""

import io
import json
from collections import defaultdict
from xml.sax.saxutils import escape

# The names of the truth and of the detections in a format's folder.
INPUTS = {
    "csv": ("gt.csv", "dt.csv"),
    "yolo": ("data.yaml", "predictions"),
    "voc": ("annotations", "dt.csv"),
    "mot": ("videos", "videos"),
}
_FRAMES_PER_VIDEO = 100


class Formats:
    """`write_NAME` writes the format of that name into `folder`."""

    def __init__(self, truth, detections, folder):
        self._folder, self._images = folder, truth["images"]
        self._classes = {category["id"]: category["name"] for category in truth["categories"]}
        self._objects = _by_image(one for one in truth["annotations"] if not one["iscrowd"])
        self._detections = _by_image(detections)

    def write_csv(self):
        self._write_table("gt.csv", self._objects, "iscrowd")
        self._write_table("dt.csv", self._detections, "score")

    def write_yolo(self):
        from PIL import Image

        picture = io.BytesIO()
        size = self._images[0]["width"], self._images[0]["height"]
        Image.new("L", size).save(picture, "JPEG", quality=1)
        (self._folder / "images/val").mkdir(parents=True, exist_ok=True)
        for image in self._images:
            (self._folder / "images/val" / image["file_name"]).write_bytes(picture.getvalue())
            name = image["file_name"].replace(".jpg", ".txt")
            for place, boxes in (("labels/val", self._objects), ("predictions", self._detections)):
                self._write(
                    f"{place}/{name}", [_yolo_row(one, *size) for one in boxes[image["id"]]]
                )
        self._write(
            "data.yaml", ["val: images/val", f"names: {json.dumps([*self._classes.values()])}"]
        )

    def write_voc(self):
        for image in self._images:
            lines = [f"<annotation><filename>{image['file_name']}</filename>"]
            lines.append(
                "<size><width>{width}</width><height>{height}</height></size>".format(**image)
            )
            for one in self._objects[image["id"]]:
                corners = zip(("xmin", "ymin", "xmax", "ymax"), _corners(one))
                box = "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners)
                name = escape(self._classes[one["category_id"]])
                lines.append(f"<object><name>{name}</name><bndbox>{box}</bndbox></object>")
            place = f"annotations/{image['file_name']}".replace(".jpg", ".xml")
            self._write(place, [*lines, "</annotation>"])
        self._write_table("dt.csv", self._detections, "score")

    def write_mot(self):
        """MOTChallenge has one class."""
        for first in range(0, len(self._images), _FRAMES_PER_VIDEO):
            frames = list(enumerate(self._images[first : first + _FRAMES_PER_VIDEO], 1))
            for place, boxes in (("gt/gt.txt", self._objects), ("det/det.txt", self._detections)):
                rows = [
                    _joined([frame, -1, *one["bbox"], one.get("score", 1), 1, 1])
                    for frame, image in frames
                    for one in boxes[image["id"]]
                ]
                self._write(f"videos/{first}/{place}", rows)

    def _write_table(self, name, boxes, last_column):
        rows = [f"file_name,class_name,x_min,y_min,x_max,y_max,{last_column}"]
        for image in self._images:
            rows += [
                _joined(
                    [
                        image["file_name"],
                        self._classes[one["category_id"]],
                        *_corners(one),
                        one[last_column],
                    ]
                )
                for one in boxes[image["id"]]
            ]
        self._write(name, rows)

    def _write(self, name, lines):
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_text("".join(f"{line}\n" for line in lines))


def _by_image(records):
    groups = defaultdict(list)
    for record in records:
        groups[record["image_id"]].append(record)
    return groups


def _corners(record):
    x, y, width, height = record["bbox"]
    return x, y, round(x + width, 2), round(y + height, 2)


def _yolo_row(record, width, height):
    x, y, w, h = record["bbox"]
    shares = [(x + w / 2) / width, (y + h / 2) / height, w / width, h / height]
    numbers = [f"{min(max(share, 0), 1):.6f}" for share in shares]
    scores = [record["score"]] if "score" in record else []
    return _joined([record["category_id"] - 1, *numbers, *scores], " ")


def _joined(values, separator=","):
    return separator.join(map(str, values))
