"""Naming a file that cpb cannot read for what it looks like, with a way to convert it."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple


class _Kind(NamedTuple):
    name: str
    remedy: str
    suffixes: tuple[str, ...] = ()
    start: bytes | None = None  # a pattern for the first bytes


_TO_COCO = "Export it as COCO from the tool that made it, or convert it with globox or FiftyOne."
_FROM_PYTHON = "Load it in Python, and give cpb's functions the arrays or a data frame."
_KINDS = (
    _Kind(
        "a spreadsheet",
        "Save the sheet as CSV (UTF-8).",
        (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"),
        rb"\xd0\xcf\x11\xe0",
    ),
    _Kind(
        "a model, or data that Python saved",
        f"If it is a model, run it and give its predictions. If it is data: {_FROM_PYTHON}",
        (".pt", ".pth", ".onnx", ".pkl", ".pickle", ".safetensors", ".cache"),
        rb"\x80[\x02-\x05]",
    ),
    _Kind(
        "a file of arrays",
        _FROM_PYTHON,
        (".npy", ".npz", ".h5", ".hdf5", ".mat"),
        rb"\x93NUMPY|\x89HDF|MATLAB",
    ),
    _Kind("an Arrow file", "Save it as Parquet.", (".arrow", ".feather"), rb"ARROW1"),
    _Kind("a database", "Export a table of boxes as CSV.", (".sqlite", ".db"), rb"SQLite format"),
    _Kind("a TFRecord file", _TO_COCO, (".tfrecord", ".tfrecords", ".record")),
    _Kind(
        "a picture or a video",
        "Give the labels, or the detector's output.",
        (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".mp4", ".avi", ".mov"),
        rb"\xff\xd8\xff|\x89PNG",
    ),
    _Kind("an archive", "Unpack it.", (".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst")),
    _Kind("a web page", "Download the file itself.", (".html",), rb"(?i)\s*<(!doctype )?html"),
    _Kind(
        "a Git LFS pointer", "Fetch the file with `git lfs pull`.", (), rb"version https://git-lfs"
    ),
    _Kind("CVAT's XML", _TO_COCO, (), rb"(?s)\s*(<\?xml[^>]*>)?\s*<annotations>"),
    _Kind("KITTI's labels", _TO_COCO, (), rb"[A-Za-z_]+( -?[\d.]+){14,15}\s*[\r\n]"),
    _Kind(
        "a table",
        "Give it as a file whose name ends in .csv or .parquet, outside any zip.",
        (),
        rb"PAR1|(\"?[A-Za-z_][\w ]*\"?[,;\t]){4}",
    ),
)
_JSON_KINDS = {
    "shapes": "LabelMe's JSON",
    "_via_img_metadata": "a VIA project",
    "openlabel": "OpenLABEL",
    "predictions": "the answer of an inference service",
}


def describe_file(name: str, head: bytes) -> str | None:
    """Two sentences to follow a file's name; None if it looks like nothing that is known."""
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    for kind in _KINDS:
        if suffix in kind.suffixes or (kind.start and re.match(kind.start, head)):
            return f"looks like {kind.name}, which cpb cannot read here. {kind.remedy}"
    return None


def describe_folder(names: list[str]) -> str | None:
    """What most of a folder's files look like."""
    for suffix, _ in Counter(PurePath(name).suffix for name in names).most_common(1):
        if description := describe_file(f"file{suffix}", b""):
            return f"Most of its files are {suffix}: such a file {description}"
    return None


def json_remedy(keys: Collection[str]) -> str:
    """For a JSON object that is neither COCO nor BDD100K."""
    for key in sorted(_JSON_KINDS.keys() & set(keys)):
        return f"It looks like {_JSON_KINDS[key]}. {_TO_COCO}"
    return "Check the path, or convert the file to COCO or to a table with a row for each box."
