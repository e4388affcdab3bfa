"""One COCO data set, written again in each layout that cpb reads."""

import csv
import gzip
import json
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet

from tests.helpers import changed, save, without

TABLES = {"csv": "csv", "spreadsheet": "csv", "parquet": "parquet"}


class Layouts:
    """Each `truth_*` and `found_*` method writes a file and returns its path."""

    def __init__(self, truth, detections):
        self.truth, self.detections = truth, detections
        self.files = {image["id"]: image["file_name"] for image in truth["images"]}
        self.size = {key: truth["images"][0][key] for key in ("width", "height")}
        self.names = {entry["id"]: entry["name"] for entry in truth["categories"]}

    @classmethod
    def kinds(cls, role):
        return [name for name in vars(cls) if name.startswith(role)]

    def box2d(self, record):
        x, y, width, height = record["bbox"]
        return {"x1": x, "y1": y, "x2": x + width - 1, "y2": y + height - 1}

    def frames(self, records):
        frames = {id: {"name": name, "labels": []} for id, name in self.files.items()}
        for record in records:
            label = {"category": self.names[record["category_id"]], "box2d": self.box2d(record)}
            rest = without([record], "image_id", "category_id", "bbox", "iscrowd", "area")[0]
            crowd = {"attributes": {"Crowd": True}} if record.get("iscrowd") else {}
            frames[record["image_id"]]["labels"].append(label | rest | crowd)
        return list(frames.values())

    def with_names(self):
        return changed(self.detections, category_name=lambda d: self.names[d["category_id"]])

    def stem(self, record):
        return Path(self.files[record["image_id"]]).stem

    def rows(self, records):
        """A row for each box, and for each image that has none."""
        rows = []
        for record in records:
            x, y, width, height = map(float, record["bbox"])
            own = (
                {"score": record["score"]} if "score" in record else {"iscrowd": record["iscrowd"]}
            )
            row = {"file_name": self.files[record["image_id"]], "x_min": x, "y_min": y}
            row |= {"x_max": x + width, "y_max": y + height}
            rows.append(row | {"class_name": self.names[record["category_id"]]} | own)
        used = {row["file_name"] for row in rows}
        blank = dict.fromkeys(["x_min", "y_min", "x_max", "y_max", "class_name"])
        blank |= {"score" if records is self.detections else "iscrowd": None}
        rows += [{"file_name": name} | blank for name in self.files.values() if name not in used]
        return changed(
            rows, camera="007", image_width=self.size["width"], image_height=self.size["height"]
        )

    def as_csv(self, name, rows):
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return Path(name)

    def as_spreadsheet(self, name, rows):
        with Path(name).open("w", encoding="utf-8-sig", newline="") as file:
            writer, blank = csv.writer(file, delimiter=";"), [""] * len(rows[0])
            writer.writerows([["Boxes, March"], [], [key.upper() for key in rows[0]], blank])
            for row in rows:
                cells = (str(v).replace(".", ",") if type(v) is float else v for v in row.values())
                writer.writerow(cells)
            writer.writerows([blank, []])
        return Path(name)

    def as_parquet(self, name, rows):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), name, row_group_size=50)
        return Path(name)

    def table(self, kind, role):
        """`kind` is one of TABLES, and `role` is gt or dt."""
        rows = self.rows(self.truth["annotations"] if role == "gt" else self.detections)
        rows = without(rows, "image_width", "image_height") if role == "dt" else rows
        return getattr(self, f"as_{kind}")(f"{role}.{TABLES[kind]}", rows)

    def truth_coco(self):
        return save("gt.json", self.truth)

    def truth_coco_untidy(self):
        annotations = changed(
            self.truth["annotations"][::-1],
            id=0,
            image_id=lambda a: str(a["image_id"]),
            category_id=lambda a: float(a["category_id"]),
            ignore=lambda a: a["iscrowd"],
            iscrowd=None,
        )
        images = without(
            changed(self.truth["images"][::-1], im_name=lambda i: i["file_name"]), "file_name"
        )
        categories = [*self.truth["categories"][::-1], {"id": 2**40, "name": "unused"}]
        content = {
            "annotations": annotations,
            "info": None,
            "categories": categories,
            "images": images,
        }
        return save(
            "gt.json", json.dumps(content, indent="\t").replace("\n", "\r\n").encode("utf-8-sig")
        )

    def truth_frames(self):
        lane = {"category": "lane", "poly2d": [{"vertices": [[0, 0], [1, 1]]}], "box2d": None}
        frames = self.frames(self.truth["annotations"])
        return save("gt.json", changed(frames, labels=lambda frame: [lane, *frame["labels"]]))

    def truth_scalabel(self):
        frames = changed(self.frames(self.truth["annotations"]), size=None, videoName=None)
        frames = changed(frames, labels=lambda frame: changed(frame["labels"], score=None) or None)
        content = {"frames": frames, "config": {"imageSize": self.size}}
        return save("gt.json.gz", gzip.compress(json.dumps(content).encode()))

    def truth_file_per_image(self):
        for old in Path("gt").glob("*"):
            old.unlink()
        for frame in self.frames(self.truth["annotations"]):
            stem = Path(frame["name"]).stem
            save(f"gt/{stem}.json", {"name": stem, "frames": [{"objects": frame["labels"]}]})
        save("gt/.hidden.json", b"not JSON")
        return Path("gt")

    def found_list(self):
        records = changed(
            self.with_names(), file_name=lambda d: f"C:\\data\\{self.files[d['image_id']]}"
        )
        return save("dt.json", changed(records, image_id=7, category_id=0))

    def found_lines_of_stems(self):
        lines = map(json.dumps, changed(self.with_names(), image_id=self.stem))
        return save("dt.jsonl", ("\r\n".join(lines) or "[]").encode("utf-16"))

    def found_data_set(self):
        def other(key):
            return lambda record: 1000 - record[key]

        content = {
            "images": changed(self.truth["images"], id=other("id")),
            "annotations": changed(
                self.detections, image_id=other("image_id"), category_id=other("category_id")
            ),
            "categories": changed(
                self.truth["categories"], id=other("id"), name=lambda c: c["name"].upper()
            ),
        }
        return save("dt.json", content)

    def found_frames(self):
        return save("dt.json", json.dumps(self.frames(self.detections), sort_keys=True).encode())

    def found_flat(self):
        records = changed(
            self.detections,
            name=self.stem,
            category=lambda d: self.names[d["category_id"]],
            bbox=lambda d: list(self.box2d(d).values()),
        )
        return save("dt.json", without(records, "image_id", "category_id"))

    def found_zip(self):
        frames = self.frames(self.detections)
        with zipfile.ZipFile("dt.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("part/a.json", json.dumps(frames[::2]))
            archive.writestr("part/b.json", json.dumps({"frames": frames[1::2]}))
            archive.writestr("__MACOSX/part/._a.json", b"\0\5")
        return Path("dt.zip")
