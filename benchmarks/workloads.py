"""Generated inputs for the speed benchmark. `python -m benchmarks.workloads FOLDER` writes them."""

import json
import sys
from pathlib import Path

from sample_data.generate import as_bdd, as_coco, scene


def _names(count):
    return tuple(f"class {number}" for number in range(count))


_STREET = {"objects": 18.6, "clutter": 29, "skill": 0.95, "classes": _names(10)}
WORKLOADS = {
    # The size of BDD100K's training set.
    "large": (as_coco, {"images": 70_000, **_STREET}),
    "large-bdd": (as_bdd, {"images": 70_000, **_STREET}),
    "tenth": (as_coco, {"images": 7_000, **_STREET}),
    "many-classes": (as_coco, {"images": 7_000, **_STREET, "classes": _names(1200)}),
    "crowded": (as_coco, {"images": 200, "objects": 650, "clutter": 1000, "classes": _names(1)}),
}


def write(folder):
    for name, (convert, options) in WORKLOADS.items():
        paths = [folder / name / "gt.json", folder / name / "dt.json"]
        if not paths[1].exists():
            paths[0].parent.mkdir(parents=True, exist_ok=True)
            for path, content in zip(paths, convert(scene(9, **options))):
                path.write_text(json.dumps(content))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
