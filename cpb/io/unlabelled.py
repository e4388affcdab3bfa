"""Detections on their own, read with the classes and image sizes that a margin file knows."""

from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from cpb.conformal.margins import Margins
from cpb.data.boxes import Boxes, fit_in
from cpb.data.classes import ClassTable
from cpb.data.images import sizes_needed
from cpb.io.joining.index import Index
from cpb.io.joining.sizes import normalised_by, stated_sizes
from cpb.io.listing import BoxFile
from cpb.settings.combined import Settings
from cpb.support.arrays import Floats, Ints
from cpb.support.errors import DataError


@dataclass(frozen=True)
class Unlabelled:
    margins: Margins
    settings: Settings
    index: Index

    @cached_property
    def classes(self) -> ClassTable:
        return self.index.classes(self.margins.classes)

    def classes_for(self, read: BoxFile) -> ClassTable:
        """A YOLO project's text files count classes from 0, and its predictions.json may not."""
        classes, settings, calibrated = self.classes, self.settings, self.margins.settings
        is_text, offset = read.traits.counts_classes_from_zero, settings.class_offset
        is_settled = (
            self.index.class_ids or settings.dt_classes or offset != calibrated.class_offset
        )
        if not is_settled and read.traits.is_joined_by_position:
            self.margins.refuse_unstated_numbering(read.listing.class_keys, read.label)
        if is_settled or not classes.yolo_ids or is_text == classes.has_ids_of_yolo_text:
            return classes
        if is_text:  # calibration's --class-offset will be added, and was not meant for text
            ids = {str(int(id) + (offset or 0)): name for id, name in classes.yolo_ids.items()}
            return msgspec.structs.replace(classes, ids=ids)
        has_bare_ids = any(classes.id_of(key) is not None for key in read.listing.class_keys)
        if has_bare_ids and not read.traits.is_joined_by_position:
            raise DataError(
                "These margins were calibrated on YOLO text, whose classes count from 0. Give "
                f"--class-offset -1 if those of {read.label} count from 1, as in a recent "
                "predictions.json, or --class-offset 0 if they count from 0."
            )
        return classes

    def detections(self, read: BoxFile, label: Ints) -> tuple[Boxes, Floats]:
        """The boxes in corners, and each one's image size or NaN. `label` is for each class key.

        This overwrites the coordinates of `read`.
        """
        listing, convention, file = read.listing, read.convention, read.label
        if self.settings.box_format != self.margins.settings.box_format:
            convention.check_box_format(self.settings.box_format, file)
        raw = replace(listing.boxes, label=label[listing.boxes.label])
        sizes = stated_sizes(listing)
        sizes = np.where(np.isnan(sizes), self.index.sizes(listing.image_keys, file), sizes)
        sizes = _or_else(sizes, self.settings.image_size)[raw.image]
        # An assumed size could stop margins in mid-picture, so it is only used where one is needed.
        usual = convention.default_size
        if usual != self.margins.summary.image_size:
            usual = None
        if convention.normalised:
            borrowed = self.margins.summary.image_size if read.traits.borrows_image_size else usual
            sizes = _or_else(sizes, self.margins.settings.image_size or borrowed)
            if np.isnan(sizes).any():
                raise sizes_needed(normalised_by(self.settings), f"{file} lacks some")
        boxes = convention.to_boxes(raw, sizes, overwrite=True)
        if self.settings.clip and usual and fit_in(boxes.corners, usual):
            sizes = _or_else(sizes, usual)
        return boxes, sizes


def _or_else(sizes: Floats, fallback: tuple[float, float] | None) -> Floats:
    return sizes if fallback is None else np.where(np.isnan(sizes), fallback, sizes)
