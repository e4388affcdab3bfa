"""The matches file, which `calibrate` can take in place of the truth and the detections."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from cpb.data.boxes import Boxes, Sides, is_empty
from cpb.data.classes import ClassTable
from cpb.data.dataset import Dataset
from cpb.data.images import Images
from cpb.data.keys import Fields, scalar_fields
from cpb.data.validation import LARGEST_COORDINATE, validate_coordinates, validate_scores
from cpb.io.own_files import open_versioned
from cpb.matching.matches import Matches
from cpb.settings.combined import Settings
from cpb.settings.commands import MATCHING, READING
from cpb.support import files
from cpb.support.arrays import Mask
from cpb.support.paths import PathLike

FORMAT, VERSION = "cpb-matches", 1
_LARGEST_CORNER = 4 * LARGEST_COORDINATE  # a corner is a sum of the numbers that a file gives
_IN_OWN_COLUMN = ("id", "file_name", "width", "height")


class _Images(Struct):
    name: list[str]
    video: list[str | None]
    size: list[tuple[float | None, float | None]]
    fields: list[Fields]


class _Rows(Struct, omit_defaults=True):
    image: list[int]
    label: list[int]
    truth: list[Sides] | None = None
    detection: list[Sides] | None = None
    score: list[float] | None = None

    def boxes(self, corners: list[Sides] | None, scored: bool) -> Boxes:
        scores = validate_scores(self.score or []) if scored else None
        image, label = np.array(self.image, np.int64), np.array(self.label, np.int64)
        boxes = Boxes(validate_coordinates(corners or [], _LARGEST_CORNER), image, label, scores)
        if len(set(map(len, boxes.columns().values()))) > 1:
            raise ValueError("its columns differ in length")
        return boxes


class _File(Struct):
    format: str
    version: int
    settings: dict[str, Any]
    classes: ClassTable
    left_out: dict[str, int]
    images: _Images
    pairs: _Rows
    missed: _Rows
    spurious: _Rows
    ignored: _Rows


def save(matches: Matches, settings: Settings, path: PathLike) -> None:
    data, images = matches.data, matches.data.images

    def rows(true: Boxes | None, found: Boxes | None) -> _Rows:
        either = found if true is None else true
        assert either is not None
        return _Rows(
            either.image.tolist(),
            either.label.tolist(),
            None if true is None else true.corners.tolist(),
            None if found is None else found.corners.tolist(),
            None if found is None else found.scores.tolist(),
        )

    def unpaired(chosen: Mask) -> _Rows:
        return rows(None, data.detections[chosen])

    fields = [
        {key: value for key, value in scalar_fields(entry).items() if key not in _IN_OWN_COLUMN}
        for entry in images.fields
    ]
    content = _File(
        FORMAT,
        VERSION,
        settings.only(MATCHING + READING) | {"score_threshold": settings.threshold},
        data.classes,
        dict(data.left_out),
        _Images(images.names, images.videos, images.sizes.tolist(), fields),
        rows(matches.true, matches.found),
        rows(data.objects[matches.missed], None),
        unpaired(matches.spurious),
        unpaired(matches.ignored),
    )
    files.write(path, [msgspec.json.encode(content), b"\n"])


def load(path: PathLike) -> tuple[Matches, Settings]:
    """The matches, and the settings that they were made with."""
    with open_versioned(path, FORMAT, VERSION, _File, strict=False) as file:
        return _matches(file), msgspec.convert(file.settings, Settings, strict=False)


def _matches(file: _File) -> Matches:
    table, count = file.images, len(file.images.name)
    sizes = np.array(table.size, float).reshape(count, 2)
    images = Images(table.name, table.video, [None] * count, sizes, table.fields)
    objects = Boxes.joined([rows.boxes(rows.truth, False) for rows in (file.pairs, file.missed)])
    found = [r.boxes(r.detection, True) for r in (file.pairs, file.spurious, file.ignored)]
    detections = Boxes.joined(found)
    for boxes in (objects, detections):
        known = (boxes.image >= 0) & (boxes.image < min(count, len(table.video), len(table.fields)))
        known &= (boxes.label >= 0) & (boxes.label < len(file.classes.names))
        if not known.all() or is_empty(boxes.corners).any():
            raise ValueError("a box is empty, or names an unknown image or class")
    row = np.arange(len(detections))
    regions = objects[row[:0]]
    data = Dataset(images, file.classes, objects, regions, detections, [], Counter(file.left_out))
    partner = np.where(row < len(found[0]), row, -1)
    return Matches(data, partner, row >= len(found[0]) + len(found[1]))
