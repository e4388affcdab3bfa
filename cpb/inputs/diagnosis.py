"""Noticing that detections would pair far better if their file were read another way."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import msgspec
import numpy as np

from cpb.arrays import marked
from cpb.boxes import Boxes, Floats, Ints, is_empty
from cpb.classes import ClassTable
from cpb.errors import DataError
from cpb.formats.bdd import Frames
from cpb.formats.conventions import Convention
from cpb.formats.reading import BoxFile
from cpb.inputs.truth import Truth
from cpb.matching.overlaps import Edges, candidates
from cpb.settings import BoxFormat, Settings

log = logging.getLogger("cpb")

_SAMPLE_IMAGES, _SAMPLE_BOXES = 400, 2000
_MEANING = {
    "xywh": "x, y, width, height",
    "xyxy": "corners (x1, y1, x2, y2)",
    "cxcywh": "centre x, centre y, width, height",
    "yxyx": "corners with y first (y1, x1, y2, x2)",
    "yxhw": "y, x, height, width",
}


def check_reading(
    truth: Truth, table: ClassTable, file: BoxFile, image: Ints, settings: Settings
) -> None:
    """Refuse if another reading pairs far more of a sample. `image` is each detection's image.

    `table` has all the truth's classes, so that --classes cannot hide a shift of ids.
    """
    found, true = _sample(truth, table, replace(file.listing.boxes, image=image))
    possible = min(len(found), len(true))
    if not possible:
        return
    sizes = truth.images.sizes[found.image]
    used = np.unique(found.label)
    keys = [file.listing.class_keys[key] for key in used.tolist()]
    key_of = np.searchsorted(used, found.label)

    def pairs(edges: Edges, reading: Settings) -> int:
        label = table.labels_of(keys, reading, file.is_bdd)[key_of]
        agreeing = edges.take(label[edges.detection] == true.label[edges.truth])
        return min(len(np.unique(agreeing.detection)), len(np.unique(agreeing.truth)))

    overlaps = {file.convention: _overlaps(file.convention, found, sizes, true)}
    now = pairs(overlaps[file.convention], settings)
    if now > 0.85 * possible:
        return
    overlaps |= {other: _overlaps(other, found, sizes, true) for other in _conventions(file, found)}
    convention = max(overlaps, key=lambda option: len(np.unique(overlaps[option].truth)))
    has_ids = any(not isinstance(key, tuple) for key in keys)
    readings = [settings, *(_class_readings(settings) if has_ids else ())]
    counts = [pairs(overlaps[convention], reading) for reading in readings]
    if not _far_more(max(counts), now, possible):
        if now < 0.02 * possible and possible >= 20:
            log.warning(
                f"Hardly any box of {file.label} overlaps an object of its class, and no other "
                "reading of the file helps. Check that both files use the same image sizes and "
                "class names."
            )
        return
    best = int(np.argmax(counts)) if _far_more(max(counts), counts[0], possible) else 0
    if not _far_more(counts[best], pairs(overlaps[file.convention], readings[best]), possible):
        convention = file.convention
    meanings, options = _differences(file.convention, convention, settings, readings[best])
    if not options:
        return
    message = (
        f"{file.label} seems to have {' and '.join(meanings)}: read that way, {counts[best]:,} of "
        f"{len(found):,} sampled detections pair up, against {now:,} now. "
        f"To read it that way: {' '.join(options)}"
    )
    # A user who spells out the default reading has seen this message, and overrules it.
    boxes_settled = convention == file.convention or settings.box_format == "xywh"
    if not (boxes_settled and (best == 0 or settings.class_offset == 0)):
        raise DataError(message)
    log.warning(message)


def _sample(truth: Truth, table: ClassTable, found: Boxes) -> tuple[Boxes, Boxes]:
    """The most confident detections of some images, and those images' objects."""
    count = len(truth.images)
    present = np.flatnonzero(np.bincount(found.image + 1, minlength=count + 1)[1:])
    chosen = marked(present[:: len(present) // _SAMPLE_IMAGES + 1], count + 1)
    found, true = found[chosen[found.image]], truth.boxes[chosen[truth.boxes.image]]
    true = true[~is_empty(true.corners)]
    label = table.truth_labels(truth.file.listing.class_keys)[true.label]
    confident = np.argsort(-found.scores, kind="stable")[: min(_SAMPLE_BOXES, 2 * len(true))]
    return found[confident], replace(true, label=label)


def _overlaps(convention: Convention, found: Boxes, sizes: Floats, true: Boxes) -> Edges:
    corners = convention.to_corners(found.corners, sizes)
    rows = np.flatnonzero(~is_empty(corners) & np.isfinite(corners).all(axis=1))
    edges = candidates(corners[rows], found.image[rows], true.corners, true.image, 0.5)
    return edges._replace(detection=rows[edges.detection])


def _conventions(file: BoxFile, found: Boxes) -> Iterator[Convention]:
    normalised = bool(np.median(np.abs(found.corners).max(axis=1)) <= 1.5)
    for order in ("xyxy",) if file.layout == Frames.name else get_args(BoxFormat):
        for scaled in {normalised, False}:
            if (order, scaled) != (file.convention.order, file.convention.normalised):
                yield Convention(order, normalised=scaled)


def _class_readings(settings: Settings) -> Iterator[Settings]:
    """Other meanings of class ids, the plainest first."""
    for names in dict.fromkeys([settings.dt_classes, (), ("coco80",), ("coco",)]):
        for offset in (0, 1, -1):
            yield msgspec.structs.replace(settings, dt_classes=names, class_offset=offset)


def _far_more(other: int, now: int, possible: int) -> bool:
    """Whether a gain is more than a poor detector's luck."""
    noise = min(3 * (other + now) ** 0.5, 0.6 * possible)
    return other >= 1.2 * now and other - now >= max(noise, 0.1 * possible, 2)


def _differences(
    old: Convention, new: Convention, settings: Settings, reading: Settings
) -> tuple[list[str], list[str]]:
    meanings, options = [], []
    if new.order != old.order:
        meanings.append(f"boxes as {_MEANING[new.order]}")
        options.append(f"--box-format {new.order}")
    if new.normalised != old.normalised:
        meanings.append("normalised coordinates" if new.normalised else "pixel coordinates")
        options.append("--normalised" if new.normalised else "--no-normalised")
    if reading.dt_classes != settings.dt_classes:
        preset = ",".join(reading.dt_classes)
        words = {"coco80": "COCO's 80 classes numbered without gaps", "coco": "COCO's class ids"}
        meanings.append(words.get(preset, "the truth's own class ids"))
        options.append(f"--dt-classes {preset or repr('')}")
    if (reading.class_offset or 0) != (settings.class_offset or 0):
        meanings.append("an offset in its class ids")
        options.append(f"--class-offset {reading.class_offset}")
    return meanings, options
