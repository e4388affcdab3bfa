"""Truth and detections on one table of images and one of classes."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from cpb.data.boxes import Boxes
from cpb.data.classes import ClassTable
from cpb.data.images import Images
from cpb.data.keys import Fields
from cpb.support.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Dataset:
    images: Images
    classes: ClassTable
    objects: Boxes
    regions: Boxes  # crowd and ignore regions
    detections: Boxes
    tags: list[Fields] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    # The scores of the detections that are left out, by reason.
    dropped: dict[str, Floats] = field(default_factory=dict)

    def groups(self, boxes: Boxes) -> Ints:
        """One number for each combination of image and class."""
        return boxes.image * len(self.classes.names) + boxes.label

    def above(self, threshold: float) -> "Dataset":
        kept = self.detections[self.detections.scores >= threshold]
        # A low score is the first reason, so counts do not depend on how far down a file was read.
        dropped = {reason: scores[scores >= threshold] for reason, scores in self.dropped.items()}
        moved = Counter({key: len(self.dropped[key]) - len(dropped[key]) for key in dropped})
        below = Counter(below_threshold=len(self.detections) - len(kept) + moved.total())
        left_out = self.left_out - moved + below
        return replace(self, detections=kept, left_out=left_out, dropped=dropped)

    def on_images(self, chosen: Mask) -> "Dataset":
        """The boxes of the chosen images. The table of images stays whole."""
        objects, regions, detections = (
            boxes[chosen[boxes.image]] for boxes in (self.objects, self.regions, self.detections)
        )
        return replace(self, objects=objects, regions=regions, detections=detections)

    def objects_per_image(self) -> Ints:
        return np.bincount(self.objects.image, minlength=len(self.images))
