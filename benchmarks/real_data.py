"""What the real-data benchmarks share. Each takes a folder of data sets as its argument.

A data set is a folder with gt.json and dets.json in COCO format. docs/results.md names them.
"""

import sys
from pathlib import Path

from cpb.render.blocks import Table
from cpb.render.plain import as_markdown


def files(name):
    """The truth and the detections of `name`, which is SET or SET/DETECTIONS."""
    if len(sys.argv) != 2:
        sys.exit(f"Give the folder that holds the data sets.\n\n{__doc__}")
    path = Path(sys.argv[1], name)
    detections = path / "dets.json" if path.is_dir() else path.with_suffix(".json")
    return detections.with_name("gt.json"), detections


def print_table(title, columns, rows):
    print(as_markdown([Table(title, columns, rows)]))
