"""New detections without a truth, and the images that they are known to come from."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from cpb.conformal.margins import Margins
from cpb.data.boxes import Boxes, is_empty
from cpb.data.classes import UNLISTED, UNSELECTED
from cpb.data.images import Images
from cpb.data.keys import FullImageKey, ImageKey, plain_id
from cpb.io.inputs import Input
from cpb.io.joining.index import Index
from cpb.io.joining.truth import image_sizes, image_table
from cpb.io.listing import BoxFile, Image, Request
from cpb.io.reading import read
from cpb.io.unlabelled import Unlabelled
from cpb.settings.combined import Settings
from cpb.support.arrays import Ints, count_by_reason, drop_by_reason


@dataclass(frozen=True)
class NewDetections:
    label: str  # what messages call the input
    # At or above the threshold, not empty, and under the margin file's labels. `image` indexes
    # `images`.
    detections: Boxes
    images: Images  # every image that is known, with or without detections, and its video
    # False if only the records name the images, so that one without any record is unknown.
    lists_all_images: bool
    total: int  # the input's detections, with those that are left out
    left_out: Counter[str]


def read_new_detections(margins: Margins, dt: Input, settings: Settings) -> NewDetections:
    file = read(dt, Request(settings.threshold), settings)
    listing, reader = file.listing, Unlabelled(margins, settings, Index.of(settings))
    classes = reader.classes.table_for(file)
    classes.check_ids_have_names(listing.class_keys, settings, file.label)
    label = classes.labels_of(listing.class_keys, settings, file.traits.has_synonyms)
    found, _ = reader.detections(file, label)
    kept, dropped = drop_by_reason(
        of_unlisted_classes=found.label == UNLISTED,
        of_unselected_classes=found.label == UNSELECTED,
        empty=is_empty(found.corners),
    )
    images, image_of_key, is_complete = _known_images(file, reader.index)
    return NewDetections(
        file.label,
        replace(found, image=image_of_key[found.image])[kept],
        image_table(images, image_sizes(images, settings)),
        is_complete,
        listing.total,
        count_by_reason(dropped) + listing.detections_left_out,
    )


def _known_images(file: BoxFile, index: Index) -> tuple[list[Image], Ints, bool]:
    """The images, the place of each of the file's keys among them, and whether they are all."""
    keys = file.listing.image_keys
    uses_index = bool(index.images) and not file.traits.lists_images
    if uses_index:
        images, rows = list(index.images), index.find(keys, file.label)
    else:
        images = list({image.key: image for image in file.listing.images}.values())
        place: dict[ImageKey, int] = {image.key: row for row, image in enumerate(images)}
        rows = np.array([place.get(key, -1) for key in keys], np.int64)
    is_complete = (uses_index or file.traits.lists_images) and bool((rows >= 0).all())
    unlisted: dict[FullImageKey, int] = {}
    for row in np.flatnonzero(rows < 0).tolist():
        key = keys[row]
        full_key = key if isinstance(key, tuple) else (None, None, plain_id(key))
        rows[row] = unlisted.setdefault(full_key, len(images) + len(unlisted))
    return [*images, *map(Image, unlisted)], rows, is_complete
