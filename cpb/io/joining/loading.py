"""From two inputs to a `Dataset`."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from cpb.data.boxes import Boxes, is_empty
from cpb.data.classes import UNLISTED, UNSELECTED, ClassTable
from cpb.data.dataset import Dataset
from cpb.data.images import sizes_needed
from cpb.data.keys import ImageKey, is_frame_id
from cpb.data.stated import with_class_chances
from cpb.data.validation import MissingScoreError
from cpb.io.inputs import Input, can_read_again, name_of
from cpb.io.joining.diagnosis import check_interpretation
from cpb.io.joining.index import Index
from cpb.io.joining.numbering import choose_class_ids
from cpb.io.joining.refusals import no_detections, no_objects
from cpb.io.joining.sizes import (
    assume_size,
    check_sizes_agree,
    fill_unknown_sizes,
    normalised_by,
    stated_sizes,
    with_sizes,
)
from cpb.io.joining.truth import Truth, image_sizes, read_truth
from cpb.io.listing import BoxFile, Request
from cpb.io.reading import read
from cpb.settings.combined import Settings
from cpb.support.arrays import Floats, Ints, count_each, drop_by_reason
from cpb.support.errors import DataError
from cpb.support.text import counted, fold_name, listed

log = logging.getLogger("cpb")

MOST_BOXES_PER_IMAGE = 200_000


@dataclass(frozen=True)
class InputPair:
    """A truth, and a detections file whose images have been found in it."""

    truth: Truth
    file: BoxFile
    index: Index
    image_of_key: Ints  # for each of the file's image keys: the truth's image, or -1
    dt: Input
    class_ids: dict[str, str]  # the detector's, if they had to be chosen among several numberings

    @cached_property
    def image(self) -> Ints:
        """For each detection: the truth's image, or -1."""
        return self.image_of_key[self.file.listing.boxes.image]

    def with_detector_ids(self, classes: ClassTable) -> ClassTable:
        """`classes` with the ids that the detector uses, where those are not the truth's."""
        ids = self.class_ids or self.index.class_ids
        yolo_ids = self.index.class_ids if self.index.counts_classes_from_zero else {}
        if self.truth.file.traits.counts_classes_from_zero:
            yolo_ids = yolo_ids or self.truth.classes.ids
        is_text = self.file.traits.counts_classes_from_zero
        has_bare_ids = classes.has_bare_ids(self.file.listing.class_keys)
        classes = msgspec.structs.replace(
            classes,
            yolo_ids=yolo_ids,
            has_ids_of_yolo_text=is_text,
            has_numbering_of_predictions=has_bare_ids and not is_text,
        )
        return msgspec.structs.replace(classes, ids=ids) if ids else classes


def load(gt: Input, dt: Input, settings: Settings, floor: float) -> Dataset:
    """The truth, and the detections that score `floor` or more."""
    pair = join_detections(open_truth(gt, settings), dt, settings, floor)
    pair.file.convention.check_box_format(settings.box_format, pair.file.label)
    data = build_dataset(pair, settings, pair.truth.classes.chosen(settings))
    if data.classes.contradicted_by(
        pair.file.listing.class_keys, settings, pair.file.traits.has_synonyms
    ):
        # A later file with bare ids could mean either numbering, so it will have to say which.
        return replace(data, classes=msgspec.structs.replace(data.classes, ids={}))
    return data


def open_truth(gt: Input, settings: Settings) -> Truth:
    fields = {fold_name(name) for name in (*settings.slice, settings.unit or "image")}
    return read_truth(gt, settings, frozenset(fields - {"box", "image", "video", "score"}))


def join_detections(
    truth: Truth,
    dt: Input,
    settings: Settings,
    floor: float,
    calibrated_size: tuple[float, float] | None = None,
    calibrated_ids: Mapping[str, str] | None = None,
) -> InputPair:
    """Read the detections, and find their images in the truth.

    The last two arguments are the --image-size and the class ids of a margin file.
    """
    try:
        file = read(dt, Request.of_detections(floor, settings), settings)
    except MissingScoreError:
        if truth.file.listing.scored:
            raise DataError(
                f"There are no scores in {name_of(dt, 'detections')}, and the ground truth "
                f"{truth.file.label} has them. Are --gt and --dt swapped?"
            ) from None
        raise
    index = Index.of(settings)
    if file.traits.is_joined_by_position:
        image_of_key = _join_by_position(truth, file)
        keys: list[ImageKey] = [image.key for image in truth.file.listing.images]
    else:
        keys = index.name_images(file.listing.image_keys, file.label)
        image_of_key = truth.join.find(keys, file.label, settings.image_ids)
    if file.listing.total and (image_of_key < 0).all():
        raise _no_common_image(truth, file.label, file.listing.image_keys, settings.dt_index)
    statements = {
        file.label: stated_sizes(file.listing),
        str(settings.dt_index): index.sizes(keys, file.label),
    }
    if calibrated_size is not None:  # it beats a format's default, but nothing that a file states
        truth = with_sizes(truth, image_sizes(truth.file.listing.images, settings))
    for source, sizes in statements.items():
        if not file.convention.normalised:
            check_sizes_agree(truth, image_of_key, sizes, source)
        truth = fill_unknown_sizes(truth, image_of_key, sizes)
    if calibrated_size is not None:
        truth = assume_size(truth, calibrated_size)
    class_ids = choose_class_ids(truth, file, image_of_key, settings, calibrated_ids)
    return InputPair(truth, file, index, image_of_key, dt, class_ids)


def _join_by_position(truth: Truth, file: BoxFile) -> Ints:
    if (count := len(file.listing.image_keys)) != len(truth.images):
        raise DataError(
            f"There are {counted(count, 'image')} in {file.label} and {len(truth.images):,} in "
            f"{truth.file.label}. They are joined by position, so give one item for each image, "
            "in the truth's order, with empty arrays where nothing was found."
        )
    return np.arange(count)


def refuse_misreading(pair: InputPair, settings: Settings, classes: ClassTable) -> None:
    """Refuse what would be misread. `classes` has the ids."""
    truth, file = pair.truth, pair.file
    _check_crowding(truth.file.label, truth.objects.image, truth)
    _check_crowding(file.label, pair.image, truth)
    every = msgspec.structs.replace(truth.classes, ids=classes.ids)
    check_interpretation(truth, every, file, pair.image, settings)


def build_dataset(pair: InputPair, settings: Settings, classes: ClassTable) -> Dataset:
    """Call this once for a pair: it overwrites the raw coordinates of the detections."""
    truth, file, listing = pair.truth, pair.file, pair.file.listing
    classes = pair.with_detector_ids(classes)
    objects, regions, left_out = truth.labelled(classes)
    if truth.file.listing.total and not len(objects):
        raise no_objects(truth.file.label, left_out, len(regions))
    classes.check_ids_have_names(listing.class_keys, settings, file.label)
    refuse_misreading(pair, settings, classes)
    found, dropped = _usable_detections(pair, settings, classes)
    scores = {reason: boxes.scores for reason, boxes in dropped.items()}
    if listing.repeats is not None:
        scores["repeated"] = listing.repeats.scores
    lost = listing.detections_left_out + Counter({why: len(b) for why, b in dropped.items()})
    nothing_left = not len(found) and _is_misread(pair, settings, classes, scores)
    _check_classes(file, dropped, classes, settings, nothing_left)
    if nothing_left:
        raise no_detections(file.label, lost)
    found = replace(found, unverifiable=truth.unverifiable(classes, found))
    tags = truth.file.listing.tags
    return Dataset(truth.images, classes, objects, regions, found, tags, left_out + lost, scores)


def _usable_detections(
    pair: InputPair, settings: Settings, classes: ClassTable
) -> tuple[Boxes, dict[str, Boxes]]:
    """The detections that can be judged, in corners; and the others by reason."""
    file, raw, image = pair.file, pair.file.listing.boxes, pair.image
    label = classes.labels_of(file.listing.class_keys, settings, file.traits.has_synonyms)[
        raw.label
    ]
    sizes = None
    if file.convention.normalised:
        sizes = np.where(image[:, None] < 0, 1, pair.truth.images.sizes[image])
        if np.isnan(sizes).any():
            raise sizes_needed(normalised_by(settings), "the truth does not give them all")
    boxes = file.convention.to_boxes(raw, sizes, overwrite=True)
    kept, dropped = drop_by_reason(
        on_unlisted_images=image < 0,
        of_unlisted_classes=label == UNLISTED,
        of_unselected_classes=label == UNSELECTED,
        empty=is_empty(boxes.corners),
    )
    usable = replace(boxes, image=image, label=label)[kept]
    usable = with_class_chances(usable, classes, settings, file.label, file.traits.has_synonyms)
    return usable, {reason: boxes[rows] for reason, rows in dropped.items()}


def _is_misread(
    pair: InputPair, settings: Settings, classes: ClassTable, dropped_scores: dict[str, Floats]
) -> bool:
    """No usable detection was read. Is that the file's fault, or did the detector find nothing?"""
    listing = pair.file.listing
    if not any((scores >= settings.threshold).any() for scores in dropped_scores.values()):
        # SAHI writes a record without a box for a picture with nothing in it.
        return listing.without_box == listing.total > len(listing.image_keys)
    if not listing.detections_left_out["below_threshold"] or not can_read_again(pair.dt):
        return True
    with_low_scores = join_detections(pair.truth, pair.dt, settings, -math.inf)
    return not len(_usable_detections(with_low_scores, settings, classes)[0])


def _check_classes(
    file: BoxFile,
    dropped: dict[str, Boxes],
    classes: ClassTable,
    settings: Settings,
    nothing_left: bool,
) -> None:
    unlisted = dropped["of_unlisted_classes"]
    if not len(unlisted):
        return
    keys = [file.listing.class_keys[key] for key in np.unique(unlisted.label).tolist()]
    names = listed(name or f"id {key}" for key, name in zip(keys, classes.names_of(keys, settings)))
    if nothing_left and len(unlisted) == len(file.listing.boxes):
        raise DataError(
            f"{file.label} has no class in common with the truth: it has {names}, and the truth "
            f"has {listed(classes.names) or 'none'}. Join names with --merge NEW=a,b, or name ids "
            "with --dt-classes, --class-offset or --dt-index."
        )
    log.warning(f"Classes that the truth does not list: {names}.")


def _check_crowding(file: str, image: Ints, truth: Truth) -> None:
    counts = count_each(image, len(truth.images))
    if counts.max() > MOST_BOXES_PER_IMAGE:
        raise DataError(
            f"{file} has {counts.max():,} boxes in {truth.images.title(int(counts.argmax()))!r}; "
            f"the limit is {MOST_BOXES_PER_IMAGE:,} an image. Check that the boxes name their "
            "images, cut the image into tiles, or raise --score-threshold."
        )


def _no_common_image(truth: Truth, file: str, keys: list[ImageKey], index: str | None) -> DataError:
    theirs = listed((repr(k[0] or k[2] if isinstance(k, tuple) else k) for k in keys), 3)
    theirs += f" of {index}" if index else ""
    images = truth.images
    ours = [
        repr(name) + ("" if id is None or is_frame_id(id) else f" (id {id!r})")
        for name, id in zip(images.names[:3], images.ids)
    ]
    return DataError(
        f"{file} and {truth.file.label} have no image in common: the detections are on {theirs}, "
        f"and the truth starts with {listed(ours)}. Check that the files belong together. If the "
        "ids refer to another COCO file, give it with --dt-index FILE (and --dt-classes, if it "
        f"does not name the detector's classes). {truth.file.traits.no_common_image_hint}".strip()
    )
