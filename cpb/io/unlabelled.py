"""Detections on their own, read with the classes and image sizes that a margin file knows."""

from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np

from cpb.conformal.guards import check_not_corners, unstated_yolo_numbering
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
        return self.index.classes(self.margins.classes_for(self.settings))

    def classes_for(self, read: BoxFile) -> ClassTable:
        """YOLO's text files count classes from 0, and its predictions.json may not."""
        if read.traits.counts_classes_from_zero:
            return self._classes_of_yolo_text(read.label)
        known, index = self.margins.classes, self.index
        has_bare_ids = any(known.id_of(key) is not None for key in read.listing.class_keys)
        if not has_bare_ids or self.margins.is_offset_stated(self.settings):
            return self.classes
        # A YOLO data file names the classes, but does not say how the detections count them.
        is_own_project = index.counts_classes_from_zero and index.class_ids == known.yolo_ids
        if index.class_ids and not is_own_project:
            if index.counts_classes_from_zero and self.settings.class_offset is None:
                raise unstated_yolo_numbering(read.label)
            return self.classes
        self._refuse_numbering_in_doubt(read)
        return known

    def _refuse_numbering_in_doubt(self, read: BoxFile) -> None:
        margins, names = self.margins, self.settings.dt_classes
        known, offset = margins.classes, margins.settings.class_offset
        if read.traits.is_joined_by_position:  # arrays, which may come straight from the model
            in_doubt = not names or bool(offset)
        elif not names and known.yolo_ids and known.has_ids_of_yolo_text:
            raise unstated_yolo_numbering(read.label)
        else:  # new names count from 0, and the file may count as the calibration's did
            in_doubt = names not in (margins.settings.dt_classes, ("coco",)) and offset is None
        if in_doubt:
            margins.refuse_unstated_numbering(read.listing.class_keys, read.label)

    def _classes_of_yolo_text(self, file: str) -> ClassTable:
        classes, settings = self.classes, self.settings
        are_named = self.index.class_ids or settings.dt_classes
        if are_named or classes.has_ids_of_yolo_text or self.margins.is_offset_stated(settings):
            return classes
        if not classes.yolo_ids:
            raise DataError(
                f"{file} is YOLO text, whose classes count from 0, and the margins were calibrated "
                "on other ids. Name the classes with --dt-index data.yaml or --dt-classes a,b,c, "
                "or give --class-offset N, the number that makes them the calibration's ids."
            )
        # The calibration's --class-offset will be added, and was not meant for text.
        offset = settings.class_offset or 0
        ids = {str(int(id) + offset): name for id, name in classes.yolo_ids.items()}
        return msgspec.structs.replace(classes, ids=ids)

    def detections(self, read: BoxFile, label: Ints) -> tuple[Boxes, Floats]:
        """The boxes in corners, and each one's image size or NaN. `label` is for each class key.

        This overwrites the coordinates of `read`.
        """
        listing, convention, file = read.listing, read.convention, read.label
        if self.settings.box_format != self.margins.settings.box_format:
            convention.check_box_format(self.settings.box_format, file)
        is_default = self.settings.box_format is None and not convention.is_fixed
        if is_default and convention.order == "xywh" and not convention.normalised:
            check_not_corners(listing.boxes.values, self.margins.summary, file)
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
