"""A project's labels as a ground truth."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from cpb.data.boxes import RawBoxes
from cpb.data.vocabulary import detector_classes
from cpb.io.conventions import Convention, TruthRules
from cpb.io.formats.yolo.data_file import MOST_CLASSES
from cpb.io.formats.yolo.picture_size import upright_size
from cpb.io.formats.yolo.project import Project, Sample
from cpb.io.formats.yolo.text import Row, parse_rows, read_in_batches, read_text
from cpb.io.listing import BoxFile, Image, Listing, Traits
from cpb.settings.reading import ReadingSettings
from cpb.support.errors import DataError
from cpb.support.text import counted

log = logging.getLogger("cpb")

CONVENTION = Convention("cxcywh", normalised=True, is_fixed=True)
BOX_ROW_LENGTH = 5
ORIENTED_ROW_LENGTH = 9
_TOLERANCE = 0.01  # by which Ultralytics lets a label's numbers leave the range from 0 to 1
_MOST_CORRUPT_SHARE = 0.05
_OTHER_SPLIT_HINT = (
    "A data file stands for its `val` split: for another split, give its folder of labels as --gt."
)


class _CorruptSample(Exception):
    """A picture that Ultralytics skips, so that it has no predictions."""


@dataclass
class _Labels:
    """What a batch of samples holds."""

    images: list[Image] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)  # of each image's rows
    numbers: list[float] = field(default_factory=list)  # of each row: the class and the box
    corrupt: list[str] = field(default_factory=list)  # why each skipped sample was skipped
    quadrilaterals: int = 0


def read_project(project: Project, label: str, settings: ReadingSettings) -> BoxFile:
    if not settings.image_size and not all(sample.picture for sample in project.samples):
        raise DataError(
            f"The labels of {label} are shares of their pictures' sizes, and the pictures were "
            "not found. Put them in a folder `images` beside `labels`, or give --image-size "
            "WIDTHxHEIGHT if they all have one size."
        )
    for note in project.notes:
        log.warning(note)
    samples = list(zip(project.image_names, project.samples))
    parts = read_in_batches(partial(_read_samples, project, settings), samples, "Reading labels")
    _report_corrupt([cause for part in parts for cause in part.corrupt], len(samples), label)

    images = [image for part in parts for image in part.images]
    table = np.concatenate([part.numbers for part in parts]).reshape(-1, BOX_ROW_LENGTH)
    image = np.repeat(np.arange(len(images)), [count for part in parts for count in part.counts])
    boxes = RawBoxes(table[:, 1:].copy(), image, table[:, 0].astype(np.int64))
    names = project.class_names or [*map(str, range(boxes.label.max(initial=0) + 1))]
    listing = Listing(
        boxes,
        [one.key for one in images],
        [(name, number) for number, name in enumerate(names)],
        total=len(boxes),
        scored=0,
        regions=boxes[:0],
        images=images,
    )
    rules = TruthRules(class_numberings=_class_numberings(names))
    if sum(part.quadrilaterals for part in parts) == len(boxes) > 0:
        rules = rules._replace(
            note="has four corners in every label, as oriented boxes do. cpb bounds upright boxes "
            "only, so it uses the upright box around each. Give it upright detections too."
        )
    traits = Traits(
        "YOLO labels",
        lists_images=True,
        counts_classes_from_zero=True,
        no_common_image_hint=_OTHER_SPLIT_HINT,
        truth_rules=lambda _: rules,
    )
    return BoxFile(label, listing, CONVENTION, traits)


def _class_numberings(names: list[str]) -> dict[str, dict[str, str]]:
    """The ids that versions of Ultralytics give these classes in predictions.json."""
    numberings = {
        f"counting from {first}": {str(id): name for id, name in enumerate(names, first)}
        for first in (1, 0)
    }
    if len(coco_ids := detector_classes(("coco",))) == len(names):
        numberings["COCO's ids from 1 to 90"] = dict(zip(coco_ids, names))
    return numberings


def _report_corrupt(causes: list[str], total: int, label: str) -> None:
    if len(causes) > _MOST_CORRUPT_SHARE * total:
        raise DataError(
            f"{len(causes):,} of the {counted(total, 'picture')} of {label} cannot be used. "
            f"The first: {causes[0]}"
        )
    if causes:
        log.warning(
            f"Left out {counted(len(causes), 'picture')} of {label}, as Ultralytics does. "
            f"The first: {causes[0]}"
        )


def _read_samples(
    project: Project, settings: ReadingSettings, samples: Sequence[tuple[str, Sample]]
) -> _Labels:
    labels = _Labels()
    for name, sample in samples:
        rows = []
        if sample.labels:
            path = Path(sample.labels)
            rows = parse_rows(path, read_text(path))
        try:
            numbers = [number for row in rows for number in _class_and_box(row, project)]
            width, height = _size(sample, settings)
        except _CorruptSample as cause:
            labels.corrupt.append(str(cause))
            continue
        labels.images.append(Image((name, None, None), width, height, path=sample.picture))
        labels.counts.append(len(rows))
        labels.numbers += numbers
        if not project.keypoint_shape:
            labels.quadrilaterals += sum(len(row.numbers) == ORIENTED_ROW_LENGTH for row in rows)
    return labels


def _size(sample: Sample, settings: ReadingSettings) -> tuple[float, float]:
    size = (upright_size(sample.picture) if sample.picture else None) or settings.image_size
    if size is None:
        raise _CorruptSample(
            f"{sample.picture} is missing, damaged, or of a kind whose size cpb cannot read. "
            "Restore it, convert it to JPEG, or give --image-size WIDTHxHEIGHT."
        )
    return size


def _class_and_box(row: Row, project: Project) -> list[float]:
    numbers = row.numbers
    if len(numbers) != BOX_ROW_LENGTH:
        numbers = _reduce_to_box(row, project.keypoint_shape)
    if not 0 <= numbers[0] < (len(project.class_names) or MOST_CLASSES):
        raise _CorruptSample(
            f"{row.place} has class {row.words[0]}, which the project does not name. Classes "
            "count from 0: correct the label, or add the class to `names`."
        )
    if min(numbers) < -_TOLERANCE or max(numbers[1:]) > 1 + _TOLERANCE:
        raise _CorruptSample(
            f"{row.place} has a coordinate outside 0 to 1. Write the box's centre, width and "
            "height as shares of the picture's size."
        )
    return numbers


def _reduce_to_box(row: Row, keypoint_shape: list[int]) -> list[float]:
    """The class and the box of a pose or of a polygon."""
    numbers, count = row.numbers, len(row.numbers)
    if keypoint_shape and count == BOX_ROW_LENGTH + math.prod(keypoint_shape):
        return numbers[:BOX_ROW_LENGTH]
    # Keypoints end in a visibility of up to 2, which no polygon has.
    is_pose = bool(keypoint_shape) or (count > BOX_ROW_LENGTH + 1 and 2 in numbers[7::3])
    if not is_pose and count > BOX_ROW_LENGTH and count % 2:
        xs, ys = numbers[1::2], numbers[2::2]
        left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
        return [numbers[0], (left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    if count == BOX_ROW_LENGTH + 1:
        remedy = "The last may be a confidence: are --gt and --dt swapped?"
    elif count > BOX_ROW_LENGTH:
        remedy = "If it is a pose, give a data file whose `kpt_shape` fits it."
    else:
        remedy = "Complete the line, or remove it."
    raise DataError(
        f"{row.place} has {counted(count, 'value')}. A label is a class and then cx cy w h, or the "
        f"x y of each corner of a polygon. {remedy}"
    )
