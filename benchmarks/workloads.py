"""Generated inputs for the speed benchmark.

Usage: python -m benchmarks.workloads FOLDER [NAME ...]   (all of them, if none is named)
"""

import json
import sys
from pathlib import Path

from benchmarks.formats import INPUTS, Formats
from sample_data.generate import as_bdd, as_coco, scene


def _class_names(count):
    return tuple(f"class {number}" for number in range(count))


_STREET = {"objects": 18.6, "clutter": 29, "skill": 0.95, "classes": _class_names(10)}
WORKLOADS = {
    # The size of BDD100K's training set.
    "large": (as_coco, {"images": 70_000, **_STREET}),
    "large-bdd": (as_bdd, {"images": 70_000, **_STREET}),
    "tenth": (as_coco, {"images": 7_000, **_STREET}),
    "many-classes": (as_coco, {"images": 7_000, **_STREET, "classes": _class_names(1200)}),
    "crowded": (
        as_coco,
        {"images": 200, "objects": 650, "clutter": 1000, "classes": _class_names(1)},
    ),
    # The same images with ten times the boxes.
    "50-boxes": (as_coco, {"images": 1000, **_STREET, "objects": 20, "clutter": 30}),
    "500-boxes": (as_coco, {"images": 1000, **_STREET, "objects": 200, "clutter": 300}),
}


def write_workload(folder, name):
    """Write a workload's truth and detections, unless they exist."""
    paths = inputs(folder, name)
    if not paths[1].exists():
        convert, options = WORKLOADS[name]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path, content in zip(paths, convert(scene(9, **options))):
            draft = path.with_suffix(".part")  # an interrupted run leaves no half-written input
            draft.write_text(json.dumps(content))
            draft.replace(path)


def write_parquet(folder, name):
    """The same boxes as two tables, beside the workload's JSON files."""
    import pyarrow
    import pyarrow.parquet

    write_workload(folder, name)
    for stem in ("gt", "dt"):
        path = folder / name / f"{stem}.parquet"
        if not path.exists():
            content = json.loads(path.with_suffix(".json").read_bytes())
            records = content["annotations"] if stem == "gt" else content
            if stem == "gt":  # a row without a box lists an image without objects
                empty = {i["id"] for i in content["images"]} - {r["image_id"] for r in records}
                records += [{"image_id": id, "bbox": [None] * 4} for id in sorted(empty)]
            keys = ("image_id", "category_id", "iscrowd" if stem == "gt" else "score")
            columns = {key: [record.get(key) for record in records] for key in keys}
            columns |= zip(("x", "y", "width", "height"), zip(*(r["bbox"] for r in records)))
            pyarrow.parquet.write_table(pyarrow.table(columns), path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)


def write_other_format(folder, name):
    """`name` is a workload and a format, such as tenth-yolo."""
    workload, _, format = name.rpartition("-")
    write_workload(folder, workload)
    if not (folder / name).exists():
        contents = (json.loads(path.read_bytes()) for path in inputs(folder, workload))
        draft = folder / f"{name}.part"
        getattr(Formats(*contents, draft), f"write_{format}")()
        draft.rename(folder / name)


def inputs(folder, name):
    """The paths of a workload's truth and detections."""
    names = INPUTS.get(name.rpartition("-")[2], ("gt.json", "dt.json"))
    return tuple(folder / name / one for one in names)


if __name__ == "__main__":
    for name in sys.argv[2:] or WORKLOADS:
        write = write_workload if name in WORKLOADS else write_other_format
        (write_parquet if name == "large" else write)(Path(sys.argv[1]), name)
