"""Detections on their own, read with the classes and image sizes that a margin file knows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cpb.boxes import Boxes, Floats
from cpb.classes import ClassTable
from cpb.conformal.margins import Margins
from cpb.formats import bdd
from cpb.formats.conventions import Convention
from cpb.formats.listing import Listing
from cpb.images import sizes_needed
from cpb.inputs.index import Index
from cpb.inputs.loading import make_corners
from cpb.inputs.truth import image_sizes
from cpb.settings import Settings


@dataclass(frozen=True)
class Unlabelled:
    margins: Margins
    settings: Settings
    index: Index

    @cached_property
    def classes(self) -> ClassTable:
        return self.index.classes(self.margins.classes)

    def detections(
        self, listing: Listing, convention: Convention, is_bdd: bool, file: str, clip: bool = False
    ) -> tuple[Boxes, Floats | None]:
        """The boxes in corners with the margin file's labels; and their image sizes, if needed."""
        self.classes.check_ids_have_names(listing.class_keys, self.settings, file)
        label = self.classes.labels_of(listing.class_keys, self.settings, is_bdd)
        boxes, sizes = replace(listing.boxes, label=label[listing.boxes.label]), None
        if clip or convention.normalised:
            # Sizes that BDD100K frames leave out are the calibration's, if they can be.
            usual = is_bdd and self.margins.summary.image_size == bdd.DEFAULT_SIZE
            usual = usual and bdd.fit_default_size(boxes.corners)
            fallback = self.settings.image_size or (bdd.DEFAULT_SIZE if usual else None)
            sizes = self._sizes(listing, fallback, file)[boxes.image]
            if np.isnan(sizes).any():
                raise sizes_needed("--clip" if clip else "--normalised", f"{file} lacks some")
        make_corners(boxes, convention, sizes)
        return boxes, sizes

    def _sizes(self, listing: Listing, fallback: tuple[float, float] | None, file: str) -> Floats:
        """The file's own sizes, else the index's, else the fallback."""
        row = {image.key: at for at, image in enumerate(listing.images)}
        stated = np.vstack([image_sizes(listing.images, Settings()), [np.nan, np.nan]])
        sizes = stated[[row.get(key, -1) for key in listing.image_keys]]  # type: ignore[arg-type]
        sizes = np.where(np.isnan(sizes), self.index.sizes(listing.image_keys, file), sizes)
        return np.where(np.isnan(sizes), fallback or np.nan, sizes)
