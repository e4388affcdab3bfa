"""Detections on their own, read with the classes and image sizes that a margin file knows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpb.conformal.guards import check_not_corners, check_not_pixels
from cpb.conformal.margins import Margins
from cpb.data.boxes import Boxes, fit_in
from cpb.data.images import sizes_needed
from cpb.io.joining.index import Index
from cpb.io.joining.sizes import normalised_by, stated_sizes
from cpb.io.listing import BoxFile
from cpb.io.new_classes import NewClasses
from cpb.settings.combined import Settings
from cpb.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Unlabelled:
    margins: Margins
    settings: Settings
    index: Index

    @cached_property
    def classes(self) -> NewClasses:
        return NewClasses(self.margins, self.settings, self.index)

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
        if convention.normalised and self.settings.normalised:
            check_not_pixels(listing.boxes.values, file)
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
