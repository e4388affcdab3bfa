"""Noticing that detections would pair far better if their file were read another way."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, get_args

import msgspec
import numpy as np

from cpb.arrays import marked
from cpb.boxes import Boxes, Ints, Mask, is_empty
from cpb.classes import ClassTable
from cpb.errors import DataError
from cpb.formats.bdd import Frames
from cpb.formats.conventions import Convention
from cpb.formats.reading import BoxFile
from cpb.images import sizes_needed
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


class _Reading(NamedTuple):
    convention: Convention
    dt_classes: tuple[str, ...]
    class_offset: int
    image_offset: int = 0


def check_reading(
    truth: Truth, table: ClassTable, file: BoxFile, image: Ints, settings: Settings
) -> None:
    """Refuse if another reading pairs far more of a sample. `image` is each detection's image.

    `table` has all the truth's classes, so that --classes cannot hide a shift of ids.
    """
    sample = _Sample(truth, table, file, image, settings)
    if not sample.possible:
        return
    best = given = _Reading(file.convention, settings.dt_classes, settings.class_offset or 0)
    # Boxes first, whatever their class; then classes on those boxes; then images.
    for convention in sample.conventions():
        other = given._replace(convention=convention)
        if sample.far_more(sample.overlapping(other), sample.overlapping(best)):
            best = other
    for other in sample.class_readings(best):
        if sample.far_more(sample.paired(other), sample.paired(best)):
            best = other
    for other in sample.image_readings(given):
        # A tracker that lags also does a little better on the frame before.
        if sample.far_more(sample.paired(other), sample.paired(best), least_gain=0.2):
            best = other

    now, then = sample.paired(given), sample.paired(best)
    if not sample.far_more(then, now):
        if now.sum() < 0.02 * sample.possible and sample.possible >= 20:
            log.warning(
                f"Hardly any box of {file.label} overlaps an object of its class, and no other "
                "reading of the file helps. Check that both files use the same image sizes and "
                "class names."
            )
        return
    meanings, options = zip(*_differences(given, best))
    message = (
        f"{file.label} seems to have {' and '.join(meanings)}: read that way, {then.sum():,} of "
        f"{len(now):,} sampled detections find an object, against {now.sum():,} now. "
        f"To read it that way: {' '.join(options)}"
    )
    # A user who spells out the default reading has seen this message, and overrules it.
    same_boxes = best.convention == given.convention or settings.box_format == "xywh"
    same_classes = best[1:3] == given[1:3] or settings.class_offset == 0
    if best.image_offset or not (same_boxes and same_classes):
        raise DataError(message)
    log.warning(message)


class _Sample:
    """The most confident detections of some images, to try readings on."""

    def __init__(
        self, truth: Truth, table: ClassTable, file: BoxFile, image: Ints, settings: Settings
    ) -> None:
        self._truth, self._table, self._file, self._settings = truth, table, file, settings
        count = len(truth.images)
        present = np.flatnonzero(np.bincount(image + 1, minlength=count + 1)[1:])
        self._images = present[:: len(present) // _SAMPLE_IMAGES + 1]
        found = replace(file.listing.boxes, image=image)[marked(self._images, count + 1)[image]]
        self._known_objects: dict[int, Boxes] = {}
        self._known_edges: dict[tuple[Convention, int], Edges] = {}
        objects = len(self._objects(0))
        found = found[np.argsort(-found.scores, kind="stable")[: min(_SAMPLE_BOXES, 2 * objects)]]
        used, self._key = np.unique(found.label, return_inverse=True)
        self._class_keys = [file.listing.class_keys[key] for key in used.tolist()]
        self._found, self.possible = found, min(len(found), objects)

    def conventions(self) -> Iterator[Convention]:
        normalised = bool(np.median(np.abs(self._found.corners).max(axis=1)) <= 1.5)
        if self._most_pair():
            return
        if normalised and not self._truth.images.have_sizes and self._objects(0).corners.max() > 4:
            raise sizes_needed(
                f"{self._file.label} seems to have normalised coordinates. Reading it with "
                "--normalised",
                "the truth does not give them all",
            )
        given = self._file.convention
        for order in ("xyxy",) if self._file.layout == Frames.name else get_args(BoxFormat):
            for scaled in {False, normalised}:
                if (order, scaled) != (given.order, given.normalised):
                    yield Convention(order, normalised=scaled)

    def class_readings(self, reading: _Reading) -> Iterator[_Reading]:
        """Other meanings of class ids, the plainest first."""
        if not all(isinstance(key, tuple) for key in self._class_keys):
            for names in dict.fromkeys([reading.dt_classes, (), ("coco80",), ("coco",)]):
                yield from (reading._replace(dt_classes=names, class_offset=n) for n in (0, 1, -1))

    def image_readings(self, reading: _Reading) -> Iterator[_Reading]:
        by_id = not isinstance(self._file.listing.image_keys[0], tuple)
        if by_id and self._settings.dt_index is None and not self._most_pair():
            yield from (reading._replace(image_offset=offset) for offset in (1, -1))

    def overlapping(self, reading: _Reading) -> Mask:
        edges = self._edges(reading.convention, reading.image_offset)
        return marked(edges.detection, len(self._found))

    def paired(self, reading: _Reading) -> Mask:
        """The detections that overlap an object of their own class."""
        edges = self._edges(reading.convention, reading.image_offset)
        settings = msgspec.structs.replace(
            self._settings, dt_classes=reading.dt_classes, class_offset=reading.class_offset
        )
        label = self._table.labels_of(self._class_keys, settings, self._file.is_bdd)[self._key]
        agree = label[edges.detection] == self._objects(reading.image_offset).label[edges.truth]
        return marked(edges.detection[agree], len(self._found))

    def far_more(self, other: Mask, now: Mask, least_gain: float = 0.03) -> bool:
        """Whether `other` gains more than a poor detector's luck would, and loses little."""
        gained, lost = int((other & ~now).sum()), int((now & ~other).sum())
        noise = min(3 * (gained + lost) ** 0.5, 0.6 * self.possible)
        clear = gained >= 3 * lost and gained - lost >= max(noise, least_gain * self.possible, 2)
        return clear and int(other.sum()) >= 0.1 * self.possible

    def _most_pair(self) -> bool:
        return len(np.unique(self._edges(self._file.convention, 0).truth)) > 0.85 * self.possible

    def _objects(self, image_offset: int) -> Boxes:
        if image_offset not in self._known_objects:
            self._known_objects[image_offset] = self._objects_of(image_offset)
        return self._known_objects[image_offset]

    def _edges(self, convention: Convention, image_offset: int) -> Edges:
        if (convention, image_offset) not in self._known_edges:
            self._known_edges[convention, image_offset] = self._edges_of(convention, image_offset)
        return self._known_edges[convention, image_offset]

    def _objects_of(self, image_offset: int) -> Boxes:
        """The objects that each sampled image would have, if its id were off by that much."""
        truth, sources = self._truth, self._images
        if image_offset:
            ids = [truth.images.ids[image] for image in self._images.tolist()]
            row = {id: image for image, id in enumerate(truth.images.ids) if isinstance(id, int)}
            sources = np.array(
                [row.get(i + image_offset, -1) if isinstance(i, int) else -1 for i in ids]
            )
        target = np.full(len(truth.images) + 1, -1)
        target[sources[sources >= 0]] = self._images[sources >= 0]
        true = Boxes.joined([b[(target >= 0)[b.image]] for b in (truth.objects, truth.regions)])
        label = self._table.truth_labels(truth.file.listing.class_keys)[true.label]
        return replace(true, image=target[true.image], label=label)[~is_empty(true.corners)]

    def _edges_of(self, convention: Convention, image_offset: int) -> Edges:
        found, true = self._found, self._objects(image_offset)
        corners = convention.to_corners(found.corners, self._truth.images.sizes[found.image])
        rows = np.flatnonzero(~is_empty(corners) & np.isfinite(corners).all(axis=1))
        edges = candidates(corners[rows], found.image[rows], true.corners, true.image, 0.5)
        return edges._replace(detection=rows[edges.detection])


def _differences(old: _Reading, new: _Reading) -> Iterator[tuple[str, str]]:
    """What the new reading says of the file, and the option for it."""
    if (order := new.convention.order) != old.convention.order:
        yield f"boxes as {_MEANING[order]}", f"--box-format {order}"
    if new.convention.normalised and not old.convention.normalised:
        yield "normalised coordinates", "--normalised"
    if old.convention.normalised and not new.convention.normalised:
        yield "pixel coordinates", "--no-normalised"
    if new.dt_classes != old.dt_classes:
        preset = ",".join(new.dt_classes)
        words = {"coco80": "COCO's 80 classes numbered without gaps", "coco": "COCO's class ids"}
        yield words.get(preset, "the truth's class ids"), f"--dt-classes {preset or repr('')}"
    if new.class_offset != old.class_offset:
        yield "an offset in its class ids", f"--class-offset {new.class_offset}"
    if new.image_offset:
        yield "image ids that are off by one", "--dt-index FILE, the COCO file that it was made for"
